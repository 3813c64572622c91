"""Running a function over groups of participants, here or on a dask.distributed cluster."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from mdf._utils.arguments import spelt
from mdf._utils.batching import batches_of
from mdf._utils.errors import MdfError
from mdf._utils.extras import require

Result = TypeVar("Result")
WAIT_SECONDS = 30
_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def connected(scheduler: str | None) -> Iterator[None]:
    """Within the block, work that splits by participant goes to the cluster at `scheduler`, if any."""
    if scheduler is None:
        yield
        return
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        option = spelt("--scheduler", "scheduler=")
        raise MdfError(f"No Dask scheduler answers at {scheduler}. Start one, or drop {option}.") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WAIT_SECONDS)
        except TimeoutError:
            raise MdfError(
                f"The scheduler at {scheduler} has no workers. Start some with `dask worker`."
            ) from None
        token = _client.set(client)
        try:
            yield
        finally:
            _client.reset(token)


def workers() -> int:
    """How many tasks the cluster runs at once; 0 with no cluster."""
    return max(sum(_client.get().nthreads().values()), 1) if _client.get() else 0


def shared_out(groups: list[list[str]]) -> list[list[str]]:
    """Groups of participants, cut smaller if there are too few to keep every worker busy."""
    tasks_per_group = math.ceil(workers() / max(len(groups), 1))
    return [batch for group in groups for batch in batches_of(group, math.ceil(len(group) / tasks_per_group))]


def run_all(function: Callable[..., Result], calls: Sequence[tuple[Any, ...]]) -> list[Result]:
    """`function(*call)` for each call, on the cluster. Dask repeats a call whose worker dies."""
    client = _client.get()
    futures = [client.submit(_call, _Opaque(function, call), pure=False) for call in calls]
    try:
        return list(client.gather(futures))
    except FileNotFoundError as error:
        raise MdfError(
            f"A worker cannot see {error.filename}. Workers need the same folders, at the same paths."
        ) from error
    finally:
        client.cancel(futures)


class _Opaque:
    """Keeps Dask from looking inside a task's arguments, and from logging them if it fails."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments = function, arguments


def _call(task: _Opaque) -> Any:
    return task.function(*task.arguments)

"""Features of one participant's earlier app uses, live or replayed, for every task that predicts apps."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mdf._utils.errors import MdfError
from mdf.features.app_history_features import APP_FEATURES, MOMENT_FEATURES, replay
from mdf.features.app_history_state import ANY, APP, CONTEXTS, CUE, CUE_ROWS, HEAD, NEVER

__all__ = ["APP_FEATURES", "CONTEXTS", "MOMENT_FEATURES", "AppHistory", "Description", "moments"]

HORIZON = 300.0
_NO_APPS, _NO_MOMENTS = np.empty(0, np.int64), np.empty((0, 2 + CONTEXTS), np.int64)


class Description(NamedTuple):
    """The history as seen from some moments. `AppHistory.describe` drops the first axis and the padding."""

    apps: np.ndarray  # (moments, candidates): apps used before, likeliest first, padded with -1
    features: np.ndarray  # (moments, candidates, APP_FEATURES), padded with 0
    moment: np.ndarray  # (moments, MOMENT_FEATURES)


def moments(time: ArrayLike, local: ArrayLike, contexts: Sequence[ArrayLike] = ()) -> np.ndarray:
    """A row per moment: its `time` and its `local` wall-clock time in epoch milliseconds, and its contexts.

    Each of up to three `contexts`, such as place and label, is a whole number per moment, -1 where unknown.
    """
    if len(contexts) > CONTEXTS:
        raise MdfError(f"An app history takes up to {CONTEXTS} contexts, not {len(contexts)}.")
    rows = np.full((np.size(time), 2 + CONTEXTS), -1, np.int64)
    for column, values in enumerate((time, local, *contexts)):
        rows[:, column] = values
    return rows


class AppHistory:
    """One participant's uses so far, in 200 kB and 1.7 kB an app. Apps are any whole numbers from 0.

    A description sees strictly earlier uses only. Live calls and `replay` run one kernel, and so agree.
    """

    def __init__(self) -> None:
        self._head, self._apps, self._cues = np.zeros(1, HEAD), np.zeros(8, APP), np.zeros(CUE_ROWS, CUE)
        self._head["rows"], self._head["previous"], self._head["second_last"] = 1, -1, -1
        self._head["day"] = self._head["waiting_time"] = self._apps["last"][ANY] = NEVER

    @property
    def apps(self) -> np.ndarray:
        """Every app observed, ascending."""
        return self._apps["app"][1 : self._head["rows"][0]].copy()

    @property
    def latest(self) -> int:
        """The time of the last use observed, or a time before any."""
        return int(self._head["waiting_time"][0])

    def observe(self, app: int, time: int, local: int, contexts: Sequence[int] = ()) -> None:
        """Add one use, no earlier than the last."""
        self.replay([app], moments(time, local, contexts))

    def describe(
        self,
        time: int,
        local: int,
        contexts: Sequence[int] = (),
        *,
        limit: int | None = None,
        horizon: float = HORIZON,
    ) -> Description:
        """The `limit` likeliest apps (default: all) at a moment. `horizon` is a slot in seconds."""
        asked = moments(time, local, contexts)
        apps, features, moment = self.replay(_NO_APPS, _NO_MOMENTS, asked, limit=limit, horizon=horizon)
        count = np.count_nonzero(apps >= 0)
        return Description(apps[0, :count], features[0, :count], moment[0])

    def replay(
        self,
        apps: ArrayLike,
        uses: np.ndarray,
        queries: np.ndarray = _NO_MOMENTS,
        *,
        limit: int | None = None,
        horizon: float = HORIZON,
    ) -> Description:
        """Observe all `apps` at the moments `uses`, and on the way describe each of the moments `queries`.

        Both come from `moments`, in order of time. A later call goes on where this one stopped.
        """
        used = np.array(apps, np.int64)
        uses, queries = np.ascontiguousarray(uses, np.int64), np.ascontiguousarray(queries, np.int64)
        self._check(used, uses, queries)
        rows = self._make_room(used)
        limit = rows - 1 if limit is None else limit
        described = Description(
            np.empty((len(queries), limit), np.int64),
            np.zeros((len(queries), limit, len(APP_FEATURES)), np.float32),
            np.zeros((len(queries), len(MOMENT_FEATURES)), np.float32),
        )
        described.apps.fill(-1)
        replay(self._head, self._apps, self._cues, used, uses, queries, float(horizon), *described)
        return described

    def replay_in_blocks(
        self,
        apps: np.ndarray,
        uses: np.ndarray,
        queries: np.ndarray,
        block: int,
        *,
        limit: int | None = None,
        horizon: float = HORIZON,
    ) -> Iterator[Description]:
        """`replay` for `block` queries at a time. Uses from the last query onwards are not observed."""
        done = 0
        for start in range(0, len(queries), block):
            asked = queries[start : start + block]
            seen = int(uses[:, 0].searchsorted(asked[-1, 0]))
            yield self.replay(apps[done:seen], uses[done:seen], asked, limit=limit, horizon=horizon)
            done = seen

    def arrays(self) -> dict[str, np.ndarray]:
        """A copy of the state, which `numpy.savez` stores without pickle."""
        state = {"head": self._head, "apps": self._apps[: self._head["rows"][0]], "cues": self._cues}
        return {name: array.copy() for name, array in state.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "AppHistory":
        history = cls()
        head, apps, cues = (np.array(arrays[name]) for name in ("head", "apps", "cues"))
        is_ours = (head.dtype, apps.dtype, cues.dtype) == (HEAD, APP, CUE) and head.shape == (1,)
        if not (is_ours and len(apps) and (apps.shape, cues.shape) == ((head["rows"][0],), (CUE_ROWS,))):
            raise MdfError("This app history is damaged, or from another version of mdf. Train again.")
        history._head, history._apps, history._cues = head.view(HEAD), apps.view(APP), cues.view(CUE)
        return history

    def _check(self, used: np.ndarray, uses: np.ndarray, queries: np.ndarray) -> None:
        if uses.shape != (len(used), 2 + CONTEXTS) or queries.shape[1:] != (2 + CONTEXTS,):
            raise MdfError("Give one row of `moments` for each app used, and one for each query.")
        if len(used) and used.min() < 0:
            raise MdfError("Apps are numbered from 0.")
        goes_back = len(uses) and _goes_back(uses, self.latest)
        if goes_back or (len(queries) and _goes_back(queries, self._apps["last"][ANY] + 1)):
            raise MdfError("An app history only moves forwards. Give uses and moments in order of time.")

    def _make_room(self, used: np.ndarray) -> int:
        rows = int(self._head["rows"][0])
        if len(used):
            rows += len(set(used.tolist()).difference(self._apps["app"][1:rows].tolist()))
        if rows > len(self._apps):
            grown = np.zeros(rows + 8, APP)
            grown[: len(self._apps)] = self._apps
            self._apps = grown
        return rows


def _goes_back(rows: np.ndarray, earliest: int) -> bool:
    return rows[0, 0] < earliest or (len(rows) > 1 and bool((rows[1:, 0] < rows[:-1, 0]).any()))

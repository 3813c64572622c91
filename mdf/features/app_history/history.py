"""One participant's app history, which takes in uses and describes moments, live or in a replay."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mdf._utils.errors import MdfError
from mdf.features.app_history.kernels import APP_FEATURES, MOMENT_FEATURES, replay
from mdf.features.app_history.state import ANY, APP, CONTEXTS, CUE, CUE_ROWS, HEAD, NEVER

HORIZON = 300.0  # seconds
_NO_APPS, _NO_MOMENTS = np.empty(0, np.int64), np.empty((0, 2 + CONTEXTS), np.int64)


class Description(NamedTuple):
    """The history as seen from some moments. `AppHistory.describe` drops the first axis and the padding.

    Attributes:
        apps: By moment, the apps that were used before it, likeliest first and padded with -1.
        features: By moment and app, the `APP_FEATURES`, padded with 0.
        moment: By moment, the `MOMENT_FEATURES`.
    """

    apps: np.ndarray
    features: np.ndarray
    moment: np.ndarray


def moments(time: ArrayLike, local: ArrayLike, contexts: Sequence[ArrayLike] = ()) -> np.ndarray:
    """Put moments into the form that `AppHistory.replay` takes.

    Args:
        time: The instants, in epoch milliseconds.
        local: The same by the participant's wall clock.
        contexts: Up to three contexts, such as place and label. Each has a whole number per moment, which
            is -1 where unknown.

    Returns:
        A row of five whole numbers for each moment.

    Example:
        >>> mdf.features.app_history.moments([0], [3_600_000], [[7]]).tolist()
        [[0, 3600000, 7, -1, -1]]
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

    Example:
        >>> history = mdf.features.app_history.AppHistory()
        >>> history.observe(7, time=1_000, local=1_000)
        >>> history.describe(1_000, 1_000).apps.tolist(), history.describe(2_000, 2_000).apps.tolist()
        ([], [7])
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
        """Add one use, which is no earlier than the last.

        Args:
            app: The app's number.
            time: When it was opened, in epoch milliseconds.
            local: The same by the participant's wall clock.
            contexts: Up to three whole numbers, such as the place, with -1 for unknown.
        """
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
        """Describe the likeliest apps at one moment.

        Args:
            time: The moment, in epoch milliseconds.
            local: The same by the participant's wall clock.
            contexts: As in `observe`.
            limit: The most apps to describe. The default is all.
            horizon: How many seconds ahead the features look that say whether an app is due.

        Returns:
            The apps, their features and the moment's.
        """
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
        """Observe many uses, and describe some moments on the way. A later call goes on from there.

        Args:
            apps: The number of the app in each use.
            uses: The moments of the uses in order of time, from `moments`.
            queries: The moments to describe, likewise.
            limit: As in `describe`.
            horizon: As in `describe`.

        Returns:
            A description with a row for each query.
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

    def replay_in_batches(
        self,
        apps: np.ndarray,
        uses: np.ndarray,
        queries: np.ndarray,
        size: int,
        *,
        limit: int | None = None,
        horizon: float = HORIZON,
    ) -> Iterator[Description]:
        """Replay in bounded memory. Uses from the last query onwards are not observed.

        Args:
            apps: As in `replay`.
            uses: As in `replay`.
            queries: As in `replay`.
            size: How many queries to describe at a time.
            limit: As in `describe`.
            horizon: As in `describe`.

        Yields:
            The description of each batch of queries.
        """
        done = 0
        for start in range(0, len(queries), size):
            asked = queries[start : start + size]
            seen = int(uses[:, 0].searchsorted(asked[-1, 0]))
            yield self.replay(apps[done:seen], uses[done:seen], asked, limit=limit, horizon=horizon)
            done = seen

    def arrays(self) -> dict[str, np.ndarray]:
        """Copy the state.

        Returns:
            Arrays by name, which `numpy.savez` stores without pickle.
        """
        state = {"head": self._head, "apps": self._apps[: self._head["rows"][0]], "cues": self._cues}
        return {name: array.copy() for name, array in state.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "AppHistory":
        """Restore a history.

        Args:
            arrays: What `arrays` returned.

        Returns:
            A history that goes on where the other stopped.
        """
        history = cls()
        head, apps, cues = (np.array(arrays[name]) for name in ("head", "apps", "cues"))
        has_our_types = (head.dtype, apps.dtype, cues.dtype) == (HEAD, APP, CUE) and head.shape == (1,)
        if not (
            has_our_types and len(apps) and (apps.shape, cues.shape) == ((head["rows"][0],), (CUE_ROWS,))
        ):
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
        """Grow the table of apps so that the new ones among `used` fit. Returns the rows needed."""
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

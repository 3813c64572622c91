"""One participant's app uses, time slots and context, as arrays. Times are epoch milliseconds."""

from dataclasses import dataclass, replace

import numpy as np

from mdf._utils.units import DAY_MS
from mdf.deepapp.context import Context


@dataclass(frozen=True, eq=False)
class Log:
    """`uses`, `slots` and `closes` are rows of `app_history.moments`, in order of time.

    Their columns are the time, the local wall-clock time, and the three `Context.codes`.
    """

    participant: str
    apps: np.ndarray  # the number of each use's app
    uses: np.ndarray
    slots: np.ndarray  # the start of every slot of every active day
    closes: np.ndarray  # when an app left the foreground, where the log has durations
    changes: np.ndarray  # the times from which each of `vectors` holds
    vectors: np.ndarray

    def context(self, moments: np.ndarray) -> Context:
        """The context at some of this log's `uses`, `slots` or `closes`."""
        return Context(moments[:, 2:], self.vectors[self.changes.searchsorted(moments[:, 0], "right") - 1])

    @property
    def slot_of_use(self) -> np.ndarray:
        """Each use's row in `slots`."""
        return self.slots[:, 0].searchsorted(self.uses[:, 0], "right") - 1

    def start_of_rest(self, share: float) -> int:
        """When the active days after the first `share` of them, rounded down, begin."""
        day = self.slots[:, 1] // DAY_MS
        days = np.unique(day)
        return int(self.slots[np.argmax(day >= days[int(len(days) * share + 1e-9)]), 0])

    def before(self, time: int) -> "Log":
        uses, slots, closes = (rows[:, 0].searchsorted(time) for rows in (self.uses, self.slots, self.closes))
        changes = self.changes.searchsorted(time)
        return replace(
            self,
            apps=self.apps[:uses],
            uses=self.uses[:uses],
            slots=self.slots[:slots],
            closes=self.closes[:closes],
            changes=self.changes[:changes],
            vectors=self.vectors[:changes],
        )

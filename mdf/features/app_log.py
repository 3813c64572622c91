"""One participant's app uses, time slots and context, as arrays. Times are epoch milliseconds.

A moment is a row of five whole numbers, as `app_history.moments` makes it: the time, the same instant on the
participant's wall clock, and three codes of the context.
"""

from dataclasses import dataclass, replace

import numpy as np

from mdf._utils.units import DAY_MS
from mdf.study.timeline import ranges

_APP_BITS = 32  # a set's row and an app's number are packed into one integer, for sorting and searching


def times_of(moments: np.ndarray) -> np.ndarray:
    return moments[:, 0]


def local_times_of(moments: np.ndarray) -> np.ndarray:
    return moments[:, 1]


def local_days_of(moments: np.ndarray) -> np.ndarray:
    """The local date of each moment, in days since 1970."""
    return local_times_of(moments) // DAY_MS


def context_codes_of(moments: np.ndarray) -> np.ndarray:
    return moments[:, 2:]


@dataclass(frozen=True, eq=False)
class AppSets:
    """A set of apps for each of some moments, such as the apps that were used in each slot.

    Attributes:
        count: How many sets there are. Some may be empty.
        rows: For each member of a set, the number of that set, ascending.
        apps: For each member, the app's number, ascending within its set.
    """

    count: int
    rows: np.ndarray
    apps: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        """How many apps each set holds."""
        return np.bincount(self.rows, minlength=self.count)

    def contains(self, apps: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Look up apps in the sets.

        Args:
            apps: App numbers, with a row for each set, padded with -1.
            rows: The set to look in for each row of `apps`, if that is not every set in turn.

        Returns:
            For each entry of `apps`, whether it is in its set.
        """
        rows = np.arange(self.count) if rows is None else rows
        beyond_all = np.iinfo(np.int64).max
        members = np.append((self.rows << _APP_BITS) + self.apps, beyond_all)
        wanted = (rows[:, None] << _APP_BITS) + apps
        return members[members.searchsorted(wanted)] == wanted


@dataclass(frozen=True, eq=False)
class AppLog:
    """One participant's app uses, time slots and context, in order of time.

    `uses`, `slots` and `closes` have a row per moment and five columns: the time in epoch milliseconds, the
    same on the participant's wall clock, and the codes of the place, of home or work, and of the phone's
    situation. A code is -1 where it is unknown.

    Attributes:
        participant: The participant's code.
        apps: The number of each use's app.
        uses: The moment of each use.
        slots: The start of every slot of every active day, which is a local date with a use.
        closes: The moments at which an app left the foreground, where the log has durations.
        changes: The times from which each row of `vectors` holds.
        vectors: The sensed context as numbers, with a row for each change.
    """

    participant: str
    apps: np.ndarray
    uses: np.ndarray
    slots: np.ndarray
    closes: np.ndarray
    changes: np.ndarray
    vectors: np.ndarray

    def context_vectors(self, moments: np.ndarray) -> np.ndarray:
        """Look up the sensed context.

        Args:
            moments: Rows of `uses`, `slots` or `closes`.

        Returns:
            A row of `vectors` for each moment.
        """
        return self.vectors[self.changes.searchsorted(times_of(moments), "right") - 1]

    def slot_numbers(self, moments: np.ndarray) -> np.ndarray:
        """Find the slot that each moment lies in.

        Args:
            moments: Rows of `uses`, `slots` or `closes`.

        Returns:
            For each moment, the row of the last of `slots` that starts no later.
        """
        return times_of(self.slots).searchsorted(times_of(moments), "right") - 1

    def apps_between(self, starts: np.ndarray, ends: np.ndarray) -> AppSets:
        """Collect the apps that were used in some intervals.

        Args:
            starts: The first millisecond of each interval.
            ends: The first millisecond after each interval.

        Returns:
            A set of apps for each interval.
        """
        rows, uses = ranges(*times_of(self.uses).searchsorted([starts, ends]))
        members = np.unique((rows.astype(np.int64) << _APP_BITS) + self.apps[uses])
        return AppSets(len(starts), *np.divmod(members, 2**_APP_BITS))

    def with_closes(self, moments: np.ndarray, start: int) -> np.ndarray:
        """Add the moments at which an app closed.

        Args:
            moments: Rows of `slots`.
            start: The time before which closes are left out.

        Returns:
            One moment for each distinct time, in order.
        """
        merged = np.concatenate([moments, self.closes[times_of(self.closes) >= start]])
        _, firsts = np.unique(times_of(merged), return_index=True)
        return merged[firsts]

    def split_time(self, share: float) -> int:
        """Divide the active days into earlier and later ones.

        Args:
            share: The share of the days that are earlier, from 0 to under 1. Their number is rounded down.

        Returns:
            The time at which the later days begin.
        """
        day_of_slot = local_days_of(self.slots)
        days = np.unique(day_of_slot)
        first_later_day = days[int(len(days) * share + 1e-9)]
        return int(times_of(self.slots)[np.argmax(day_of_slot >= first_later_day)])

    def before(self, time: int) -> "AppLog":
        """Cut the log short.

        Args:
            time: In epoch milliseconds.

        Returns:
            All that lies strictly before that time.
        """
        uses = times_of(self.uses).searchsorted(time)
        changes = self.changes.searchsorted(time)
        return replace(
            self,
            apps=self.apps[:uses],
            uses=self.uses[:uses],
            slots=self.slots[: times_of(self.slots).searchsorted(time)],
            closes=self.closes[: times_of(self.closes).searchsorted(time)],
            changes=self.changes[:changes],
            vectors=self.vectors[:changes],
        )

    def known_at(self, time: int) -> "AppLog":
        """Keep what a prediction at some moment may rest on.

        Args:
            time: In epoch milliseconds.

        Returns:
            The log strictly before that time, with the slot that starts then and the context sensed by then.
        """
        earlier = self.before(time)
        return replace(self.before(time + 1), apps=earlier.apps, uses=earlier.uses, closes=earlier.closes)

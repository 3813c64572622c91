"""What a model of events is given: an `EventTrainingSet` to fit on, and `EventQueries` to score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdf.tasks.links.options import Options


@dataclass(frozen=True, eq=False)
class Events:
    """Events, or pairs that are asked about, in order of time. A slice or mask of them is `Events` too.

    Attributes:
        source: Who acts. People are numbered from 0.
        destination: Who is called, written to or seen.
        time: When, in epoch milliseconds.
    """

    source: np.ndarray
    destination: np.ndarray
    time: np.ndarray

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: np.ndarray | slice) -> "Events":
        return Events(self.source[rows], self.destination[rows], self.time[rows])

    @property
    def pair(self) -> np.ndarray:
        """One number for each ordered pair."""
        return self.source.astype(np.int64) << 32 | self.destination

    @property
    def reversed(self) -> "Events":
        """The same events with their two ends swapped."""
        return Events(self.destination, self.source, self.time)

    @property
    def unordered(self) -> "Events":
        """The same events with the lower number as their source."""
        ends = self.source, self.destination
        return Events(np.minimum(*ends), np.maximum(*ends), self.time)


@dataclass(frozen=True, eq=False)
class EventTrainingSet:
    """What a model of events may learn from.

    Attributes:
        events: The training events, without those of the hidden people.
        validation: Everyone's events between training and test, for choosing settings.
        is_directed: False for contacts, in which the two ends of a pair always come in the same order.
        seed: For whatever the model draws at random.
        options: The task's options, such as `settings`.
    """

    events: Events
    validation: Events
    is_directed: bool
    seed: int
    options: Options


@dataclass(frozen=True, eq=False)
class EventQueries:
    """Pairs to score, each at a moment. A model answers with one score per pair; higher is likelier.

    Attributes:
        pairs: The pairs and their moments.
        history: Everyone's events, from the first on. A score may rest on those strictly before its moment.
            A model of your own is asked one moment at a time, and is handed no others.

    Example:
        A model that scores a pair by the number of its earlier events:

        >>> class EarlierEvents:
        ...     def fit(self, training):
        ...         return self
        ...
        ...     def predict(self, queries):
        ...         earlier = queries.history.pair
        ...         return [(earlier == pair).sum() for pair in queries.pairs.pair]
    """

    pairs: Events
    history: Events

    def __len__(self) -> int:
        return len(self.pairs)


def joined(parts: Sequence[Events]) -> Events:
    """The rows of each part in turn."""
    columns = zip(*((part.source, part.destination, part.time) for part in parts), strict=True)
    return Events(*map(np.concatenate, columns))


def from_pairs(pairs: np.ndarray, time: np.ndarray) -> Events:
    """The reverse of `Events.pair`."""
    return Events((pairs >> 32).astype(np.int32), (pairs & 0xFFFFFFFF).astype(np.int32), time)


def count_until(events: Events, time: int) -> int:
    """How many events are no later than `time`."""
    return int(events.time.searchsorted(time, "right"))


def moments(times: np.ndarray) -> list[slice]:
    """The runs of equal values in sorted `times`."""
    starts = [0, *(np.flatnonzero(np.diff(times)) + 1).tolist()]
    return list(map(slice, starts, [*starts[1:], len(times)]))


def in_order_of_appearance(events: Events) -> np.ndarray:
    """Everyone who takes part in the events, in the order in which they first do."""
    people, first = np.unique(np.column_stack([events.source, events.destination]), return_index=True)
    return people[np.argsort(first)]


def positions_in(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each of `wanted` stands in the sorted array `known`, or the length of that if it is absent."""
    positions = known.searchsorted(wanted)
    is_found = np.append(known, -1)[positions] == wanted
    return np.where(is_found, positions, len(known))

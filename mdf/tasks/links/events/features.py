"""Streaming features of a directed pair at any moment, from the events strictly before it.

One pass goes through the events and the queries in order of time. What it remembers grows with the people
and with the pairs that have met, and never with all pairs.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numba
import numpy as np

from mdf._utils.batching import SMALL_BATCH_ROWS, batch_slices
from mdf.tasks.links.events.baselines import NEVER
from mdf.tasks.links.events.types import Events, in_order_of_appearance, positions_in

# Half-lives are shares of the training period, so that they suit a week of contacts and years of e-mail.
HALF_LIFE_SHARES = np.array([1e-4, 1e-3, 1e-2, 1e-1, 1.0])
PARTNERS = 24  # each person's latest partners are remembered
WALK_STEPS, WALK_DIMENSIONS = 3, 128
WALK_MEMORY = 0.98  # the share of a walk vector that is kept with each new partner
SECOND = 1000.0  # is added to both sides of a ratio of times, so that the shortest do not dominate
REPEAT_WEIGHT = 0.15  # of an event between two who have met, against their first

# A counter sums up one series of events, such as a person's sent messages. These are its slots.
_SCALES = len(HALF_LIFE_SHARES)
_LAST, _PREVIOUS, _FIRST, _COUNT, _LAST_ROW, _DECAYED = range(6)
_SLOTS = _DECAYED + _SCALES
# Each person has four counters. The last two count only the first event between two people.
_SENT, _RECEIVED, _APPROACHED_OTHERS, _WAS_APPROACHED = range(4)

_ENDS = ("source", "destination")
_SERIES = ("sent", "received", "approached_others", "was_approached")
_READINGS = ("since_last", "since_previous", "since_first", "count", "events_since")
_OF_PERSON = ("partner_rank", "partners", "reply_rate", "answered_rate", "new_partner_rate", "since_active")
_OWN_SERIES = tuple(f"{end}_{series}" for end in _ENDS for series in _SERIES[:2])
_SHARES = ("source_activity", "destination_activity", "share_of_source", "share_of_destination")
NAMES = (
    *(
        f"{series}_{reading}"
        for series in ("forward", "backward", *(f"{end}_{series}" for end in _ENDS for series in _SERIES))
        for reading in (*_READINGS, *(f"decayed_{scale}" for scale in range(_SCALES)))
    ),
    *(f"{end}_{name}" for end in _ENDS for name in _OF_PERSON),
    *("pair_since_last", "pair_events_since", "pair_count", "direction_recency_ratio"),
    *(f"{name}_{scale}" for scale in range(_SCALES) for name in _SHARES),
    *(f"{pair}_against_{own}" for pair in ("forward", "backward") for own in _OWN_SERIES),
    *("source_sent_against_received", "destination_sent_against_received", "source_against_destination"),
    "since_both_active",
    *(f"walks_{first + 1}_{second + 1}" for first in range(WALK_STEPS) for second in range(WALK_STEPS)),
    *("odd_walks", "odd_less_even_walks"),
)


class _Memory(NamedTuple):
    """What is remembered of the events so far."""

    half_lives: np.ndarray  # ms
    pairs: np.ndarray  # a counter per directed pair that ever meets, and an empty one last
    people: np.ndarray  # four counters per person
    everyone: np.ndarray  # one counter of all events
    replies: np.ndarray  # per person: the approaches that they answered, and their own that were answered
    partners: np.ndarray  # per person, latest first, padded with -1
    walks: np.ndarray  # per person, a random vector and the sums of those 1, 2 and 3 steps away
    walk_lengths: np.ndarray


def stream_features(history: Events, queries: Events, period: int) -> Iterator[np.ndarray]:
    """The `NAMES` of each of the `queries`, in batches. `period` is the training period, in ms."""
    known_pairs = np.unique(history.pair)
    ends = (history.source, history.destination, queries.source, queries.destination)
    people = 1 + max(int(end.max(initial=0)) for end in ends)
    memory = _empty_memory(people, in_order_of_appearance(history), len(known_pairs), period)
    events, next_event = _as_columns(history, known_pairs), 0
    for rows in batch_slices(len(queries), SMALL_BATCH_ROWS):
        asked = _as_columns(queries[rows], known_pairs)
        features = np.empty((len(asked), len(NAMES)), np.float32)
        next_event = _replay(memory, events, next_event, asked, features)
        yield features


def _empty_memory(people: int, arrivals: np.ndarray, pairs: int, period: int) -> _Memory:
    walks = np.zeros((people, WALK_STEPS + 1, WALK_DIMENSIONS), np.float32)
    # Vectors are dealt in order of arrival, so that people who come later change no one's features.
    directions = np.random.default_rng(0).standard_normal((len(arrivals), WALK_DIMENSIONS), np.float32)
    walks[arrivals, 0] = directions / np.sqrt(WALK_DIMENSIONS)
    return _Memory(
        half_lives=HALF_LIFE_SHARES * max(period, 1),
        pairs=np.zeros((pairs + 1, _SLOTS)),
        people=np.zeros((people, len(_SERIES), _SLOTS)),
        everyone=np.zeros(_SLOTS),
        replies=np.zeros((people, 2)),
        partners=np.full((people, PARTNERS), -1, np.int32),
        walks=walks,
        walk_lengths=np.ones((people, WALK_STEPS + 1), np.float32),
    )


def _as_columns(events: Events, known_pairs: np.ndarray) -> np.ndarray:
    """A row per event: source, destination, time, and the counters of its pair forward and backward."""
    directions = (events.pair, events.reversed.pair)
    counters = [positions_in(known_pairs, pairs) for pairs in directions]
    return np.column_stack([events.source, events.destination, events.time, *counters])


@numba.njit(cache=True, nogil=True)
def _replay(memory: _Memory, events: np.ndarray, row: int, queries: np.ndarray, features: np.ndarray) -> int:
    """Fill in the queries' features, taking in events from `row` on. Returns the first that is left."""
    for number in range(len(queries)):
        while row < len(events) and events[row, 2] < queries[number, 2]:
            _remember(memory, events[row], row)
            row += 1
        _describe(memory, queries[number], row, features[number])
    return row


@numba.njit(cache=True)
def _remember(memory: _Memory, event: np.ndarray, row: int) -> None:
    source, destination, time, forward, backward = event
    half_lives, people = memory.half_lives, memory.people
    is_new_direction = memory.pairs[forward, _COUNT] == 0
    is_new_pair = is_new_direction and memory.pairs[backward, _COUNT] == 0
    if is_new_pair:
        _count(people[source, _APPROACHED_OTHERS], time, row, half_lives)
        _count(people[destination, _WAS_APPROACHED], time, row, half_lives)
    elif is_new_direction:
        memory.replies[source, 0] += 1
        memory.replies[destination, 1] += 1
    _count(memory.pairs[forward], time, row, half_lives)
    _count(people[source, _SENT], time, row, half_lives)
    _count(people[destination, _RECEIVED], time, row, half_lives)
    _count(memory.everyone, time, row, half_lives)
    _put_first(memory.partners[source], destination)
    _put_first(memory.partners[destination], source)
    weight = 1.0 if is_new_pair else REPEAT_WEIGHT
    _extend_walks(memory.walks, memory.walk_lengths, source, destination, weight)


@numba.njit(cache=True)
def _count(counter: np.ndarray, time: int, row: int, half_lives: np.ndarray) -> None:
    if counter[_COUNT] == 0:
        counter[_FIRST] = counter[_LAST] = time
    for scale in range(_SCALES):
        counter[_DECAYED + scale] = _decayed(counter, scale, time, half_lives) + 1
    counter[_PREVIOUS], counter[_LAST], counter[_LAST_ROW] = counter[_LAST], time, row
    counter[_COUNT] += 1


@numba.njit(cache=True, inline="always")
def _decayed(counter: np.ndarray, scale: int, time: int, half_lives: np.ndarray) -> float:
    if counter[_COUNT] == 0:
        return 0.0
    return counter[_DECAYED + scale] * np.exp2((counter[_LAST] - time) / half_lives[scale])


@numba.njit(cache=True)
def _put_first(partners: np.ndarray, partner: int) -> None:
    for rank in range(min(_rank_of(partner, partners), PARTNERS - 1), 0, -1):
        partners[rank] = partners[rank - 1]
    partners[0] = partner


@numba.njit(cache=True)
def _rank_of(partner: int, partners: np.ndarray) -> int:
    for rank in range(PARTNERS):
        if partners[rank] == partner:
            return rank
    return PARTNERS


@numba.njit(cache=True, fastmath=True)
def _extend_walks(walks: np.ndarray, lengths: np.ndarray, first: int, second: int, weight: float) -> None:
    """Add to each end the other's vector of one step fewer.

    Random vectors are nearly at right angles, so the product of two such sums counts the walks between two
    people. The idea is TPNet's (Lu et al., 2024).
    """
    kept = np.float32(WALK_MEMORY**weight)
    for steps in range(WALK_STEPS, 0, -1):
        for person, partner in ((first, second), (second, first)):
            own, added = walks[person, steps], walks[partner, steps - 1]
            share = np.float32(weight / lengths[partner, steps - 1])
            for axis in range(WALK_DIMENSIONS):
                own[axis] = kept * own[axis] + share * added[axis]
            lengths[person, steps] = np.sqrt(_dot(own, own)) + 1e-6


@numba.njit(cache=True, fastmath=True)
def _dot(first: np.ndarray, second: np.ndarray) -> np.float32:
    total = np.float32(0)
    for axis in range(len(first)):
        total += first[axis] * second[axis]
    return total


@numba.njit(cache=True)
def _describe(memory: _Memory, query: np.ndarray, row: int, out: np.ndarray) -> None:
    """Write one query's features in the order of `NAMES`."""
    source, destination, time, forward, backward = query
    # The readings of the pair's two counters, and then of the source's four and the destination's four.
    counters = 2 + 2 * len(_SERIES)
    readings = out[: counters * _SLOTS].reshape(counters, _SLOTS)
    there, back, of_source, of_destination = readings[0], readings[1], readings[2:6], readings[6:]
    _read(memory.pairs[forward], time, row, memory.half_lives, there)
    _read(memory.pairs[backward], time, row, memory.half_lives, back)
    for series in range(len(_SERIES)):
        _read(memory.people[source, series], time, row, memory.half_lives, of_source[series])
        _read(memory.people[destination, series], time, row, memory.half_lives, of_destination[series])

    column = _put(out, readings.size, _of_person(memory, source, destination, of_source))
    column = _put(out, column, _of_person(memory, destination, source, of_destination))
    since_last, events_since = min(there[_LAST], back[_LAST]), min(there[_LAST_ROW], back[_LAST_ROW])
    count, recency_ratio = there[_COUNT] + back[_COUNT], there[_LAST] / (back[_LAST] + np.float32(1))
    column = _put(out, column, (since_last, events_since, count, recency_ratio))
    for scale in range(_SCALES):
        slot = _DECAYED + scale
        total = _decayed(memory.everyone, scale, time, memory.half_lives) + 1
        together = there[slot] + back[slot]
        by_source = of_source[_SENT, slot] + of_source[_RECEIVED, slot]
        by_destination = of_destination[_SENT, slot] + of_destination[_RECEIVED, slot]
        column = _put(out, column, (by_source / total, by_destination / total))
        column = _put(out, column, (together / (by_source + 0.1), together / (by_destination + 0.1)))
    column = _put_comparisons(out, column, readings)
    _put_walks(out, column, memory, source, destination)


@numba.njit(cache=True)
def _put_comparisons(out: np.ndarray, column: int, readings: np.ndarray) -> int:
    """Ratios of the times since two series' last events, since a tree cannot compare two of its inputs.

    They tell, for instance, that someone has written to others since a message came, and not answered it.
    """
    since = readings[:, _LAST]
    source_sent, source_received = since[2 + _SENT] + SECOND, since[2 + _RECEIVED] + SECOND
    destination_sent, destination_received = since[6 + _SENT] + SECOND, since[6 + _RECEIVED] + SECOND
    for pair in (since[0] + SECOND, since[1] + SECOND):
        column = _put(out, column, (pair / source_sent, pair / source_received))
        column = _put(out, column, (pair / destination_sent, pair / destination_received))
    column = _put(out, column, (source_sent / source_received, destination_sent / destination_received))
    both_active = max(min(source_sent, source_received), min(destination_sent, destination_received))
    return _put(out, column, (source_sent / destination_sent, both_active))


@numba.njit(cache=True)
def _put_walks(out: np.ndarray, column: int, memory: _Memory, source: int, destination: int) -> None:
    """How alike the two people's walk vectors are. In a two-sided graph, only odd walks join the sides."""
    odd = even = 0.0
    for first in range(1, WALK_STEPS + 1):
        for second in range(1, WALK_STEPS + 1):
            product = _dot(memory.walks[source, first], memory.walks[destination, second])
            lengths = memory.walk_lengths[source, first] * memory.walk_lengths[destination, second]
            out[column] = product / lengths
            if (first + second) % 2:
                odd += out[column]
            else:
                even += out[column]
            column += 1
    _put(out, column, (odd, odd - even))


@numba.njit(cache=True)
def _put(out: np.ndarray, column: int, values: tuple[float, ...]) -> int:
    for offset, value in enumerate(values):
        out[column + offset] = value
    return column + len(values)


@numba.njit(cache=True)
def _read(counter: np.ndarray, time: int, row: int, half_lives: np.ndarray, out: np.ndarray) -> None:
    """A counter as it stands at `time`: its times and its last row become distances from now."""
    count = counter[_COUNT]
    out[_LAST] = time - counter[_LAST] if count else NEVER
    out[_PREVIOUS] = time - counter[_PREVIOUS] if count > 1 else NEVER
    out[_FIRST] = time - counter[_FIRST] if count else -1
    out[_COUNT] = count
    out[_LAST_ROW] = row - counter[_LAST_ROW] if count else NEVER
    for scale in range(_SCALES):
        out[_DECAYED + scale] = _decayed(counter, scale, time, half_lives)


@numba.njit(cache=True)
def _of_person(memory: _Memory, person: int, other: int, readings: np.ndarray) -> tuple[float, ...]:
    approached_others = readings[_APPROACHED_OTHERS, _COUNT]
    was_approached = readings[_WAS_APPROACHED, _COUNT]
    return (
        np.float64(_rank_of(other, memory.partners[person])),
        np.float64(approached_others + was_approached),
        (memory.replies[person, 0] + 0.5) / (was_approached + 1),
        (memory.replies[person, 1] + 0.5) / (approached_others + 1),
        (approached_others + 0.5) / (readings[_SENT, _COUNT] + 1),
        np.float64(min(readings[_SENT, _LAST], readings[_RECEIVED, _LAST])),
    )

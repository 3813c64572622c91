"""The three kinds of negative of the public leaderboard, as DyGLib (Yu et al., 2023) draws them."""

from itertools import groupby

import numpy as np

from mdf._utils.batching import batches_of
from mdf.tasks.links.events.types import Events, count_until, from_pairs, positions_in

EVENTS_IN_BATCH = 200


class NegativeSampler:
    """Draws a pair to set against each of the `events` from some row on, at that event's time."""

    def __init__(self, events: Events, is_directed: bool, random: np.random.Generator) -> None:
        self._events, self._is_directed, self._random = events, is_directed, random
        self._sources, self._destinations = np.unique(events.source), np.unique(events.destination)
        if not is_directed:
            self._sources = self._destinations = np.union1d(self._sources, self._destinations)
        self._has_loops = bool((events.source == events.destination).any())
        self._pairs = events.pair
        first_rows = np.sort(np.unique(self._pairs, return_index=True)[1])
        self._seen_pairs, self._first_seen = self._pairs[first_rows], events.time[first_rows]

    def random(self, start: int) -> Events:
        """The event's own source, and anyone who is ever a destination."""
        return self.with_random_destinations(self._events[start:])

    def historical(self, start: int) -> Events:
        """Pairs that were seen up to the start of the event's batch, and not during it."""
        return self._earlier_pairs(start, skipped=0)

    def inductive(self, start: int) -> Events:
        """As `historical`, but only pairs that were first seen from the row `start` on."""
        return self._earlier_pairs(start, int(self._first_seen.searchsorted(self._events.time[start])))

    def with_random_destinations(self, pairs: Events) -> Events:
        """Replace each destination or, if pairs have no direction, either end."""
        kept, choices = pairs.source, self._destinations
        if not self._is_directed:
            kept = np.where(self._random.random(len(pairs)) < 0.5, kept, pairs.destination)
        # Where nobody writes to themselves, such a negative would be too easy, so the draw skips it.
        skipped = np.full(len(kept), len(choices)) if self._has_loops else positions_in(choices, kept)
        drawn = self._random.integers(len(choices) - (skipped < len(choices)))
        return self._oriented(Events(kept, choices[drawn + (drawn >= skipped)], pairs.time))

    def _oriented(self, pairs: Events) -> Events:
        return pairs if self._is_directed else pairs.unordered

    def _earlier_pairs(self, start: int, skipped: int) -> Events:
        times, drawn = self._events.time, []
        # With coarse times, many batches span the same moments, and share the work.
        spans = groupby(batches_of(times[start:], EVENTS_IN_BATCH), lambda batch: (batch[0], batch[-1]))
        for (first, last), batches in spans:
            sizes = [len(batch) for batch in batches]
            active = np.unique(self._pairs[times.searchsorted(first) : count_until(self._events, last)])
            seen = self._seen_pairs[skipped : self._first_seen.searchsorted(first)]
            # So many are drawn that enough are left without the active ones.
            pool = self._random.choice(seen, min(sum(sizes) + len(active), len(seen)), replace=False)
            pool = pool[~np.isin(pool, active)]
            lacking = [max(size - len(pool), 0) for size in sizes]
            makeweights = np.split(self._inactive_pairs(sum(lacking), active), np.cumsum(lacking)[:-1])
            for size, extra in zip(sizes, makeweights, strict=True):
                chosen = self._random.choice(pool, size - len(extra), replace=False)
                drawn.append(self._random.permutation(np.concatenate([chosen, extra])))
        return from_pairs(np.concatenate(drawn), times[start:])

    def _inactive_pairs(self, count: int, active: np.ndarray) -> np.ndarray:
        """Random pairs that are not `active`, to make up for too few earlier ones."""
        if not count:
            return active[:0]
        possible = len(self._sources) * len(self._destinations)
        enough = count + 2 * len(active) + min(len(self._sources), count)
        cells = self._random.choice(possible, min(enough, possible), replace=False)
        rows, columns = np.divmod(cells, len(self._destinations))
        drawn = self._oriented(Events(self._sources[rows], self._destinations[columns], cells))
        pairs = drawn.pair[self._has_loops | (drawn.source != drawn.destination)]
        inactive = pairs[~np.isin(pairs, active)]
        # Among very few people, pairs have to repeat, or may all be active.
        return np.resize(inactive if len(inactive) else pairs, count)

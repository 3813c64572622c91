"""Second-order random walks, as in node2vec (Grover and Leskovec, 2016), in memory linear in the edges."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import config, njit
from scipy.sparse import csr_array

from mdf.graphs.adjacency import canonical

WALKS_PER_TASK = 512


class Walker:
    """Makes the walks of one graph, a round at a time. A round has one walk from each node with an edge.

    From node v, reached from t, the probability of a step to x is proportional to the edge's weight times 1/p
    if x is t, 1 if x is a neighbour of t, and 1/q otherwise. `length` counts nodes, the first included.
    The arguments must lie within the limits of `EmbeddingSettings`.
    """

    def __init__(
        self, adjacency: csr_array, length: int, p: float = 1, q: float = 1, weighted: bool = True
    ) -> None:
        graph = canonical(adjacency)
        weights = graph.data / graph.data.max(initial=0) if weighted else np.ones(graph.nnz)
        self._graph = graph.indptr, graph.indices, weights, _running_totals(graph.indptr, weights)
        self._length, self._biases = length, (1 / p, 1 / q)
        self.nodes: int = graph.shape[0]
        self.starts = np.flatnonzero(np.diff(graph.indptr))

    def round(self, number: int, seed: int = 0, threads: int | None = None) -> np.ndarray:
        """The walks of one round as rows of node numbers, in shuffled order.

        Each walk has a random stream of its own, so the result does not depend on `threads`.
        """
        random = np.random.default_rng([seed, number])
        walks = np.empty((len(self.starts), self._length), np.int32)
        walks[:, 0] = random.permutation(self.starts)
        streams = random.integers(2**64, size=len(walks), dtype=np.uint64)

        def fill(first: int) -> None:
            part = slice(first, first + WALKS_PER_TASK)
            _walk(*self._graph, *self._biases, streams[part], walks[part])

        # Not numba's own threads: those cannot be forked, or entered from two threads at once.
        with ThreadPoolExecutor(threads or config.NUMBA_NUM_THREADS) as pool:  # type: ignore[attr-defined]
            list(pool.map(fill, range(0, len(walks), WALKS_PER_TASK)))
        return walks


@njit(cache=True, inline="always")
def uniform(state: np.uint64) -> tuple[np.uint64, float]:
    """A draw for compiled kernels, by SplitMix64: the next state, and a number from 0 to below 1."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@njit(cache=True, inline="always")
def _first_above(ascending: np.ndarray, start: int, stop: int, value: float) -> int:
    """The first index from `start` to before `stop` that holds more than `value`, or else the last."""
    index, size = np.int64(start), np.int64(stop - start)
    while size > 1:
        half = size >> 1
        index += half * (ascending[np.uint64(index + half - 1)] <= value)  # no branch to mispredict
        size -= half
    return int(index)


@njit(cache=True)
def _running_totals(indptr: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The cumulative weight of each node's edges."""
    totals = weights.copy()
    for node in range(len(indptr) - 1):
        for edge in range(indptr[node] + 1, indptr[node + 1]):
            totals[edge] += totals[edge - 1]
    return totals


@njit(cache=True, nogil=True)
def _walk(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    back: float,
    outward: float,
    streams: np.ndarray,
    walks: np.ndarray,
) -> None:
    """Fill in each row of `walks` from its first node. `back` is 1/p, and `outward` is 1/q.

    Steps are drawn by rejection sampling, with the step back kept apart so that p never causes a rejection.
    An extreme q can still reject most draws. Once they have cost about as much as weighing every edge would,
    every edge is weighed. Either way the step has its exact distribution.
    """
    ceiling = max(1.0, outward)
    for row in range(len(walks)):
        state, previous, node = streams[row], -1, int(walks[row, 0])
        for step in range(1, walks.shape[1]):
            start, stop, edge = indptr[node], indptr[node + 1], -1
            if previous < 0 or (back == 1 and outward == 1):
                state, draw = uniform(state)
                edge = _first_above(totals, start, stop, draw * totals[stop - 1])
            else:
                near, near_stop = indptr[previous], indptr[previous + 1]
                way_back = _first_above(indices, start, stop, previous - 1)
                before = totals[way_back - 1] if way_back > start else 0.0
                onward = before + (totals[stop - 1] - totals[way_back])
                retreat = weights[way_back] * back / ceiling
                # Beside a far heavier way back, the running totals have lost the other edges' digits.
                tries = 2 + (stop - start) // 4 if onward > 1e-6 * totals[stop - 1] else 0
                for _ in range(tries):
                    state, draw = uniform(state)
                    draw *= onward + retreat
                    if draw >= onward:
                        edge = way_back
                        break
                    skip = totals[way_back] - before if draw >= before else 0.0
                    proposal = _first_above(totals, start, stop, draw + skip)
                    state, draw = uniform(state)
                    if draw * ceiling >= min(1.0, outward):
                        target = indices[proposal]
                        is_near = indices[_first_above(indices, near, near_stop, target - 1)] == target
                        if draw * ceiling >= (1.0 if is_near else outward):
                            continue
                    edge = proposal
                    break
                if edge < 0:
                    state, draw = uniform(state)
                    around = indices[near:near_stop]
                    edge = start + _weigh_all(
                        indices[start:stop], weights[start:stop], previous, around, back, outward, draw
                    )
            previous, node = node, int(indices[edge])
            walks[row, step] = node


@njit(cache=True, nogil=True)
def _weigh_all(
    targets: np.ndarray,
    weights: np.ndarray,
    previous: int,
    near: np.ndarray,
    back: float,
    outward: float,
    draw: float,
) -> int:
    """Which of `targets` a uniform `draw` picks, once each has its biased weight."""
    totals, total = np.empty(len(targets)), 0.0
    for index in range(len(targets)):
        target = targets[index]
        is_near = near[_first_above(near, 0, len(near), target - 1)] == target
        total += weights[index] * (back if target == previous else 1.0 if is_near else outward)
        totals[index] = total
    return _first_above(totals, 0, len(totals), draw * total)

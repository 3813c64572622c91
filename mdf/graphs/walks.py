"""Second-order random walks, as in node2vec (Grover and Leskovec, 2016), in memory linear in the edges."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import config, njit
from scipy.sparse import csr_array

from mdf._utils.errors import MdfError
from mdf.graphs.adjacency import canonical
from mdf.graphs.sampling import first_above, uniform

WALKS_PER_TASK = 512
BIAS_RANGE = (1e-9, 1e9)


class Walker:
    """Makes the walks of one graph, a round at a time. A round has one walk from each node with an edge.

    From node v, reached from t, the chance of a step to x is proportional to the edge's weight times 1/p if
    x is t, 1 if x is a neighbour of t, and 1/q otherwise. `length` counts nodes, the first included.
    """

    def __init__(
        self, adjacency: csr_array, length: int, p: float = 1, q: float = 1, weighted: bool = True
    ) -> None:
        low, high = BIAS_RANGE
        if not (low <= p <= high and low <= q <= high):
            raise MdfError(f"p and q lie from {low:g} to {high:g}, and these are {p} and {q}.")
        if length < 2:
            raise MdfError(f"A walk has 2 nodes or more, not {length}.")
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


@njit(cache=True)
def _running_totals(indptr: np.ndarray, weights: np.ndarray) -> np.ndarray:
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
    """Rejection sampling, with the step back kept apart so that p never causes a rejection.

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
                edge = first_above(totals, start, stop, draw * totals[stop - 1])
            else:
                near, near_stop = indptr[previous], indptr[previous + 1]
                way_back = first_above(indices, start, stop, previous - 1)
                before = totals[way_back - 1] if way_back > start else 0.0
                onward = before + (totals[stop - 1] - totals[way_back])
                retreat = weights[way_back] * back / ceiling
                # Beside a far heavier way back, the running totals have lost the other edges' digits.
                for _ in range(2 + (stop - start) // 4 if onward > 1e-6 * totals[stop - 1] else 0):
                    state, draw = uniform(state)
                    draw *= onward + retreat
                    if draw >= onward:
                        edge = way_back
                        break
                    skip = totals[way_back] - before if draw >= before else 0.0
                    proposal = first_above(totals, start, stop, draw + skip)
                    state, draw = uniform(state)
                    if draw * ceiling >= min(1.0, outward):
                        target = indices[proposal]
                        is_near = indices[first_above(indices, near, near_stop, target - 1)] == target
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
    totals, total = np.empty(len(targets)), 0.0
    for place in range(len(targets)):
        target = targets[place]
        is_near = near[first_above(near, 0, len(near), target - 1)] == target
        total += weights[place] * (back if target == previous else 1.0 if is_near else outward)
        totals[place] = total
    return first_above(totals, 0, len(totals), draw * total)

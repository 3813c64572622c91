"""Skip-gram with negative sampling (Mikolov et al., 2013) on walks of node numbers.

The objective, the shrinking window, the noise distribution and the learning rates are gensim's. The loops are
compiled whole, where gensim calls BLAS for one short vector after another.
"""

import numpy as np
from numba import njit

from mdf.graphs.walks import uniform

FIRST_RATE, LAST_RATE = 0.025, 0.0001  # the learning rate falls evenly from the one to the other
NOISE_POWER = 0.75  # negatives are drawn in proportion to this power of a node's visits
SLOTS_PER_NODE = 8  # in the table that negatives are drawn from
SATURATED = 6.0  # beyond this score the sigmoid counts as 0 or 1
_STEPS = 512  # of the sigmoid's table, on each side of 0
_SIGMOID = (1 / (1 + np.exp(-np.linspace(-SATURATED, SATURATED, 2 * _STEPS + 1)))).astype(np.float32)
_SIGMOID[[0, -1]] = 0, 1


def zero_vectors(nodes: int, dimensions: int) -> np.ndarray:
    """Zeros that start on a cache line, where the kernel is about a quarter quicker."""
    room = np.zeros(nodes * dimensions + 16, np.float32)
    first = -room.ctypes.data % 64 // room.itemsize  # the first number whose address is a multiple of 64
    return room[first : first + nodes * dimensions].reshape(nodes, dimensions)


def noise_table(visits: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Nodes to draw negatives from. The random offset makes each one's expected share exact."""
    totals, slots = np.cumsum(visits**NOISE_POWER), SLOTS_PER_NODE * len(visits)
    evenly_spaced = (np.arange(slots) + random.random()) / slots * totals[-1]
    return np.searchsorted(totals, evenly_spaced).astype(np.uint32)


@njit(cache=True, nogil=True, fastmath=True)
def learn(
    walks: np.ndarray,
    done: np.ndarray,
    streams: np.ndarray,
    vectors: np.ndarray,
    outputs: np.ndarray,
    noise: np.ndarray,
    window: int,
    negatives: int,
) -> None:
    """Update `vectors` and `outputs` in place.

    For each walk, `done` is the share of training that came before it, and `streams` seeds its draws.
    """
    length, dimensions = walks.shape[1], vectors.shape[1]
    targets, steps = np.empty(1 + negatives, np.uint32), np.empty(1 + negatives, np.float32)
    before = np.empty(dimensions, np.float32)
    for row in range(len(walks)):
        state, rate = streams[row], np.float32(FIRST_RATE + (LAST_RATE - FIRST_RATE) * done[row])
        for centre in range(length):
            state, draw = uniform(state)
            reach, targets[0] = 1 + int(draw * window), walks[row, centre]
            for neighbour in range(max(0, centre - reach), min(length, centre + reach + 1)):
                if neighbour == centre:
                    continue
                node = np.uint32(walks[row, neighbour])
                for slot in range(1, len(targets)):
                    state, draw = uniform(state)
                    targets[slot] = noise[np.uint64(draw * len(noise))]
                # All scores come before any update, so that the processor can work on several at once.
                for slot in range(len(targets)):
                    target, score = targets[slot], np.float32(0)
                    for column in range(dimensions):
                        score += vectors[node, column] * outputs[target, column]
                    steps[slot] = score
                for slot in range(len(targets)):
                    bounded = min(max(steps[slot], -SATURATED), SATURATED)
                    probability = _SIGMOID[np.uint32(bounded * (_STEPS / SATURATED) + _STEPS + 0.5)]
                    error = np.float32(slot == 0) - probability  # the first target is the true one
                    steps[slot] = rate * error if slot == 0 or targets[slot] != targets[0] else 0
                for column in range(dimensions):
                    before[column] = vectors[node, column]
                for slot in range(len(targets)):
                    target, step = targets[slot], steps[slot]
                    for column in range(dimensions):
                        output = outputs[target, column]
                        outputs[target, column] = output + step * before[column]
                        vectors[node, column] += step * output

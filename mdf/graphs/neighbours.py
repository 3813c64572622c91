"""Kernels that count and weigh the common neighbours of pairs.

Dense graphs are held as rows of bits, and sparse ones as lists. Both ways add a pair's terms in the order of
the nodes, so a score does not depend on which one ran, and ties hold.
"""

from typing import Any

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from scipy.sparse import csr_array


def common(graph: csr_array, left: np.ndarray, right: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """For each pair of a canonical graph, the total `weights` of its common neighbours, or their number."""
    nodes = graph.shape[0]
    if nodes * nodes <= 128 * graph.nnz:  # rows of bits then take about the room that the matrix does
        rows = _bit_rows(graph.indptr, graph.indices)
        return _count_bits(rows, left, right) if weights is None else _weigh_bits(rows, left, right, weights)
    degree = np.diff(graph.indptr)
    larger = np.where(degree[left] >= degree[right], left, right)
    weights = np.ones(nodes) if weights is None else weights
    return _weigh_lists(
        graph.indptr, graph.indices, larger, left + right - larger, np.argsort(larger), weights
    )


@intrinsic
def _popcount(_: Any, word: Any) -> Any:
    """The number of bits that are set in a word, by the processor's own instruction."""
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@njit(cache=True, nogil=True)
def _bit_rows(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    nodes = len(indptr) - 1
    rows = np.zeros((nodes, (nodes + 63) // 64), np.int64)
    for node in range(nodes):
        for neighbour in indices[indptr[node] : indptr[node + 1]]:
            rows[node, neighbour >> 6] |= 1 << (neighbour & 63)
    return rows


@njit(cache=True, nogil=True)
def _count_bits(rows: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    counts = np.empty(len(left))
    for pair in range(len(left)):
        first, second, count = rows[left[pair]], rows[right[pair]], 0
        for word in range(len(first)):
            count += _popcount(first[word] & second[word])  # type: ignore[call-arg]
        counts[pair] = count
    return counts


@njit(cache=True, nogil=True)
def _weigh_bits(rows: np.ndarray, left: np.ndarray, right: np.ndarray, weights: np.ndarray) -> np.ndarray:
    totals = np.empty(len(left))
    for pair in range(len(left)):
        first, second, total = rows[left[pair]], rows[right[pair]], 0.0
        for word in range(len(first)):
            shared = first[word] & second[word]
            while shared:
                total += weights[np.uint64(64 * word + trailing_zeros(shared))]  # type: ignore[call-arg]
                shared &= shared - 1  # clears the lowest bit
        totals[pair] = total
    return totals


@njit(cache=True, nogil=True)
def _weigh_lists(
    indptr: np.ndarray,
    indices: np.ndarray,
    larger: np.ndarray,
    smaller: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Marks each `larger` end's neighbours once, so a pair with a hub costs only its other end's degree."""
    totals = np.empty(len(order))
    marks: np.ndarray = np.zeros(len(weights))
    current, marked = -1, indices[:0]
    for pair in order:
        if larger[pair] != current:
            for neighbour in marked:
                marks[neighbour] = 0
            current = larger[pair]
            marked = indices[indptr[current] : indptr[current + 1]]
            for neighbour in marked:
                marks[neighbour] = weights[neighbour]
        total = 0.0
        for neighbour in indices[indptr[smaller[pair]] : indptr[smaller[pair] + 1]]:
            total += marks[neighbour]
        totals[pair] = total
    return totals

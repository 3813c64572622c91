"""Graphs as symmetric sparse matrices, and pairs of nodes as two integer arrays."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse

from mdf._utils.arguments import WrongTypeError
from mdf._utils.errors import MdfError


def from_pairs(nodes: int, left: ArrayLike, right: ArrayLike, weights: ArrayLike = 1.0) -> csr_array:
    """The adjacency matrix of these edges. (a, b) and (b, a) are one edge, whose weights add up."""
    first, second = checked_pairs(nodes, left, right)
    values = np.broadcast_to(np.asarray(weights, np.float64), first.shape)
    one_way = csr_array((values, (first, second)), shape=(nodes, nodes))
    return canonical(one_way + one_way.T)


def canonical(adjacency: csr_array) -> csr_array:
    """A copy as the kernels need it: sorted rows and positive weights, with no self-loop or stored zero."""
    if not (issparse(adjacency) or isinstance(adjacency, np.ndarray | list)):
        raise WrongTypeError(
            f"The adjacency is a scipy sparse matrix, not this {type(adjacency).__name__}. For a networkx "
            "graph, give networkx.to_scipy_sparse_array(graph)."
        )
    matrix = csr_array(adjacency, dtype=np.float64, copy=True)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise MdfError(f"An adjacency matrix is square, and this one has shape {matrix.shape}.")
    matrix.sum_duplicates()
    if matrix.nnz and not (matrix.data.min() >= 0 and np.isfinite(matrix.data.max())):
        raise MdfError("Some edge weights are negative, infinite or missing. Give weights of 0 or more.")
    if matrix.diagonal().any():
        matrix.data[matrix.indices == np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))] = 0
    matrix.eliminate_zeros()
    mirror = matrix.tocsc()
    if not (np.array_equal(matrix.indptr, mirror.indptr) and np.array_equal(matrix.indices, mirror.indices)):
        raise MdfError("The adjacency matrix is not symmetric. Links have no direction: add its transpose.")
    # One pair of index types, so that each kernel is compiled once.
    matrix.indptr, matrix.indices = (a.astype(np.int32, copy=False) for a in (matrix.indptr, matrix.indices))
    return matrix


def checked_pairs(nodes: int, left: ArrayLike, right: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Both ends as int64 arrays. The kernels check no bounds, so every pair passes through here."""
    first, second = np.asarray(left), np.asarray(right)
    if first.ndim != 1 or first.shape != second.shape:
        raise MdfError("Give pairs as two flat arrays of one length, one for each end.")
    for end in (first, second):
        if end.size and (end.dtype.kind not in "iu" or end.min() < 0 or end.max() >= nodes):
            raise MdfError(f"Name the nodes of a pair by their row numbers, from 0 to {nodes - 1}.")
    return np.ascontiguousarray(first, np.int64), np.ascontiguousarray(second, np.int64)


def linked(graph: csr_array, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Whether each pair is an edge."""
    return graph[left, right] != 0 if len(left) else np.zeros(0, bool)

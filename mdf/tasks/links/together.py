"""The kernel that finds who was busy at the same moments."""

import numpy as np
from numba import njit


def together(moment: np.ndarray, lower: np.ndarray, higher: np.ndarray, people: int) -> list[np.ndarray]:
    """Two matrices from contacts in order of `moment`: both were in some contact; both met one third person.

    A moment counts for less the more people are active in it, and a third person the more they met in it.
    """
    # A fresh array has one type, and so the kernel is compiled once.
    return [half + half.T for half in _halves(moment.astype(np.int64), lower, higher, people)]


@njit(cache=True, nogil=True)
def _halves(
    moment: np.ndarray, lower: np.ndarray, higher: np.ndarray, people: int
) -> tuple[np.ndarray, np.ndarray]:
    """A pair's total is spread over its two cells, which halves the work."""
    active, company = np.zeros((people, people)), np.zeros((people, people))
    last_seen = np.full((people, people), -1, np.int32)
    partners, degree = np.empty((people, people), np.int32), np.zeros(people, np.int32)
    present = np.empty(people, np.int32)
    count = run = 0
    for row in range(len(moment)):
        if last_seen[lower[row], higher[row]] != run:
            last_seen[lower[row], higher[row]] = run
            for person, partner in ((lower[row], higher[row]), (higher[row], lower[row])):
                if degree[person] == 0:
                    present[count] = person
                    count += 1
                partners[person, degree[person]] = partner
                degree[person] += 1
        if row + 1 == len(moment) or moment[row + 1] != moment[row]:
            _add_to_all_pairs(active, present[:count])
            for host in present[:count]:
                _add_to_all_pairs(company, partners[host, : degree[host]])
                degree[host] = 0
            count, run = 0, run + 1
    return active, company


@njit(cache=True, nogil=True)
def _add_to_all_pairs(matrix: np.ndarray, group: np.ndarray) -> None:
    share, people = 1 / len(group), len(matrix)
    if 4 * len(group) < people:
        for place, first in enumerate(group):
            row = matrix[first]
            row[first] += share / 2
            for second in group[:place]:
                row[np.uint32(second)] += share
        return
    # For a crowd, adding whole rows is quicker than picking cells.
    crowd = np.zeros(people)
    for first in group:
        crowd[first] = share
    for first in group:
        row, shares = matrix[first, :first], crowd[:first]
        for second in range(first):
            row[second] += shares[second]
        matrix[first, first] += share / 2

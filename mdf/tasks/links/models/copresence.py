"""Counting how often two people were in contacts at the same moment, or with the same third person."""

import numpy as np
from numba import njit


def copresence(moment: np.ndarray, lower: np.ndarray, higher: np.ndarray, people: int) -> list[np.ndarray]:
    """Two symmetric matrices of people, from contacts in order of `moment`.

    The first counts the moments in which both were in some contact, and the second the third people whom
    both met in one moment. A moment counts for less the more people are active in it, and a third person
    for less the more people they met in it.
    """
    # `astype` gives every caller's moments one type, so that the kernel is compiled once.
    return [half + half.T for half in _halves(moment.astype(np.int64), lower, higher, people)]


@njit(cache=True, nogil=True)
def _halves(
    moment: np.ndarray, lower: np.ndarray, higher: np.ndarray, people: int
) -> tuple[np.ndarray, np.ndarray]:
    """A pair is added to only one of its two cells, which halves the work."""
    active, company = np.zeros((people, people)), np.zeros((people, people))
    last_seen = np.full((people, people), -1, np.int32)
    partners, degree = np.empty((people, people), np.int32), np.zeros(people, np.int32)
    present = np.empty(people, np.int32)
    count = run = 0  # how many people are `present` in this moment, and which moment it is
    for row in range(len(moment)):
        if last_seen[lower[row], higher[row]] != run:  # a pair counts once in a moment
            last_seen[lower[row], higher[row]] = run
            for person, partner in ((lower[row], higher[row]), (higher[row], lower[row])):
                if degree[person] == 0:
                    present[count] = person
                    count += 1
                partners[person, degree[person]] = partner
                degree[person] += 1
        is_last_of_moment = row + 1 == len(moment) or moment[row + 1] != moment[row]
        if is_last_of_moment:
            _add_to_all_pairs(active, present[:count])
            for host in present[:count]:
                _add_to_all_pairs(company, partners[host, : degree[host]])
                degree[host] = 0
            count, run = 0, run + 1
    return active, company


@njit(cache=True, nogil=True)
def _add_to_all_pairs(matrix: np.ndarray, group: np.ndarray) -> None:
    """Add one over the size of the `group` to each of its pairs, and to each member's own cell."""
    share, people = 1 / len(group), len(matrix)
    if 4 * len(group) < people:
        for place, first in enumerate(group):
            row = matrix[first]
            row[first] += share / 2
            for second in group[:place]:
                row[np.uint32(second)] += share  # unsigned, to spare the test for a negative index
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

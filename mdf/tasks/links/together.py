"""The kernel that finds who was busy at the same moments."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def together(
    moment: np.ndarray, lower: np.ndarray, higher: np.ndarray, people: int
) -> tuple[np.ndarray, np.ndarray]:
    """Two matrices from contacts in order of `moment`: both were in some contact; both met one third person.

    A moment counts for less the more people are active in it, and a third person the more they met in it.
    """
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
    share = 1 / len(group)
    for first in group:
        for second in group:
            matrix[first, second] += share

"""The K sets of apps nearest to the actor's proto-action (equation 3), exactly and without enumeration."""

import heapq

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def nearest_actions(proto: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` rows of 0 and 1, nearest first by Euclidean distance, with 0 wherever not `allowed`.

    The nearest is `proto` rounded. Flipping an app adds |1 - 2a| to the squared distance, so the rest are
    the cheapest sets of flips. With flips sorted by cost, every set has one parent that is no dearer: the set
    without its last flip, or with that flip one place earlier. A heap walks this tree in order.
    """
    # An insertion sort and plain loops, since numba takes seconds to compile its own sort and slices.
    apps, costs, known = np.empty(len(proto), np.int64), np.empty(len(proto), np.float64), 0
    for app in range(len(proto)):
        if allowed[app]:
            cost, place = abs(1.0 - 2.0 * proto[app]), known
            while place and costs[place - 1] > cost:
                apps[place], costs[place] = apps[place - 1], costs[place - 1]
                place -= 1
            apps[place], costs[place], known = app, cost, known + 1
    if known < 31:
        count = min(count, 1 << known)
    actions = np.empty((count, len(proto)), np.float32)
    for app in range(len(proto)):
        actions[0, app] = allowed[app] and proto[app] > 0.5
    heap = [(costs[0], 0, 0, 0.0)]  # cost, last flip, and the row and cost of the set without that flip
    for row in range(1, count):
        cost, last, rest, rest_cost = heapq.heappop(heap)
        for app in range(len(proto)):
            actions[row, app] = actions[rest, app]
        actions[row, apps[last]] = 1 - actions[0, apps[last]]
        if last + 1 < known:
            heapq.heappush(heap, (cost + costs[last + 1], last + 1, row, cost))
            heapq.heappush(heap, (rest_cost + costs[last + 1], last + 1, rest, rest_cost))
    return actions

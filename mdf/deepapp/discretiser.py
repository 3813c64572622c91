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
    apps = np.flatnonzero(allowed)
    costs = np.abs(1.0 - 2.0 * proto[apps].astype(np.float64))
    order = np.argsort(costs, kind="mergesort")
    if len(apps) < 31:
        count = min(count, 1 << len(apps))
    actions = np.zeros((count, len(proto)), np.float32)
    for app in apps:
        actions[0, app] = proto[app] > 0.5
    if count == 1:
        return actions
    heap = [
        (costs[order[0]], 0, 0, 0.0)
    ]  # cost, last flip, and the row and cost of the set without that flip
    for row in range(1, count):
        cost, last, rest, rest_cost = heapq.heappop(heap)
        for app in apps:
            actions[row, app] = actions[rest, app]
        actions[row, apps[order[last]]] = 1 - actions[0, apps[order[last]]]
        if last + 1 < len(apps):
            further = costs[order[last + 1]]
            heapq.heappush(heap, (cost + further, last + 1, row, cost))
            heapq.heappush(heap, (rest_cost + further, last + 1, rest, rest_cost))
    return actions

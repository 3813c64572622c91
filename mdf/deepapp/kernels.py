"""The shared architecture, compiled: its hidden layers, the critic's choice, and one online step.

`hidden` has a row per candidate, and a head has a column per output. In numpy, arrays this small would spend
their time between calls.
"""

import numpy as np
from numba import njit
from numba.extending import register_jitable

_SUMS_IN_ANY_ORDER = {"reassoc", "contract"}
_kernel = njit(cache=True, nogil=True, error_model="numpy")
_inner = register_jitable(fastmath=_SUMS_IN_ANY_ORDER, error_model="numpy", no_cfunc_wrapper=True)


@_inner
def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right.T`."""
    out = np.empty((len(left), len(right)), np.float32)
    for row in range(len(left)):
        for column in range(len(right)):
            total = np.float32(0)
            for place in range(left.shape[1]):
                total += left[row, place] * right[column, place]
            out[row, column] = total
    return out


@_inner
def _transposed(matrix: np.ndarray) -> np.ndarray:
    out = np.empty((matrix.shape[1], len(matrix)), np.float32)
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            out[column, row] = matrix[row, column]
    return out


@_inner
def _chances(head: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """A row per output, and a column per candidate."""
    out = _products(_transposed(head), hidden)
    for output in range(len(out)):
        for app in range(len(hidden)):
            out[output, app] = np.float32(1) / (np.float32(1) + np.exp(-out[output, app]))
    return out


@_inner
def _descend(
    head: np.ndarray, hidden: np.ndarray, errors: np.ndarray, preconditioner: np.ndarray, rate: float
) -> None:
    """One natural-gradient step on `head`, in place. It shrinks so that no logit moves by more than 1."""
    step = _products(_products(errors, _transposed(hidden)), preconditioner)
    moved, strength = _products(step, hidden), 0.0
    for output in range(len(step)):
        for app in range(len(hidden)):
            strength = max(strength, abs(moved[output, app]))
    size = np.float32(rate / (1 + rate * strength))
    for output in range(len(step)):
        for unit in range(len(head)):
            head[unit, output] += size * step[output, unit]


@_inner
def _rectified(values: np.ndarray, bias: np.ndarray) -> np.ndarray:
    for row in range(len(values)):
        for unit in range(len(bias)):
            value = values[row, unit] + bias[unit]
            values[row, unit] = value if value > 0 else np.float32(0)
    return values


@_kernel
def last_hidden(
    rows: np.ndarray,
    moment: np.ndarray,
    from_rows: np.ndarray,
    from_moment: np.ndarray,
    bias: np.ndarray,
    second: np.ndarray,
    second_bias: np.ndarray,
) -> np.ndarray:
    """`Trunk.last(Trunk.first(rows, moment))`."""
    common = np.empty(len(bias), np.float32)
    for unit in range(len(bias)):
        common[unit] = bias[unit]
    for feature in range(len(moment)):
        value = moment[feature]
        for unit in range(len(bias)):
            common[unit] += value * from_moment[feature, unit]
    return _rectified(np.dot(_rectified(np.dot(rows, from_rows), common), second), second_bias)


@_kernel
def best_action(
    actions: np.ndarray, head: np.ndarray, hidden: np.ndarray, assumes_use: bool, threshold: float
) -> tuple[int, np.ndarray]:
    """The row of `actions` with the highest `score_reward` by the critic, and each app's chance of use."""
    expected = _chances(head, hidden)
    terms, best, highest = _products(actions, expected), 0, -np.inf
    for row in range(len(actions)):
        named = 0
        for app in range(len(hidden)):
            named += actions[row, app] > 0
        hits, recalled = terms[row, 0], terms[row, 1]
        value = hits / max(named, 1) + recalled if assumes_use else hits - threshold * named
        if value > highest:
            best, highest = row, value
    return best, expected[0]


@_kernel
def learn(
    heads: tuple[np.ndarray, np.ndarray],
    hidden: tuple[np.ndarray, np.ndarray],
    preconditioners: tuple[np.ndarray, np.ndarray],
    rates: tuple[float, float],
    allowed: np.ndarray,
    used: np.ndarray,
    size: float,
    assumes_use: bool,
    threshold: float,
    imitation: float,
    policy: float,
) -> None:
    """One step down the losses of offline training. Pairs hold the actor's part, then the critic's."""
    proto, expected = _chances(heads[0], hidden[0]), _chances(heads[1], hidden[1])
    named, hits = 0.0, 0.0
    for app in range(len(allowed)):
        proto[0, app] *= allowed[app]
        named += proto[0, app]
        hits += proto[0, app] * expected[0, app]
    # Only a reward that assumes use has a term for recall.
    pull, errors = np.empty(proto.shape, np.float32), np.empty((1 + assumes_use, len(used)), np.float32)
    for app in range(len(allowed)):
        action, chance, recalled = proto[0, app], expected[0, app], expected[1, app]
        errors[0, app] = (used[app] - chance) * allowed[app]
        slope = chance - threshold  # of `score_reward` in the action
        if assumes_use:
            errors[1, app] = (used[app] / max(size, 1.0) - recalled) * allowed[app]
            slope = ((chance if named <= 1 else (chance - hits / named) / named) + recalled) / 2
        pull[0, app] = imitation * (used[app] - action) + policy * slope * action * (1 - action)
    _descend(heads[0], hidden[0], pull, preconditioners[0], rates[0])
    _descend(heads[1], hidden[1], errors, preconditioners[1], rates[1])

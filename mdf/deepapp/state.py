"""The context-aware state (section 3.2), from the shared app history and the context."""

from typing import NamedTuple

import numpy as np
from numba import njit

from mdf._utils.units import DAY_MS, MINUTE_MS
from mdf.deepapp.settings import Settings
from mdf.features.app_history import APP_FEATURES, MOMENT_FEATURES, Description

_TRANSITIONS = APP_FEATURES.index("slow_share_previous")
_SINCE, _ANY_SINCE = APP_FEATURES.index("log_since_last"), MOMENT_FEATURES.index("any_log_since_last")
# The chance of a use turns sharply with the time since the last. Ramps between these spare a network from
# having to find the turns.
_KNOTS = np.log1p([0, 10, 30, 60, 120, 240, 330, 600, 1200, 3600, 14_400]).astype(np.float32)
_WIDTHS = np.diff(_KNOTS)


class States(NamedTuple):
    """Several states. A network maps each of `rows`, beside the `moment`, to outputs for the candidates."""

    apps: np.ndarray  # (states, candidates), padded with -1
    allowed: np.ndarray  # (states, candidates)
    rows: np.ndarray  # (states, candidates, features); in the paper's architecture (states, 1, candidates)
    moment: np.ndarray  # (states, features)


def states(
    settings: Settings,
    slot_minutes: int,
    described: Description,
    moments: np.ndarray,
    context: np.ndarray,
    current: np.ndarray,
) -> States:
    """The states at `moments`, given their `context` vectors. The `current` app of each cannot be named."""
    apps, features, moment = described
    allowed = (apps >= 0) & (apps != current[:, None])
    if settings.is_shared:
        rows = _with_ramps(features.reshape(-1, len(APP_FEATURES)), _SINCE).reshape(*apps.shape, -1)
        moment = np.concatenate([_with_ramps(moment, _ANY_SINCE), context], axis=1, dtype=np.float32)
        return States(apps, allowed, rows, moment)
    slot = moments[:, 1] % DAY_MS // (slot_minutes * MINUTE_MS)
    time = (slot[:, None] == np.arange(-(-1440 // slot_minutes))).astype(np.float32)
    rows = np.ascontiguousarray(features[:, None, :, _TRANSITIONS])
    return States(apps, allowed, rows, np.hstack([time, context]))


def state_sizes(settings: Settings, slot_minutes: int) -> tuple[int, int]:
    """The numbers in each of a state's `rows`, and in its `moment` before the context."""
    if settings.is_shared:
        return len(APP_FEATURES) + len(_WIDTHS), len(MOMENT_FEATURES) + len(_WIDTHS)
    return settings.candidates, -(-1440 // slot_minutes)


@njit(cache=True, nogil=True, error_model="numpy")
def _with_ramps(features: np.ndarray, column: int) -> np.ndarray:
    """Each row of `features`, followed by the ramps of one `column` of log seconds."""
    count, width = features.shape
    rows = np.empty((count, width + len(_WIDTHS)), np.float32)
    for row in range(count):
        for feature in range(width):
            rows[row, feature] = features[row, feature]
        for knot in range(len(_WIDTHS)):
            ramp = (features[row, column] - _KNOTS[knot]) / _WIDTHS[knot]
            rows[row, width + knot] = 0 if ramp < 0 else 1 if ramp > 1 else ramp
    return rows

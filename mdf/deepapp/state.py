"""What the agent sees at a prediction epoch: the context-aware state of section 3.2."""

import math
from typing import NamedTuple

import numpy as np

from mdf._utils.units import DAY_MS, MINUTE_MS
from mdf.deepapp.kernels import with_ramps
from mdf.deepapp.settings import Settings
from mdf.features.app_history import APP_FEATURES, MOMENT_FEATURES, Description
from mdf.features.app_log import AppLog, local_times_of

_TRANSITIONS = APP_FEATURES.index("slow_share_previous")
_SINCE_LAST_USE = APP_FEATURES.index("log_since_last")
_SINCE_ANY_USE = MOMENT_FEATURES.index("any_log_since_last")
# The probability of a use turns sharply with the seconds since the last one. A ramp from each of these knots
# to the next spares a network from having to find the turns.
_KNOTS = np.log1p([0, 10, 30, 60, 120, 240, 330, 600, 1200, 3600, 14_400]).astype(np.float32)
_RAMPS = len(_KNOTS) - 1


class Epochs(NamedTuple):
    """The prediction epochs of one person's log: the moments at which their agent decides."""

    log: AppLog
    moments: np.ndarray
    current: np.ndarray  # for each moment, an app that may not be named, or -1


class States(NamedTuple):
    """Several states. A network maps each of `rows`, beside the `moment`, to outputs for the candidates."""

    apps: np.ndarray  # the candidates: (states, candidates), padded with -1
    allowed: np.ndarray  # whether each may be named: (states, candidates)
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
    """The states at `moments`, from the app history as `described` then and their `context` vectors."""
    apps, app_features, moment_features = described
    allowed = (apps >= 0) & (apps != current[:, None])
    if settings.is_shared:
        rows = with_ramps(app_features.reshape(-1, len(APP_FEATURES)), _SINCE_LAST_USE, _KNOTS)
        history = with_ramps(moment_features, _SINCE_ANY_USE, _KNOTS)
        moment = np.concatenate([history, context], axis=1, dtype=np.float32)
        return States(apps, allowed, rows.reshape(*apps.shape, -1), moment)

    # The paper's app feature x is the transitions from the current app, and its time feature t is one-hot.
    transitions = np.ascontiguousarray(app_features[:, None, :, _TRANSITIONS])
    slot = local_times_of(moments) % DAY_MS // (slot_minutes * MINUTE_MS)
    time = (slot[:, None] == np.arange(_slots_per_day(slot_minutes))).astype(np.float32)
    return States(apps, allowed, transitions, np.hstack([time, context]))


def state_sizes(settings: Settings, slot_minutes: int) -> tuple[int, int]:
    """How many numbers each of a state's `rows` holds, and how many its `moment` holds before the context."""
    if settings.is_shared:
        return len(APP_FEATURES) + _RAMPS, len(MOMENT_FEATURES) + _RAMPS
    return settings.candidates, _slots_per_day(slot_minutes)


def _slots_per_day(slot_minutes: int) -> int:
    return math.ceil(24 * 60 / slot_minutes)

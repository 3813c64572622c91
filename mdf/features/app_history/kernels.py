"""The names of the app-history features, and the kernels that compute them. Every value is finite."""

import numpy as np
from numba import njit

from mdf._utils.units import DAY_MS
from mdf.features.app_history.state import (
    ANY,
    CUE_COUNT,
    CUE_WAYS,
    CUES,
    FAST_DECAY,
    INSTANTS,
    KEPT_GAPS,
    SECONDS,
    SLOT_MS,
    SLOTS,
    SLOW_DECAY,
    cue_key,
    decays,
    first_way,
    gap_position,
    hashed,
    is_weekend,
    kernel_helper,
    observe,
    settle,
)

_SCALES = ("5m", "30m", "3h", "1d", "7d", "30d")
# Of one app, and of all apps together. Logarithms are ln(1 + x), of seconds where x is a time.
_TIMING = (
    *(f"log_count_{scale}" for scale in _SCALES),  # uses, decayed exponentially
    "log_since_last",
    "log_since_first",
    "log_instants",
    "log_last_gap",
    "log_usual_gap",
    "log_gap_spread",
    "gap_hazard",  # of the gaps that grew this long, the share that ended at about this length
    "gap_due",  # the share of them that ended within the horizon
    "gaps_matching",  # the share of the latest gaps that were just this long
    "gaps_due",  # the share of them that would end within the horizon
    "log_gap_miss",  # the distance to the nearest of them
    "period_phase",  # how far into a repeat of the last gap, from 0 to 1
    "slot_rate",  # the share of days with a use in this 5-minute slot
    "hour_rate",  # the same, averaged over the hour around it
    "twelfth_share",  # the share of its uses that fall in this twelfth of the hour
    "day_type_rate",  # the share of slots with a use, on weekdays or at weekends
    "log_company",  # how many apps its instants usually hold
)
APP_FEATURES = (
    *_TIMING,
    *(f"share_{scale}" for scale in _SCALES),  # of all uses
    *(f"share_last_{instants:.0f}" for instants in INSTANTS),
    "hour_share",
    "log_recency_rank",  # apps used since
    "log_instants_since",
    *(f"{speed}_share_{cue}" for cue in CUES for speed in ("fast", "slow")),  # of the uses under this cue
)
MOMENT_FEATURES = (
    *(f"any_{name}" for name in _TIMING),
    "hour_sin",
    "hour_cos",
    "weekend",
    "log_apps",
    *(f"log_seen_{cue}" for cue in CUES),  # how much the shares under this cue rest on
)
TIMING_COUNT, HOUR_RATE = len(_TIMING), _TIMING.index("hour_rate")
FIRST_CUE = APP_FEATURES.index(f"fast_share_{CUES[0]}")
_FAST_KEPT, _SLOW_KEPT = (decay ** np.arange(2048.0) for decay in (FAST_DECAY, SLOW_DECAY))


@kernel_helper
def _log(value: float) -> float:
    return np.log(np.float32(1 + value))


@kernel_helper
def _gaps_at_least(app: np.void, position: float) -> float:
    bin, part = int(position), position % 1
    return (1 - part) * app["gaps_at_least"][bin] + part * app["gaps_at_least"][bin + 1]


@kernel_helper
def _timing(
    head: np.void, app: np.void, time: int, local: int, horizon: float, kept: np.ndarray, out: np.ndarray
) -> None:
    """Write an app's `_TIMING` features into `out`. `kept` is the decay since the last use of any app."""
    since = (time - app["last"]) / 1000
    for scale in range(len(SECONDS)):
        out[scale] = _log(app["counts"][scale] * kept[scale])

    position = gap_position(since)
    in_this_bin, reached = app["gaps_at_least"][int(position)], _gaps_at_least(app, position)
    gaps = min(app["instants"] - 1, KEPT_GAPS)
    matching, due, miss = 0, 0, since
    for index in range(gaps):
        ahead = app["gaps"][index] - since
        matching += abs(ahead) <= 2 + 0.03 * since
        due += 0 <= ahead < horizon
        miss = min(miss, abs(ahead))

    slot, weekend = local % DAY_MS // SLOT_MS, is_weekend(local)
    days, around, slots = head["days"][0] + head["days"][1] + 1, 0.0, 0.0
    for offset in range(12):
        around += app["by_slot"][(slot + offset - 5) % SLOTS]
        slots += app["by_twelfth"][offset]
    values = (
        _log(since),
        _log((time - app["first"]) / 1000),
        _log(app["instants"]),
        _log(app["gaps"][0]),
        app["log_gap"],
        app["log_gap_spread"],
        np.float32((in_this_bin - app["gaps_at_least"][int(position) + 1]) / (in_this_bin + 1)),
        np.float32((reached - _gaps_at_least(app, gap_position(since + horizon))) / (reached + 1)),
        np.float32(matching / (gaps + 1)),
        np.float32(due / (gaps + 1)),
        _log(miss),
        np.float32(since / app["gaps"][0] % 1 if app["gaps"][0] else 0),
        np.float32(app["by_slot"][slot] / days),
        np.float32(around / 12 / days),
        np.float32((app["by_twelfth"][slot % 12] + 1) / (slots + 12)),
        np.float32(app["by_day_type"][weekend] / (head["days"][weekend] + 1) / SLOTS),
        _log(app["company"]),
    )
    for column in range(len(values)):
        out[len(SECONDS) + column] = values[column]


@kernel_helper
def _find(cues: np.ndarray, key: np.uint64) -> int:
    """The row that holds a key, or -1."""
    start = first_way(key)
    for way in range(start, start + CUE_WAYS):
        if cues[way]["key"] == key:
            return way
    return -1


@kernel_helper
def _likeliest(head: np.void, apps: np.ndarray, limit: int) -> np.ndarray:
    """The rows of the `limit` apps with the largest recent shares, in order.

    This is a stable insertion sort, since numba takes seconds to compile its own.
    """
    rows, rarities, count = np.empty(limit + 1, np.int64), np.empty(limit + 1, np.float64), 0
    for row in range(1, head["rows"]):
        if not apps[row]["instants"]:
            continue
        rarity, index = 0.0, count
        for scale in range(len(INSTANTS)):
            rarity -= apps[row]["shares"][scale] / apps[ANY]["shares"][scale]
        rarity -= apps[row]["counts"][-1] / apps[ANY]["counts"][-1]
        while index and rarities[index - 1] > rarity:
            rows[index], rarities[index] = rows[index - 1], rarities[index - 1]
            index -= 1
        rows[index], rarities[index], count = row, rarity, min(count + 1, limit)
    return rows[:count]


@kernel_helper
def _describe(
    head: np.void,
    apps: np.ndarray,
    cues: np.ndarray,
    time: int,
    local: int,
    context: np.ndarray,
    horizon: float,
    candidates: np.ndarray,
    features: np.ndarray,
    moment: np.ndarray,
) -> None:
    """Fill `candidates`, their `features` and the `moment`, which come as -1, 0 and 0."""
    angle = 2 * np.pi * (local % DAY_MS) / DAY_MS
    moment[TIMING_COUNT], moment[TIMING_COUNT + 1] = np.sin(angle), np.cos(angle)
    moment[TIMING_COUNT + 2] = is_weekend(local)
    overall = apps[ANY]
    if not overall["instants"]:
        return
    kept = decays(time - overall["last"])
    _timing(head, overall, time, local, horizon, kept, moment)
    lasts, known = np.empty(head["rows"], np.int64), 0
    for row in range(1, head["rows"]):
        lasts[known] = apps[row]["last"]
        known += apps[row]["instants"] > 0
    moment[TIMING_COUNT + 3] = _log(known)

    rows = _likeliest(head, apps, len(candidates))
    for index in range(len(rows)):
        app, out = apps[rows[index]], features[index]
        candidates[index] = app["app"]
        _timing(head, app, time, local, horizon, kept, out)
        column = TIMING_COUNT
        for scale in range(len(SECONDS)):
            out[column + scale] = app["counts"][scale] / overall["counts"][scale]
        column += len(SECONDS)
        for scale in range(len(INSTANTS)):
            out[column + scale] = app["shares"][scale] / overall["shares"][scale]
        column += len(INSTANTS)
        later = 0
        for other in range(known):
            later += lasts[other] > app["last"]
        out[column] = out[HOUR_RATE] / (moment[HOUR_RATE] + 0.01)
        out[column + 1] = _log(later)
        out[column + 2] = _log(overall["instants"] - app["last_instant"])

    for cue in range(CUE_COUNT):
        key = cue_key(head, cue, time - overall["last"], local, context)
        way = _find(cues, key) if key else -1
        if way < 0:
            continue
        total, column = cues[way], FIRST_CUE + 2 * cue
        moment[TIMING_COUNT + 4 + cue] = _log(total["slow"])
        for index in range(len(rows)):
            way = _find(cues, hashed(key, candidates[index]))
            if way >= 0:
                entry, out = cues[way], features[index]
                passed = min(max(total["tick"] - entry["tick"], 0), len(_FAST_KEPT) - 1)
                out[column] = min(entry["fast"] * _FAST_KEPT[passed] / (total["fast"] + 1), 1.0)
                out[column + 1] = min(entry["slow"] * _SLOW_KEPT[passed] / (total["slow"] + 1), 1.0)


@njit(cache=True, nogil=True)
def replay(
    heads: np.ndarray,
    apps: np.ndarray,
    cues: np.ndarray,
    used: np.ndarray,
    uses: np.ndarray,
    queries: np.ndarray,
    horizon: float,
    candidates: np.ndarray,
    features: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Interleave uses and queries, each a row of time, local time and contexts."""
    head, use, query = heads[0], 0, 0
    while use < len(uses) or query < len(queries):
        is_use = query == len(queries) or (use < len(uses) and uses[use, 0] < queries[query, 0])
        row = uses[use] if is_use else queries[query]
        time, local, context = row[0], row[1], row[2:]
        settle(head, apps, cues, time)
        if is_use:
            observe(head, apps, used[use], time, local, context)
            use += 1
        else:
            listed, described, moment = candidates[query], features[query], moments[query]
            _describe(head, apps, cues, time, local, context, horizon, listed, described, moment)
            query += 1

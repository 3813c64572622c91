"""What is remembered of one participant's app uses, and the kernels that update it.

The state is three record arrays: one `HEAD`, an `APP` row per app after a first row for any app at all, and
a `CUE` table of fixed size. The uses of one instant wait until time moves on, and are then settled together,
so they never see each other and their order does not matter.

A cue is something that holds before a use, such as the previous app or the part of day. The `CUE` table is a
set-associative cache of decayed counts: of each cue's value, and of each app under that value.
"""

import numpy as np
from numba.extending import register_jitable

from mdf._utils.units import DAY_MS

SLOT_MS = 300_000
SLOTS = DAY_MS // SLOT_MS
SECONDS = np.array([300.0, 1800.0, 3 * 3600.0, 86_400.0, 7 * 86_400.0, 30 * 86_400.0])  # decay times
INSTANTS = np.array([4.0, 16.0, 64.0, 256.0])  # the same, counted in instants with a use
DAILY_DECAY = 0.97  # of time-of-day rates, per active day
KEPT_GAPS = 16
GAP_BINS = 72  # three per doubling, from a second to half a year
GAP_DECAY = 0.995
FAST_DECAY, SLOW_DECAY = 0.85, 0.99  # of what followed a cue, per occurrence of that cue
CONTEXTS = 3
CUES: tuple[str, ...] = ("previous", "previous_two", "second_last", "previous_and_pause", "pause", "day_part")
CUES += tuple(f"context_{number}" for number in range(CONTEXTS))
CUE_COUNT = len(CUES)
CUE_ROWS, CUE_WAYS = 8192, 8  # a full set of ways forgets its least recently used entry
ANY = 0  # the row of all apps together
NEVER = -(2**62)

HEAD = np.dtype(
    [
        *(
            (name, "i8")
            for name in ("rows", "day", "previous", "second_last", "waiting_time", "waiting_local")
        ),
        ("waiting_context", "i8", (CONTEXTS,)),
        ("days", "f8", (2,)),  # decayed active weekdays and weekend days
    ],
    align=True,
)
APP = np.dtype(
    [
        *((name, "i8") for name in ("app", "waiting", "instants", "first", "last", "last_instant")),
        ("counts", "f8", (len(SECONDS),)),  # as of the last instant with any use
        ("shares", "f8", (len(INSTANTS),)),
        ("company", "f4"),  # how many apps are usually opened at the same instant as this one
        ("log_gap", "f4"),
        ("log_gap_spread", "f4"),
        ("gaps", "f4", (KEPT_GAPS,)),  # seconds, latest first
        ("gaps_at_least", "f4", (GAP_BINS,)),
        ("by_slot", "f4", (SLOTS,)),
        ("by_twelfth", "f4", (12,)),  # of the hour, for what runs by the clock
        ("by_day_type", "f4", (2,)),
    ],
    align=True,
)
CUE = np.dtype([("key", "u8"), ("touched", "i4"), ("tick", "i4"), ("fast", "f4"), ("slow", "f4")], align=True)
_BLANK = np.zeros(1, APP)

# For a function that only kernels call: with no entry from Python and no checks for zero, it compiles sooner.
# Array expressions, lists and slice assignments take numba far longer than plain loops do.
kernel_helper = register_jitable(error_model="numpy", no_cfunc_wrapper=True)


@kernel_helper
def hashed(key: np.uint64, value: int) -> np.uint64:
    """A hash of both that is never 0, the mark of an empty entry."""
    key = (key ^ np.uint64(value + 2)) * np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return (key ^ (key >> np.uint64(32))) | np.uint64(1)


@kernel_helper
def is_weekend(local: int) -> int:
    """1 on a Saturday or Sunday. The epoch began on a Thursday."""
    return int((local // DAY_MS + 3) % 7 >= 5)


@kernel_helper
def gap_position(seconds: float) -> float:
    """Where a gap of this length lies among the `GAP_BINS`, as a fraction."""
    return min(3 * np.log2(1 + seconds), GAP_BINS - 1.001)


@kernel_helper
def cue_key(head: np.void, cue: int, idle: int, local: int, context: np.ndarray) -> np.uint64:
    """The key of one of `CUES`, `idle` milliseconds after the last use, or 0 for an unknown context."""
    key, number = hashed(np.uint64(0), cue), cue - (CUE_COUNT - CONTEXTS)
    if number >= 0:
        return hashed(key, context[number]) if context[number] >= 0 else np.uint64(0)
    pause = int(np.log2(1 + idle / 1000) / 1.5)
    previous, second_last = head["previous"], head["second_last"]
    pairs = (
        (previous, 0),
        (previous, second_last),
        (second_last, 0),
        (previous, pause),
        (pause, 0),
        (local % DAY_MS * 6 // DAY_MS, is_weekend(local)),
    )
    return hashed(hashed(key, pairs[cue][0]), pairs[cue][1])


@kernel_helper
def decays(milliseconds: int) -> np.ndarray:
    """What is left of a count after so long, at each of the decay times."""
    kept = np.empty(len(SECONDS), np.float64)
    for scale in range(len(SECONDS)):
        kept[scale] = np.exp(-milliseconds / 1000 / SECONDS[scale])
    return kept


@kernel_helper
def first_way(key: np.uint64) -> int:
    """The first of the `CUE_WAYS` rows in which a key may be kept."""
    return np.int64(key >> np.uint64(40)) % (CUE_ROWS // CUE_WAYS) * CUE_WAYS  # type: ignore[return-value]


@kernel_helper
def _count(cues: np.ndarray, key: np.uint64, tick: int, instant: int) -> int:
    """Decay a key's counts and add one. Returns `tick`, which says how often the cue has occurred.

    A negative `tick` means that the key is the cue's own, whose entry keeps that number.
    """
    start = chosen = first_way(key)
    for way in range(start, start + CUE_WAYS):
        if cues[way]["key"] == key:
            chosen = way
            break
        if cues[way]["touched"] < cues[chosen]["touched"]:
            chosen = way
    entry = cues[chosen]
    if entry["key"] != key:
        entry["key"], entry["tick"], entry["fast"], entry["slow"] = key, 0, 0, 0
    tick = entry["tick"] + 1 if tick < 0 else tick
    passed = max(tick - entry["tick"], 0)
    entry["fast"] = entry["fast"] * FAST_DECAY**passed + 1
    entry["slow"] = entry["slow"] * SLOW_DECAY**passed + 1
    entry["tick"], entry["touched"] = tick, instant
    return tick


@kernel_helper
def _note_use(app: np.void, time: int, local: int, instant: int, company: int) -> None:
    """Update an app's row with its uses at one instant, at which `company` apps were opened."""
    if app["instants"]:
        gap = (time - app["last"]) / 1000
        for index in range(KEPT_GAPS - 1, 0, -1):
            app["gaps"][index] = app["gaps"][index - 1]
        app["gaps"][0] = gap
        reached = int(gap_position(gap))
        for bin in range(GAP_BINS):
            app["gaps_at_least"][bin] = app["gaps_at_least"][bin] * GAP_DECAY + (bin <= reached)
        rate = max(1 / app["instants"], 0.1)
        surprise = np.log1p(gap) - app["log_gap"]
        app["log_gap"] += rate * surprise
        app["log_gap_spread"] += rate * (abs(surprise) * (app["instants"] > 1) - app["log_gap_spread"])
    else:
        app["first"] = time
    if not app["instants"] or time // SLOT_MS != app["last"] // SLOT_MS:
        slot = local % DAY_MS // SLOT_MS
        app["by_slot"][slot] += 1
        app["by_twelfth"][slot % 12] += 1
        app["by_day_type"][is_weekend(local)] += 1
    for scale in range(len(SECONDS)):
        app["counts"][scale] += app["waiting"]
    for scale in range(len(INSTANTS)):
        app["shares"][scale] += 1
    app["instants"] += 1
    app["company"] += max(1 / app["instants"], 0.1) * (company - app["company"])
    app["last"], app["last_instant"], app["waiting"] = time, instant, 0


@kernel_helper
def _age_by_a_day(rates: np.ndarray) -> None:
    for index in range(len(rates)):
        rates[index] *= DAILY_DECAY


@kernel_helper
def _age(head: np.void, apps: np.ndarray, time: int, local: int) -> None:
    """Decay every app's counts from the last instant with a use to this one."""
    kept = decays(time - apps[ANY]["last"])
    is_new_day = local // DAY_MS > head["day"]
    for row in range(head["rows"]):
        app = apps[row]
        for scale in range(len(SECONDS)):
            count = app["counts"][scale] * kept[scale]
            app["counts"][scale] = count if count > 1e-30 else 0  # subnormal numbers are slow
        for scale in range(len(INSTANTS)):
            share = app["shares"][scale] * (1 - 1 / INSTANTS[scale])
            app["shares"][scale] = share if share > 1e-30 else 0
        if is_new_day:
            _age_by_a_day(app["by_slot"])
            _age_by_a_day(app["by_twelfth"])
            _age_by_a_day(app["by_day_type"])
    if is_new_day:
        head["day"] = local // DAY_MS
        _age_by_a_day(head["days"])
        head["days"][is_weekend(local)] += 1


@kernel_helper
def settle(head: np.void, apps: np.ndarray, cues: np.ndarray, now: int) -> None:
    """Take in the waiting uses, if they lie before `now`."""
    time, local = head["waiting_time"], head["waiting_local"]
    if not apps[ANY]["waiting"] or time >= now:
        return
    used, company = np.empty(head["rows"], np.int64), 0
    for row in range(1, head["rows"]):
        used[company] = row
        company += apps[row]["waiting"] > 0
    instant = apps[ANY]["instants"] + 1
    for cue in range(CUE_COUNT):
        key = cue_key(head, cue, time - apps[ANY]["last"], local, head["waiting_context"][:])
        if key:
            tick = _count(cues, key, -1, instant)
            for row in used[:company]:
                _count(cues, hashed(key, apps[row]["app"]), tick, instant)
    _age(head, apps, time, local)
    _note_use(apps[ANY], time, local, instant, company)
    leader = used[0]  # of several apps at one instant, the most used stands for them all
    for row in used[:company]:
        _note_use(apps[row], time, local, instant, company)
        if apps[row]["instants"] > apps[leader]["instants"]:
            leader = row
    head["second_last"], head["previous"] = head["previous"], apps[leader]["app"]


@kernel_helper
def observe(head: np.void, apps: np.ndarray, app: int, time: int, local: int, context: np.ndarray) -> None:
    """Add one use, once earlier ones are settled. `apps` must have a row to spare if the app is new."""
    row = 1
    while row < head["rows"] and apps[row]["app"] < app:
        row += 1
    if row == head["rows"] or apps[row]["app"] != app:
        # Rows stay sorted by app, so that the order of arrival within an instant leaves no trace.
        for moved in range(head["rows"], row, -1):
            apps[moved] = apps[moved - 1]
        apps[row] = _BLANK[0]
        apps[row]["app"] = app
        head["rows"] += 1
    apps[row]["waiting"] += 1
    apps[ANY]["waiting"] += 1
    head["waiting_time"], head["waiting_local"] = time, local
    for number in range(CONTEXTS):
        head["waiting_context"][number] = context[number]

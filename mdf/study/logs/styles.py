"""The styles in which phones log, and how a log's rows tell its style.

| Style | Rows come | A silence means |
|---|---|---|
| `timer` | every so often | the sensor was off |
| `change` | when the state changes | nothing changed, unless the phone was off or the state jumped |
| `bursts` | densely, between regular pauses | nothing, within the duty cycle |
| `movement` | while the phone moves | the person stayed, if it ends where it began |

Functions here take rows on the timeline: sorted by `at`, one for each instant, of one phone in each lane.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mdf._utils.errors import MdfError, unknown
from mdf._utils.names import counted
from mdf._utils.units import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from mdf.schema import TABLES, Table
from mdf.schema.sensors import ACTIVITIES
from mdf.study.timeline import LANE, Integers, Mask, medians

Styles = NDArray[np.str_]

TIMER, CHANGE, BURSTS, MOVEMENT = STYLES = ("timer", "change", "bursts", "movement")
PHRASES = {TIMER: "on a timer", CHANGE: "on change", BURSTS: "in bursts", MOVEMENT: "on movement"}
# The columns that tell a table's style. Other sampled tables are judged by their times alone.
STATES = {
    "battery": ("level", "plugged"),
    "activity": ACTIVITIES,
    "audio": ("ringer_mode", "headset_on", "music_active", "speaker_on"),
    "location": ("latitude", "longitude"),
}
LONGEST_PERIOD = HOUR_MS * 11 // 10  # a longer wait is an outage, however often it happens
JUDGED_ROWS = 256  # so many rows of a long log, evenly spread, are enough to tell its style
RECENT = 3 * DAY_MS  # where the future is hidden, the style is judged from this much of the past
PAUSE_STEPS, LEAST_PAUSES = 4, 3  # a pause between bursts is longer than this many of the steps inside them
STILL = 200.0  # m in a slot, at most
# A silence ends where it began within the first of these, or up to the second for someone who drove off.
SAME_SPOT, FURTHEST_START = 500.0, 1000.0  # m
SHORTEST_REST, LONGEST_REST = 3 * HOUR_MS, 10 * HOUR_MS  # longer may be a timer set to run by day only
SLOT = 5 * MINUTE_MS  # one fix of each shows whether the phone was moving
_METRES_IN_DEGREE = 111_320


def styles_of(table: Table) -> tuple[str, ...]:
    """The styles in which a table can be logged; none for one of events, such as calls."""
    if table.name in ("display", "bluetooth_connections"):
        return (CHANGE,)
    if not table.period:
        return ()
    return (TIMER, BURSTS, MOVEMENT if table.name == "location" else CHANGE)


def check_style(table: Table, style: str) -> str:
    """`style`, which a user gave for `table`, if that table can be logged so."""
    if style not in STYLES:
        raise unknown("logging style", style, STYLES)
    if not (possible := styles_of(table)):
        raise MdfError(f"The rows of {table.name} are events, which have no logging style. Leave it out.")
    if style not in possible:
        raise MdfError(f"The logging style of {table.name} is {' or '.join(possible)}, not {style}.")
    return style


def check_overrides(logging: Any, schema: Callable[[str], Table]) -> dict[str, str]:
    """A caller's `logging` argument: styles by table."""
    if logging is not None and not isinstance(logging, Mapping):
        raise MdfError("Give logging styles by table, as in logging={'battery': 'change'}.")
    return {table: check_style(schema(table), style) for table, style in (logging or {}).items()}


def for_everyone(participants: Collection[str], style: str) -> pl.DataFrame:
    """One style for all phones of these participants, as `declared_styles` gives it."""
    people = pl.DataFrame({"participant": list(participants)}, {"participant": pl.String})
    return people.with_columns(device=pl.lit(None, pl.String), style=pl.lit(style))


def told(styles: Iterable[str]) -> str:
    """Some phones' styles in words, the commonest first."""
    return ", ".join(
        f"{PHRASES[style]} ({counted(n, 'phone')})" for style, n in Counter(styles).most_common()
    )


def infer(table: Table, rows: pl.DataFrame, lanes: int) -> Styles:
    """The style of each of `lanes`, from rows with the table's `STATES`. In doubt it is `timer`."""
    at = rows["at"].to_numpy()
    styles = np.where(_is_in_bursts(at, lanes), BURSTS, TIMER).astype("U8")
    if table.name in STATES and len(at):
        style, judged, evidence, verdict = _evidence(table, rows, _spread(at, lanes))
        totals = [np.bincount(at[judged] // LANE, kind, lanes) for kind in evidence]
        if style == MOVEMENT:  # bursts that often fail are still bursts
            totals[-1] *= styles != BURSTS
        styles[verdict(*totals)] = style
    return styles


def style_of_fixes(time: Integers, latitude: np.ndarray, longitude: np.ndarray) -> str:
    """The style of one phone's fixes, whose `time` is in sorted epoch milliseconds."""
    rows = pl.DataFrame({"at": time, "latitude": latitude, "longitude": longitude})
    return str(infer(TABLES["location"], rows.filter(np.diff(time, prepend=-1) > 0), 1)[0])


def holds_so_far(table: Table, rows: pl.DataFrame) -> Mask:
    """For each row, whether it and those just before it show a log on change or on movement."""
    at = rows["at"].to_numpy()
    if table.name not in STATES or not len(at):
        return np.zeros(len(at), dtype=bool)
    _, judged, evidence, verdict = _evidence(table, rows, np.arange(len(at)))
    first, after = (np.searchsorted(at[judged], edge, "right") for edge in (at - RECENT, at))
    totals = (np.r_[0, np.cumsum(kind)] for kind in evidence)
    return verdict(*(total[after] - total[first] for total in totals))


def usual_pauses(at: Integers, lanes: int) -> Integers:
    """For each lane, the median pause between its bursts; 0 if it has none."""
    who, length, _ = _pauses(at, lanes)
    return medians(who, length, lanes)


def level_steps(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """How many steps apart two battery levels are. A step is a point, or five on iPhones that round."""
    points = np.abs(np.round(100.0 * (after - before), 3))
    return np.where((points == 5) & (np.round(100.0 * before, 3) % 5 == 0), 1, points)


def _pauses(at: Integers, lanes: int) -> tuple[Integers, Integers, Integers]:
    """The lane and the length of each pause, and each lane's usual step from row to row."""
    gaps, some = np.diff(at), _spread(at[:-1], lanes)
    steps = medians(at[some] // LANE, gaps[some].clip(max=LONGEST_PERIOD), lanes)
    shortest = np.where(steps > 0, np.maximum(PAUSE_STEPS * steps, MINUTE_MS // 2), LANE)
    rows = np.flatnonzero(gaps > shortest.min(initial=LANE))
    rows = rows[(gaps[rows] > shortest[at[rows] // LANE]) & (gaps[rows] <= LONGEST_PERIOD)]
    return at[rows] // LANE, gaps[rows], steps


def _is_in_bursts(at: Integers, lanes: int) -> Mask:
    """A timer that drops samples pauses too, but seldom and for any length of time."""
    who, length, steps = _pauses(at, lanes)
    usual = medians(who, length, lanes)[who]
    is_usual = np.abs(length - usual) <= usual / 4
    regular, paused = np.bincount(who, is_usual, lanes), np.bincount(who, is_usual * length, lanes)
    logging = steps * np.diff(np.searchsorted(at, np.arange(lanes + 1) * LANE))
    return (regular >= np.maximum(np.bincount(who, None, lanes) / 2, LEAST_PAUSES)) & (3 * paused >= logging)


def _spread(at: Integers, lanes: int) -> Integers:
    """The numbers of up to `JUDGED_ROWS` rows of each lane."""
    bounds = np.searchsorted(at, np.arange(lanes + 1) * LANE)
    sizes = np.diff(bounds)
    taken = np.minimum(sizes, JUDGED_ROWS)
    who = np.repeat(np.arange(lanes), taken)
    turn = np.arange(len(who)) - (np.cumsum(taken) - taken)[who]
    # An uneven stride, so that a log with a cycle is not always met at the same point of it.
    stride = (sizes / np.maximum(taken, 1))[who]
    return bounds[who] + (turn * stride + turn * 0.618 % 1 * (stride - 1)).astype(np.int64)


def _evidence(
    table: Table, rows: pl.DataFrame, judged: Integers
) -> tuple[str, Integers, tuple[np.ndarray, ...], Callable[..., Any]]:
    """A style, the rows that bear on it, each one's evidence, and the verdict on sums of that evidence."""
    if table.name == "location":
        return MOVEMENT, *_of_movement(rows), _is_movement
    return CHANGE, *_of_change(table, rows, judged), np.greater


def _is_on_beat(gap: Integers, previous: Integers) -> Mask:
    return np.abs(gap - previous) <= gap // 10 + SECOND_MS


def _of_change(table: Table, rows: pl.DataFrame, judged: Integers) -> tuple[Integers, tuple[Mask, Mask]]:
    """Rows that a change brought about, and rows that only a timer explains."""
    at = rows["at"].to_numpy()
    judged = judged[judged >= 2]
    judged = judged[at[judged] - at[judged - 2] <= RECENT]
    is_on_beat = _is_on_beat(at[judged] - at[judged - 1], at[judged - 1] - at[judged - 2])
    pairs = rows.select(STATES[table.name])[np.r_[judged - 1, judged]]
    before, after = pairs.head(len(judged)), pairs.tail(len(judged))
    is_skip = np.zeros(len(judged), dtype=bool)
    if table.name == "battery":  # a log on change has a row for every step of the level, and for no less
        steps = level_steps(before["level"].to_numpy(), after["level"].to_numpy())
        is_skip = (steps > 0) & (steps != 1)
    if table.name == "activity":  # confidences waver while the activity stays
        likeliest = pl.concat_list(ACTIVITIES).list.arg_max()
        before, after = before.select(likeliest), after.select(likeliest)
    is_new = np.any([old.ne_missing(new).to_numpy() for old, new in zip(before, after, strict=True)], axis=0)
    return judged, (is_new & ~is_on_beat & ~is_skip, is_skip | (is_on_beat & ~is_new))


def _of_movement(rows: pl.DataFrame) -> tuple[Integers, tuple[np.ndarray, ...]]:
    """Time logged on the move, logged at one spot and silent at one spot; and the rests, with their time.

    A rest is such a silence that lasts for a night's sleep or a working day.
    """
    at = rows["at"].to_numpy()
    kept = np.flatnonzero(np.diff(at // LANE * LANE + at % LANE // SLOT, prepend=-1))
    lat, lon = (rows[axis].to_numpy() for axis in STATES["location"])

    def metres_from(earlier: Integers) -> np.ndarray:
        east = ((lon[kept[1:]] - lon[earlier] + 180) % 360 - 180) * np.cos(np.radians(lat[earlier]))
        return np.hypot(lat[kept[1:]] - lat[earlier], east) * _METRES_IN_DEGREE

    is_still, is_back = metres_from(kept[:-1]) <= STILL, metres_from(kept[1:] - 1) <= FURTHEST_START
    gap = np.diff(at[kept])
    gap[gap > RECENT] = 0
    is_logged = (gap <= 2 * SLOT) | ((gap <= LONGEST_PERIOD) & _is_on_beat(gap, np.r_[0, gap][:-1]))
    silent = np.minimum(gap, DAY_MS) * (~is_logged & is_back)
    is_rest = (silent >= SHORTEST_REST) & (silent <= LONGEST_REST)
    logged = gap * is_logged
    return kept[1:], (logged * ~is_still, logged * is_still, silent, is_rest, silent * is_rest)


def _is_movement(
    moving: np.ndarray, staying: np.ndarray, silent: np.ndarray, rests: np.ndarray, resting: np.ndarray
) -> Mask:
    """People mostly stay put, so a timer mostly logs them staying. Some phones stop theirs at each rest."""
    is_habit = (rests >= LEAST_PAUSES) & (4 * resting > staying + silent - resting)
    return is_habit | ((3 * moving > staying) & (silent > 2 * staying))

"""What a silence in a log means: for how long a value is known, and when the phone was off.

Everything here works on sorted positions of the timeline. `mdf.study.logs.hindsight.Logs` applies it to tables.
"""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from mdf._utils.units import DAY_MS, HOUR_MS, MINUTE_MS
from mdf.study.logs.styles import LONGEST_PERIOD, level_steps
from mdf.study.timeline import LANE, Integers, Mask, Spans

GAP_PERIODS = 3  # a sample holds until the next one, unless that comes more periods later than this
SILENCE_GAPS = 20  # an event log has stopped after this many of its mean gaps, and a day at least
# A state logged on change is believed for this long without a row. After that, the log has stopped.
LONGEST_HOLD, LONGEST_REST, LONGEST_LEVEL, LONGEST_MOVE = DAY_MS, 3 * DAY_MS, 12 * HOUR_MS, 6 * HOUR_MS
LONGEST_SETTING = 30 * DAY_MS  # such as the ringer's, while the phone is plainly on
CHARGED, FLAT = 0.8, 0.01  # battery levels; some phones stop charging at the first
JUMP_STEPS = 2  # a battery level that moved further between two rows went through changes that were lost
OUTAGE = HOUR_MS  # an episode, or a model's input, outlasts a shorter one, such as a restart of the logger
TOGETHER = 15 * MINUTE_MS  # when a phone goes off or comes on, its logs stop or start within this time
_RISES_OFF_POWER = ((pl.col("level").shift(-1) > pl.col("level")) & ~pl.col("plugged")).fill_null(False)


def observed_periods(at: Integers, nominal: int) -> Integers:
    """Per participant, the median gap between one phone's sorted samples; never below `nominal`."""
    periods = np.full(at[-1] // LANE + 1 if len(at) else 0, nominal)
    is_first = np.ones(len(at), dtype=bool)
    slot = at & (LANE - 1)
    slot //= nominal  # rows of one burst or scan are one sample
    np.not_equal(slot[1:], slot[:-1], out=is_first[1:])
    is_first[np.searchsorted(at, np.arange(len(periods)) * LANE)] = True
    samples = at if is_first.all() else at[is_first]
    bounds = np.searchsorted(samples, np.arange(len(periods) + 1) * LANE)
    for who in np.flatnonzero(np.diff(bounds) > 1):
        gaps = np.diff(samples[bounds[who] : bounds[who + 1]])
        if len(gaps := np.sort(gaps[gaps <= max(LONGEST_PERIOD, nominal)])):
            periods[who] = max(gaps[(len(gaps) - 1) // 2], nominal)
    return periods


def held_until(at: Integers, nominal: int, pauses: Integers | None = None) -> Integers:
    """When each sorted sample stops standing for the present: at the next, or one period before a gap.

    `pauses` has each participant's pause between bursts, or 0. A pause takes the place of a shorter period.
    """
    periods = observed_periods(at, nominal)
    if pauses is not None:
        periods = np.maximum(periods, pauses[: len(periods)])
    return ends(at, before_gaps(at, GAP_PERIODS * periods), periods)


def longest_hold(table: str, rows: pl.DataFrame) -> Integers:
    """For how long each row of a log on change can be believed, if no other follows."""
    longest = pl.lit(LONGEST_HOLD)
    if table == "battery":
        is_charged = pl.col("plugged").fill_null(True) & (pl.col("level").fill_null(1) >= CHARGED)
        longest = pl.when(is_charged).then(LONGEST_REST).otherwise(LONGEST_LEVEL)
    if table == "activity":
        moving = pl.max_horizontal("in_vehicle", "on_bicycle", "on_foot", "running", "walking")
        longest = pl.when(moving > pl.col("still").fill_null(0)).then(LONGEST_MOVE).otherwise(longest)
    return rows.with_columns(longest=longest.cast(pl.Int64))["longest"].to_numpy()


def jumps(table: str, rows: pl.DataFrame) -> Mask:
    """Whether the next row's state is further from each row's than one change could take it."""
    if table != "battery":
        return np.zeros(rows.height, dtype=bool)
    level = rows["level"].to_numpy()
    return level_steps(level, np.roll(level, -1)) > JUMP_STEPS


def held_on_change(
    table: str, rows: pl.DataFrame, off: Spans, present: Integers, awake: Callable[[], Spans]
) -> tuple[Integers, Mask]:
    """When each state of a log on change stops being known, and if it held or only lasts to a sample's `end`.

    A state holds until the next row, unless the phone went `off`, the state jumped or the log stopped. The
    last one holds until its participant's `present`. A restful one can hold for days, if other logs show that
    the phone was `awake`.
    """
    at, end = rows["at"].to_numpy(), rows["end"].to_numpy()
    is_last = np.diff(at // LANE, append=-1) != 0
    until = np.where(is_last, np.maximum(present[at // LANE], at + MINUTE_MS), np.roll(at, -1))
    stop = off.next_start(at)
    until, longest = np.minimum(until, stop), longest_hold(table, rows)
    has_jumped = jumps(table, rows) & ~is_last
    holds = (until - at <= longest) & ~has_jumped
    if has_jumped.any():
        # The next row would pass for a late sample, but the phone was charged unseen before it.
        is_topped_up = has_jumped & rows.select(_RISES_OFF_POWER).to_series().to_numpy()
        end = np.where(is_topped_up, np.minimum(end, at + observed_periods(at, MINUTE_MS)[at // LANE]), end)
    if len(quiet := np.flatnonzero((until - at > longest) & (longest == LONGEST_HOLD))):
        _, counts, usual = _patience(at)
        length = (until - at)[quiet]
        least = LONGEST_SETTING if table == "audio" else LONGEST_REST * ~is_last
        is_credible = length <= np.maximum(np.repeat(usual, counts), least)[quiet]
        holds[quiet] = is_credible & (awake().within(at[quiet], until[quiet]) >= length - LONGEST_HOLD // 2)
    return np.where(holds, until, np.minimum(end, stop)), holds & (until - at > MINUTE_MS)


def run_down(battery: pl.DataFrame) -> Spans:
    """The moments after a battery log's last word, if that was a shutdown or a flat battery."""
    at = battery["at"].to_numpy()
    is_flat = (pl.col("level") <= FLAT) & ~pl.col("plugged").fill_null(False)
    is_shutdown = battery["level"].is_null() & battery["plugged"].is_null()
    rows = battery.select((is_flat | is_shutdown).arg_true()).to_series().to_numpy().astype(np.int64)
    wait = np.append(at, np.iinfo(np.int64).max)[rows + 1] - at[rows]
    # A flat battery can go on for some minutes, and a shutdown is often logged twice.
    is_last = wait > np.where(is_shutdown.gather(rows), MINUTE_MS, 2 * TOGETHER)
    return Spans.of(at[rows][is_last], (at[rows] + np.minimum(wait, TOGETHER))[is_last])


def phone_off(
    timers: Sequence[Spans], signs: Sequence[Integers], stops: Spans, hindsight: bool = True
) -> Spans:
    """When the phone is known to have logged nothing: it was off, or its logger was not running.

    `timers` says when each sensor on a timer or in bursts worked, and `signs` has the other logs' instants.
    It takes a silence of all of these which either began at one of the battery's `stops`, or in which two
    timers or more stopped and nothing came until one started again. One quiet sensor shows nothing.
    Without `hindsight`, it does not matter how the silence ends.
    """
    timed = Spans.union(*timers)
    alive = Spans.union(timed, *(Spans.of(at, at + 1) for at in (at[~timed.holds(at)] for at in signs)))
    start = alive.end
    lane_end = (start // LANE + 1) * LANE
    end = np.minimum(alive.next_start(start), lane_end)
    stopped = sum((spans.within(start - LONGEST_PERIOD, start) > 0 for spans in timers), np.zeros_like(start))
    is_shared = (stopped >= 2) & (timed.within(start - TOGETHER, start) > 0)
    if hindsight:
        is_shared &= (end == lane_end) | (timed.within(end, end + TOGETHER) > 0)
    return Spans(start, end).where(is_shared | stops.holds(start))


def before_gaps(at: Integers, longest: Integers) -> Integers:
    """The sorted samples that no other follows within their participant's `longest` wait."""
    rows = np.flatnonzero(np.diff(at) > longest.min(initial=LANE))
    rows = rows[at[rows + 1] - at[rows] > longest[at[rows] // LANE]]
    return np.append(rows, len(at) - 1) if len(at) else rows


def ends(at: Integers, last: Integers, periods: Integers) -> Integers:
    """Each sample's end: at the next or, for the `last` ones before gaps, after its participant's period."""
    end = np.roll(at, -1)
    end[last] = at[last] + periods[at[last] // LANE]
    return end


def sampled_spans(at: Integers, end: Integers) -> tuple[Spans, Spans]:
    """The time that samples cover: up to the last one before each gap, and with that one's period too."""
    whole = Spans.of(at, end)
    return Spans(whole.start, at[np.searchsorted(at, whole.end) - 1] + 1), whole


def between_changes(at: Integers) -> Spans:
    """From each row of a log on change to the next, unless the log stopped between them."""
    last = before_gaps(at, np.full(at[-1] // LANE + 1 if len(at) else 0, LONGEST_HOLD))
    return Spans(at[np.r_[0, last + 1][:-1]], at[last] + 1)


def _patience(at: Integers) -> tuple[Integers, Integers, Integers]:
    """For each participant with rows: the first, how many, and the silence that shows a stopped log."""
    bounds = np.unique(np.searchsorted(at, np.arange(at[-1] // LANE + 2) * LANE))
    first, counts = bounds[:-1], np.diff(bounds)
    spanned = np.maximum(at[bounds[1:] - 1] - at[first], DAY_MS)
    return first, counts, np.maximum(SILENCE_GAPS * spanned // counts, DAY_MS)


def listening(events: Integers, phone: Spans, grain: int) -> Spans:
    """When a log of sorted `events` would have recorded one: the phone was on, and the log had not stopped.

    An event stands for the `grain` milliseconds of the clock that hold it, and `phone` includes those.
    """
    if not len(events):
        return Spans.union()
    first, counts, patience = _patience(events)
    last = first + counts - 1
    longest = np.full(events[-1] // LANE + 1, LANE)
    longest[events[first] // LANE] = patience
    stops = np.union1d(before_gaps(events, longest), last)
    start, end = (edge - edge % LANE % grain for edge in (events[np.r_[0, stops[:-1] + 1]], events[stops]))
    lane = events[first] // LANE * LANE
    before = Spans(phone.start[np.searchsorted(phone.start, lane)], events[first])
    after = Spans(events[last], phone.end[np.searchsorted(phone.start, lane + LANE) - 1])
    margins = (spans.where(spans.end - spans.start <= patience) for spans in (before, after))
    return phone & Spans.union(Spans(start, end + grain), *margins)

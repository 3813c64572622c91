"""What a silence in a log means: for how long a value is known, and when the phone was off.

Everything here works on sorted positions of the timeline. `Logs` applies these rules to tables.
"""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from mdf._utils.units import DAY_MS, HOUR_MS, MINUTE_MS
from mdf.study.logs.styles import LONGEST_PERIOD, level_steps
from mdf.study.timeline import NEVER, Integers, Mask, Spans, Timeline

GAP_PERIODS = 3  # a sample holds until the next one, unless that comes more than this many periods later
SILENCE_GAPS = 20  # a log of events has stopped after this many of its mean gaps, and a day at least

# A state that is logged on change is believed for this long without a row. After that, the log has stopped.
LONGEST_HOLD = DAY_MS
LONGEST_REST = 3 * DAY_MS  # a charged battery on power; or a restful state, while the phone is plainly on
LONGEST_LEVEL = 12 * HOUR_MS  # any other state of the battery
LONGEST_MOVE = 6 * HOUR_MS  # on foot, cycling or in a vehicle
LONGEST_SETTING = 30 * DAY_MS  # such as the ringer's, while the phone is plainly on

CHARGED, FLAT = 0.8, 0.01  # battery levels; some phones stop charging at the first
JUMP_STEPS = 2  # a battery level that moved further between two rows went through changes that were lost
OUTAGE = HOUR_MS  # an episode, or a model's input, outlasts a shorter one, such as a restart of the logger
TOGETHER = 15 * MINUTE_MS  # when a phone goes off or comes on, its logs stop or start within this time


# Logs on a timer or in bursts


def observed_periods(at: Integers, nominal: int) -> Integers:
    """For each person, the median gap between one phone's samples, and no less than the `nominal` period."""
    people = Timeline.people(at)
    slot = Timeline.time(at)
    slot //= nominal
    starts_sample = np.ones(len(at), dtype=bool)  # the rows of one burst or scan are one sample
    np.not_equal(slot[1:], slot[:-1], out=starts_sample[1:])
    starts_sample[Timeline.bounds(at, people)[:-1]] = True
    samples = at if starts_sample.all() else at[starts_sample]

    periods, bounds = np.full(people, nominal), Timeline.bounds(samples, people)
    for person in np.flatnonzero(np.diff(bounds) > 1):
        gaps = np.diff(samples[bounds[person] : bounds[person + 1]])
        gaps = np.sort(gaps[gaps <= max(LONGEST_PERIOD, nominal)])
        if len(gaps):
            periods[person] = max(gaps[(len(gaps) - 1) // 2], nominal)
    return periods


def held_until(at: Integers, nominal: int, pauses: Integers | None = None) -> Integers:
    """When each sample stops holding: at the next one or, if a gap follows, after one period.

    `pauses` has each person's pause between bursts, or 0. A pause takes the place of a shorter period.
    """
    periods = observed_periods(at, nominal)
    if pauses is not None:
        periods = np.maximum(periods, pauses[: len(periods)])
    return sample_ends(at, before_gaps(at, GAP_PERIODS * periods), periods)


def before_gaps(at: Integers, longest: Integers) -> Integers:
    """The indices of the samples that no other follows within their person's `longest` wait."""
    rows = np.flatnonzero(np.diff(at) > longest.min(initial=Timeline.FOREVER))  # a quick first sieve
    rows = rows[at[rows + 1] - at[rows] > longest[Timeline.person(at[rows])]]
    return np.append(rows, len(at) - 1) if len(at) else rows


def after_gaps(last: Integers) -> Integers:
    """The first index of each run of rows, given the `last` of each, as `before_gaps` finds them."""
    return np.r_[0, last + 1][:-1]


def sample_ends(at: Integers, last: Integers, periods: Integers) -> Integers:
    """Each sample ends at the next one, but the `last` ones before gaps end after their person's period."""
    end = np.roll(at, -1)
    end[last] = at[last] + periods[Timeline.person(at[last])]
    return end


def sampled_spans(at: Integers, end: Integers) -> tuple[Spans, Spans]:
    """The time that samples cover, without and with their tails.

    A tail is the period after the last sample before a gap. It counts as covered, but proves nothing.
    """
    with_tails = Spans.of(at, end)
    last_samples = at[np.searchsorted(at, with_tails.end) - 1]
    return Spans(with_tails.start, last_samples + 1), with_tails


# Logs on change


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


def held_on_change(
    table: str, rows: pl.DataFrame, off: Spans, present: Integers, awake: Callable[[], Spans]
) -> tuple[Integers, Mask]:
    """When each state of a log on change stops being known, and whether it held for over a minute.

    A state holds until the next row, unless the phone went `off`, the state jumped or the log stopped. The
    last one holds until its person's `present`. A restful one can hold for days, if other logs show that the
    phone was `awake`. A state that does not hold lasts only to its row's `end`, as a sample does.
    """
    at, end = rows["at"].to_numpy(), rows["end"].to_numpy()
    person, is_last = Timeline.person(at), Timeline.is_last(at)
    goes_off = off.next_start(at)
    until = np.where(is_last, np.maximum(present[person], at + MINUTE_MS), np.roll(at, -1))
    until = np.minimum(until, goes_off)
    silence, longest = until - at, longest_hold(table, rows)
    has_jumped = _jumps(table, rows) & ~is_last
    holds = (silence <= longest) & ~has_jumped

    if has_jumped.any():
        # The next row would pass for a late sample, but the phone was charged unseen before it.
        rises_off_power = (pl.col("level").shift(-1) > pl.col("level")) & ~pl.col("plugged")
        is_topped_up = has_jumped & rows.select(rises_off_power.fill_null(False)).to_series().to_numpy()
        end = np.where(is_topped_up, np.minimum(end, at + observed_periods(at, MINUTE_MS)[person]), end)

    restful = np.flatnonzero((silence > longest) & (longest == LONGEST_HOLD))
    if len(restful):
        _, counts, stopped_after = _longest_silences(at)
        always_credible = LONGEST_SETTING if table == "audio" else np.where(is_last, 0, LONGEST_REST)
        credible = np.maximum(np.repeat(stopped_after, counts), always_credible)
        time_unseen = silence[restful] - awake().within(at[restful], until[restful])
        holds[restful] = (silence[restful] <= credible[restful]) & (time_unseen <= LONGEST_HOLD // 2)
    return np.where(holds, until, np.minimum(end, goes_off)), holds & (silence > MINUTE_MS)


def _jumps(table: str, rows: pl.DataFrame) -> Mask:
    """For each row, whether the next row's state is further away than one change could take it."""
    if table != "battery":
        return np.zeros(rows.height, dtype=bool)
    level = rows["level"].to_numpy()
    return level_steps(level, np.roll(level, -1)) > JUMP_STEPS


def between_changes(at: Integers) -> Spans:
    """The time from each row of a log on change to the next, unless the log stopped between them."""
    last = before_gaps(at, np.full(Timeline.people(at), LONGEST_HOLD))
    return Spans(at[after_gaps(last)], at[last] + 1)


# Logs of events


def listening(events: Integers, phone_on: Spans, resolution: int) -> Spans:
    """When a log of `events` would have recorded one: the phone was on, and the log had not stopped.

    An event stands for the `resolution` milliseconds of the clock that hold it, and `phone_on` includes
    those.
    """
    if not len(events):
        return Spans.union()
    first, counts, stopped_after = _longest_silences(events)
    last = first + counts - 1
    longest = np.full(Timeline.people(events), Timeline.FOREVER)
    longest[Timeline.person(events[first])] = stopped_after
    stops = np.union1d(before_gaps(events, longest), last)
    running = Spans(
        Timeline.floor(events[after_gaps(stops)], resolution),
        Timeline.floor(events[stops], resolution) + resolution,
    )
    # The time before a person's first event and after their last counts too, if it is an ordinary silence.
    first_on = phone_on.start[np.searchsorted(phone_on.start, Timeline.start(events[first]))]
    last_on = phone_on.end[np.searchsorted(phone_on.start, Timeline.end(events[first])) - 1]
    margins = Spans(first_on, events[first]), Spans(events[last], last_on)
    return phone_on & Spans.union(
        running, *(spans.where(spans.lengths <= stopped_after) for spans in margins)
    )


def _longest_silences(at: Integers) -> tuple[Integers, Integers, Integers]:
    """For each person who has rows: the first, how many, and the silence that shows a stopped log."""
    bounds = np.unique(Timeline.bounds(at))
    first, counts = bounds[:-1], np.diff(bounds)
    spanned = np.maximum(at[bounds[1:] - 1] - at[first], DAY_MS)
    return first, counts, np.maximum(SILENCE_GAPS * spanned // counts, DAY_MS)


# The whole phone


def shutdowns(battery: pl.DataFrame) -> Spans:
    """The minutes after each row at which a battery log stops with a shutdown or a flat battery."""
    at = battery["at"].to_numpy()
    is_flat = (pl.col("level") <= FLAT) & ~pl.col("plugged").fill_null(False)
    is_shutdown = battery["level"].is_null() & battery["plugged"].is_null()
    rows = battery.select((is_flat | is_shutdown).arg_true()).to_series().to_numpy().astype(np.int64)
    wait = np.append(at, NEVER)[rows + 1] - at[rows]
    # A flat battery can go on for some minutes, and a shutdown is often logged twice.
    stops = wait > np.where(is_shutdown.gather(rows), MINUTE_MS, 2 * TOGETHER)
    return Spans.of(at[rows][stops], (at[rows] + np.minimum(wait, TOGETHER))[stops])


def phone_off(
    timers: Sequence[Spans], other_rows: Sequence[Integers], shutdowns: Spans, hindsight: bool = True
) -> Spans:
    """When the phone is known to have logged nothing, because it was off or its logger was not running.

    `timers` says when each sensor on a timer or in bursts worked, and `other_rows` has the other logs'
    positions. All of these must be silent, and one quiet sensor shows nothing. Either the silence began at
    one of the `shutdowns`, or two timers or more stopped and nothing came until one of them started again.
    Without `hindsight`, it does not matter how the silence ends.
    """
    any_timer = Spans.union(*timers)
    outside_timers = (at[~any_timer.holds(at)] for at in other_rows)
    alive = Spans.union(any_timer, *(Spans.of(at, at + 1) for at in outside_timers))
    start, end_of_time = alive.end, Timeline.end(alive.end)
    end = np.minimum(alive.next_start(start), end_of_time)

    was_running = (spans.within(start - LONGEST_PERIOD, start) > 0 for spans in timers)
    timers_running = sum(was_running, np.zeros_like(start))
    timers_stopped = (timers_running >= 2) & (any_timer.within(start - TOGETHER, start) > 0)
    if hindsight:
        timers_stopped &= (end == end_of_time) | (any_timer.within(end, end + TOGETHER) > 0)
    return Spans(start, end).where(timers_stopped | shutdowns.holds(start))

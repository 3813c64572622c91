"""When a sensor was working, judged from the times of its own rows."""

from functools import reduce

import numpy as np
import polars as pl

from mdf.features.timeline import LANE, Integers, Spans
from mdf.units import DAY_MS, HOUR_MS

GAP_PERIODS = 3  # a sample holds until the next one, unless that comes more periods later than this
LONGEST_PERIOD = HOUR_MS * 11 // 10  # a longer wait is an outage, however often it happens
SILENCE_GAPS = 20  # an event log has stopped after this many of its mean gaps, and a day at least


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


def held_until(at: Integers, nominal: int) -> Integers:
    """When each sorted sample stops standing for the present: at the next, or one period before a gap."""
    periods = observed_periods(at, nominal)
    return ends(at, before_gaps(at, GAP_PERIODS * periods), periods)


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


def one_phone(rows: pl.DataFrame, nominal: int) -> pl.DataFrame:
    """Sorted rows with `end`. Where a participant's phones overlap, the one with most rows alone counts."""
    if "rank" not in rows.columns or rows.is_empty():
        return rows.with_columns(end=held_until(rows["at"].to_numpy(), nominal))
    kept, taken = [], Spans.union()
    for own in (rows.filter(rank=rank) for rank in rows["rank"].unique().sort()):
        at = own["at"].to_numpy()
        end = held_until(at, nominal)
        kept.append(own.with_columns(end=end).filter(~taken.holds(at)))
        taken = Spans.union(taken, Spans.of(at, end))
    merged = reduce(lambda first, second: first.merge_sorted(second, "at"), kept)
    return merged.with_columns(end=pl.min_horizontal("end", pl.col("at").shift(-1)))


def listening(events: Integers, phone: Spans, grain: int) -> Spans:
    """When a log of sorted `events` would have recorded one: the phone was on, and the log had not stopped.

    An event stands for the `grain` milliseconds of the clock that hold it, and `phone` includes those.
    """
    if not len(events):
        return Spans.union()
    bounds = np.unique(np.searchsorted(events, np.arange(events[-1] // LANE + 2) * LANE))
    first, last, counts = bounds[:-1], bounds[1:] - 1, np.diff(bounds)
    patience = np.maximum(SILENCE_GAPS * np.maximum(events[last] - events[first], DAY_MS) // counts, DAY_MS)
    stops = np.diff(events) > np.repeat(patience, counts)[1:]
    stops[last[:-1]] = True
    start, end = (
        edge - edge % LANE % grain for edge in (events[np.r_[True, stops]], events[np.r_[stops, True]])
    )
    lane = events[first] // LANE * LANE
    before = Spans(phone.start[np.searchsorted(phone.start, lane)], events[first])
    after = Spans(events[last], phone.end[np.searchsorted(phone.start, lane + LANE) - 1])
    margins = (spans.where(spans.end - spans.start <= patience) for spans in (before, after))
    return phone & Spans.union(Spans(start, end + grain), *margins)

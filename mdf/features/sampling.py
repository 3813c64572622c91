"""When a sensor was working, judged from the times of its own rows."""

import numpy as np
import polars as pl

from mdf.features.timeline import DAY, HOUR, LANE, Integers, Spans

GAP_PERIODS = 3  # a sample holds until the next one, unless that comes more periods later than this
LONGEST_PERIOD = HOUR * 11 // 10  # a longer wait is an outage, however often it happens
SILENCE_GAPS = 20  # an event log has stopped after this many of its mean gaps, and a day at least


def observed_period(at: Integers, nominal: int) -> Integers:
    """For each of one phone's sorted samples, its participant's median gap; never below `nominal`."""
    slot = at // nominal  # rows of one burst or scan are one sample
    samples = at[np.diff(slot, prepend=-1) > 0]
    gaps = np.diff(samples)
    is_usual = gaps <= max(LONGEST_PERIOD, nominal)
    gaps, owners = gaps[is_usual], samples[1:][is_usual] // LANE
    lanes = np.arange(at[-1] // LANE + 2 if len(at) else 1)
    periods = np.full(len(lanes) - 1, nominal)
    bounds = np.searchsorted(owners, lanes)
    for who in np.flatnonzero(np.diff(bounds)):
        own = gaps[bounds[who] : bounds[who + 1]]
        middle = (len(own) - 1) // 2
        periods[who] = max(np.partition(own, middle)[middle], nominal)
    return np.repeat(periods, np.diff(np.searchsorted(at, lanes * LANE)))


def held_until(at: Integers, nominal: int) -> Integers:
    """When each sorted sample stops standing for the present: at the next, or one period before a gap."""
    period = observed_period(at, nominal)
    wait = np.diff(at, append=np.iinfo(np.int64).max)
    return at + np.where(wait <= GAP_PERIODS * period, wait, period)


def sampled_spans(at: Integers, end: Integers) -> tuple[Spans, Spans]:
    """The time that samples cover: up to the last one before each gap, and with that one's period too."""
    whole = Spans.of(at, end)
    return Spans(whole.start, at[np.searchsorted(at, whole.end) - 1] + 1), whole


def one_phone(rows: pl.DataFrame, nominal: int) -> pl.DataFrame:
    """Sorted rows with `end`. Where a participant's phones overlap, the one with most rows alone counts."""
    if "rank" not in rows.columns:
        return rows.with_columns(end=held_until(rows["at"].to_numpy(), nominal))
    kept, taken = [], Spans.union()
    for _, own in rows.sort("rank", maintain_order=True).group_by("rank", maintain_order=True):
        at = own["at"].to_numpy()
        end = held_until(at, nominal)
        kept.append(own.with_columns(end=end).filter(~taken.holds(at)))
        taken = Spans.union(taken, Spans.of(at, end))
    merged = pl.concat(kept).sort("at", maintain_order=True)
    return merged.with_columns(end=pl.min_horizontal("end", pl.col("at").shift(-1)))


def listening(events: Integers, phone: Spans) -> Spans:
    """When a log of sorted `events` would have recorded one: the phone was on, and the log had not stopped."""
    if not len(events):
        return Spans.union()
    who, first, counts = np.unique(events // LANE, return_index=True, return_counts=True)
    last = first + counts - 1
    patience = np.maximum(SILENCE_GAPS * np.maximum(events[last] - events[first], DAY) // counts, DAY)
    began = phone.start[np.searchsorted(phone.start, who * LANE)]
    ended = phone.end[np.searchsorted(phone.start, (who + 1) * LANE) - 1]
    silences = Spans(np.r_[began, events], np.r_[events[first], events[1:], 0])
    silences.end[len(who) + last] = ended
    usual = silences.where(silences.end - silences.start <= np.r_[patience, np.repeat(patience, counts)])
    return Spans.union(usual, Spans(events, events + 1)) & phone

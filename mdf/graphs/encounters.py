"""Encounters: the spells in which two people's phones kept seeing each other."""

import polars as pl

from mdf._utils.arguments import checks_types
from mdf._utils.errors import MdfError
from mdf._utils.units import MINUTE_MS
from mdf.graphs.window import IS_TIE, PAIR, UNORDERED, Moment, StudyOrFrame, WindowedInput
from mdf.inputs import Columns
from mdf.schema import TIME
from mdf.study.commands import reads_study

SCANNER = ["participant", "source"]  # one radio of one person's phone
MISSED_SCANS = 3  # this many in a row do not end an encounter, as a phone often misses one next to it
USUAL_PERIOD_MS = MINUTE_MS  # between scans, where the data do not show it
LONGEST_PERIOD_MS = 30 * MINUTE_MS  # sightings further apart are separate meetings, not successive scans
ENOUGH_GAPS = 10  # between sightings, to tell a scanner's own period


@checks_types
@reads_study("data")
def encounters(
    data: StudyOrFrame,
    *,
    columns: Columns = None,
    start: Moment = None,
    end: Moment = None,
    min_rssi: float | None = None,
    period: float | None = None,
    max_gap: float | None = None,
    timezone: str | None = None,
) -> pl.DataFrame:
    """The spells that two people spent near each other, from their phones' sightings of one another.

    Sightings in both directions and by every radio are merged. An encounter lasts from its first sighting
    until one scan period after its last, and survives three missed scans in a row.

    Args:
        data: A study, or a frame of sightings with `participant`, `time` and `other`. It may have `rssi`
            (dBm), and the radio's name as `source`.
        columns: The frame's names for those columns, as in `{"participant": "a", "other": "b"}`.
        start: The first moment that counts, as a date, a datetime or ISO 8601 text.
        end: The first moment that no longer counts.
        min_rssi: Count only sightings that are at least this strong, in dBm.
        period: The time between scans, in seconds. By default it is observed for each phone and radio.
        max_gap: The longest time between two sightings of one encounter, in seconds.
        timezone: The zone of times that have none. By default it is the study's or the frame's own.

    Returns:
        A row for each encounter: `participant`, `other`, `start` and `end` (UTC), `duration` (s), the number
        of `sightings` and their mean `rssi`.

    Example:
        >>> import pandas as pd
        >>> times = pd.date_range("2024-05-01 09:00", periods=3, freq="min", tz="UTC")
        >>> sightings = pd.DataFrame({"participant": 1, "other": 2}, index=times)
        >>> mdf.graphs.encounters(sightings).select("participant", "other", "duration").rows()
        [(1, 2, 180.0)]
    """
    for name, seconds in {"period": period, "max_gap": max_gap}.items():
        if seconds is not None and not 0 < seconds < 1e9:
            raise MdfError(f"{name} is a positive number of seconds, not {seconds}.")
    window = WindowedInput(data, start, end, timezone, columns)
    if not window.study and window.has_rows("edges"):
        raise MdfError("The frame has no column `time`. Encounters need participant, time and other.")
    is_strong = window.is_strong(min_rssi)
    periods = None if period else _scan_periods(window)
    spells = []
    for batch in window.batches("contacts"):
        seen = _sightings(window, batch).filter(is_strong)
        if periods is None:
            seen = seen.with_columns(period=round(1000 * (period or 0)))
        else:
            seen = seen.join(periods.lazy(), on=SCANNER, nulls_equal=True)
        # The half period allows for late timers.
        wait = round(1000 * max_gap) if max_gap else pl.col("period") * (2 * MISSED_SCANS + 3) // 2
        # Each sighting starts as a spell of its own, which a later one can extend until its expiry.
        single = seen.select(
            **UNORDERED,
            start="time",
            end=pl.col("time") + pl.col("period"),
            expiry=pl.col("time") + wait,
            sightings=pl.lit(1, pl.Int64),
            measured=pl.col("rssi").is_not_null().cast(pl.Int64),
            strength="rssi",
        )
        spells.append(_merged(single).collect())
    # A short `max_gap`, or the window's end, can come before the last scan period is over.
    limits = [
        pl.col("start").shift(-1).over(PAIR),
        *([pl.lit(window.end).dt.epoch("ms")] if window.end else []),
    ]
    return window.restore_pairs(
        _merged(pl.concat(spells).lazy())
        .with_columns(end=pl.min_horizontal("end", *limits))
        .select(
            *PAIR,
            pl.col("start", "end").cast(TIME),
            duration=(pl.col("end") - pl.col("start")) / 1000,
            sightings="sightings",
            rssi=pl.when(pl.col("measured") > 0).then(pl.col("strength") / pl.col("measured")),
        )
        .collect()
    )


def _sightings(window: WindowedInput, participants: list[str] | None) -> pl.LazyFrame:
    rows = window.so_far("contacts", participants).filter(window.has_begun, IS_TIE)
    return rows.with_columns(pl.col("time").dt.epoch("ms"))


def _scan_periods(window: WindowedInput) -> pl.DataFrame:
    """Each scanner's `period` in ms: the lower quartile of the gaps between its sightings of one person.

    Missed scans lengthen gaps, and so would move the median. A scanner with few gaps goes by the others.
    """
    gap = pl.col("time").sort().diff()
    observed = pl.concat(
        _sightings(window, batch)
        .group_by(*SCANNER, "device", "other")
        .agg(gap=gap.filter(gap.is_between(1, LONGEST_PERIOD_MS)))
        .explode("gap", empty_as_null=True)
        .group_by(SCANNER)
        .agg(period=pl.col("gap").quantile(0.25, "lower"), gaps=pl.col("gap").count())
        .collect()
        for batch in window.batches("contacts")
    )
    own = pl.when(pl.col("gaps") >= ENOUGH_GAPS).then("period")
    typical, shortest = own.median().over("source"), pl.col("period").min().over("source")
    return observed.select(*SCANNER, pl.coalesce(own, typical, shortest, USUAL_PERIOD_MS).cast(pl.Int64))


def _merged(spells: pl.LazyFrame) -> pl.LazyFrame:
    """Join each pair's spells wherever one starts by the `expiry` of an earlier one."""
    is_new = (pl.col("start") > pl.col("expiry").cum_max().shift().over(PAIR)).fill_null(True)
    return (
        spells.sort(*PAIR, "start")
        .group_by(is_new.cum_sum().alias("encounter"), maintain_order=True)
        .agg(
            pl.col(*PAIR, "start").first(),
            pl.col("end", "expiry").max(),
            pl.col("sightings", "measured", "strength").sum(),
        )
        .drop("encounter")
    )

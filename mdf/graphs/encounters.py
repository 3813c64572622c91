"""Encounters: runs of sightings between two people."""

import polars as pl

from mdf._utils.errors import MdfError
from mdf._utils.units import MINUTE_MS
from mdf.graphs.sources import IS_TIE, PAIR, UNORDERED, Moment, Source, View
from mdf.schema import TIME

SCANNER = ["participant", "source"]
MISSED_SCANS = 3  # in a row that do not end an encounter; a phone often fails to find one next to it
USUAL_PERIOD_MS = MINUTE_MS
LONGEST_PERIOD_MS = 30 * MINUTE_MS  # sightings further apart are separate meetings, not successive scans
ENOUGH_GAPS = 10


def encounters(
    source: Source,
    *,
    start: Moment = None,
    end: Moment = None,
    min_rssi: float | None = None,
    period: float | None = None,
    max_gap: float | None = None,
    timezone: str | None = None,
) -> pl.DataFrame:
    """A row per encounter: `participant`, `other`, `start`, `end`, `duration` (s), `sightings`, mean `rssi`.

    `source` is a study, or a frame of sightings with `participant`, `time`, `other` and optionally `rssi` and
    `source`. Sightings in both directions and by every radio are merged. An encounter lasts from its first
    sighting until one scan period after its last, and survives three missed scans in a row.

    `period` replaces the scan period observed for each phone and radio, and `max_gap` the longest time
    between two sightings of an encounter; both are in seconds. `min_rssi` is in dBm.
    """
    for name, seconds in {"period": period, "max_gap": max_gap}.items():
        if seconds is not None and not 0 < seconds < 1e9:
            raise MdfError(f"{name} is a positive number of seconds, not {seconds}.")
    view = View(source, start, end, timezone)
    if not view.study and view.holds("edges"):
        raise MdfError("The frame has no column `time`. Encounters need participant, time and other.")
    is_strong = view.is_strong(min_rssi)
    periods = None if period else _scan_periods(view)
    spells = []
    for batch in view.batches("contacts"):
        seen = _sightings(view, batch).filter(is_strong)
        if periods is None:
            seen = seen.with_columns(period=round(1000 * (period or 0)))
        else:
            seen = seen.join(periods.lazy(), on=SCANNER, nulls_equal=True)
        # The half period allows for late timers.
        wait = round(1000 * max_gap) if max_gap else pl.col("period") * (2 * MISSED_SCANS + 3) // 2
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
    limits = [pl.col("start").shift(-1).over(PAIR), *([pl.lit(view.end).dt.epoch("ms")] if view.end else [])]
    return (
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


def _sightings(view: View, participants: list[str] | None) -> pl.LazyFrame:
    rows = view.so_far("contacts", participants).filter(view.has_begun, IS_TIE)
    return rows.with_columns(pl.col("time").dt.epoch("ms"))


def _scan_periods(view: View) -> pl.DataFrame:
    """Each scanner's `period` in ms: the lower quartile of the gaps between its sightings of one person.

    Missed scans lengthen gaps, and so would move the median. A scanner with few gaps goes by the others.
    """
    gap = pl.col("time").sort().diff()
    observed = pl.concat(
        _sightings(view, batch)
        .group_by(*SCANNER, "device", "other")
        .agg(gap=gap.filter(gap.is_between(1, LONGEST_PERIOD_MS)))
        .explode("gap", empty_as_null=True)
        .group_by(SCANNER)
        .agg(period=pl.col("gap").quantile(0.25, "lower"), gaps=pl.col("gap").count())
        .collect()
        for batch in view.batches("contacts")
    )
    sure = pl.when(pl.col("gaps") >= ENOUGH_GAPS).then("period")
    others = sure.median().over("source"), pl.col("period").min().over("source")
    return observed.select(*SCANNER, pl.coalesce(sure, *others, USUAL_PERIOD_MS).cast(pl.Int64))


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

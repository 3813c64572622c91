"""Segments of local time: what a specification means, and where they fall for each participant."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf._utils.names import Names, names_in
from mdf._utils.units import DAY_MS, HOUR_MS, MINUTE_MS, WEEK_MS
from mdf.features.data import Data
from mdf.study.timeline import Integers, Spans, instant_of, position, ranges

KEYS = ("participant", "segment", "date", "start", "end")
PARTS_OF_DAY = {
    "night": "00:00-06:00",
    "morning": "06:00-12:00",
    "afternoon": "12:00-18:00",
    "evening": "18:00-24:00",
}
WEEKLY = {"week": (0, 7), "weekdays": (0, 5), "weekends": (5, 7)}  # days after Monday's midnight
LONGEST_SILENCE = 60 * DAY_MS  # a longer one has no rows, so that a stray date makes no years of nulls
LONGEST_WINDOW = 3660 * DAY_MS
MAX_CELLS = 200_000_000
_UNITS = {
    "m": MINUTE_MS,
    "min": MINUTE_MS,
    "minute": MINUTE_MS,
    "h": HOUR_MS,
    "hour": HOUR_MS,
    "d": DAY_MS,
    "day": DAY_MS,
    "w": WEEK_MS,
    "week": WEEK_MS,
}
_SPELLINGS = {"daily": "day", "1d": "day", "weekly": "week", "hour": "1h", "hourly": "1h"}
_SPELLINGS |= {"weekday": "weekdays", "weekend": "weekends", "labels": "label"}
_CHOICES = "day, week, weekdays, weekends, 30m, 1h, 3d, last7d, night=22:00-06:00, " + ", ".join(
    [*PARTS_OF_DAY, "label or all"]
)


@dataclass(frozen=True)
class Segment:
    """A rule that cuts time. `first` and `after` are wall-clock milliseconds from a day's midnight."""

    name: str
    kind: str  # daily, weekly, steps, blocks, label or all
    first: int = 0
    after: int = DAY_MS


@dataclass(frozen=True, eq=False)
class Windows:
    """Segments as `table`, and their pieces on the timeline: [low, high) belongs to the table's `row`."""

    table: pl.DataFrame
    row: Integers
    low: Integers
    high: Integers

    def total(self, values: np.ndarray) -> np.ndarray:
        """Per segment, the sum of its pieces' values."""
        return np.bincount(self.row, values, self.table.height)


def milliseconds(length: str | timedelta) -> int:
    """A length of time, such as 30m, 1.5h, 7d or 2w."""
    if isinstance(length, timedelta):
        found = length // timedelta(milliseconds=1)
    elif (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([a-z]+?)s?", str(length).strip().lower())) and (
        match[2] in _UNITS and not match[0].endswith("ms")
    ):
        found = round(float(match[1]) * _UNITS[match[2]])
    else:
        raise MdfError(f"{length!r} is not a length of time. Write it as 30m, 2h, 7d or 2w.")
    if not MINUTE_MS <= found <= LONGEST_WINDOW:
        raise MdfError(f"{length!r} is out of range. Give a length from a minute to ten years.")
    return found


def parse_segments(given: Names) -> list[Segment]:
    """The segments in a list of specifications, or in one text with commas between them."""
    texts = names_in(given if isinstance(given, Iterable) else str(given))
    segments = list(dict.fromkeys(map(_parse, texts)))
    if not segments:
        raise MdfError(f"No segment is named. Choose from: {_CHOICES}.")
    if len({segment.name for segment in segments}) < len(segments):
        raise MdfError("Two segments have the same name. Rename one.")
    return segments


def _parse(text: str) -> Segment:
    name, _, rule = (part.strip() for part in text.rpartition("="))
    rule = rule.lower().replace(" ", "")
    rule = _SPELLINGS.get(rule, rule)
    name, rule = name or rule, PARTS_OF_DAY.get(rule, rule)
    if rule == "day":
        return Segment(name, "daily")
    if rule in ("label", "all"):
        return Segment(name, rule)
    if rule in WEEKLY:
        return Segment(name, "weekly", *(days * DAY_MS for days in WEEKLY[rule]))
    if match := re.fullmatch(r"(\d\d?)(?:[:.]([0-5]\d))?[-\u2013](\d\d?)(?:[:.]([0-5]\d))?", rule):
        first, after = (int(match[i]) * HOUR_MS + int(match[i + 1] or 0) * MINUTE_MS for i in (1, 3))
        if first >= DAY_MS or after > DAY_MS:
            raise MdfError(f"The segment {text!r} has a time past 24:00. Write it as night=22:00-06:00.")
        return Segment(name, "daily", first, after if after > first else after + DAY_MS)
    if not (match := re.fullmatch(r"(last|trailing)?(\d+(\.\d+)?[a-z]+)", rule)):
        raise MdfError(f"There is no segment {text!r}. Choose from: {_CHOICES}.")
    length = milliseconds(match[2])
    if length % DAY_MS and (match[1] or length > DAY_MS):
        raise MdfError(f"The segment {text!r} needs a whole number of days, as in 2d or last7d.")
    if match[1]:
        return Segment(name, "daily", DAY_MS - length)
    return Segment(name, "blocks" if length >= DAY_MS else "steps", 0, length)


def windows(data: Data, segments: list[Segment], most: int = MAX_CELLS) -> Windows:
    """The segments of each participant's days, from their first data to their last; `most` at most."""
    days = _days(data)
    if sum(days.height * (DAY_MS // s.after if s.kind == "steps" else 1) for s in segments) > most:
        raise MdfError(
            f"These segments would give over {MAX_CELLS:,} values. "
            "Take longer segments, or fewer sensors or participants at a time."
        )
    pieces = pl.concat(
        _pieces(data, days, segment)
        .filter(pl.col("high") > pl.col("low"))
        .select("participant", "segment", "date", "low", "high", kind=pl.lit(number))
        for number, segment in enumerate(segments)
    )
    is_label = pl.col("kind").is_in([number for number, s in enumerate(segments) if s.kind == "label"])
    same = ["participant", "kind", "segment", pl.when(~is_label).then("low").alias("first")]
    table = (
        pieces.group_by(same)
        .agg(pl.col("date").min(), "low", "high", start=pl.col("low").min(), end=pl.col("high").max())
        .sort("participant", "kind", "start", "segment")
    )
    flat = table.select("low", "high").with_row_index("row").explode("low", "high").cast(pl.Int64)
    table = table.with_columns(instant_of(pl.col("start", "end"))).select(KEYS)
    return Windows(table, *(column.to_numpy() for column in flat))


def _days(data: Data) -> pl.DataFrame:
    """participant, `wall`: the local midnights that begin each day of taking part."""
    known = data.outline()
    spells = Spans.of(known.start, known.end + LONGEST_SILENCE)
    first, last = (
        data.clock.local(data.named(pl.DataFrame({"at": at}))).dt.epoch("d").cast(pl.Int64).to_numpy()
        for at in (spells.start, spells.end - LONGEST_SILENCE - 1)
    )
    spell, day = ranges(first, last + 1)
    return data.named(pl.DataFrame({"at": spells.start[spell], "wall": day * DAY_MS})).select(
        "participant", "wall"
    )


def _pieces(data: Data, days: pl.DataFrame, segment: Segment) -> pl.DataFrame:
    wall = pl.col("wall")
    if segment.kind == "label":
        return _labelled(data)
    first, after = wall + segment.first, wall + segment.after
    if segment.kind == "weekly":
        monday = wall - (wall + 3 * DAY_MS) % WEEK_MS  # 1970 began on a Thursday
        days = days.filter((wall - monday).is_between(segment.first, segment.after, closed="left"))
        days = days.select("participant", wall=monday + segment.first).unique()
        first, after = wall, wall + segment.after - segment.first
    elif segment.kind == "blocks":
        days = days.with_columns(wall - (wall - wall.min().over("participant")) % segment.after).unique()
    elif segment.kind == "all":
        days, after = days.group_by("participant").agg(wall.min(), last=wall.max()), pl.col("last") + DAY_MS
    elif segment.kind == "steps" and segment.after > HOUR_MS:
        days = days.join(pl.DataFrame({"offset": range(0, DAY_MS, segment.after)}), how="cross")
        first = wall + pl.col("offset")
        after = pl.min_horizontal(first + segment.after, wall + DAY_MS)
    elif segment.kind == "steps":
        after = wall + DAY_MS
    elif segment.after > DAY_MS:  # the night that ends on the first morning
        eves = days.with_columns(wall - DAY_MS).join(days, on=["participant", "wall"], how="anti")
        placed = _placed(data, eves, first, after)
        has_data = data.extent().within(placed["low"].to_numpy(), placed["high"].to_numpy()) > 0
        days = pl.concat([days, eves.filter(has_data)])
    pieces = _placed(data, days, first, after).with_columns(segment=pl.lit(segment.name))
    # In elapsed time, so that a repeated hour comes twice.
    if segment.kind == "steps" and segment.after <= HOUR_MS:
        pieces = pieces.with_columns(low=pl.int_ranges("low", "high", segment.after)).explode("low")
        return pieces.with_columns(high=pl.min_horizontal("high", pl.col("low") + segment.after))
    return pieces


def _placed(data: Data, days: pl.DataFrame, first: pl.Expr, after: pl.Expr) -> pl.DataFrame:
    walls = days.with_columns(low=first, high=after).cast(
        dict.fromkeys(("wall", "low", "high"), pl.Datetime("ms"))
    )
    instants = walls.with_columns(data.clock.utc(walls, "low"), data.clock.utc(walls, "high"))
    return instants.select(
        "participant",
        date=pl.col("wall").dt.date(),
        low=position(data.who, pl.col("low")),
        high=position(data.who, pl.col("high")),
    )


def _labelled(data: Data) -> pl.DataFrame:
    if not data.source.has("labels"):
        raise MdfError("There are no labels to segment by. Run `mdf places`, or import a labels table.")
    labels = data.source.read("labels", ["participant", "start", "end", "label"], data.participants).collect()
    labels = labels.select(
        "label", low=position(data.who, pl.col("start")), high=position(data.who, pl.col("end"))
    )
    pieces = [pl.DataFrame(schema={"at": pl.Int64, "high": pl.Int64, "segment": pl.String})]
    for (label,), rows in labels.group_by("label"):
        spans = Spans.of(rows["low"].to_numpy(), rows["high"].to_numpy())
        pieces.append(
            pl.DataFrame({"at": spans.start, "high": spans.end}).with_columns(segment=pl.lit(label))
        )
    named = data.named(pl.concat(pieces))
    return named.with_columns(low="at", date=data.clock.local(named).dt.date())

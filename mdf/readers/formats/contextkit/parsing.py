"""Parsing many logs of one probe into one batch of typed rows."""

import codecs
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from mdf.readers.batch import Batch, Origin
from mdf.readers.formats.contextkit.probes import (
    JAVA_DATE,
    NumberLayout,
    Probe,
    StatisticsLayout,
    TextLayout,
    log_time,
)
from mdf.schema import TIME, Table
from mdf.schema.sensors import HISTORY_TABLES

MAX_ROWS = 2_000_000  # lines and scan items, of one log and of one batch
VALUES_PER_ROW = 32  # a line of sensor statistics counts as a row for each so many of its values
MAX_LINE_BYTES = 2**20
TOO_LONG = "longer than 1 MiB"
CUT = "cut short"
GLUED = "two lines glued together"
MALFORMED = "cut short or malformed"
NO_TIME = "does not start with a time"
EMPTY = "empty line"
STARTS_RECORD = rf"^(0|-\d+|\d{{6,}})\t|{JAVA_DATE}\t"


@dataclass(frozen=True, eq=False)
class ProbeLog:
    """One log that is ready for `parse`. `faults` gives the reason for each line that is known to be bad.

    Sensor statistics are parsed at once, since their text is most of an upload and takes three times the
    memory.
    """

    origin: Origin
    content: Any  # bytes, or for sensor statistics what `parse_log` made of them
    lines: int
    rows: int  # at most so many, counted as for MAX_ROWS
    faults: dict[int, str]


def prepare(probe: Probe, origin: Origin, content: bytes) -> ProbeLog:
    """Count a log's lines, blank any that is too long, and decide whether the last one is cut short."""
    content, faults = _without_long_lines(content.removeprefix(codecs.BOM_UTF8))
    is_cut = bool(content) and not content.endswith(b"\n")
    is_whole = is_cut and probe.last_field and re.search(probe.last_field + rb"\r?$", content[-32:])
    content += b"\n" * is_cut
    lines, rows = count_rows(probe, content)
    stored: Any = content
    if isinstance(probe.layout, StatisticsLayout):
        from mdf.readers.formats.contextkit.statistics import parse_log

        stored = parse_log(content, lines, len(_statistic_names(probe.table))) if rows <= MAX_ROWS else None
    if is_cut and not is_whole:
        faults[lines] = CUT
    return ProbeLog(origin, stored, lines, rows, faults)


def count_rows(probe: Probe, content: bytes) -> tuple[int, int]:
    """A log's lines, and the rows that they count as towards `MAX_ROWS`."""
    if isinstance(probe.layout, StatisticsLayout):
        from mdf.readers.formats.contextkit.statistics import count_lines

        lines = count_lines(content)
        return lines, lines * math.ceil(len(_statistic_names(probe.table)) / VALUES_PER_ROW)
    lines = content.count(b"\n")
    # A tab goes before each item of a scan, and each item becomes a row.
    tabs = np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\t")) if probe.table.item else 0
    return lines, max(lines, int(tabs))


def parse(probe: Probe, logs: list[ProbeLog]) -> Batch:
    """Parse logs into one batch. Every line gives at least one row, and a bad line's has a `_reason`."""
    places = _line_numbers(logs)
    if isinstance(probe.layout, NumberLayout):
        rows = _parse_numbers(probe.table, probe.layout, logs, places)
    elif isinstance(probe.layout, StatisticsLayout):
        rows = _parse_statistics(probe.table, logs, places)
    else:
        rows = _parse_text(probe.table, probe.layout, logs, places)
    origins = [log.origin for log in logs]
    return Batch(probe.table, probe.finish(rows), origins, dumps_history=probe.table_name in HISTORY_TABLES)


def _without_long_lines(content: bytes) -> tuple[bytes, dict[int, str]]:
    """The content with each line that is too long made blank, and the numbers of those lines."""
    pieces, faults = [], {}
    piece_start = position = lines = 0
    while position + MAX_LINE_BYTES < len(content):
        if (newline := content.rfind(b"\n", position, position + MAX_LINE_BYTES + 1)) >= 0:
            position = newline + 1
            continue
        pieces.append(content[piece_start:position] + b"\n")
        lines += pieces[-1].count(b"\n")
        faults[lines] = TOO_LONG
        piece_start = position = content.find(b"\n", position) + 1 or len(content)
    return (b"".join([*pieces, content[piece_start:]]) if pieces else content), faults


def _line_numbers(logs: list[ProbeLog]) -> pl.DataFrame:
    """A row for each line of the logs, with its `_origin`, its `_line` and any `_reason` so far."""
    counts = np.array([log.lines for log in logs])
    starts = np.cumsum(counts) - counts
    faults = [
        (int(start) + line - 1, why)
        for start, log in zip(starts, logs, strict=True)
        for line, why in sorted(log.faults.items())
    ]
    reasons = pl.Series(dtype=pl.String).clear(int(counts.sum()))
    if faults:
        reasons.scatter([row for row, _ in faults], [why for _, why in faults])
    return pl.DataFrame(
        {
            "_origin": np.repeat(np.arange(len(logs), dtype=np.uint32), counts),
            "_line": np.arange(counts.sum()) - np.repeat(starts, counts) + 1,
            "_reason": reasons,
        }
    )


def _first_reason(*cases: tuple[pl.Expr, str]) -> pl.Expr:
    """A line's `_reason`, or else that of the first of these conditions that holds."""
    return pl.coalesce("_reason", *(pl.when(holds).then(pl.lit(reason)) for holds, reason in cases))


def _raw_type(table: Table, field: str) -> pl.DataType:
    if field not in table:
        return pl.String()
    column = table[field]
    if column.codes:
        return pl.Int64()
    return pl.Float64() if column.kind in ("int", "time") else column.dtype


def _parse_numbers(
    table: Table, layout: NumberLayout, logs: list[ProbeLog], places: pl.DataFrame
) -> pl.DataFrame:
    schema = {"time": pl.String(), **{field: _raw_type(table, field) for field in layout.fields}}
    schema["_extra"] = pl.String()
    # The header also keeps polars from taking the first bytes for a compressed file's.
    header = "\t".join(schema).encode() + b"\n"
    rows = pl.read_csv(
        b"".join([header, *(log.content for log in logs)]),
        schema=schema,
        separator="\t",
        quote_char=None,
        encoding="utf8-lossy",
        ignore_errors=True,
        truncate_ragged_lines=True,
    )
    values = [field for field in layout.fields if not field.startswith("_")]
    is_missing = [pl.col(field).is_null() for field in values if rows[field].has_nulls()]
    reason = _first_reason(
        (pl.col("_time").is_null() & pl.col(values[0]).is_null(), EMPTY),
        (pl.col("time").is_null(), NO_TIME),
        (pl.col("_extra").is_not_null(), GLUED),
        (pl.any_horizontal(False, *is_missing), MALFORMED),
    )
    return rows.hstack(places).with_columns(log_time(rows["time"]), _time="time").with_columns(reason)


def _statistic_names(table: Table) -> list[str]:
    return [column.name for column in table.columns if column.kind == "float32"]


def _parse_statistics(table: Table, logs: list[ProbeLog], places: pl.DataFrame) -> pl.DataFrame:
    from mdf.readers.formats.contextkit.statistics import BLANK, TOO_FEW, TOO_MANY

    names, parsed = _statistic_names(table), [log.content for log in logs]
    values = np.concatenate([log.values for log in parsed], axis=1)
    state = np.concatenate([log.states for log in parsed])
    times = np.concatenate([log.times for log in parsed])
    time = pl.Series("time", times).cast(TIME)
    if texts := [text for log in parsed for text in log.spelled_times]:
        time.scatter(np.flatnonzero(times < 0), log_time(pl.Series(texts)))
    reason = _first_reason(
        (pl.lit(pl.Series(state == BLANK)), EMPTY),
        (pl.col("time").is_null(), NO_TIME),
        (pl.lit(pl.Series(state == TOO_MANY)), GLUED),
        (pl.lit(pl.Series(state == TOO_FEW)), MALFORMED),
    )
    columns = [pl.Series(name, column, nan_to_null=True) for name, column in zip(names, values, strict=True)]
    return places.with_columns(time).with_columns(reason).hstack(columns)


def _parse_text(table: Table, layout: TextLayout, logs: list[ProbeLog], places: pl.DataFrame) -> pl.DataFrame:
    text = b"".join([b"header\n", *(log.content for log in logs)]).decode(errors="replace")
    lines = places.with_columns(pl.read_lines(text.encode(), name="text")["text"][1:], _lines=1)
    if layout.ending:
        lines = _rejoin_broken_names(lines, layout.ending)
    lines = lines.with_columns(
        lines["text"].str.splitn("\t", 2).struct.rename_fields(["time", "rest"]).struct.unnest()
    )
    rest = pl.col("rest").str.strip_chars_end("\t") if table.item else pl.col("rest")
    is_empty_scan = (rest == "") if table.item else pl.lit(False)
    reason = _first_reason(
        (pl.col("text") == "", EMPTY),
        (pl.col("time").is_null(), NO_TIME),
        (pl.col("rest").is_null(), CUT),
        (pl.col("rest").str.contains(layout.glued) if layout.glued else pl.lit(False), GLUED),
        (~is_empty_scan & ~rest.str.contains(layout.ending) if layout.ending else pl.lit(False), MALFORMED),
    )
    lines = lines.with_columns(log_time(lines["time"])).with_columns(reason)
    item = pl.when(pl.col("_reason").is_null() & ~is_empty_scan).then(rest)
    rows = lines.select("_origin", "_line", "_lines", "_reason", "time", item=item)
    if table.item:
        # With no item found, the whole text stays as one that will not parse.
        found = pl.col("item").str.extract_all(layout.item) if layout.item else pl.col("item").str.split("\t")
        if layout.item:
            found = pl.when(found.list.len() == 0).then(pl.concat_list("item")).otherwise(found)
        rows = rows.with_columns(item=found).explode("item")
    rows = rows.join(_read_items(table, layout, rows["item"]), on="item", how="left", maintain_order="left")
    if layout.ending and not layout.item:
        return rows.filter(pl.col("_matched").fill_null(True))  # the others are pieces of names with tabs
    return rows.with_columns(_first_reason((~pl.col("_matched"), MALFORMED)))


def _read_items(table: Table, layout: TextLayout, items: pl.Series) -> pl.DataFrame:
    """The typed fields of each distinct item. Scans repeat themselves, so most of the parsing is saved."""
    distinct = items.unique().drop_nulls()
    fields = distinct.str.extract_groups(layout.pattern).struct.unnest()

    def typed(field: str) -> pl.Expr:
        dtype = pl.Int64() if field in table and table[field].kind == "int" else _raw_type(table, field)
        return pl.col(field) == "true" if dtype == pl.Boolean else pl.col(field).cast(dtype, strict=False)

    matched = pl.any_horizontal(pl.all().is_not_null())
    return fields.select(*map(typed, fields.columns), _matched=matched).with_columns(item=distinct)


def _rejoin_broken_names(lines: pl.DataFrame, ending: str) -> pl.DataFrame:
    """Join a line that stops inside a name with the following ones, if together they make a whole record."""
    lines = lines.with_columns(starts=pl.col("text").str.contains(STARTS_RECORD))
    if lines["starts"].all():
        return lines
    starts_record = pl.col("starts") | pl.col("ends").shift(fill_value=True) | (pl.col("_line") == 1)
    lines = lines.with_columns(ends=pl.col("text").str.contains(ending)).with_columns(
        record=starts_record.cum_sum()
    )
    broken = (
        lines.filter(pl.col("record").is_in(lines.filter(~pl.col("starts"))["record"].implode()))
        .group_by("record")
        .agg(
            pl.col("_origin", "_line", "starts").first(),
            pl.col("ends").last(),
            pl.col("_reason").drop_nulls().first(),
            pl.col("_lines").sum(),
            pl.col("text").str.join("\n"),
        )
        .filter("starts", "ends")
    )
    whole = lines.filter(~pl.col("record").is_in(broken["record"].implode()))
    return pl.concat([whole, broken.select(whole.columns)]).sort("_origin", "_line")

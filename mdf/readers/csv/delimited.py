"""Splitting delimited text into cells, a batch at a time. Where the batches end changes nothing."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain

import polars as pl

from mdf.readers.csv.sniffing import CountKnownNames, FileLayout, find_layout, split_line

SAMPLE_LINES = 1000  # lines; these show how many fields a file's lines usually have
LONGEST_RECORD = 200  # lines; past this, an open quote is taken for a stray one
_CODE_FENCE = r"^```\w*$"


def split_text(
    name: str,
    batches: Iterator[pl.Series],
    count_known: CountKnownNames,
    short_rows: bool,
    headless: Sequence[str],
) -> Iterator[tuple[FileLayout, list[pl.Series], pl.DataFrame]]:
    """Split batches of whole lines. Yields the layout, the columns, and the `Cells.places` of their rows."""
    top = [pl.Series(dtype=pl.String)]
    while sum(map(len, top)) < SAMPLE_LINES and (lines := next(batches, None)) is not None:
        top.append(lines)
    layout = find_layout(name, pl.concat(top).head(SAMPLE_LINES).to_list(), count_known, headless)
    lines_done, unfinished = 0, top[0]
    batches = chain(iter(top), batches)
    del top
    for batch in chain(batches, [None]):
        lines = unfinished if batch is None else pl.concat([unfinished, batch])
        above = min(max(layout.lines_above - lines_done, 0), len(lines))
        lines, lines_done = lines[above:], lines_done + above
        rows = lines.to_frame("line").with_columns(
            _line=pl.int_range(lines_done + 1, lines_done + 1 + len(lines)),
            _lines=pl.lit(1, pl.Int64),
            _reason=pl.when(pl.col("line") == layout.header_text).then(pl.lit("repeats the header")),
        )
        if has_quotes := bool(lines.str.contains('"', literal=True).any()):
            rows = _with_strict_quoting(rows, layout, is_last=batch is None)
        lines_done, unfinished = lines_done + rows.height, lines[rows.height :]
        if rows.height or (batch is None and lines_done == layout.lines_above):
            yield layout, *_split_rows(rows, layout, has_quotes, short_rows)


def _split_rows(
    rows: pl.DataFrame, layout: FileLayout, has_quotes: bool, short_rows: bool
) -> tuple[list[pl.Series], pl.DataFrame]:
    """Split lines into columns. Those with too many or too few fields get a `_reason` and null cells."""
    line, separator, width = pl.col("line"), layout.separator, len(layout.header)
    separator_pattern = re.escape(separator)
    unquoted = line.str.replace_all('"[^"]*"', "x") if has_quotes else line
    rows = rows.filter(~line.str.contains(rf'^(\s|{separator_pattern}|"")*$|{_CODE_FENCE}'))
    fields = rows.select(unquoted.str.count_matches(separator, literal=True) + 1).to_series()
    # Empty cells past the header are padding only if most lines have them. Otherwise cells have shifted.
    is_long = fields > width
    if is_long.any():
        has_extra_values = rows.select(
            unquoted.str.strip_chars_end(f"{separator} ").str.count_matches(separator_pattern) >= width
        )
        is_long &= has_extra_values.to_series() | ((fields != layout.usual_fields) & (not short_rows))
    wrong_width = (
        pl.when(is_long)
        .then(pl.lit("more fields than the header"))
        .when((fields < width) & (not short_rows))
        .then(pl.lit("fewer fields than the header"))
    )
    rows = rows.with_columns(pl.coalesce("_reason", wrong_width))
    body = io.BytesIO()
    body.write(f"{separator.join(map(str, range(width)))}\n".encode())
    valid = rows.select(pl.when(pl.col("_reason").is_null()).then(line).otherwise(pl.lit('""')))
    valid.write_csv(body, include_header=False, quote_style="never")
    frame = pl.read_csv(body.getvalue(), separator=separator, infer_schema=False, truncate_ragged_lines=True)
    return frame.get_columns(), rows.drop("line")


def _with_strict_quoting(rows: pl.DataFrame, layout: FileLayout, is_last: bool) -> pl.DataFrame:
    """Join the lines of records that span several, and mend loose quoting, so that each row is strict CSV.

    A record that may go on in the next batch is left out, with all that follows it.
    """
    separator, separator_pattern = layout.separator, re.escape(layout.separator)
    cell = f'("([^"]|"")*"|[^"{separator_pattern}]*)'
    lines = rows["line"]
    mended: list[tuple[int, str, int, str | None]] = []
    resume = 0
    for start in (~lines.str.contains(f"^{cell}({separator_pattern}{cell})*$")).arg_true().to_list():
        if start < resume:
            continue
        following = (lines[at] + "\n" for at in range(start, min(start + LONGEST_RECORD, len(lines))))
        reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            if start + reader.line_num == len(lines) and not is_last:
                rows = rows.head(start)
                break
            is_paired = reader.line_num == 1 and lines[start].count('"') % 2 == 0  # as in "a" ,b
            cells = split_line(lines[start], separator) if is_paired else []
        if not cells or (reader.line_num > 1 and len(cells) < len(layout.header)):
            mended.append((start, "?", 1, "unmatched quote"))
            continue
        quoted = ('"' + cell.replace('"', '""') + '"' if cell else "" for cell in cells)
        mended.append((start, separator.join(quoted), reader.line_num, None))
        resume = start + reader.line_num
        mended += [(at, "", 1, None) for at in range(start + 1, resume)]
    if not mended:
        return rows
    at, *changes = zip(*mended, strict=True)
    return rows.with_columns(
        rows[name].rechunk().scatter(at, pl.Series(values, dtype=rows[name].dtype))
        for name, values in zip(("line", "_lines", "_reason"), changes, strict=True)
    )

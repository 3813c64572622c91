"""Splitting delimited text into cells, a piece at a time. Where the pieces end changes nothing."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from statistics import median

import polars as pl

from mdf._utils.errors import MdfError
from mdf.readers import qualtrics

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100  # lines
HABIT_WITHIN = 1000  # lines; these show how many fields a file's lines usually have
LONGEST_RECORD = 200  # lines; past this, an open quote is taken for a stray one
_FENCE = r"^```\w*$"

Known = Callable[[list[str]], int]  # how many of a line's cells are expected column names


@dataclass(frozen=True)
class Layout:
    header: list[str]
    separator: str
    header_text: str
    lines_above: int  # the header, any titles above it, and any rows that describe it
    usual_fields: float
    zones: dict[int, str] = field(default_factory=dict)  # by column, where the file states one


def split_text(
    name: str, pieces: Iterator[pl.Series], known: Known, short_rows: bool, headless: Sequence[str]
) -> Iterator[tuple[Layout, list[pl.Series], pl.DataFrame]]:
    """For each piece of whole lines: its columns, and their rows' `_line`, `_lines` and `_reason`."""
    top = [pl.Series(dtype=pl.String)]
    while sum(map(len, top)) < HABIT_WITHIN and (lines := next(pieces, None)) is not None:
        top.append(lines)
    layout = _find_layout(name, pl.concat(top).head(HABIT_WITHIN).to_list(), known, headless)
    done, unfinished = 0, top[0]
    pieces = chain(iter(top), pieces)
    del top
    for piece in chain(pieces, [None]):
        lines = unfinished if piece is None else pl.concat([unfinished, piece])
        above = min(max(layout.lines_above - done, 0), len(lines))
        lines, done = lines[above:], done + above
        rows = lines.to_frame("line").with_columns(
            _line=pl.int_range(done + 1, done + 1 + len(lines)),
            _lines=pl.lit(1, pl.Int64),
            _reason=pl.when(pl.col("line") == layout.header_text).then(pl.lit("repeats the header")),
        )
        if has_quotes := bool(lines.str.contains('"', literal=True).any()):
            rows = _requoted(rows, layout, is_last=piece is None)
        done, unfinished = done + rows.height, lines[rows.height :]
        if rows.height or (piece is None and done == layout.lines_above):
            yield layout, *_split_rows(rows, layout, has_quotes, short_rows)


def _split(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:  # a cell too long to be a name
        return []


def _find_layout(name: str, top: list[str], known: Known, headless: Sequence[str]) -> Layout:
    at, separator, header = _qualtrics_header(top) or _find_header(name, top[:HEADER_WITHIN], known)
    while not header[-1]:
        header.pop()
    header_text, zones = top[at], {}
    for last, cells in islice(_records(top, at + 1, separator), 2):
        if qualtrics.is_import_ids(cells[0]) or qualtrics.is_questions(header, cells):
            at, zones = last, qualtrics.time_zones(cells)
    if len(header) == len(headless) and not known(header):
        at, header, header_text = at - 1, list(headless), ""
    filled = (line for line in top[at + 1 :] if line.strip(f"{separator} "))
    fields = [re.sub('"[^"]*"', "", line).count(separator) + 1 for line in filled]
    return Layout(header, separator, header_text, at + 1, median(fields or [len(header)]), zones)


def _records(top: list[str], start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """From line `start` on: each filled record's last line, and its cells."""
    reader = csv.reader((line + "\n" for line in top[start:]), delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        yield from ((start + reader.line_num - 1, cells) for cells in reader if any(cells))


def _qualtrics_header(top: list[str]) -> tuple[int, str, list[str]] | None:
    """As `_find_header`, in a file with import ids, whose questions may also hold the expected names."""
    ids = next((at for at, line in enumerate(top) if qualtrics.is_import_ids(line)), None)
    if ids is None:
        return None
    separator = max(SEPARATORS, key=lambda s: sum(map(qualtrics.is_import_ids, _split(top[ids], s))))
    width = sum(map(bool, _split(top[ids], separator)))
    above = list(_records(top[:ids], 0, separator))[-2:]
    at = next((at for at, cells in above if sum(map(bool, cells)) > width / 2), None)
    return None if at is None else (at, separator, _split(top[at], separator))


def _find_header(name: str, top: list[str], known: Known) -> tuple[int, str, list[str]]:
    """The header's index among the `top` lines, the separator, and the names."""
    tables = {
        s: {at: cells for at, line in enumerate(top) if any(cells := _split(line, s))} for s in SEPARATORS
    }
    if not all(tables.values()):
        raise MdfError(f"{name} is empty. It needs a header and lines of data.")

    def usual_width(separator: str) -> tuple[bool, int, int]:
        width, count = max(Counter(map(len, tables[separator].values())).items(), key=lambda c: c[::-1])
        return width > 1, count, width

    ranked = sorted(SEPARATORS, key=usual_width, reverse=True)
    candidates = [(at, s, cells) for s in ranked for at, cells in tables[s].items()]
    best = max(candidates, key=lambda c: (known(c[2]), sum(map(bool, c[2]))))
    if known(best[2]):
        return best
    width = usual_width(ranked[0])[2]
    return next((c for c in candidates if sum(map(bool, c[2])) > width / 2), candidates[0])


def _split_rows(
    rows: pl.DataFrame, layout: Layout, has_quotes: bool, short_rows: bool
) -> tuple[list[pl.Series], pl.DataFrame]:
    line, separator, width = pl.col("line"), layout.separator, len(layout.header)
    mark = re.escape(separator)
    unquoted = line.str.replace_all('"[^"]*"', "x") if has_quotes else line
    rows = rows.filter(~line.str.contains(rf'^(\s|{mark}|"")*$|{_FENCE}'))
    fields = rows.select(unquoted.str.count_matches(separator, literal=True) + 1).to_series()
    # Empty cells past the header are padding only if that is the file's habit; otherwise cells have shifted.
    is_long = fields > width
    if is_long.any():
        spills = rows.select(unquoted.str.strip_chars_end(f"{separator} ").str.count_matches(mark) >= width)
        is_long &= spills.to_series() | ((fields != layout.usual_fields) & (not short_rows))
    misfit = (
        pl.when(is_long)
        .then(pl.lit("more fields than the header"))
        .when((fields < width) & (not short_rows))
        .then(pl.lit("fewer fields than the header"))
    )
    rows = rows.with_columns(pl.coalesce("_reason", misfit))
    body = io.BytesIO()
    body.write(f"{separator.join(map(str, range(width)))}\n".encode())
    sound = rows.select(pl.when(pl.col("_reason").is_null()).then(line).otherwise(pl.lit('""')))
    sound.write_csv(body, include_header=False, quote_style="never")
    frame = pl.read_csv(body.getvalue(), separator=separator, infer_schema=False, truncate_ragged_lines=True)
    return frame.get_columns(), rows.drop("line")


def _requoted(rows: pl.DataFrame, layout: Layout, is_last: bool) -> pl.DataFrame:
    """Join the lines of records that span several, and mend loose quoting, so that each row is strict CSV.

    A record that may go on in the next piece is left out, with all that follows it.
    """
    separator, mark = layout.separator, re.escape(layout.separator)
    cell = f'("([^"]|"")*"|[^"{mark}]*)'
    lines = rows["line"]
    mended: list[tuple[int, str, int, str | None]] = []
    resume = 0
    for start in (~lines.str.contains(f"^{cell}({mark}{cell})*$")).arg_true().to_list():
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
            cells = _split(lines[start], separator) if is_paired else []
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

"""Looking through every file of a folder for direct identifiers. No finding quotes a value."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from mdf.progress import track
from mdf.publishing.documents import CHECKSUMS
from mdf.publishing.shapes import TRUE_DATE, shape_of
from mdf.study.manifest import MANIFEST

UNREADABLE = "content that could not be checked"
MAX_TEXT_BYTES = 256 * 2**20
_COORDINATE_NAME = re.compile(r"(^|_)(lat|lon|lng|latitude|longitude)($|_)", re.IGNORECASE)
_LONG_NUMBER = (10**8, 10**15)


@dataclass(frozen=True)
class Finding:
    """`count` distinct values per file of one `kind`, in a table's column or in another file."""

    where: str
    kind: str
    count: int
    allowed: bool = False  # by the release's policy


def scan(folder: Path, *, dates: bool = False) -> list[Finding]:
    """Read what is on disk, whether or not the manifest lists it: values, names and Parquet metadata.

    With `dates`, a date in a table's text is a finding too.
    """
    found: Counter[tuple[str, str]] = Counter()
    texts: list[pl.DataFrame] = []
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    for path in track(files, "Scanning"):
        relative = path.relative_to(folder)
        table = relative.parts[0] if path.suffix == ".parquet" else relative.as_posix()
        try:
            for column, content in _contents(path):
                where = f"{table}.{column}" if column else table
                if isinstance(content, pl.Series):
                    texts.append(_texts(content, where, dates and path.suffix == ".parquet"))
                else:
                    found[where, content[0]] += content[1]
        except (pl.exceptions.PolarsError, ValueError):
            found[table, UNREADABLE] += 1
        if len(texts) > 2000:
            found += _shaped(texts)
    names = {part for path in files for part in path.relative_to(folder).parts}
    texts.append(_texts(pl.Series(list(names), dtype=pl.String), "file names", False))
    found += _shaped(texts)
    places = pl.DataFrame({"where": [where for where, _ in found]}, schema={"where": pl.String})
    safe = places.select(
        pl.when(shape_of(pl.col("where")).is_null()).then("where").otherwise(pl.lit("(name withheld)"))
    )
    findings = zip(safe.to_series(), found.items(), strict=True)
    return sorted(
        (Finding(where, kind, n) for where, ((_, kind), n) in findings), key=lambda f: (f.where, f.kind)
    )


def _texts(values: pl.Series, where: str, dates: bool) -> pl.DataFrame:
    return values.unique().drop_nulls().to_frame("text").with_columns(where=pl.lit(where), dates=dates)


def _shaped(texts: list[pl.DataFrame]) -> Counter[tuple[str, str]]:
    """Count the identifiers among `texts`, and empty the list."""
    rows = pl.concat(texts).unique().with_columns(kind=shape_of(pl.col("text"), dates=True))
    rows = rows.drop_nulls("kind").filter(pl.col("dates") | (pl.col("kind") != TRUE_DATE))
    texts.clear()
    return Counter({(where, kind): n for where, kind, n in rows.group_by("where", "kind").len().rows()})


def _contents(path: Path) -> Iterator[tuple[str, pl.Series | tuple[str, int]]]:
    """(column, its texts) or (column, (kind, count) of its numbers)."""
    if path.suffix != ".parquet":
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise ValueError(path)
        text = path.read_text("utf-8")
        if path.name == MANIFEST:
            yield "", pl.Series(list(_strings(json.loads(text))), dtype=pl.String)
        else:
            lines = pl.Series(text.splitlines(), dtype=pl.String)
            yield "", lines.str.replace(r"^[0-9a-f]{64}", "") if path.name == CHECKSUMS else lines
        return
    metadata = pl.read_parquet_metadata(path)
    rows = pl.read_parquet(path, glob=False)
    described = [text for key, value in metadata.items() if key != "ARROW:schema" for text in (key, value)]
    yield "(metadata)", pl.Series([*described, *rows.columns], dtype=pl.String)
    for column in rows:
        if column.dtype.is_numeric():
            if finding := _numbers(column):
                yield column.name, finding
        elif column.dtype.is_nested():
            yield column.name, pl.Series([str(value) for value in column.drop_nulls()], dtype=pl.String)
        elif not column.dtype.is_temporal() and column.dtype != pl.Boolean:
            yield column.name, column.cast(pl.String)
    yield from _unnamed_coordinates(rows)


def _numbers(column: pl.Series) -> tuple[str, int] | None:
    if _COORDINATE_NAME.search(column.name) and not re.search("range|std|change|deriv|var", column.name):
        return ("coordinates", count) if (count := column.drop_nulls().n_unique()) else None
    if column.dtype == pl.Float32:  # too few digits to hold a number
        return None
    long = column.filter(column.is_between(*_LONG_NUMBER, closed="left") & (column % 1 == 0))
    return ("phone number or IMEI", long.n_unique()) if long.len() else None


def _unnamed_coordinates(rows: pl.DataFrame) -> Iterator[tuple[str, tuple[str, int]]]:
    """Pairs of columns whose finely given values cluster as positions do, whatever they are called."""

    def is_like_degrees(column: pl.Series) -> bool:
        values = column.drop_nulls()
        if (
            not values.len()
            or _COORDINATE_NAME.search(column.name)
            or not values.abs().is_between(1, 180).all()
        ):
            return False
        is_fine = ((values * 1000).round() - values * 1000).abs() > 1e-3
        return bool(is_fine.sum() > values.len() / 2 and (values - values.median()).abs().median() < 0.25)  # type: ignore[operator]

    suspects = [column for column in rows if column.dtype == pl.Float64 and is_like_degrees(column)]
    for first, second in itertools.pairwise(suspects):
        yield f"{first.name}+{second.name}", ("coordinates", first.drop_nulls().n_unique())


def _strings(value: Any) -> Iterator[str]:
    """The texts in JSON, less the manifest's own hexadecimal fingerprints."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in ("key_fingerprint", "inputs", "withdrawn"):
                yield key
                yield from _strings(item)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value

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

from mdf.batching import up_to
from mdf.progress import track
from mdf.publishing.documents import CHECKSUMS
from mdf.publishing.shapes import shape_of
from mdf.study.manifest import MANIFEST

UNREADABLE = "content that could not be checked"
MAX_TEXT_BYTES = 256 * 2**20
GROUP_BYTES = 64 * 2**20
_COORDINATE_NAME = re.compile(r"(^|_)(lat|lon|lng|latitude|longitude)($|_)", re.IGNORECASE)
_LONG_NUMBER = (10**8, 10**15)
_FILE = "(file)"

Counts = Counter[tuple[str, str]]  # by where and kind


@dataclass(frozen=True)
class Finding:
    """`count` values of one `kind`, in a table's column or in another file. Most repeats count once."""

    where: str
    kind: str
    count: int
    allowed: bool = False  # by the release's policy


def scan(folder: Path, *, dates: bool = False) -> list[Finding]:
    """Read what is on disk, whether or not the manifest lists it: values, names and Parquet metadata.

    With `dates`, a date in a table's text is a finding too.
    """
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    names = {part for path in files for part in path.relative_to(folder).parts}
    found = _shapes("file names", pl.Series(list(names), dtype=pl.String), False)
    for name, group in track(list(_groups(folder, files)), "Scanning"):
        try:
            found += (
                _in_table(name, group, dates) if group[0].suffix == ".parquet" else _in_text(name, *group)
            )
        except (pl.exceptions.PolarsError, ValueError):
            found[name, UNREADABLE] += 1
    places = pl.DataFrame({"where": [where for where, _ in found]}, schema={"where": pl.String})
    safe = places.select(
        pl.when(shape_of(pl.col("where")).is_null()).then("where").otherwise(pl.lit("(name withheld)"))
    )
    findings = zip(safe.to_series(), found.items(), strict=True)
    return sorted(
        (Finding(where, kind, n) for where, ((_, kind), n) in findings), key=lambda f: (f.where, f.kind)
    )


def _groups(folder: Path, files: list[Path]) -> Iterator[tuple[str, list[Path]]]:
    """A table's Parquet files of one schema, a few at a time; any other file alone."""
    alike: dict[tuple[str, str], list[Path]] = {}
    for path in files:
        relative = path.relative_to(folder)
        if path.suffix != ".parquet":
            yield relative.as_posix(), [path]
            continue
        try:
            schema = str(pl.scan_parquet(path, glob=False).collect_schema())
        except pl.exceptions.PolarsError:
            schema = str(path)
        alike.setdefault((relative.parts[0], schema), []).append(path)
    for (table, _), paths in alike.items():
        yield from ((table, group) for group in up_to(GROUP_BYTES, paths, lambda path: path.stat().st_size))


def _shapes(where: str, texts: pl.Series, dates: bool) -> Counts:
    kinds = texts.unique().to_frame("text").select(kind=shape_of(pl.col("text"), dates=dates)).drop_nulls()
    return Counter({(where, kind): n for kind, n in kinds.group_by("kind").len().rows()})


def _in_text(name: str, path: Path) -> Counts:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(path)
    text = path.read_text("utf-8")
    texts = pl.Series(
        list(_strings(json.loads(text))) if path.name == MANIFEST else text.splitlines(), dtype=pl.String
    )
    return _shapes(name, texts.str.replace(r"^[0-9a-f]{64}", "") if path.name == CHECKSUMS else texts, False)


def _in_table(table: str, files: list[Path], dates: bool) -> Counts:
    rows = pl.scan_parquet(files, glob=False, hive_partitioning=False)
    schema = rows.collect_schema()
    entries = (entry for path in files for entry in pl.read_parquet_metadata(path).items())
    described = {text for entry in entries if entry[0] != "ARROW:schema" for text in entry}
    found = _shapes(f"{table}.(metadata)", pl.Series([*described, *schema], dtype=pl.String), dates)
    for position, (name, dtype) in enumerate(schema.items()):
        is_named = dtype.is_numeric() and _is_named_as_coordinate(name)
        # A Float32 has too few digits to hold a phone number.
        if not is_named and (dtype.is_temporal() or dtype in (pl.Boolean, pl.Float32)):
            continue
        where, value = f"{table}.{name}", pl.col("value")
        column = rows.select(value=pl.nth(position)).drop_nulls()
        if is_named:
            found[where, "coordinates"] += _distinct(column).len()
        elif dtype.is_numeric():
            is_long = value.cast(pl.Float64).is_between(*_LONG_NUMBER, closed="left") & (value % 1 == 0)
            found[where, "phone number or IMEI"] += _distinct(column.filter(is_long)).len()
        elif dtype.is_nested():
            found += _shapes(
                where, pl.Series(list(map(str, column.collect()["value"].to_list())), dtype=pl.String), dates
            )
        else:
            found += _shapes(where, _distinct(column).cast(pl.String), dates)
    return found + _unnamed_coordinates(table, files, schema)


def _distinct(column: pl.LazyFrame) -> pl.Series:
    return column.unique().collect(engine="streaming").to_series()


def _is_named_as_coordinate(name: str) -> bool:
    return bool(_COORDINATE_NAME.search(name)) and not re.search("range|std|change|deriv|var", name)


def _unnamed_coordinates(table: str, files: list[Path], schema: pl.Schema) -> Counts:
    """Pairs of columns whose finely given values cluster in a file as positions do, whatever their names."""

    def count_if_like_degrees(name: str) -> pl.Expr:
        values = pl.col(name).drop_nulls()
        is_fine = ((values * 1000).round() - values * 1000).abs() > 1e-3
        is_close = (values - values.median()).abs().median() < 0.25
        is_like = values.abs().is_between(1, 180).all() & (is_fine.mean() > 0.5) & is_close
        return pl.when(is_like).then(values.n_unique()).alias(name)

    found: Counts = Counter()
    names = [
        name for name, dtype in schema.items() if dtype == pl.Float64 and not _COORDINATE_NAME.search(name)
    ]
    if len(names) < 2:
        return found
    rows = pl.scan_parquet(files, glob=False, hive_partitioning=False, include_file_paths=_FILE)
    for counts in rows.group_by(_FILE).agg(map(count_if_like_degrees, names)).collect().to_dicts():
        for first, second in itertools.pairwise(filter(counts.get, names)):
            found[f"{table}.{first}+{second}", "coordinates"] += counts[first]
    return found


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

"""Looking through every file of a folder for direct identifiers. The results never quote a value."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from mdf._utils.batching import up_to
from mdf._utils.files import is_clutter
from mdf._utils.progress import track
from mdf.publishing.checksums import CHECKSUMS, files_in
from mdf.publishing.leaks.identifiers import identifier_kind, redacted
from mdf.study.provenance import PROVENANCE
from mdf.study.storage.manifest import MANIFEST

UNREADABLE = "damaged, or content that could not be checked"
MAX_TEXT_BYTES = 256 * 2**20
SCANNED_BYTES = 64 * 2**20  # of Parquet files in one batch
_COORDINATE_NAME = re.compile(r"(^|_)(lat|lon|lng|latitude|longitude)($|_)", re.IGNORECASE)
_LONG_NUMBER = (10**8, 10**15)
_FILE = "(file)"
# mdf's own digests and counters, which have the shapes of addresses and phone numbers by chance.
_BOOKKEEPING = {"uploads": ("id", "digest", "details", "size"), "ledger": ("source",)}
_DIGESTS = (
    "key_fingerprint",
    "inputs",
    "withdrawn",
    "withdrawn_phones",
    "shared",
    "numbers",
    "digest",
    "stated_styles",
)
READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, ValueError, OSError)

LeakCounts = Counter[tuple[str, str]]  # by where and kind


@dataclass(frozen=True)
class Leak:
    """`count` values of one `kind`, in a table's column or in another file. Most repeats count once."""

    where: str
    kind: str
    count: int
    allowed: bool = False  # by the release's policy


def scan(
    folder: Path, intact: Collection[str], *, dates: bool = False, traces_count: bool = True
) -> list[Leak]:
    """Read what is on disk, whether or not the manifest lists it: values, names and Parquet metadata.

    `intact` names the files that are as mdf wrote them. With `dates`, a date in a table's text is a leak too.
    With `traces_count`, so are the columns that trace a working study's rows to their sources.
    """
    files = files_in(folder)
    names = {part for name in files for part in name.split("/")}
    found = _count_identifiers("file names", pl.Series(list(names), dtype=pl.String), False)
    for batch in track(list(_batches(files, intact)), "Scanning"):
        name, paths = batch[0], [files[name] for name in batch]
        table = name.partition("/")[0]
        try:
            if name in intact:
                rows = pl.scan_parquet(paths, glob=False, hive_partitioning=False, include_file_paths=_FILE)
            elif name.endswith(".parquet") or is_clutter(paths[0].name):
                rows = read_unverified(paths[0]).lazy().with_columns(pl.lit(0).alias(_FILE))
            else:
                found += _in_text(name, paths[0])
                continue
            bookkeeping = _BOOKKEEPING.get(table, ()) if name in intact else ()
            traces = [column for column in rows.collect_schema() if column in PROVENANCE]
            found += _in_table(table, rows.drop(*traces, *bookkeeping, strict=False), paths, dates)
            found += Counter(
                (f"{table}.{column}", "trace of a source file") for column in traces if traces_count
            )
        except READ_ERRORS:
            found += Counter((name, UNREADABLE) for name in batch)
    return as_leaks(found)


def as_leaks(found: LeakCounts) -> list[Leak]:
    """The counts as a sorted list, without any name that would itself give something away."""
    places = redacted([where for where, _ in found])
    listed = (Leak(where, kind, n) for where, ((_, kind), n) in zip(places, found.items(), strict=True))
    return sorted(listed, key=lambda leak: (leak.where, leak.kind))


def read_unverified(path: Path) -> pl.DataFrame:
    """A Parquet file that may be damaged. polars can abort on one, where pyarrow raises an error."""
    from pyarrow import ArrowException, parquet

    try:
        with parquet.ParquetFile(path) as file:
            rows = file.read()
        rows.validate(full=True)
    except ArrowException as error:
        raise ValueError(path) from error
    return pl.DataFrame(rows)


def _batches(files: dict[str, Path], intact: Collection[str]) -> Iterator[list[str]]:
    """A table's intact files of one schema, a few at a time; any other file alone."""
    alike: dict[tuple[str, str], list[str]] = {}
    for name, path in files.items():
        if name in intact:
            schema = str(pl.scan_parquet(path, glob=False).collect_schema())
            alike.setdefault((name.partition("/")[0], schema), []).append(name)
        else:
            yield [name]
    for names in alike.values():
        yield from up_to(SCANNED_BYTES, names, lambda name: files[name].stat().st_size)


def _count_identifiers(where: str, texts: pl.Series, dates: bool) -> LeakCounts:
    kinds = (
        texts.unique().to_frame("text").select(kind=identifier_kind(pl.col("text"), dates=dates)).drop_nulls()
    )
    return Counter({(where, kind): n for kind, n in kinds.group_by("kind").len().rows()})


def _in_text(name: str, path: Path) -> LeakCounts:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(path)
    text = path.read_text("utf-8-sig")
    texts = pl.Series(
        list(_strings(json.loads(text))) if path.name == MANIFEST else text.splitlines(), dtype=pl.String
    )
    return _count_identifiers(
        name, texts.str.replace(r"^[0-9a-f]{64}", "") if path.name == CHECKSUMS else texts, False
    )


def _in_table(table: str, rows: pl.LazyFrame, files: list[Path], dates: bool) -> LeakCounts:
    """Search a table's metadata, column names and values."""
    from pyarrow import parquet

    schema = rows.drop(_FILE).collect_schema()
    entries = (entry for path in files for entry in (parquet.read_metadata(path).metadata or {}).items())
    described = {text.decode() for entry in entries if entry[0] != b"ARROW:schema" for text in entry}
    found = _count_identifiers(
        f"{table}.(metadata)", pl.Series([*described, *schema, table], dtype=pl.String), dates
    )
    for position, (name, dtype) in enumerate(schema.items()):
        is_named = dtype.is_numeric() and _is_named_as_coordinate(name)
        # A Float32 has too few digits to hold a phone number.
        if not is_named and (dtype.is_temporal() or dtype in (pl.Boolean, pl.Float32)):
            continue
        where, value = f"{table}.{name}", pl.col("value")
        column = rows.drop(_FILE).select(value=pl.nth(position)).drop_nulls()
        if is_named:
            found[where, "coordinates"] += _distinct(column).len()
        elif dtype.is_numeric():
            is_long = value.cast(pl.Float64).is_between(*_LONG_NUMBER, closed="left") & (value % 1 == 0)
            found[where, "phone number or IMEI"] += _distinct(column.filter(is_long)).len()
        elif dtype.is_nested():
            found += _count_identifiers(
                where, pl.Series(list(map(str, column.collect()["value"].to_list())), dtype=pl.String), dates
            )
        else:
            found += _count_identifiers(where, _distinct(column).cast(pl.String), dates)
    return found + _unnamed_coordinates(table, rows, schema)


def _distinct(column: pl.LazyFrame) -> pl.Series:
    return column.unique().collect(engine="streaming").to_series()


def _is_named_as_coordinate(name: str) -> bool:
    return bool(_COORDINATE_NAME.search(name)) and not re.search("range|std|change|deriv|var", name)


def _unnamed_coordinates(table: str, rows: pl.LazyFrame, schema: pl.Schema) -> LeakCounts:
    """Pairs of columns whose finely given values cluster in a file as positions do, whatever their names."""

    def count_if_like_degrees(name: str) -> pl.Expr:
        values = pl.col(name).drop_nulls()
        is_fine = ((values * 1000).round() - values * 1000).abs() > 1e-3
        is_close = (values - values.median()).abs().median() < 0.25
        is_like = values.abs().is_between(1, 180).all() & (is_fine.mean() > 0.5) & is_close
        return pl.when(is_like).then(values.n_unique()).alias(name)

    found: LeakCounts = Counter()
    names = [
        name for name, dtype in schema.items() if dtype == pl.Float64 and not _COORDINATE_NAME.search(name)
    ]
    if len(names) < 2:
        return found
    for counts in rows.group_by(_FILE).agg(map(count_if_like_degrees, names)).collect().to_dicts():
        for first, second in itertools.pairwise(filter(counts.get, names)):
            found[f"{table}.{first}+{second}", "coordinates"] += counts[first]
    return found


def _strings(value: Any) -> Iterator[str]:
    """The texts in JSON, less the manifest's own hexadecimal fingerprints."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in _DIGESTS:
                yield key
                yield from _strings(item)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value

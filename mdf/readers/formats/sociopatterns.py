"""SocioPatterns' face-to-face contacts, with their metadata and friendship files."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO

import polars as pl

from mdf._utils.errors import MdfError
from mdf._utils.files import is_clutter
from mdf.readers.batch import Batch, Origin, Skipped
from mdf.readers.contract import Format, ReadOptions
from mdf.readers.csv.cells import MAX_BYTES
from mdf.readers.formats.contacts import (
    MIN_EPOCH_SECONDS,
    from_both_sides,
    participant_batch,
    relative_instants,
    utc_zone_batch,
)
from mdf.schema import TABLES

TIME_ORIGIN = datetime(2013, 6, 24)  # a Monday, from whose midnight relative times count
NUMBER = r"^[0-9]+(\.0*)?$"
FIELDS = "abcde"
# The files have no header, and three numbers can be a contact, a Facebook pair or a diary entry.
KIND_BY_NAME = {"diar": "diary", "facebook": "facebook", "friend": "reported", "metadata": "metadata"}
NOT_READ = {
    "diary": "contact diaries are recalled, not measured, so they are not stored",
    "unknown": "not contacts (`t i j`), friendships or metadata",
}


@dataclass(frozen=True, eq=False)
class _DataFile:
    origin: Origin
    kind: str
    rows: pl.DataFrame  # `_line`, `width` and the first five fields as text, `a` to `e`


def read(paths: list[Path], options: ReadOptions) -> Iterator[Batch | Skipped]:
    """Read one deployment. A contact is stored from both sides, since each badge heard the other."""
    files = [file for path in paths for file in _files_of_deployment(path)]
    grouped: set[str] = set()
    for file in sorted(files, key=lambda file: file.kind != "metadata"):
        if file.kind in NOT_READ:
            yield Skipped(file.origin, NOT_READ[file.kind], file.rows.height)
        elif file.kind == "metadata":
            rows = _checked_lines(file, "a", "`i group`", min_fields=2).select(
                "_line", "_reason", participant="a", group="b"
            )
            grouped.update(rows.filter(pl.col("_reason").is_null())["participant"])
            yield Batch(TABLES["participants"], rows, [file.origin])
        elif file.kind == "contacts":
            yield from _contacts(file, options.timezone, grouped)
        else:
            yield _friendships(file)


def _contacts(file: _DataFile, zone: str | None, grouped: set[str]) -> Iterator[Batch]:
    lines = _checked_lines(file, "abc", "`t i j`", min_fields=3)
    seconds = pl.col("a").cast(pl.Float64, strict=False)
    rows = from_both_sides(
        lines.select(
            "_line",
            "_reason",
            "d",
            "e",
            participant="b",
            other="c",
            time=relative_instants(seconds, TIME_ORIGIN, zone),
        )
    )
    yield Batch(TABLES["contacts"], rows.with_columns(source=pl.lit("sociopatterns")), [file.origin])
    groups = rows.filter(pl.col("d") != "", pl.col("e") != "", ~pl.col("participant").is_in(list(grouped)))
    if not groups.is_empty():
        group = pl.when("incoming").then("e").otherwise("d")
        yield participant_batch("participants", groups.with_columns(group=group), file.origin)
    if zone is None and lines.select((seconds < MIN_EPOCH_SECONDS).mean() > 0.5).item():
        yield utc_zone_batch(rows, TIME_ORIGIN, file.origin)


def _friendships(file: _DataFile) -> Batch:
    if file.kind == "facebook":
        friends = pl.col("c").replace_strict({"0": False, "1": True}, default=None)
        neither = pl.when(friends.is_null()).then(pl.lit("friends is neither 0 nor 1"))
        lines = _checked_lines(file, "abc", "`i j friends`", min_fields=3).with_columns(
            pl.coalesce("_reason", neither)
        )
    else:
        friends, lines = pl.lit(True), _checked_lines(file, "ab", "`i j`", min_fields=2)
    rows = lines.select(
        "_line", "_reason", participant="a", other="b", friends=friends, source=pl.lit(file.kind)
    )
    return Batch(TABLES["friendships"], rows, [file.origin])


def _checked_lines(file: _DataFile, numbers: str, layout: str, min_fields: int) -> pl.DataFrame:
    """The lines, with a `_reason` for those that are too short or lack a whole number in these fields."""
    fits = pl.all_horizontal(pl.col(FIELDS[min_fields - 1]) != "", pl.col(*numbers).str.contains(NUMBER))
    if file.kind == "contacts":
        fits &= pl.col("width").is_in([3, 5])  # any other width is a cut line, or two glued together
    return file.rows.with_columns(
        pl.col(*numbers).str.replace(r"\.0*$", ""),
        _reason=pl.when(~fits.fill_null(False)).then(pl.lit(f"not of the form {layout}")),
    )


def _files_of_deployment(path: Path) -> list[_DataFile]:
    listed = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    files = [
        file
        for entry in listed
        if entry.is_file() and not is_clutter(entry.name)
        for file in _unpacked(entry)
    ]
    # One deployment's contacts may come in a file per day, and those names differ only in their digits.
    names = [file.origin.file or file.origin.archive for file in files if file.kind == "contacts"]
    if len(stems := {re.sub(r"\d+|\..*", "", name): name for name in names}) > 1:
        first, second, *_ = stems.values()
        raise MdfError(
            f"{path} holds the contacts of several deployments ({first}, {second}), which reuse badge "
            "numbers. Name one contacts file and its companions, and give each deployment its own study."
        )
    return files


def _unpacked(path: Path) -> Iterator[_DataFile]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                for name in sorted(archive.namelist()):
                    if not (name.endswith("/") or Path(name).name.startswith(".")):
                        with archive.open(name) as member:
                            yield _parsed(member, Origin(path.name, name, path=path))
        else:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
                yield _parsed(stream, Origin(path.name, path=path))
    except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error):
        raise MdfError(f"{path} is a damaged or cut archive. Copy it again.") from None


def _parsed(stream: IO[bytes] | gzip.GzipFile, origin: Origin) -> _DataFile:
    content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise MdfError(f"{origin.archive} holds over {MAX_BYTES / 2**30:g} GiB. Split it into several files.")
    line = pl.col("line").str.replace_all('"', "").str.strip_chars().str.strip_chars(",;\t ")
    # Between commas, semicolons or a named group's tabs, a cell may be empty or hold a space.
    fields = (
        pl.when(line.str.contains(r"[,;]|^\d+ *\t.*\p{L}"))
        .then(line.str.replace_all(r" *[,;\t] *", "\t").str.split("\t"))
        .otherwise(line.str.extract_all(r"\S+"))
    )
    lines = pl.Series("line", content.decode("utf-8-sig", "replace").splitlines(), dtype=pl.String)
    rows = (
        lines.to_frame()
        .with_row_index("_line", 1)
        .select("_line", fields.alias("fields"))
        .select(
            "_line",
            *(pl.col("fields").list.get(at, null_on_oob=True).alias(name) for at, name in enumerate(FIELDS)),
            width=pl.col("fields").list.len(),
        )
        .filter(pl.col("width") > 0)
    )
    return _DataFile(origin, _kind_of_file(Path(origin.file or origin.archive).name.lower(), rows), rows)


def _kind_of_file(name: str, rows: pl.DataFrame) -> str:
    data = rows.filter(pl.col("a").str.contains(NUMBER), pl.col("width") > 1)
    if data.is_empty() or name.startswith(("readme", "license")):
        return "unknown"

    def mostly(test: pl.Expr) -> bool:
        return data.select(test.fill_null(False).mean() > 0.5).item()

    third = pl.col("c").cast(pl.Float64, strict=False)
    is_flagged = mostly(third.is_not_null()) and data.select((third <= 1).all()).item()
    if named := next((kind for word, kind in KIND_BY_NAME.items() if word in name), None):
        return ("facebook" if is_flagged else "reported") if named == "reported" else named
    if not mostly(pl.col("b").str.contains(NUMBER)):
        return "metadata" if mostly(pl.col("width") <= 3) else "unknown"
    if not mostly(third.is_not_null()):
        return "unknown"  # two numbers could be friends, or someone and their class
    if data.height > 20 and data.select((third <= 4).all() & (pl.col("b").n_unique() > 10)).item():
        return "facebook" if is_flagged else "diary"
    return "contacts"


FORMAT = Format(read, fixed_columns="SocioPatterns' files have no header", time_origin=TIME_ORIGIN)

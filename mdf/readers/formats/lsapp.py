"""LSApp (Aliannejadi, Zamani, Crestani and Croft, 2021): openings and closes of apps, in local time."""

import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import polars as pl

from mdf._utils.errors import MdfError
from mdf.readers.batch import Batch, Origin, Skipped
from mdf.readers.contract import Format, ReadOptions
from mdf.readers.csv.cells import stream_cells
from mdf.readers.csv.table import parse_cells
from mdf.readers.files import files_in
from mdf.schema import TABLES
from mdf.schema.declaration import Column, Privacy

SYNONYMS = {
    "participant": ("user_id",),
    "time": ("timestamp",),
    "app": ("app_name",),
    "session": ("session_id",),
    "event": ("event_type",),
}
_EVENTS = TABLES["app_events"]
_COLUMNS = (
    *(_EVENTS[name] for name in ("participant", "time", "app")),
    Column("session", "string", Privacy.MEASURE),
    Column("event", "string", Privacy.MEASURE, required=True),
)
_OTHER_EVENTS = ("user interaction", "broken")
_SAME_USE = pl.duration(minutes=1)  # the log flickers, and its authors merge what lies this close
_SUFFIXES = (".tsv", ".csv", ".txt", ".gz", ".tgz", ".tar")


def read(paths: list[Path], options: ReadOptions) -> Iterator[Batch | Skipped]:
    """One row of `app_events` per use: an app's openings and closes, merged within a minute."""
    for path, name in files_in(paths):
        if path not in paths and path.suffix.lower() not in _SUFFIXES:
            yield Skipped(Origin(name), "not an LSApp table")
        elif _is_tar(path):
            yield from _read_tar(path, name, options)
        else:
            with path.open("rb") as stream:
                yield from _read_log(Origin(name, path=path), stream, options)


def _is_tar(path: Path) -> bool:
    try:
        return tarfile.is_tarfile(path)
    except (EOFError, zlib.error):
        return False  # reading it as a table reports the damage


def _read_tar(path: Path, name: str, options: ReadOptions) -> Iterator[Batch | Skipped]:
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                is_table = member.isfile() and not Path(member.name).name.startswith(".")
                if is_table and (stream := archive.extractfile(member)):
                    yield from _read_log(Origin(name, member.name, path=path), stream, options)
    except (tarfile.TarError, EOFError, OSError, zlib.error):
        raise MdfError(f"{name} is a damaged or cut archive. Copy it again.") from None


def _read_log(origin: Origin, stream: IO[bytes], options: ReadOptions) -> Iterator[Batch | Skipped]:
    expected = [*SYNONYMS, *(names[0] for names in SYNONYMS.values()), *options.columns.values()]
    event, is_valid = pl.col("event"), pl.col("_reason").is_null()
    is_known = event.is_in(["opened", "closed", *_OTHER_EVENTS])
    waiting, other_events, stray_closes = None, 0, 0
    for cells in stream_cells(origin.file or origin.archive, stream, expected):
        rows = parse_cells(
            cells, _COLUMNS, mapping=options.columns, conventions=options.conventions, synonyms=SYNONYMS
        ).rows.with_columns(event.str.to_lowercase(), pl.col("participant").str.replace(r"^(\d+)\.0$", "$1"))
        if "session" not in rows:
            rows = rows.with_columns(session=pl.lit(""))
        rows = rows.with_columns(
            _reason=pl.coalesce("_reason", pl.when(~is_known).then(pl.lit("unknown event")))
        )
        other_events += rows.filter(is_valid, event.is_in(_OTHER_EVENTS)).height
        events = rows.filter(is_valid, ~event.is_in(_OTHER_EVENTS))
        finished, waiting = _number_uses(
            events if waiting is None else pl.concat([waiting.drop("use"), events])
        )
        uses, unpaired = _uses(finished)
        stray_closes += unpaired
        yield from _batch(pl.concat([uses, rows.filter(~is_valid)], how="diagonal"), origin)
    if waiting is not None:
        uses, unpaired = _uses(waiting)
        stray_closes += unpaired
        yield from _batch(uses, origin)
    for reason, lines in (
        ("neither an opening nor a close", other_events),
        ("a close with no opening", stray_closes),
    ):
        if lines:
            yield Skipped(origin, reason, lines)


def _number_uses(events: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Openings and closes with the number of their `use`. Each app's last may go on in the next batch."""
    events = events.sort("participant", "app", "time", "_line")
    event, time = pl.col("event"), pl.col("time")
    continues = pl.all_horizontal(
        pl.col(n).eq_missing(pl.col(n).shift()) for n in ("participant", "app", "session")
    )
    continues &= ((event == "closed") & (event.shift() == "opened")) | (time - time.shift() <= _SAME_USE)
    events = events.with_columns(use=(~continues.fill_null(False)).cum_sum())
    is_last = pl.col("use") == pl.col("use").max().over("participant", "app")
    return events.filter(~is_last), events.filter(is_last)


def _uses(events: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Each use, from its first opening to the close that ends it, and the lines of closes with no opening."""
    event, time = pl.col("event"), pl.col("time")
    has_begun = (event == "opened").cum_max().over("use")
    length = (time.last() - time.first()).dt.total_milliseconds() / 1000
    uses = (
        events.filter(has_begun)
        .group_by("use")
        .agg(
            pl.exclude("_lines").first(),
            pl.sum("_lines"),
            duration=pl.when(event.last() == "closed").then(length),
        )
    )
    return uses.drop("use"), int(events["_lines"].sum()) - int(uses["_lines"].sum())


def _batch(rows: pl.DataFrame, origin: Origin) -> Iterator[Batch]:
    if rows.height:
        yield Batch(_EVENTS, rows.drop("event", "session").sort("_line"), [origin])


FORMAT = Format(read, changed_since_format_1=True)

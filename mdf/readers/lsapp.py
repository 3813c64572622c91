"""LSApp (Aliannejadi, Zamani, Crestani and Croft, 2021): openings and closes of apps, in local time."""

import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import polars as pl

from mdf.errors import MdfError
from mdf.readers.batch import Batch, Origin, ReadOptions, Skipped
from mdf.readers.pieces import files_in, read_pieces
from mdf.readers.tabular import type_cells
from mdf.schema import TABLES
from mdf.schema.declaration import Column, Privacy

THEIRS = {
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
_SUFFIXES = (".tsv", ".csv", ".txt", ".gz", ".tgz", ".tar")


def read(paths: list[Path], options: ReadOptions) -> Iterator[Batch | Skipped]:
    """One row of `app_events` per `Opened`. The app's next `Closed` in that session gives its duration."""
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
    expected = [*THEIRS, *(names[0] for names in THEIRS.values()), *options.columns.values()]
    event, is_good = pl.col("event"), pl.col("_reason").is_null()
    is_known = event.is_in(["opened", "closed", *_OTHER_EVENTS])
    waiting, others, strays = None, 0, 0
    for cells in read_pieces(origin.file or origin.archive, stream, expected):
        rows = type_cells(
            cells, _COLUMNS, mapping=options.columns, conventions=options.conventions, synonyms=THEIRS
        ).rows.with_columns(event.str.to_lowercase(), pl.col("participant").str.replace(r"^(\d+)\.0$", "$1"))
        if "session" not in rows:
            rows = rows.with_columns(session=pl.lit(""))
        rows = rows.with_columns(
            _reason=pl.coalesce("_reason", pl.when(~is_known).then(pl.lit("unknown event")))
        )
        others += rows.filter(is_good, event.is_in(_OTHER_EVENTS)).height
        edges = rows.filter(is_good, ~event.is_in(_OTHER_EVENTS))
        uses, waiting, unpaired = _paired(edges if waiting is None else pl.concat([waiting, edges]))
        strays += unpaired
        yield from _batch(pl.concat([uses, rows.filter(~is_good)], how="diagonal"), origin)
    if waiting is not None:
        yield from _batch(waiting, origin)
    for reason, lines in (("neither an opening nor a close", others), ("a close with no opening", strays)):
        if lines:
            yield Skipped(origin, reason, lines)


def _paired(edges: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame, int]:
    """The settled uses, the openings whose close may be in the next piece, and how many closes had none."""
    edges = edges.sort("participant", "app", "time", "_line")
    goes_on = pl.all_horizontal(pl.col(n).eq_missing(pl.col(n).shift(-1)) for n in ("participant", "app"))
    event, session, time, lines = map(pl.col, ("event", "session", "time", "_lines"))
    is_closed = goes_on & (event.shift(-1) == "closed") & session.eq_missing(session.shift(-1))
    uses = edges.with_columns(
        duration=pl.when(is_closed).then((time.shift(-1) - time).dt.total_milliseconds() / 1000),
        _lines=pl.when(is_closed).then(lines + lines.shift(-1)).otherwise(lines),
    ).filter(event == "opened", goes_on)
    closes = edges.filter(event == "closed").height
    return uses, edges.filter(event == "opened", ~goes_on), closes - uses["duration"].count()


def _batch(rows: pl.DataFrame, origin: Origin) -> Iterator[Batch]:
    if rows.height:
        yield Batch(_EVENTS, rows.drop("event", "session").sort("_line"), [origin])

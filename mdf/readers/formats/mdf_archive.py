"""The published MDF archive (Campana and Delmastro, 2021): `user_N/<sensor>.csv`, tarred or not."""

import re
import tarfile
import unicodedata
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

import polars as pl

from mdf._utils.arguments import on_command_line
from mdf._utils.errors import MdfError
from mdf.readers.batch import Batch, Origin, Skipped
from mdf.readers.contract import Format, ReadOptions
from mdf.readers.csv.cells import Cells, column_name, spelling, stream_cells
from mdf.readers.csv.columns import column_option
from mdf.readers.csv.inference import TypeInference
from mdf.readers.csv.table import ParsedTable, parse_cells
from mdf.readers.csv.values import blanked
from mdf.readers.files import files_in
from mdf.readers.formats.mdf_layout import FILES, INPUTS, NOT_READ, SYNONYMS, in_our_terms
from mdf.schema import TABLES, Column, Privacy, Table
from mdf.schema.columns import EVENT_TIME, PARTICIPANT
from mdf.schema.sensors import HISTORY_TABLES
from mdf.study.logs.styles import TIMER

LABEL_LASTS = pl.duration(minutes=10)  # after a fix, unless another comes first: two sampling periods
KEPT_TEXT = ("label", "place_type", "category")
_NOT_A_WORD = r"@|\d{5}|[[:xdigit:]]{2}[:-][[:xdigit:]]{2}[:-]"  # text that looks like an address or a number
_LONG_NUMBER = 1e6  # a whole number this large may be a phone number or a cell's id
_MAY_IDENTIFY = (
    r"name|ssid|title|addr|mac|number|phone|imei|imsi|serial|mail|token|account|contact|calle[er]|sender|"
    r"recipient|cell|user|^unnamed|^index$|id$|(^|_)(lac|tac|ci|ip|from|to|tel)(_|$)"
)


def read(paths: list[Path], options: ReadOptions) -> Iterator[Batch | Skipped]:
    """Columns are matched by name, and a file's folder gives the participant's code.

    Unrecognised numbers go into a table `mdf_<file>`, as `private`. Unrecognised text, and whatever may
    identify someone, is reported and not stored.
    """
    reader = _ArchiveReader(options)
    histories = []  # the other logs show when a person joined, so calls and messages come last
    for path, name in files_in(paths):
        for result in reader.read_path(path, name):
            if isinstance(result, Batch) and result.dumps_history:
                histories.append(result)
            else:
                yield result
    yield from histories
    if unused := sorted(options.columns.keys() - reader.mapped):
        raise MdfError(
            f"{column_option(unused[0], options.columns[unused[0]])} fits no file. mdf's name comes first, "
            "and both must belong to the same sensor."
        )


class _ArchiveReader:
    """Reads the archive's files in turn. The first file of each name declares its table of extra columns."""

    def __init__(self, options: ReadOptions) -> None:
        self.mapping = options.columns
        self.conventions = options.conventions
        self.mapped: set[str] = set()
        self.extras: dict[str, Table] = {}

    def read_path(self, path: Path, name: str) -> Iterator[Batch | Skipped]:
        with path.open("rb") as stream:
            if not re.search(r"(?i)\.(tar(\.\w+)?|tgz)$", path.name):
                yield from self._read_file(path, name, path.absolute().parent.name, stream)
                return
            if stream.peek().startswith(b"version https://git-lfs"):
                raise MdfError(f"{path} is a Git LFS pointer, not the archive. Fetch it with `git lfs pull`.")
            try:
                # Members are read in their order and never written out, so their paths can do no harm.
                with tarfile.open(fileobj=stream) as archive:
                    for member in archive:
                        inside = PurePosixPath(member.name)
                        if member.isfile() and not inside.name.startswith("."):
                            content = archive.extractfile(member)
                            yield from self._read_file(path, f"{name}/{inside}", inside.parent.name, content)  # type: ignore[arg-type]
                        elif member.issym() or member.islnk():
                            yield Skipped(Origin(name, member.name), "a link, which is not followed")
                    while archive.fileobj.read(2**20):  # gzip's checksum comes last
                        pass
            except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
                raise MdfError(f"{path} is a damaged or cut tar file. Download or copy it again.") from error

    def _read_file(self, path: Path, name: str, user: str, stream: IO[bytes]) -> Iterator[Batch | Skipped]:
        folder, _, file = name.rpartition("/")
        origin = Origin(folder, file, path=path) if folder else Origin(file, path=path)
        stem = re.sub(r"\.(csv|tsv)(\.gz)?$", "", file.lower())
        if stem == file.lower() or stem == "osn_accounts":
            yield Skipped(
                origin, "holds accounts and access tokens" if "osn_acc" in stem else "not a CSV file"
            )
            return
        user = unicodedata.normalize("NFC", user)  # macOS spells é as two characters
        if user in ("", ".."):
            yield Skipped(origin, "not in a participant's folder")
            return
        reported = set()
        try:
            for cells in stream_cells(file, stream, ["time", "timestamp", *self.mapping.values()]):
                for result in self._read_batch(cells, stem, user, origin) if cells.places.height else ():
                    if isinstance(result, Batch) or result not in reported:
                        reported |= {result} if isinstance(result, Skipped) else set()
                        yield result
        except MdfError as error:
            yield Skipped(origin, str(error).removeprefix(file).strip(" ,:"))

    def _read_batch(self, cells: Cells, stem: str, user: str, origin: Origin) -> Iterator[Batch | Skipped]:
        """The rows for the sensor's table and for its extra table, and a report of each column left out."""
        table = TABLES[FILES[stem]] if stem in FILES else None
        with on_command_line():  # an error is stored in the ledger, so its wording must not vary
            parsed = self._parse(cells, _readable(table) if table else [EVENT_TIME])
        rows = parsed.rows.with_columns(participant=pl.lit(user))
        has_values = len(set(parsed.rows.columns) - {"time", "_line", "_lines", "_reason"}) > 0
        if table and table.item and table.item not in rows.columns and table.name != "calendar":
            has_values = False  # every line would pass for an empty scan
        is_read = bool(table and (has_values or table.name in ("calendar", "multimedia")))
        if table and is_read:
            yield Batch(
                table,
                in_our_terms(table.name, rows),
                [origin],
                logging=TIMER if table.period else None,
                keep_repeats=table.name in ("cells", "calendar", "app_usage"),
                dumps_history=table.name in HISTORY_TABLES,
                nulled=sum(parsed.nulled.values()),
            )
        unrecognised = {column_name(name): cells.columns[cells.header.index(name)] for name in parsed.unused}
        extra = self.extras.get(stem) or _extra_table(stem, unrecognised)
        kept = [name for name in unrecognised if name in extra and name not in ("participant", "time")]
        if kept and not (table and table.name in ("calls", "sms", "hardware")):
            self.extras[stem] = extra
            values = rows.select("participant", "time", "_line", "_lines", "_reason").with_columns(
                _extra_values(unrecognised[name], extra[name]) for name in kept
            )
            note = f"Not recognised, and kept as private in {extra.name!r}: {', '.join(kept[:12])}"
            yield Batch(
                extra,
                values,
                [origin],
                counted=not is_read,
                note=note + (", ...." if len(kept) > 12 else "."),
            )
            if stem == "location" and "label" in kept:
                yield Batch(TABLES["labels"], _label_intervals(values), [origin], counted=False)
        else:
            kept = []
            if not is_read:
                yield Skipped(
                    origin, "no column is recognised; map its columns by name", int(rows["_lines"].sum())
                )
        for name in (name for name in unrecognised if name and name not in kept):
            place = Origin(origin.archive, f"{origin.file}, column {name[:60]!r}")
            yield Skipped(place, "not recognised and may identify someone, so not stored")

    def _parse(self, cells: Cells, columns: list[Column]) -> ParsedTable:
        """Parse the columns that hold what their names say. One in another unit is left unrecognised."""

        def attempt(chosen: list[Column]) -> ParsedTable:
            mapping = {
                ours: theirs
                for ours, theirs in self.mapping.items()
                if spelling(theirs) in cells.spellings and any(column.name == ours for column in chosen)
            }
            self.mapped |= mapping.keys()
            return parse_cells(
                cells, chosen, mapping=mapping, conventions=self.conventions, synonyms=SYNONYMS
            )

        try:
            return attempt(columns)
        except MdfError:
            valid = [column for column in columns if column.required]
            attempt(valid)
        for column in (column for column in columns if not column.required):
            try:
                attempt([column])
            except MdfError:
                continue
            valid.append(column)
        return attempt(valid)


def _readable(table: Table) -> list[Column]:
    left_out = ("participant", "device", *NOT_READ.get(table.name, ()))
    return [*(column for column in table.columns if column.name not in left_out), *INPUTS.get(table.name, ())]


def _extra_table(stem: str, unrecognised: dict[str, pl.Series]) -> Table:
    """Declare a table for those unrecognised columns that cannot identify anyone."""
    columns = []
    for name, cells in sorted(unrecognised.items()):
        if name in KEPT_TEXT:
            columns.append(Column(name, "string", Privacy.PRIVATE, "As in the archive"))
        elif name not in ("", "participant", "time", "device") and not re.search(_MAY_IDENTIFY, name):
            column = Column(name, "float", Privacy.PRIVATE, "As in the archive")
            (inference := TypeInference(decimal=".")).add(cells.head(10_000))
            if inference.kind != "string" and _extra_values(cells, column).count():
                columns.append(column)
    name = "mdf_" + re.sub(r"[^a-z0-9]+", "_", stem)[:50]
    return Table(
        name, "Columns of the MDF archive that mdf does not know", (PARTICIPANT, EVENT_TIME, *columns)
    )


def _extra_values(cells: pl.Series, column: Column) -> pl.Series:
    text = cells.str.strip_chars().alias(column.name)
    if column.kind == "string":
        return blanked(blanked(text), _NOT_A_WORD)
    numbers = text.str.to_lowercase().replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
    return numbers.set(
        ((numbers.abs() >= _LONG_NUMBER) & (numbers == numbers.round())).fill_null(False), None
    )


def _label_intervals(fixes: pl.DataFrame) -> pl.DataFrame:
    """Labels of fixes as intervals, which do not span gaps."""
    time, label = pl.col("time"), pl.col("label")
    is_new = (label.ne_missing(label.shift()) | (time > pl.col("end").shift())).fill_null(True)
    return (
        fixes.filter(pl.col("_reason").is_null())
        .sort("time")
        .with_columns(
            label.str.to_lowercase().str.replace_all(r"\s+", "_"),
            end=pl.min_horizontal(time.shift(-1), time + LABEL_LASTS),
        )
        .group_by(is_new.cum_sum().alias("run"), maintain_order=True)
        .agg(pl.col("participant", "label", "_line").first(), start=time.first(), end=pl.col("end").last())
        .filter(label.is_not_null(), pl.col("end") > pl.col("start"))
    )


FORMAT = Format(read, naming_parts=2, extra_tables={table: f"mdf_{file}" for file, table in FILES.items()})

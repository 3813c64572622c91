"""The one path by which rows enter a study."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from mdf.errors import MdfError
from mdf.files import PathLike
from mdf.loading import ledger
from mdf.loading.ledger import Summary
from mdf.loading.nominal_times import adopt_zone
from mdf.loading.outsiders import recognise_newcomers
from mdf.loading.ownership import BEFORE_ENROLMENT, Ownership
from mdf.loading.records import Records
from mdf.loading.validation import validate
from mdf.privacy.key import read_key, settle_key
from mdf.privacy.pseudonyms import Pseudonyms
from mdf.privacy.withdrawn import WITHDRAWN, sort_out, without_their_files
from mdf.readers.batch import Batch, Origin, Skipped
from mdf.schema import TABLES, Column, Table
from mdf.schema.records import LEDGER
from mdf.study.clock import country_of, zone_named
from mdf.study.manifest import NOBODY
from mdf.study.steps import STEPS, is_stale
from mdf.study.study import StudyLike
from mdf.study.writer import Writer, writing


class Intake:
    """Validates, pseudonymises and stores batches, and accounts for every line in the ledger."""

    def __init__(self, writer: Writer, key_file: Path) -> None:
        self.writer, self.key_file = writer, key_file
        self.pseudonyms = Pseudonyms(read_key(key_file, writer), writer.manifest.phone_region)
        self.ownership = Ownership(writer.table("roster").collect())
        self.notes: list[str] = []
        self.already_read = 0
        self.kept_out = 0  # uploads of people who withdrew
        self.has_kept = False
        self._recorded: list[pl.LazyFrame] = [LEDGER.empty().lazy()]
        self._unrecorded: list[pl.DataFrame] = []

    @property
    def summary(self) -> Summary:
        unrecorded = pl.concat([LEDGER.empty(), *self._unrecorded]).sort("archive", "file", "line")
        return Summary(pl.concat([*self._recorded, unrecorded.lazy()]), self.already_read, self.notes)

    def admit(self, batch: Batch, owners: pl.DataFrame | None = None) -> pl.DataFrame:
        """A batch's rows as they would be stored, with a `_reason` on those that are not to be."""
        table = batch.table
        owners = self.owners(batch.origins) if owners is None else owners
        rows = validate(table, _with_defaults(batch.rows))
        rows = self.pseudonyms.apply(table, rows)
        if "participant" in table and "participant" not in batch.rows.columns:
            by_row = "device" in batch.rows.columns
            rows = rows.with_columns(
                self.ownership.first_owner(rows["device"]) if by_row else owners[rows["_origin"]]
            )
            rows = self.ownership.assign(rows, table.time_column)
        if self.writer.manifest.withdrawn:
            rows = sort_out(self.writer.manifest, table, rows, ["_origin", "_line"])
            rows = rows.with_columns(
                pl.coalesce(pl.when("_withdrawn").then(pl.lit(WITHDRAWN)), "_reason").alias("_reason")
            )
        return self._refuse_history(rows) if batch.dumps_history else rows

    def load(self, batch: Batch) -> pl.DataFrame:
        """Store a batch, and return the rows set aside. Threads may load at once, into different files."""
        self._declared(batch.table)
        owners = self.owners(batch.origins)
        rows = self.admit(batch, owners)
        records = Records(rows)
        is_stored, gained = records.are_sound, np.zeros(rows.height, bool)
        sound, refused = (
            (rows, rows.clear()) if is_stored.all() else map(rows.filter, (is_stored, ~is_stored))
        )
        together = rows["_origin"] if batch.keep_repeats else pl.Series(records.numbers)
        gained[is_stored] = self.writer.append(batch.table.name, sound, together.filter(is_stored)).to_numpy()
        if batch.counted:
            runs = ledger.runs(records.outcomes(gained).sort("_origin", "_line"))
            self.account(ledger.entries(batch.table, batch.origins, runs, owners, batch.nulled))
        if batch.note and batch.note not in self.notes:
            self.notes.append(batch.note)
        return refused

    def skip(self, skipped: list[Skipped]) -> None:
        """Record whole files that were not read."""
        if not skipped:
            return
        facts = [(s.origin.archive, s.origin.file, s.reason, s.lines) for s in skipped]
        rows = pl.DataFrame(facts, schema=["archive", "file", "reason", "lines"], orient="row")
        rows = rows.hstack(self.owners([s.origin for s in skipped]))
        self._unrecorded.append(LEDGER.conform(rows.with_columns(outcome=pl.lit(ledger.SET_ASIDE), nulled=0)))

    def account(self, entries: pl.DataFrame) -> None:
        """Take on entries for the ledger."""
        self._unrecorded.append(entries)
        if not self.has_kept and ledger.KEPT in entries["outcome"]:
            self.has_kept = True

    def retract(self, devices: list[str]) -> None:
        """Take these installs' entries out of the ledger, as their uploads are about to be read again."""
        self._record()
        is_theirs = pl.col("device").is_in(devices).fill_null(False)
        theirs = self.writer.table("ledger").filter(is_theirs).collect()
        self._count(theirs, -1)
        owners = theirs["participant"].fill_null(NOBODY).unique().to_list()
        others = self.writer.table("ledger", owners).filter(~is_theirs).collect()
        self.writer.replace("ledger", others, owners)
        self._recorded = [ledger.packed(pl.concat(self._recorded).filter(~is_theirs).collect())]

    def checkpoint(self) -> None:
        """Commit what has been loaded, with its ledger entries."""
        self._record()
        self.writer.commit()

    def finish(self, *, repeatable: bool = False) -> Summary:
        """Bring derived tables up to date, and commit. Raises MdfError if no line could be read.

        A `repeatable` source is read whole every time, so a run that gains nothing leaves no ledger entry.
        """
        summary = self.summary
        is_understood = self.kept_out or WITHDRAWN in summary.losses["reason"]
        if not (summary.kept or summary.duplicate or summary.already_read or is_understood):
            causes = summary.describe_losses(most=10) or ["  there are no lines of data"]
            raise MdfError("\n".join(["Nothing could be read:", *causes, *self.notes]))
        if repeatable and not summary.kept:
            self._unrecorded.clear()
        recognise_newcomers(self.writer, self.pseudonyms)
        for name, step in STEPS.items():
            if step.automatic and is_stale(self.writer.manifest, name):
                self.writer.derive(name)
        self.checkpoint()
        return summary

    def _record(self) -> None:
        if self._unrecorded:
            entries = pl.concat(self._unrecorded).sort("archive", "file", "line")
            self._recorded.append(ledger.packed(entries))
            self._unrecorded = []
            self.writer.extend("ledger", without_their_files(self.writer.manifest, entries))
            self._count(entries, +1)

    def _count(self, entries: pl.DataFrame, sign: int) -> None:
        lines = self.writer.manifest.lines
        lines.update({name: lines.get(name, 0) + sign * n for name, n in ledger.totals(entries).items()})

    def _declared(self, table: Table) -> Table:
        if table.name not in TABLES and table.name not in self.writer.manifest.declared:
            self.writer.declare(table)
        if (stored := self.writer.schema(table.name)) != table:
            differing = sorted({column.name for column in _difference(stored, table)})
            raise MdfError(
                f"The study's table {table.name!r} is declared differently, in: {', '.join(differing[:10])}. "
                "Bring the same columns, or use another table or study."
            )
        return table

    def owners(self, origins: list[Origin]) -> pl.DataFrame:
        """The `participant` and `device` of each origin."""
        installs = pl.Series("device", [origin.install for origin in origins], dtype=pl.String)
        devices = self.pseudonyms.of(installs, "install", keep_placeholders=True)
        return pl.DataFrame([self.ownership.first_owner(devices), devices])

    def _refuse_history(self, rows: pl.DataFrame) -> pl.DataFrame:
        people = rows["participant"].drop_nulls().unique()
        joined = self.ownership.enrolment(self.writer.manifest, people.to_list())
        enrolled = pl.col("participant").replace_strict(people, joined, default=None)
        is_early = (pl.col("time") < enrolled).fill_null(True)
        return rows.with_columns(pl.coalesce("_reason", pl.when(is_early).then(pl.lit(BEFORE_ENROLMENT))))


def _difference(first: Table, second: Table) -> list[Column]:
    return [
        c for one, other in ((first, second), (second, first)) for c in one.columns if c not in other.columns
    ]


def _with_defaults(rows: pl.DataFrame) -> pl.DataFrame:
    defaults = {"_origin": pl.lit(0, pl.UInt32), "_lines": pl.lit(1), "_reason": pl.lit(None, pl.String)}
    return rows.with_columns(
        value.alias(name) for name, value in defaults.items() if name not in rows.columns
    )


@contextmanager
def intake(
    study: StudyLike,
    *,
    timezone: str | None = None,
    phone_region: str | None = None,
    key: PathLike | None = None,
    sets_zone: bool = True,
) -> Iterator[Intake]:
    """Open a study, new or not, for loading. Call `finish` at the end; an error undoes the changes.

    `timezone` becomes the study's if it has none, and replaces the study's if `sets_zone`.
    """
    zone = timezone and zone_named(timezone)
    with writing(study, create=True) as writer:
        key_file, manifest = settle_key(writer, key), writer.manifest
        if zone and not manifest.timezone:
            adopt_zone(writer, zone)
        if zone and (sets_zone or not manifest.timezone):
            manifest.timezone = zone
        _settle_region(writer, phone_region)
        yield Intake(writer, key_file)


def _settle_region(writer: Writer, asked: str | None) -> None:
    manifest = writer.manifest
    if asked:
        from phonenumbers import SUPPORTED_REGIONS

        if asked.upper() not in SUPPORTED_REGIONS:
            raise MdfError(
                f"{asked!r} is not a phone region. Use a two-letter country code, such as IT or US."
            )
    region = (
        asked.upper()
        if asked
        else manifest.phone_region or (manifest.timezone and country_of(manifest.timezone))
    )
    if region == manifest.phone_region:
        return
    tables = map(writer.schema, manifest.parts)
    numbers = ((table.name, c.name) for table in tables for c in table.columns if c.identifier == "phone")
    if not any(writer.stored(table).select(pl.col(name).count()).collect().item() for table, name in numbers):
        manifest.phone_region = region
    elif asked:
        raise MdfError(
            f"The numbers in {writer.path} were keyed under phone region {manifest.phone_region or 'none'}, "
            f"and would not match those under {region}. Drop --phone-region, or ingest into a new study."
        )

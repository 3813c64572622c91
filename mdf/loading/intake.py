"""The one path by which rows enter a study."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf._utils.files import PathLike
from mdf.loading import ledger
from mdf.loading.bookkeeping import Bookkeeper
from mdf.loading.enrolment import Enrolment
from mdf.loading.gaps import note_gaps, note_withdrawn
from mdf.loading.handover import remember_late_hardware
from mdf.loading.ledger import Summary
from mdf.loading.outsiders import online_aliases
from mdf.loading.ownership import BEFORE_ENROLMENT, Ownership
from mdf.loading.records import Records
from mdf.loading.register import Register
from mdf.loading.validation import validate
from mdf.privacy.key import read_key, settle_key
from mdf.privacy.numbers import kind_of, remember_numbers
from mdf.privacy.pseudonyms import Pseudonyms
from mdf.privacy.withdrawn import WITHDRAWN, matches, sort_out
from mdf.readers.batch import Batch, Origin, Skipped
from mdf.schema import TABLES, TIME, Column, Privacy, Table
from mdf.schema.records import LEDGER
from mdf.study.manifest import Part, table_of
from mdf.study.provenance import SOURCE
from mdf.study.sources import CONTEXTKIT, Source
from mdf.study.study import StudyLike
from mdf.study.writer import Writer, writing

Confirm = Callable[[str], bool]  # is shown what a change would cost, and says whether to go on


class Intake:
    """Validates, pseudonymises and stores batches, and accounts for every line in the ledger."""

    def __init__(self, writer: Writer, key_file: Path, confirm: Confirm | None = None) -> None:
        self.writer, self.key_file, self._confirm = writer, key_file, confirm
        self.pseudonyms = Pseudonyms(read_key(key_file, writer), writer.manifest.phone_region)
        self.ownership = Ownership(writer.stored("roster").collect(), writer.manifest.has_roster)
        self.register, self.books, self.enrolment = Register(writer), Bookkeeper(writer), Enrolment(writer)
        self.notes: list[str] = []
        self.costs: list[str] = []  # what the changes so far would lose, to which the user has to agree
        self.already_read = 0
        self.is_correcting = False  # stored rows were changed, so nothing is committed before the end
        self.aliases = online_aliases(writer, self.pseudonyms)
        self._reviewed = self._files()

    @property
    def summary(self) -> Summary:
        return Summary(self.books.entries, self.already_read, self.notes)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def agree(self) -> None:
        """Ask the user about the `costs`. Raises MdfError, which undoes the command, unless they agree."""
        if self.costs:
            text = "\n".join(self.costs)
            if not (self._confirm and self._confirm(text)):
                raise MdfError(
                    f"{text}\nNothing was changed. To go on all the same, give --yes (in Python, `confirm`)."
                )
            self.notes += self.costs
            self.costs = []

    def changed_owners(self) -> dict[str, set[str]]:
        """By table, whose files have changed since `mark_reviewed`."""
        changed: dict[str, set[str]] = {}
        for table, owner, _, _ in self._files() ^ self._reviewed:
            changed.setdefault(table_of(table), set()).add(owner)
        return changed

    def review_again(self, table: str) -> None:
        """Have a table reviewed although its files are as they were."""
        self._reviewed = {file for file in self._reviewed if table_of(file[0]) != table}

    def mark_reviewed(self) -> None:
        self._reviewed = self._files()

    def begin_reading(self, source: Source) -> None:
        """Call before a source's first batch. What was noted of its lines is about to be noted anew."""
        if source.has_rows or source.is_untraced or source.gaps or source.has_damage:
            self.books.meet_again(source)
        source.gaps, source.withdrawn_span, source.reread_because = [], [], ""
        source.waiting = source.has_unknown = source.has_damage = source.is_excused = False

    def admit(self, batch: Batch, owners: pl.DataFrame | None = None) -> pl.DataFrame:
        """A batch's rows as they would be stored, with a `_reason` on those that are not to be.

        `_names_withdrawn` marks all the rows of a file that names someone who withdrew.
        """
        table, manifest = batch.table, self.writer.manifest
        owners = self.owners(batch.origins) if owners is None else owners
        rows = self.pseudonyms.apply(table, validate(table, _with_defaults(batch.rows)))
        if manifest.former_codes:
            codes = [
                c.name for c in table.columns if c.privacy is Privacy.PARTICIPANT and c.name in rows.columns
            ]
            rows = rows.with_columns(pl.col(codes).cast(pl.String).replace(manifest.former_codes))
        if "participant" in table and "participant" not in batch.rows.columns:
            by_row = "device" in batch.rows.columns
            rows = rows.with_columns(
                self.ownership.first_owner(rows["device"]) if by_row else owners[rows["_origin"]]
            )
            rows = self.ownership.assign(rows, table.time_column)
        if manifest.withdrawn:
            names_them = pl.any_horizontal(False, *matches(manifest, table, rows).values())
            rows = rows.with_columns(_names_withdrawn=names_them.any().over("_origin"))
            rows = sort_out(manifest, table, rows, ["_origin", "_line"])
            rows = rows.with_columns(
                pl.coalesce(pl.when("_withdrawn").then(pl.lit(WITHDRAWN)), "_reason").alias("_reason")
            )
        return self._refuse_history(rows) if batch.dumps_history else rows

    def trace(self, batch: Batch, rows: pl.DataFrame) -> pl.DataFrame:
        """The admitted `rows` of a batch with their source. What a correction will need is noted on it."""
        table, sources = batch.table, [self.register[origin.source or ""] for origin in batch.origins]
        rows = rows.with_columns(
            pl.Series(SOURCE, [source.number for source in sources], pl.Int64).gather(rows["_origin"])
        )
        is_sound = rows["_reason"].is_null()
        for origin in rows["_origin"].filter(is_sound).unique():
            sources[origin].has_rows = True
        for source in sources:
            source.dumps_history |= batch.dumps_history
            if source.format != CONTEXTKIT:
                source.has_codes |= "participant" in batch.rows.columns
                source.tables = sorted({*source.tables, table.name})
                if batch.logging:
                    source.styles[table.name] = batch.logging
        self._note_numbers(batch, sources)
        if table.name == "hardware" and "device" in rows.columns and "_withdrawn" in rows.columns:
            remember_late_hardware(self.writer.manifest, rows.filter("_withdrawn"))
        if not is_sound.all():
            note_gaps(self.register, self.writer.sets, self.ownership, table, rows.filter(~is_sound))
        if "_names_withdrawn" in rows.columns:
            note_withdrawn(self.register, self.writer.sets, table, rows.filter("_names_withdrawn"))
        return rows

    def load(self, batch: Batch) -> None:
        """Store a batch. Threads may load at once, into different files."""
        self._declare(batch.table)
        owners = self.owners(batch.origins)
        rows = self.trace(batch, self.admit(batch, owners))
        records = Records(rows)
        is_stored, gained = records.are_sound, np.zeros(rows.height, bool)
        sound = rows if is_stored.all() else rows.filter(is_stored)
        together = rows["_origin"] if batch.keep_repeats else pl.Series(records.numbers)
        gained[is_stored] = self.writer.append(batch.table.name, sound, together.filter(is_stored)).to_numpy()
        if batch.counted:
            runs = ledger.runs(records.outcomes(gained).sort("_origin", "_line"))
            self.books.add(ledger.entries(batch.table, batch.origins, runs, owners, batch.nulled))
        if batch.note:
            self.note(batch.note)

    def skip(self, skipped: list[Skipped]) -> None:
        """Record whole files that were not read."""
        if not skipped:
            return
        facts = [(s.origin.archive, s.origin.file, s.origin.source, s.reason, s.lines) for s in skipped]
        rows = pl.DataFrame(facts, schema=["archive", "file", "source", "reason", "lines"], orient="row")
        rows = rows.hstack(self.owners([s.origin for s in skipped]))
        self.books.add(LEDGER.conform(rows.with_columns(outcome=pl.lit(ledger.SET_ASIDE), nulled=0)))

    def owners(self, origins: list[Origin]) -> pl.DataFrame:
        """The `participant` and `device` of each origin."""
        installs = pl.Series("device", [origin.install for origin in origins], dtype=pl.String)
        devices = self.pseudonyms.of(installs, "install", keep_placeholders=True)
        return pl.DataFrame([self.ownership.first_owner(devices), devices])

    def _files(self) -> set[tuple[str, str, str, Part]]:
        return set(self.writer.manifest.files())

    def _declare(self, table: Table) -> None:
        if table.name not in TABLES and table.name not in self.writer.manifest.declared:
            self.writer.declare(table)
        if (stored := self.writer.schema(table.name)) != table:
            differing = sorted({column.name for column in _difference(stored, table)})
            raise MdfError(
                f"The study's table {table.name!r} is declared differently, in: {', '.join(differing[:10])}. "
                "Bring the same columns, or use another table or study."
            )

    def _note_numbers(self, batch: Batch, sources: list[Source]) -> None:
        for column in (c.name for c in batch.table.columns if c.identifier == "phone"):
            if column in batch.rows.columns:
                given = _with_defaults(batch.rows).select("_origin", column).unique()
                for origin, kind in given.select("_origin", kind=kind_of(pl.col(column))).unique().rows():
                    sources[origin].numbers = max(sources[origin].numbers, kind)
                if batch.table.name == "hardware":
                    remember_numbers(self.writer.manifest, self.pseudonyms, given[column])

    def _refuse_history(self, rows: pl.DataFrame) -> pl.DataFrame:
        joined = self.enrolment.of(rows["participant"].drop_nulls().unique(), self.ownership)
        reason = pl.when(is_before(joined)).then(pl.lit(BEFORE_ENROLMENT))
        return rows.with_columns(pl.coalesce("_reason", reason))


def is_before(joined: dict[str, int | None]) -> pl.Expr:
    """Whether a row is from before its participant `joined`, or of someone who has not."""
    people, times = pl.Series(list(joined), dtype=pl.String), pl.Series(list(joined.values()), dtype=pl.Int64)
    enrolled = pl.col("participant").replace_strict(people, times, default=None).cast(TIME)
    return (pl.col("time") < enrolled).fill_null(True)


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
    study: StudyLike, *, key: PathLike | None = None, confirm: Confirm | None = None
) -> Iterator[Intake]:
    """Open a study, new or not, for loading. End with `settling.finish`; an error undoes the changes."""
    with writing(study, create=True) as writer:
        yield Intake(writer, settle_key(writer, key), confirm)

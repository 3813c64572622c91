"""Keeping a study's ledger, and its totals, in step with what a command loads, corrects and removes."""

from collections.abc import Callable, Collection

import polars as pl

from mdf.loading import ledger
from mdf.privacy.withdrawn import without_their_files
from mdf.schema.records import LEDGER
from mdf.study.manifest import NOBODY
from mdf.study.provenance import LINE
from mdf.study.sources import Source
from mdf.study.writer import Writer

ORDER = ("archive", "file", "line")


class Bookkeeper:
    """Holds one command's entries, for its summary, and stores them in the `ledger` table."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._recorded: list[pl.LazyFrame] = [LEDGER.empty().lazy()]
        self._unrecorded: list[pl.DataFrame] = []
        self._changes: list[pl.DataFrame] = []
        self._met_again: dict[str, Source] = {}
        self._repeated: set[str] = set()
        self.has_kept = False

    @property
    def entries(self) -> pl.LazyFrame:
        """This command's own entries."""
        unrecorded = pl.concat([LEDGER.empty(), *self._unrecorded]).sort(ORDER)
        return pl.concat([*self._recorded, unrecorded.lazy()])

    def add(self, entries: pl.DataFrame) -> None:
        self._unrecorded.append(entries)
        self.has_kept = self.has_kept or ledger.KEPT in entries["outcome"]

    def meet_again(self, source: Source) -> None:
        """Note that a source is read once more over its own rows, so that no line is counted twice."""
        self._met_again[source.id] = source
        self._repeated.add(source.id)

    def expect_repeats(self) -> None:
        """Note that any source in the ledger may be read once more."""
        self._repeated |= set(
            self._writer.stored("ledger").select("source").drop_nulls().unique().collect()["source"]
        )

    def relabel(
        self, table: str, rows: pl.DataFrame, outcome: str, reason: pl.Expr | str | None = None
    ) -> None:
        """Give the lines of some stored `rows` a new outcome, from the next `record` on."""
        if (rows := rows.drop_nulls(LINE)).height:
            change = rows.select(
                source=self._writer.sets.first_of(rows),
                table=pl.lit(table),
                line=pl.col(LINE).cast(pl.Int64),
                outcome=pl.lit(outcome),
                reason=reason if isinstance(reason, pl.Expr) else pl.lit(reason, pl.String),
            )
            self._changes.append(change.unique())

    def retract(self, sources: Collection[Source], also_from_summary: bool = True) -> None:
        """Take out these sources' entries, because they are removed or about to be read afresh."""
        if sources:
            self.record()
            is_theirs = _is_of(sources)
            self.edit(is_theirs, lambda entries: entries.clear())
            self._repeated -= {source.id for source in sources}
            if also_from_summary:
                self._recorded = [ledger.packed(pl.concat(self._recorded).filter(~is_theirs).collect())]

    def record(self) -> None:
        """Bring the `ledger` table up to date."""
        if self._met_again:
            was_set_aside = _is_of(self._met_again.values()) & (pl.col("outcome") == ledger.SET_ASIDE)
            self.edit(was_set_aside, lambda entries: entries.clear())
            self._met_again = {}
        if self._unrecorded:
            entries, self._unrecorded = pl.concat(self._unrecorded).sort(ORDER), []
            self._recorded.append(ledger.packed(entries))
            self._store(self._not_yet_stored(without_their_files(self._writer.manifest, entries)))
        if self._changes:
            changes, self._changes = pl.concat(self._changes), []
            is_concerned = pl.col("source").is_in(changes["source"].unique().implode())
            # A source that was met again may list a line twice by now.
            self.edit(
                is_concerned, lambda entries: ledger.relabelled(entries, changes).unique(maintain_order=True)
            )
            self._recorded = [ledger.packed(ledger.relabelled(pl.concat(self._recorded).collect(), changes))]

    def edit(self, is_concerned: pl.Expr, change: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        """Replace some stored entries by what `change` makes of them."""
        is_concerned = is_concerned.fill_null(False)
        concerned = self._writer.stored("ledger").filter(is_concerned).collect()
        if concerned.height:
            owners = concerned["participant"].fill_null(NOBODY).unique().to_list()
            others = self._writer.stored("ledger", owners).filter(~is_concerned).collect()
            self._writer.replace("ledger", others, owners)
            self._count(concerned, -1)
            self._store(change(concerned))

    def _not_yet_stored(self, entries: pl.DataFrame) -> pl.DataFrame:
        is_repeated = pl.col("source").is_in(list(self._repeated)).fill_null(False)
        entries = entries.filter(~(is_repeated & (pl.col("outcome") == ledger.DUPLICATE)))
        # A file that is not read is no source, and is met on every run.
        may_be_listed = (is_repeated | pl.col("source").is_null()) & (pl.col("outcome") == ledger.SET_ASIDE)
        if entries.select(may_be_listed.any()).item():
            stored = self._writer.stored("ledger").filter(may_be_listed).collect()
            entries = entries.join(
                stored, on=LEDGER.names, how="anti", nulls_equal=True, maintain_order="left"
            )
        return entries

    def _store(self, entries: pl.DataFrame) -> None:
        if entries.height:
            self._writer.extend("ledger", entries, order=[*ORDER, "source", "outcome", "reason"])
            self._count(entries, +1)

    def _count(self, entries: pl.DataFrame, sign: int) -> None:
        lines = self._writer.manifest.lines
        lines.update({name: lines.get(name, 0) + sign * n for name, n in ledger.totals(entries).items()})


def _is_of(sources: Collection[Source]) -> pl.Expr:
    # Format 1's entries have no source, but those of an upload have its name and install.
    untraced = [f"{source.device}/{source.archive}" for source in sources if source.is_untraced]
    was_theirs = pl.col("source").is_null() & pl.concat_str("device", "archive", separator="/").is_in(
        untraced
    )
    return (pl.col("source").is_in([source.id for source in sources]) | was_theirs).fill_null(False)

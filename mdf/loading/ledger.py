"""The ledger's rows, and the summary of one run that is made from them."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from mdf.readers.batch import Batch
from mdf.schema.records import LEDGER

KEPT, DUPLICATE, SET_ASIDE = OUTCOMES = ("kept", "duplicate", "set_aside")


def entries(batch: Batch, lines: pl.DataFrame, owners: pl.DataFrame) -> pl.DataFrame:
    """Ledger rows: one per run of kept or duplicate lines, and one per record set aside.

    `lines` has a row per record: _origin, _line, _lines, _reason, _nulled, _gained. `owners` has the
    participant and device of each origin.
    """
    outcome = pl.when(pl.col("_reason").is_not_null()).then(2).when(pl.col("_gained")).then(0).otherwise(1)
    continues = (
        (pl.col("_origin") == pl.col("_origin").shift())
        & (pl.col("_line") == (pl.col("_line") + pl.col("_lines")).shift())
        & (outcome == outcome.shift())
        & pl.col("_reason").is_null()
    )
    runs = (
        lines.with_columns(outcome=outcome, run=(~continues.fill_null(False)).cum_sum())
        .group_by("run", maintain_order=True)
        .agg(pl.col("_origin", "_line", "_reason", "outcome").first(), pl.col("_lines", "_nulled").sum())
    )
    origins = owners.with_columns(
        archive=pl.Series([origin.archive for origin in batch.origins], dtype=pl.String),
        file=pl.Series([origin.file for origin in batch.origins], dtype=pl.String),
    )
    is_kept = pl.col("outcome") == 0
    described = runs.select(
        table=pl.lit(batch.table.name),
        line="_line",
        lines="_lines",
        outcome=pl.col("outcome").replace_strict(dict(enumerate(OUTCOMES)), return_dtype=pl.String),
        reason="_reason",
        nulled=pl.col("_nulled") * is_kept + batch.nulled * (is_kept & (is_kept.cum_sum() == 1)),
    )
    return LEDGER.conform(described.hstack(origins[runs["_origin"]]))


def totals(ledger: pl.DataFrame) -> dict[str, int]:
    """Lines by outcome."""
    return {outcome: int(ledger.filter(outcome=outcome)["lines"].sum()) for outcome in OUTCOMES}


@dataclass(frozen=True, eq=False)
class Summary:
    """What one ingest or import did. `ledger` holds its entries; printing it gives the totals and losses."""

    ledger: pl.DataFrame
    already_read: int = 0  # uploads passed over because an earlier run read them
    notes: list[str] = field(default_factory=list)

    @property
    def kept(self) -> int:
        return totals(self.ledger)[KEPT]

    @property
    def duplicate(self) -> int:
        return totals(self.ledger)[DUPLICATE]

    @property
    def set_aside(self) -> int:
        return totals(self.ledger)[SET_ASIDE]

    @property
    def losses(self) -> pl.DataFrame:
        """What was set aside, by file name and reason, with the first place where it happened."""
        return (
            self.ledger.filter(outcome=SET_ASIDE)
            .sort("archive", "file", "line")
            .group_by("file", "reason")
            .agg(
                pl.col("lines").sum(),
                pl.col("archive", "line").first(),
                archives=pl.col("archive").n_unique(),
            )
            .sort("lines", "reason", "file", descending=[True, False, False])
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "files_read": self.ledger["archive"].n_unique(),
            "already_read": self.already_read,
            "lines": totals(self.ledger),
            "nulled": int(self.ledger["nulled"].sum()),
            "losses": self.losses.to_dicts(),
            "notes": self.notes,
        }

    def __str__(self) -> str:
        facts = self.to_dict()
        read = (
            f"Read {_count(sum(facts['lines'].values()), 'line')} from {_count(facts['files_read'], 'file')}"
        )
        text = [f"{read}: {self.kept:,} kept, {self.duplicate:,} duplicate, {self.set_aside:,} set aside."]
        if self.ledger.is_empty():
            text = ["Nothing new to read."]
        if self.already_read:
            text.append(f"Passed over {_count(self.already_read, 'upload')} read before.")
        if facts["nulled"]:
            text.append(f"Made {_count(facts['nulled'], 'impossible value')} null in lines that were kept.")
        if facts["losses"]:
            text += ["Set aside (the `ledger` table lists each):", *self.describe_losses()]
        return "\n".join([*text, *self.notes])

    def describe_losses(self, most: int = 40) -> list[str]:
        losses, text = self.losses, []
        for loss in losses.head(most).to_dicts():
            what = ", ".join(filter(None, [loss["file"], loss["lines"] and _count(loss["lines"], "line")]))
            where = loss["archive"] + (f", line {loss['line']}" if loss["line"] else "")
            more = f", and in {loss['archives'] - 1:,} more" if loss["archives"] > 1 else ""
            line = f"  {what or 'whole file'}: {loss['reason']} ({where}{more})"
            text.append("".join(c if c.isprintable() else "?" for c in line))  # file names come from outside
        return text + [f"  and {losses.height - most:,} other kinds"] * (losses.height > most)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

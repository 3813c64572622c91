"""The ledger's rows, and the summary of one run that is made from them."""

import io
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.names import counted
from mdf.readers.batch import Origin
from mdf.schema import Table
from mdf.schema.records import LEDGER

KEPT, DUPLICATE, SET_ASIDE = OUTCOMES = ("kept", "duplicate", "set_aside")
MOST_LISTED = 100_000  # lines set aside from one file


def runs(lines: pl.DataFrame) -> pl.DataFrame:
    """Join consecutive records that were kept, and likewise duplicates. Those set aside stay single.

    In and out are _origin, _line, _lines, _reason, _nulled and _gained, in the order of the lines.
    """
    origin, line, count, nulled = (
        lines[name].to_numpy().astype(np.int64, copy=False)
        for name in ("_origin", "_line", "_lines", "_nulled")
    )
    is_sound, gained = lines["_reason"].is_null().to_numpy(), lines["_gained"].to_numpy()
    opens = np.ones(lines.height, bool)
    opens[1:] = (origin[1:] != origin[:-1]) | (line[1:] != (line + count)[:-1]) | (gained[1:] != gained[:-1])
    opens[1:] |= ~(is_sound[1:] & is_sound[:-1])
    starts = np.flatnonzero(opens)
    return pl.DataFrame(
        {
            "_origin": origin[starts],
            "_line": line[starts],
            "_lines": np.add.reduceat(count, starts),
            "_reason": lines["_reason"].gather(starts),
            "_nulled": np.add.reduceat(nulled, starts),
            "_gained": gained[starts],
        }
    )


def entries(
    table: Table, origins: list[Origin], runs: pl.DataFrame, owners: pl.DataFrame, nulled: int
) -> pl.DataFrame:
    """The ledger's rows for these `runs`.

    `owners` has the participant and device of each origin. `nulled` values go with the first kept run.
    """
    if runs["_reason"].count() > MOST_LISTED:
        runs = _summed_up(runs)
    is_sound = runs["_reason"].is_null().to_numpy()
    is_kept = is_sound & runs["_gained"].to_numpy()
    made_null = runs["_nulled"].to_numpy() * is_kept
    made_null[np.flatnonzero(is_kept)[:1]] += nulled
    names = {
        "archive": pl.Series([origin.archive for origin in origins], dtype=pl.String),
        "file": pl.Series([origin.file for origin in origins], dtype=pl.String),
        "source": pl.Series([origin.source for origin in origins], dtype=pl.String),
        "table": pl.Series([table.name] * len(origins), dtype=pl.String),
    }
    described = {
        "line": runs["_line"],
        "lines": runs["_lines"],
        "outcome": pl.Series(OUTCOMES).gather(2 - is_sound.astype(int) - is_kept),
        "reason": runs["_reason"],
        "nulled": made_null,
    }
    return LEDGER.conform(owners.hstack(pl.DataFrame(names))[runs["_origin"]].hstack(pl.DataFrame(described)))


def _summed_up(runs: pl.DataFrame) -> pl.DataFrame:
    """One entry per reason for the lines set aside from a file that has too many to list."""
    is_bad = pl.col("_reason").is_not_null()
    is_past_limit = is_bad & (is_bad.cum_sum().over("_origin") > MOST_LISTED)
    sums = (
        runs.filter(is_past_limit)
        .group_by("_origin", "_reason", maintain_order=True)
        .agg(pl.col("_lines", "_nulled").sum(), _line=pl.lit(None, pl.Int64), _gained=False)
    )
    return pl.concat([runs.filter(~is_past_limit), sums.select(runs.columns)])


def relabelled(entries: pl.DataFrame, changes: pl.DataFrame) -> pl.DataFrame:
    """`entries` in which some lines have a new outcome. Runs of lines are split where that is needed.

    `changes` has the `source`, `table` and `line` of each, and its new `outcome` and `reason`.
    """
    file = ["source", "table"]
    changes = changes.unique([*file, "line"], keep="last").rename(
        {"outcome": "_outcome", "reason": "_reason"}
    )
    entries = entries.with_row_index("_entry")
    concerned = entries.drop_nulls("line").join(changes, on=file, how="semi")
    line, outcome, is_changed = pl.col("line"), pl.col("outcome"), pl.col("_outcome").is_not_null()
    single = (
        concerned.select(
            "_entry", *file, "outcome", "reason", line=pl.int_ranges(line, line + pl.col("lines"))
        )
        .explode("line")
        .join(changes, on=[*file, "line"], how="left", maintain_order="left")
        .select(
            "_entry",
            "line",
            outcome=pl.coalesce("_outcome", outcome),
            reason=pl.when(is_changed).then("_reason").otherwise("reason"),
        )
    )
    pieces = (
        single.group_by(
            pl.struct("_entry", "outcome", "reason").rle_id().alias("_piece"), maintain_order=True
        )
        .agg(pl.col("_entry", "line", "outcome", "reason").first(), lines=pl.len())
        .join(concerned.drop("line", "lines", "outcome", "reason"), on="_entry", maintain_order="left")
        .with_columns(nulled=pl.col("nulled") * pl.col("_entry").is_first_distinct())
    )
    untouched = entries.join(concerned, on="_entry", how="anti")
    both = pl.concat([untouched, pieces.drop("_piece")], how="diagonal_relaxed")
    return LEDGER.conform(both.sort("_entry", "line"))


def totals(ledger: pl.DataFrame | pl.LazyFrame) -> dict[str, int]:
    """Lines by outcome."""
    sums = ledger.lazy().group_by("outcome").agg(pl.col("lines").sum()).collect()
    return dict.fromkeys(OUTCOMES, 0) | dict(sums.rows())


def packed(entries: pl.DataFrame) -> pl.LazyFrame:
    """Entries in a small share of the memory."""
    content = io.BytesIO()
    entries.write_parquet(content)
    return pl.scan_parquet(content.getvalue())


@dataclass(frozen=True, eq=False)
class Summary:
    """What one ingest or import did. `ledger` holds its entries; printing it gives the totals and losses."""

    _entries: pl.LazyFrame
    already_read: int = 0  # uploads passed over because an earlier run read them
    notes: list[str] = field(default_factory=list)

    @cached_property
    def ledger(self) -> pl.DataFrame:
        return self._entries.collect()

    @cached_property
    def _totals(self) -> dict[str, int]:
        return totals(self._entries)

    @property
    def kept(self) -> int:
        return self._totals[KEPT]

    @property
    def duplicate(self) -> int:
        return self._totals[DUPLICATE]

    @property
    def set_aside(self) -> int:
        return self._totals[SET_ASIDE]

    @property
    def losses(self) -> pl.DataFrame:
        """What was set aside, by file name and reason, with the first place where it happened."""
        return (
            self._entries.filter(outcome=SET_ASIDE)
            .collect()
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
        files, nulled = self._entries.select(pl.col("archive").n_unique(), pl.sum("nulled")).collect().row(0)
        return {
            "files_read": files,
            "already_read": self.already_read,
            "lines": dict(self._totals),
            "nulled": nulled,
            "losses": self.losses.to_dicts(),
            "notes": self.notes,
        }

    def __str__(self) -> str:
        facts = self.to_dict()
        lines, files = sum(facts["lines"].values()), facts["files_read"]
        read = f"Read {counted(lines, 'line')} from {counted(files, 'file')}"
        text = [f"{read}: {self.kept:,} kept, {self.duplicate:,} duplicate, {self.set_aside:,} set aside."]
        if not facts["files_read"]:
            text = ["Nothing new to read."]
        if self.already_read:
            text.append(f"Passed over {counted(self.already_read, 'upload')} read before.")
        if facts["nulled"]:
            text.append(f"Made {counted(facts['nulled'], 'impossible value')} null in lines that were kept.")
        if facts["losses"]:
            text += ["Set aside (the `ledger` table lists each):", *self.describe_losses()]
        return "\n".join([*text, *self.notes])

    def describe_losses(self, most: int = 40) -> list[str]:
        losses, text = self.losses, []
        for loss in losses.head(most).to_dicts():
            what = ", ".join(filter(None, [loss["file"], loss["lines"] and counted(loss["lines"], "line")]))
            where = loss["archive"] + (f", line {loss['line']}" if loss["line"] else "")
            more = f", and in {loss['archives'] - 1:,} more" if loss["archives"] > 1 else ""
            line = f"  {what or 'whole file'}: {loss['reason']} ({where}{more})"
            text.append("".join(c if c.isprintable() else "?" for c in line))  # file names come from outside
        return text + [f"  and {losses.height - most:,} other kinds"] * (losses.height > most)

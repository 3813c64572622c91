"""The logging styles that a study's sources stated, as opposed to those that mdf infers."""

from typing import TYPE_CHECKING

import polars as pl

from mdf.study.provenance import PROVENANCE, SOURCE, SourceSets
from mdf.study.sources import CONTEXTKIT, UNNAMED, from_rows
from mdf.study.logs.styles import TIMER

if TYPE_CHECKING:
    from mdf.study.study import Study

COLUMNS = pl.Schema({"participant": pl.String(), "device": pl.String(), SOURCE: PROVENANCE[SOURCE]})


class Statements:
    """What a study's sources say of styles, read once for all of its tables."""

    def __init__(self, study: "Study") -> None:
        uploads = study.stored("uploads").collect()
        self.of_contextkit = _of_contextkit(study, uploads)
        self.sources = from_rows(uploads.filter(pl.col("details").str.contains('"styles"', literal=True)))


def stated_styles(study: "Study", statements: Statements, table: str, rows: pl.LazyFrame) -> pl.DataFrame:
    """For each participant and device, the style that the latest source of its `rows` stated, if any did."""
    stated: list[tuple[str, str | None, str, int]] = []
    if study.schema(table).period:
        people = set(study.participants)
        stated += [phone for phone in statements.of_contextkit if phone[0] in people]
    # A release has no sources, and keeps the style of each participant whose phones all had the same.
    released = study.manifest.release.get("styles", {}).get(table, {})
    stated += [(participant, None, style, 0) for participant, style in released.items()]
    if by_number := {source.number: source for source in statements.sources if table in source.styles}:
        sets = SourceSets(study.manifest.shared)
        for participant, device, number in rows.drop_nulls(SOURCE).unique().collect().rows():
            for source in filter(None, map(by_number.get, sets.members(number))):
                stated.append((participant, device, source.styles[table], source.order))
    schema = {"participant": pl.String, "device": pl.String, "style": pl.String, "order": pl.Int64}
    styles = pl.DataFrame(stated, schema, orient="row").sort("participant", "device", "order", "style")
    return styles.unique(["participant", "device"], keep="last", maintain_order=True).drop("order")


def _of_contextkit(study: "Study", uploads: pl.DataFrame) -> list[tuple[str, str, str, int]]:
    """ContextKit samples on timers. Its installs are known without reading a row."""
    devices = set(uploads.filter(pl.col("format").fill_null(CONTEXTKIT) == CONTEXTKIT)["device"])
    listed = study.stored("roster").select("participant", "device").collect().rows() if devices else []
    holders = [*listed, *((UNNAMED + device, device) for device in devices)]
    return [(who, device, TIMER, 0) for who, device in holders if device in devices]

"""The logging styles that a study's sources stated, as opposed to those that mdf infers."""

from typing import TYPE_CHECKING

import polars as pl

from mdf.study.provenance import PROVENANCE, SOURCE, SourceSets
from mdf.study.sources import CONTEXTKIT, UNNAMED, from_rows
from mdf.study.styles import TIMER

if TYPE_CHECKING:
    from mdf.study.study import Study

COLUMNS = pl.Schema({"participant": pl.String(), "device": pl.String(), SOURCE: PROVENANCE[SOURCE]})


def stated_styles(study: "Study", table: str, rows: pl.LazyFrame) -> pl.DataFrame:
    """For each participant and device, the style that the latest source of its `rows` stated, if any did."""
    uploads = study.stored("uploads").collect()
    stated: list[tuple[str, str | None, str, int]] = []
    if study.schema(table).period:
        stated += _of_contextkit(study, uploads)
    # A release has no sources, and keeps the style of each participant whose phones all had the same.
    released = study.manifest.release.get("styles", {}).get(table, {})
    stated += [(participant, None, style, 0) for participant, style in released.items()]
    sources = from_rows(uploads.filter(pl.col("details").str.contains('"styles"', literal=True)))
    if by_number := {source.number: source for source in sources if table in source.styles}:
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
    people = set(study.participants)
    return [(who, device, TIMER, 0) for who, device in holders if device in devices and who in people]

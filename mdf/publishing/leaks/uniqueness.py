"""How many participants can be told from all the others by a little outside knowledge.

The method for apps and places is the unicity of de Montjoye et al. (2013).
"""

from collections import Counter
from functools import lru_cache
from itertools import accumulate
from operator import and_

import numpy as np
import polars as pl

from mdf._utils.units import HOUR_MS
from mdf.schema import TABLES
from mdf.schema.online import is_outsider
from mdf.study.reader import StudyReader

KNOWN = (1, 2, 3, 4)  # how many of a person's apps or place-times someone knows
DRAWS = 50  # for each person
CELL_DEGREES = 0.002  # about 200 m
# Ties that someone could know of. The combined graph will not do: likeness of apps joins nearly everyone.
TIES = {
    **dict.fromkeys(("contacts", "calls", "sms", "reactions", "dgb_events"), pl.lit(True)),
    "friendships": pl.col("friends").fill_null(True),
    "edges": pl.col("label").fill_null(1) == 1,
}


def uniqueness(study: StudyReader, seed: int = 0) -> dict[str, dict[str, float]]:
    """Per kind of knowledge: the `participants` with such data, and the share of them that it singles out."""
    found = {
        "apps": _unicity(_apps(study), seed),
        "place_times": _unicity(_place_times(study), seed),
        "graph": _graph_positions(study),
    }
    return {kind: shares for kind, shares in found.items() if shares}


def _unicity(held: pl.DataFrame, seed: int) -> dict[str, float]:
    """The chance that so many of a person's items, drawn at random, fit nobody else."""
    if held.is_empty():
        return {}
    rows = held.select(pl.col("participant", "item").rank("dense") - 1).unique().sort("participant", "item")
    people = rows.group_by("participant", maintain_order=True).agg("item")["item"]
    by_item = rows.sort("item")
    owners, edges = by_item["participant"].to_numpy(), np.r_[0, np.bincount(by_item["item"]).cumsum()]

    @lru_cache(10_000)
    def holders(item: int) -> int:
        """The participants who have an item, as a bit each."""
        has = np.zeros(len(people), bool)
        has[owners[edges[item] : edges[item + 1]]] = True
        return int.from_bytes(np.packbits(has).tobytes())

    random, unique = np.random.default_rng(seed), Counter[int]()
    for items in map(np.asarray, people):
        for _ in range(DRAWS):
            drawn = random.choice(items, min(len(items), max(KNOWN)), replace=False).tolist()
            fitting = list(accumulate(map(holders, drawn), and_))
            unique.update(known for known in KNOWN if fitting[:known][-1].bit_count() == 1)
    return {"participants": len(people)} | {
        str(known): unique[known] / DRAWS / len(people) for known in KNOWN
    }


def _apps(study: StudyReader) -> pl.DataFrame:
    tables = ("app_events", "installed_apps", "app_usage", "app_samples")
    own = [study.table(name).select("participant", item="app").unique().drop_nulls() for name in tables]
    return pl.concat(own).collect(engine="streaming")


def _place_times(study: StudyReader) -> pl.DataFrame:
    """Hours at a grid cell or, with no coordinates, at a kind of place."""
    cell = (pl.col("latitude", "longitude") // CELL_DEGREES).cast(pl.Int64)
    hour = pl.col("time").dt.epoch("ms") // HOUR_MS
    fixes = (
        study.table("location")
        .drop_nulls("latitude")
        .select("participant", item=pl.struct(cell, hour).hash())
    )
    if not (visits := fixes.unique().collect(engine="streaming")).is_empty():
        return visits
    first, last = (pl.col(name).dt.epoch("ms") // HOUR_MS for name in ("start", "end"))
    kinds = study.table("places").select("participant", "place", "type", "label")
    return (
        study.table("stays")
        .join(kinds, on=["participant", "place"], how="left")
        .select("participant", "type", "label", hour=pl.int_ranges(first, last + 1))
        .explode("hour")
        .select("participant", item=pl.struct("type", "label", "hour").hash())
        .collect()
    )


def _graph_positions(study: StudyReader) -> dict[str, float]:
    """The share whose degree, or whose neighbours' degrees, nobody else has (Hay et al., 2008)."""
    pairs = pl.concat(
        study.table(name).filter(is_tie).select("participant", "other").unique()
        for name, is_tie in TIES.items()
        if name in TABLES or name in study.tables
    ).filter(pl.col("participant") != pl.col("other"), ~is_outsider(pl.col("other")))
    ties = pl.concat([pairs, pairs.select(participant="other", other="participant")]).unique().collect()
    if ties.is_empty():
        return {}
    positions = (
        ties.with_columns(theirs=pl.len().over("other"))
        .group_by("participant")
        .agg(degree=pl.len(), neighbour_degrees=pl.col("theirs").sort())
    )
    shares = positions.select(pl.exclude("participant").is_unique().mean()).row(0, named=True)
    return {"participants": positions.height} | shares

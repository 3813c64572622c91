"""Reading the relation to predict from a study."""

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf._utils.options import known
from mdf.graphs.sources import IS_TIE, UNORDERED
from mdf.study.clock import Clock
from mdf.study.study import Study
from mdf.tasks.links.known import MEETING_SECONDS, TICK_SECONDS, Known, Records
from mdf.tasks.links.layers import Layers
from mdf.tasks.links.options import Options
from mdf.tasks.links.pairs import numbered

# What can be predicted, and the tables that hold it. By default it is the first that a study has.
RELATIONS = {
    "contacts": ("contacts",),
    "edges": ("edges",),
    "calls": ("calls", "sms"),
    "friendships": ("friendships",),
}


def read_links(study: Study, options: Options) -> tuple[Known, list[str]]:
    """The relation asked for, or with "auto" the first that the study has; and notes on it."""
    asked = known("kind of links", options.links, ["auto", *RELATIONS])
    wanted = list(RELATIONS) if asked == "auto" else [asked]
    relation = next((name for name in wanted if _has_pairs(study, name)), None)
    if relation is None:
        kinds = " or ".join(filter(None, [", ".join(wanted[:-1]), wanted[-1]]))
        raise MdfError(
            f"{study.path} has no {kinds} between participants. Contacts need each phone's "
            "Bluetooth address, from its hardware log or the roster. Or add a graph with `mdf import edges`."
        )
    notes = ["Links are calls and messages between participants."] if relation == "calls" else []
    clock = study.clock()
    if relation in ("contacts", "calls"):
        rows = _events(study, RELATIONS[relation])
        if clock.zone is None:
            placed = () if clock.intervals is None else clock.intervals["participant"]
            if {*rows["participant"].unique()} - {*placed}:
                notes.append("The study has no time zone, so days run from midnight UTC.")
            clock = Clock("UTC", clock.intervals)
        rows = rows.with_columns(day=clock.local(rows).dt.date().to_physical())
    else:
        rows = _ties(study, relation)

    people = pl.concat([rows["participant"].unique(), rows["other"].unique()]).unique().sort()
    position = (rows[end].cast(pl.Enum(people)).to_physical().to_numpy() for end in UNORDERED)
    rows = rows.drop(*UNORDERED).with_columns(pair=numbered(*position))
    layers = Layers(study, relation, people, clock, options.leave_out)
    if options.graph == "combined":
        layers.require_affinity()
    if "time" in rows:
        return _dated(people, layers, rows), notes
    linked = rows.filter("linked").sort("pair")
    if linked.is_empty():
        raise MdfError(f"No pair in the table {relation!r} of {study.path} is linked. Check its labels.")
    strangers = None
    if linked.height < rows.height:
        strangers = np.sort(rows.filter(~pl.col("linked"))["pair"].to_numpy())
        notes.append(f"Non-edges are drawn from the {len(strangers):,} pairs that are listed as such.")
    pair, amount = linked["pair"].to_numpy(), linked["amount"].to_numpy()
    return Known(people, layers, Records(pair, np.zeros_like(pair), amount), strangers=strangers), notes


def _dated(people: pl.Series, layers: Layers, rows: pl.DataFrame) -> Known:
    def records(frame: pl.DataFrame, value: str) -> Records:
        return Records(*(frame[name].to_numpy() for name in ("pair", "day", value)))

    second = pl.col("time").dt.epoch("s")
    daily = (
        rows.group_by("day", "pair")
        .agg(pl.col("amount").sum().cast(pl.Float64), meetings=(second // MEETING_SECONDS).n_unique())
        .sort("day", "pair")
    )
    ticks = rows.select("pair", "day", tick=second // TICK_SECONDS).sort("day", "tick", "pair")
    amounts, meetings = records(daily, "amount"), records(daily, "meetings")
    return Known(people, layers, amounts, meetings, records(ticks, "tick"), is_dated=True)


def _has_pairs(study: Study, relation: str) -> bool:
    found = (study.table(name).filter(IS_TIE).select("other").head(1) for name in RELATIONS[relation])
    return any(rows.collect().height for rows in found)


def _events(study: Study, tables: tuple[str, ...]) -> pl.DataFrame:
    """Counts per pair and tick, from whichever side they were logged."""
    pieces = [
        pl.concat(study.table(name, batch).select("participant", "other", "time") for name in tables)
        .filter(IS_TIE)
        .with_columns(pl.col("time").dt.truncate(f"{TICK_SECONDS}s"), **UNORDERED)
        .group_by("time", *UNORDERED)
        .agg(amount=pl.len())
        .collect()
        for batch in study.batches(*tables)
    ]
    return pl.concat(pieces).group_by("time", *UNORDERED).agg(pl.col("amount").sum())


def _ties(study: Study, table: str) -> pl.DataFrame:
    """Each pair once, `linked` if any of its rows says so. A row of weight 0 with no label is a non-edge."""
    if table == "edges":
        linked = pl.coalesce(pl.col("label") == 1, pl.col("weight") > 0, True)
        weight = pl.col("weight").filter("linked", pl.col("weight") > 0).max()
    else:
        linked, weight = pl.col("friends").fill_null(True), pl.lit(1.0)
    rows = study.table(table).filter(IS_TIE).with_columns(linked=linked, **UNORDERED)
    ties = rows.group_by(*UNORDERED).agg(pl.col("linked").any(), amount=weight)
    # An edge of unknown weight counts as the weakest.
    return ties.with_columns(pl.col("amount").fill_null(pl.col("amount").min()).fill_null(1.0)).collect()

"""Reading the relation to predict from a study."""

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf.graphs.window import IS_TIE, UNORDERED
from mdf.study.clock import Clock
from mdf.study.study import Study
from mdf.tasks.links.data.graph import MEETING_SECONDS, TICK_SECONDS, PairRecords, StudyLinks
from mdf.tasks.links.data.layers import Layers
from mdf.tasks.links.data.pairs import pair_numbers
from mdf.tasks.links.options import Options

# What can be predicted, and the tables that hold it. By default it is the first that a study has.
RELATIONS = {
    "contacts": ("contacts",),
    "edges": ("edges",),
    "calls": ("calls", "sms"),
    "friendships": ("friendships",),
}


def read_links(study: Study, options: Options) -> tuple[StudyLinks, list[str]]:
    """The relation that the option `links` asks for, and notes on it."""
    relation = _chosen_relation(study, options.links)
    notes = ["Links are calls and messages between participants."] if relation == "calls" else []
    clock, is_dated = study.clock(), relation in ("contacts", "calls")
    if is_dated:
        rows = _events(study, RELATIONS[relation])
        if clock.zone is None:
            with_own_zone = () if clock.intervals is None else clock.intervals["participant"]
            if set(rows["participant"].unique()) - set(with_own_zone):
                notes.append("The study has no time zone, so days run from midnight UTC.")
            clock = Clock("UTC", clock.intervals)
        rows = rows.with_columns(day=clock.local(rows).dt.date().to_physical())
    else:
        rows = _ties(study, relation)

    people = pl.concat([rows["participant"].unique(), rows["other"].unique()]).unique().sort()
    positions = (rows[end].cast(pl.Enum(people)).to_physical().to_numpy() for end in UNORDERED)
    rows = rows.drop(*UNORDERED).with_columns(pair=pair_numbers(*positions))
    layers = Layers(study, relation, people, clock, options.leave_out)
    if options.graph == "combined":
        layers.require_affinity()
    links = _dated(people, layers, rows) if is_dated else _undated(people, layers, rows)
    if not len(links.amounts.pair):
        raise MdfError(f"No pair in the table {relation!r} of {study.path} is linked. Check its labels.")
    if links.listed_non_edges is not None:
        count = len(links.listed_non_edges)
        notes.append(f"Non-edges are drawn from the {count:,} pairs that are listed as such.")
    return links, notes


def _chosen_relation(study: Study, asked: str) -> str:
    wanted = list(RELATIONS) if asked == "auto" else [asked]
    for relation in wanted:
        if _has_pairs(study, relation):
            return relation
    kinds = f"{', '.join(wanted[:-1])} or {wanted[-1]}" if asked == "auto" else asked
    raise MdfError(
        f"{study.path} has no {kinds} between participants. Contacts need each phone's "
        "Bluetooth address, from its hardware log or the roster. Or add a graph with `mdf import edges`."
    )


def _undated(people: pl.Series, layers: Layers, rows: pl.DataFrame) -> StudyLinks:
    linked, unlinked = rows.filter("linked").sort("pair"), rows.filter(~pl.col("linked"))
    pairs = linked["pair"].to_numpy()
    amounts = PairRecords(pairs, np.zeros_like(pairs), linked["amount"].to_numpy())
    non_edges = np.sort(unlinked["pair"].to_numpy()) if unlinked.height else None
    return StudyLinks(people, layers, amounts, listed_non_edges=non_edges)


def _dated(people: pl.Series, layers: Layers, rows: pl.DataFrame) -> StudyLinks:
    """Totals by day keep a long history quick to sum up."""

    def records(frame: pl.DataFrame, value: str) -> PairRecords:
        return PairRecords(*(frame[name].to_numpy() for name in ("pair", "day", value)))

    second = pl.col("time").dt.epoch("s")
    daily = (
        rows.group_by("day", "pair")
        .agg(pl.col("amount").sum().cast(pl.Float64), meetings=(second // MEETING_SECONDS).n_unique())
        .sort("day", "pair")
    )
    ticks = rows.select("pair", "day", tick=second // TICK_SECONDS).sort("day", "tick", "pair")
    amounts, meetings = records(daily, "amount"), records(daily, "meetings")
    return StudyLinks(people, layers, amounts, meetings, records(ticks, "tick"), is_dated=True)


def _has_pairs(study: Study, relation: str) -> bool:
    found = (study.table(name).filter(IS_TIE).select("other").head(1) for name in RELATIONS[relation])
    return any(rows.collect().height for rows in found)


def _events(study: Study, tables: tuple[str, ...]) -> pl.DataFrame:
    """Counts per pair and tick, from whichever side they were logged."""
    batches = [
        pl.concat(study.table(name, batch).select("participant", "other", "time") for name in tables)
        .filter(IS_TIE)
        .with_columns(pl.col("time").dt.truncate(f"{TICK_SECONDS}s"), **UNORDERED)
        .group_by("time", *UNORDERED)
        .agg(amount=pl.len())
        .collect()
        for batch in study.batches(*tables)
    ]
    return pl.concat(batches).group_by("time", *UNORDERED).agg(pl.col("amount").sum())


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

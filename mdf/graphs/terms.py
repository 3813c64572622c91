"""Equations 1 to 3 of the MyDigitalFootprint paper: the five terms of a pair, and its weight."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError, unknown
from mdf._utils.names import Names, names_in
from mdf.graphs.sources import IS_TIE, PAIR, UNORDERED, Frame, Moment, Source, View
from mdf.study.identities import SCANS

AFFINITY = ("interactions", "calls", "friendship", "preferences")
TERMS = ("physical", *AFFINITY)
TOP_APPS = 10
MOST_APP_USERS = 3_000  # nearly every pair shares an app, so their number grows with the square


@dataclass(frozen=True, eq=False)
class _Layer:
    """One term. A pair not in `values` has 0 if its people are `observed`, else it is unknown."""

    values: pl.DataFrame  # participant, other, value
    observed: pl.Series
    needs_both: bool = False

    def of(self, pairs: pl.DataFrame) -> pl.Series:
        ends = pl.col(PAIR).is_in(self.observed.implode())
        is_known = pl.all_horizontal(ends) if self.needs_both else pl.any_horizontal(ends)
        found = pairs.select(**UNORDERED).join(self.values, on=PAIR, how="left", maintain_order="left")
        return found.select(pl.coalesce("value", pl.when(is_known).then(0.0))).to_series()


def pair_terms(
    source: Source,
    *,
    start: Moment = None,
    end: Moment = None,
    pairs: "Frame | None" = None,
    terms: Names = TERMS,
    min_rssi: float | None = None,
    top_apps: int = TOP_APPS,
    timezone: str | None = None,
) -> pl.DataFrame:
    """`participant`, `other` and the five inputs of the paper's network, from `start` until before `end`.

    `physical`, `interactions` and `calls` are frequencies by equation 2, `friendship` is 1 or 0, and
    `preferences` is the Jaccard index of each one's `top_apps` most-used apps. A term with no data in the
    window has no column, and one that is unknown for a pair is null. Nothing from `end` on is used.

    The rows are `pairs` (participant, other) as given, or else every pair that some layer lists, once.
    """
    asked = None if pairs is None else _as_pairs(pairs)
    return Terms(View(source, start, end, timezone), min_rssi, top_apps).of(asked, names_in(terms))


def _as_pairs(frame: Frame) -> pl.DataFrame:
    rows = frame.collect() if isinstance(frame, pl.LazyFrame) else pl.DataFrame(frame)
    if not all(end in rows and not rows[end].has_nulls() for end in PAIR):
        raise MdfError("`pairs` needs the columns `participant` and `other`, with a code in every row.")
    return rows.select(pl.col(PAIR).cast(pl.String))


class Terms:
    """`pair_terms` of an open view. Its tables are read once, however often pairs are asked about."""

    def __init__(self, view: View, min_rssi: float | None = None, top_apps: int = TOP_APPS) -> None:
        if top_apps < 1:
            raise MdfError(f"The number of most-used apps is 1 or more, not {top_apps}.")
        self._view, self._favourites = view, cache(lambda: _favourites(view, top_apps))
        self._layers = {
            "physical": cache(lambda: _physical(view, min_rssi)),
            "interactions": cache(lambda: _exchanges(view, "reactions")),
            "calls": cache(lambda: _exchanges(view, "calls")),
            "friendship": cache(lambda: _friendship(view)),
        }

    def of(self, pairs: pl.DataFrame | None, terms: Collection[str]) -> pl.DataFrame:
        if strange := sorted(set(terms) - set(TERMS)):
            raise unknown("term", strange[0], TERMS)
        layers = {term: layer for term in TERMS if term in terms and (layer := self._layer(term, pairs))}
        if pairs is None:
            listed = [pl.Schema(dict.fromkeys(PAIR, pl.String)).to_frame()]
            listed += [layer.values.select(PAIR) for layer in layers.values()]
            pairs = pl.concat(listed).unique().sort(PAIR)
        return pairs.with_columns(layer.of(pairs).alias(term) for term, layer in layers.items())

    def _layer(self, term: str, pairs: pl.DataFrame | None) -> _Layer | None:
        if term in self._layers:
            return self._layers[term]()
        return _preferences(self._view, self._favourites(), pairs) if self._view.study else None


def combined_weight(terms: pl.DataFrame, alpha: float) -> pl.Series:
    """Equation 3 for each row of `pair_terms`: alpha x physical + (1 - alpha) x the mean of the other terms.

    An unknown term is left out of the mean. If one side is wholly unknown, the other is the weight.
    """
    nothing = pl.lit(None, pl.Float64)
    physical = pl.col("physical") if "physical" in terms else nothing
    affinity = pl.mean_horizontal(nothing, *(term for term in AFFINITY if term in terms))
    sides = [side for side, share in ((physical, alpha), (affinity, 1 - alpha)) if share]
    return terms.with_columns(weight=pl.coalesce(alpha * physical + (1 - alpha) * affinity, *sides))["weight"]


def _physical(view: View, min_rssi: float | None) -> _Layer | None:
    """The totals of equation 2 count every device found, whether or not it is a participant's."""
    is_strong = view.is_strong(min_rssi)
    if not view.holds("contacts") and view.holds("edges"):
        return _given_edges(view)
    contacts = view.so_far("contacts").filter(pl.col("other") != pl.col("participant"))
    if contacts.filter(view.has_begun).head(1).collect().is_empty():
        return None
    counts, is_scanned = view.has_begun & is_strong, pl.col("source").is_in(list(SCANS.values()))
    scans = pl.concat([view.so_far(table) for table in SCANS], how="diagonal")
    tallies = [
        scans.select("participant", devices=counts & pl.col("address").is_not_null()),
        contacts.select("participant", scanned=counts & is_scanned, contacts=counts),
    ]
    # Contacts that were made from scans are among the devices already.
    totals = (
        pl.concat([tally.group_by("participant").sum() for tally in tallies], how="diagonal")
        .group_by("participant")
        .sum()
        .select(
            "participant",
            total=pl.max_horizontal("devices", "scanned") + pl.col("contacts") - pl.col("scanned"),
        )
    )
    return _frequencies(contacts.filter(counts), totals.collect(engine="streaming"))


def _exchanges(view: View, table: str) -> _Layer | None:
    """Equation 2 on calls or reactions. Those with outsiders count in the totals."""
    rows = view.events(table).filter(pl.col("other").ne_missing(pl.col("participant")))
    totals = rows.group_by("participant").agg(total=view.has_begun.sum()).collect()
    # With no other party ever named, as when no participant's number is known, zeros would be guesses.
    if not totals["total"].sum() or rows.drop_nulls("other").head(1).collect().is_empty():
        return None
    return _frequencies(rows.filter(view.has_begun), totals)


def _frequencies(events: pl.LazyFrame, totals: pl.DataFrame) -> _Layer:
    """Equation 2: the events between two people, over all the events of both."""
    directed = events.group_by(PAIR).len().collect(engine="streaming").filter(IS_TIE)
    first, second = (
        pl.col(end).replace_strict(totals["participant"], totals["total"], default=0, return_dtype=pl.Float64)
        for end in PAIR
    )
    between = directed.with_columns(**UNORDERED).group_by(PAIR).agg(pl.col("len").sum())
    return _Layer(between.select(*PAIR, value=pl.col("len") / (first + second)), totals["participant"])


def _given_edges(view: View) -> _Layer:
    """A ready-made graph stands in for equation 1. A pair listed twice has the mean of its weights."""
    if view.start or view.end:
        raise MdfError(f"{view.name} has ready-made edges, with no times. Drop the start and the end.")
    rows = view.whole("edges").filter(IS_TIE).collect()
    weight = pl.col("weight").filter(pl.col("label").ne_missing(0))
    value = pl.when(weight.len() > 0).then(weight.mean().fill_null(1.0)).otherwise(0.0)
    nodes = pl.concat([rows["participant"], rows["other"]]).unique()
    return _Layer(rows.with_columns(**UNORDERED).group_by(PAIR).agg(value=value), nodes, needs_both=True)


def _friendship(view: View) -> _Layer | None:
    """Friends if any source says so, from either side."""
    rows = view.whole("friendships").with_columns(pl.col("friends").fill_null(True)).collect()
    listed = rows.filter(IS_TIE).with_columns(**UNORDERED).group_by(PAIR)
    values = listed.agg(value=pl.col("friends").any().cast(pl.Float64))
    # A list of friends alone is taken as whole. One that names non-friends says nothing of unlisted pairs.
    observed = pl.concat([rows["participant"], rows["other"]]).unique()
    return (
        None if values.is_empty() else _Layer(values, observed if rows["friends"].all() else observed.clear())
    )


def _favourites(view: View, top_apps: int) -> pl.DataFrame:
    uses = view.events("app_events").filter(view.has_begun).group_by("participant", "app").len()
    return (
        uses.collect(engine="streaming")
        .cast({"participant": pl.String, "app": pl.String})
        .sort("participant", "len", "app", descending=[False, True, False])
        .filter(pl.int_range(pl.len()).over("participant") < top_apps)
    )


def _preferences(view: View, favourites: pl.DataFrame, pairs: pl.DataFrame | None) -> _Layer | None:
    from scipy.sparse import csr_array  # which a physical graph does without

    users = favourites["participant"].unique().sort()
    if len(users) < 2:
        return None
    numbers = favourites.select(pl.col("participant", "app").rank("dense") - 1)
    likes = csr_array(
        (np.ones(numbers.height), (numbers["participant"].to_numpy(), numbers["app"].to_numpy()))
    )
    if pairs is not None:
        number = pl.col(PAIR).replace_strict(users, pl.int_range(len(users), eager=True), default=None)
        left, right = pairs.select(**UNORDERED).unique().select(number).drop_nulls().to_numpy().T
        shared = likes[left].multiply(likes[right]).sum(axis=1)
    elif len(users) <= MOST_APP_USERS:
        overlaps = np.triu((likes @ likes.T).toarray(), 1)
        left, right = overlaps.nonzero()
        shared = overlaps[left, right]
    else:
        raise MdfError(
            f"{view.name} has app use for {len(users):,} people, and mdf compares all pairs of at most "
            f"{MOST_APP_USERS:,}. Ask for the physical graph, or give `pairs` to pair_terms."
        )
    sizes = likes.sum(axis=1)
    values = {
        "participant": users[left],
        "other": users[right],
        "value": shared / (sizes[left] + sizes[right] - shared),
    }
    return _Layer(pl.DataFrame(values), users, needs_both=True)

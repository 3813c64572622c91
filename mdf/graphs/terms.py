"""How strongly two people are tied: the terms and the weight of equations 1 to 3 in MyDigitalFootprint."""

from collections.abc import Callable, Collection
from copy import copy
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import polars as pl

from mdf._utils.arguments import checks_types
from mdf._utils.errors import MdfError, unknown
from mdf._utils.names import Names, names_in
from mdf.graphs.window import IS_TIE, PAIR, UNORDERED, Moment, StudyOrFrame, WindowedInput
from mdf.inputs import Columns, Frame, is_study, to_polars
from mdf.inputs.frames import as_codes, check_is_frame, renamed
from mdf.study.commands import reads_study
from mdf.study.derived.identities import SCANS

AFFINITY = ("interactions", "calls", "friendship", "preferences")
TERMS = ("physical", *AFFINITY)
TOP_APPS = 10
MOST_APP_USERS = 3_000  # nearly every pair shares an app, so their number grows with the square


@dataclass(frozen=True, eq=False)
class _Layer:
    """One term's values. An unlisted pair has 0 if its people are `observed`, and is otherwise unknown."""

    values: pl.DataFrame  # participant, other, value
    observed: pl.Series
    needs_both: bool = False  # whether both of a pair must be observed, or one will do

    def of(self, pairs: pl.DataFrame) -> pl.Series:
        ends = pl.col(PAIR).is_in(self.observed.implode())
        is_known = pl.all_horizontal(ends) if self.needs_both else pl.any_horizontal(ends)
        found = pairs.select(**UNORDERED).join(self.values, on=PAIR, how="left", maintain_order="left")
        return found.select(pl.coalesce("value", pl.when(is_known).then(0.0))).to_series()


@checks_types
@reads_study("data")
def pair_terms(
    data: StudyOrFrame,
    *,
    columns: Columns = None,
    start: Moment = None,
    end: Moment = None,
    pairs: "Frame | None" = None,
    terms: Names = TERMS,
    min_rssi: float | None = None,
    top_apps: int = TOP_APPS,
    timezone: str | None = None,
) -> pl.DataFrame:
    """How strongly pairs of people are tied, by each of the five terms of the MyDigitalFootprint paper.

    `physical`, `interactions` and `calls` are frequencies by the paper's equation 2, `friendship` is 1 or 0,
    and `preferences` is the Jaccard index of the two people's most-used apps. Nothing from `end` on is used.

    Args:
        data: A study, or a frame of sightings (`participant`, `time`, `other`, and optionally `rssi`) or of
            ready-made edges (`participant`, `other`, and optionally `weight`).
        columns: The frames' names for those columns, as in `{"participant": "a", "other": "b"}`.
        start: The first moment that counts, as a date, a datetime or ISO 8601 text.
        end: The first moment that no longer counts.
        min_rssi: Count only sightings that are at least this strong, in dBm.
        pairs: A frame of `participant` and `other` with the pairs to describe. By default they are all that
            some term lists, each once.
        terms: The terms to compute.
        top_apps: How many apps count as a person's most used.
        timezone: The zone of times that have none. By default it is the study's or the frame's own.

    Returns:
        `participant`, `other`, and a column for each term that has data in the window. A term that is unknown
        for a pair is null.

    Example:
        >>> import polars as pl
        >>> edges = pl.DataFrame({"participant": [1, 2], "other": [2, 3], "weight": [0.5, 0.25]})
        >>> mdf.graphs.pair_terms(edges).rows()
        [(1, 2, 0.5), (2, 3, 0.25)]
    """
    if pairs is None:
        window = WindowedInput(data, start, end, timezone, columns)
        return window.restore_pairs(Terms(window, min_rssi, top_apps).of(None, names_in(terms)))
    # With a study, `columns` can only be about the pairs. Beside a frame, those may have mdf's own names.
    if is_study(data):
        given, columns = to_polars(pairs, PAIR, columns, argument="pairs"), None
    else:
        check_is_frame(pairs, "pairs")
        given = renamed(pairs, PAIR, columns)
    if not all(side in given and not given[side].has_nulls() for side in PAIR):
        raise MdfError("`pairs` needs the columns `participant` and `other`, with a code in every row.")
    window = WindowedInput(data, start, end, timezone, columns)
    asked = pl.DataFrame([as_codes(given[side]) for side in PAIR])
    return Terms(window, min_rssi, top_apps).of(asked, names_in(terms)).with_columns(given.select(PAIR))


class Terms:
    """The terms in one window of time. Its tables are read once, however often pairs are asked about."""

    def __init__(
        self, window: WindowedInput, min_rssi: float | None = None, top_apps: int = TOP_APPS
    ) -> None:
        if top_apps < 1:
            raise MdfError(f"The number of most-used apps is 1 or more, not {top_apps}.")
        self._name = window.name
        self._favourites: Callable[[], pl.DataFrame | None] = cache(
            lambda: _favourites(window, top_apps) if window.study else None
        )
        self._layers: dict[str, Callable[[], _Layer | None]] = {
            "physical": cache(lambda: _physical(window, min_rssi)),
            "interactions": cache(lambda: _exchanges(window, "reactions")),
            "calls": cache(lambda: _exchanges(window, "calls")),
            "friendship": cache(lambda: _friendship(window)),
        }

    def of(self, pairs: pl.DataFrame | None, terms: Collection[str]) -> pl.DataFrame:
        """`pairs`, or else all that are listed, with a column for each of the `terms` that has data."""
        if strange := sorted(set(terms) - set(TERMS)):
            raise unknown("term", strange[0], TERMS)
        layers = {term: layer for term in TERMS if term in terms and (layer := self._layer(term, pairs))}
        if pairs is None:
            listed = [pl.Schema(dict.fromkeys(PAIR, pl.String)).to_frame()]
            listed += [layer.values.select(PAIR) for layer in layers.values()]
            pairs = pl.concat(listed).unique().sort(PAIR)
        return pairs.with_columns(layer.of(pairs).alias(term) for term, layer in layers.items())

    def detached(self, terms: Collection[str]) -> "Terms":
        """A copy with the values of these `terms` alone, and no way back to the tables that gave them."""
        values = {term: read() for term, read in self._layers.items() if term in terms}
        favourites = self._favourites() if "preferences" in terms else None
        detached = copy(self)
        detached._layers = {term: partial(values.get, term) for term in self._layers}
        detached._favourites = lambda: favourites
        return detached

    def _layer(self, term: str, pairs: pl.DataFrame | None) -> _Layer | None:
        if term in self._layers:
            return self._layers[term]()
        favourites = self._favourites()
        return None if favourites is None else _preferences(self._name, favourites, pairs)


@checks_types
def combined_weight(terms: Frame, alpha: float) -> pl.Series:
    """The weight of each pair by equation 3: alpha x physical + (1 - alpha) x the mean of the other terms.

    An unknown term is left out of the mean. If one side is wholly unknown, the other is the weight.

    Args:
        terms: What `pair_terms` returns, as a polars or pandas frame.
        alpha: The physical share of the weight, from 0 to 1.

    Returns:
        The series `weight`, with a value for each row.

    Example:
        >>> import polars as pl
        >>> terms = pl.DataFrame({"physical": [0.5, None], "calls": [1.0, 1.0], "friendship": [1.0, 0.0]})
        >>> mdf.graphs.combined_weight(terms, alpha=0.5).to_list()
        [0.75, 0.5]
    """
    if not 0 <= alpha <= 1:
        raise MdfError(f"alpha is the physical share of a weight, from 0 to 1, and cannot be {alpha:g}.")
    terms = to_polars(terms, TERMS, argument="terms")
    nothing = pl.lit(None, pl.Float64)
    physical = pl.col("physical") if "physical" in terms else nothing
    affinity = pl.mean_horizontal(nothing, *(term for term in AFFINITY if term in terms))
    sides = [side for side, share in ((physical, alpha), (affinity, 1 - alpha)) if share]
    return terms.with_columns(weight=pl.coalesce(alpha * physical + (1 - alpha) * affinity, *sides))["weight"]


def _physical(window: WindowedInput, min_rssi: float | None) -> _Layer | None:
    """Equation 2 on sightings. Its totals count every device found, whether or not it is a participant's."""
    is_strong = window.is_strong(min_rssi)
    if not window.has_rows("contacts") and window.has_rows("edges"):
        return _given_edges(window)
    contacts = window.so_far("contacts").filter(pl.col("other") != pl.col("participant"))
    if contacts.filter(window.has_begun).head(1).collect().is_empty():
        return None
    is_counted, is_scanned = window.has_begun & is_strong, pl.col("source").is_in(list(SCANS.values()))
    scans = pl.concat([window.so_far(table) for table in SCANS], how="diagonal")
    tallies = [
        scans.select("participant", devices=is_counted & pl.col("address").is_not_null()),
        contacts.select("participant", scanned=is_counted & is_scanned, contacts=is_counted),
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
    return _frequencies(contacts.filter(is_counted), totals.collect(engine="streaming"))


def _exchanges(window: WindowedInput, table: str) -> _Layer | None:
    """Equation 2 on calls or reactions. Those with outsiders count in the totals."""
    rows = window.events(table).filter(pl.col("other").ne_missing(pl.col("participant")))
    totals = rows.group_by("participant").agg(total=window.has_begun.sum()).collect()
    # With no other party ever named, as when no participant's number is known, zeros would be guesses.
    if not totals["total"].sum() or rows.drop_nulls("other").head(1).collect().is_empty():
        return None
    return _frequencies(rows.filter(window.has_begun), totals)


def _frequencies(events: pl.LazyFrame, totals: pl.DataFrame) -> _Layer:
    """Equation 2: the events between two people, over all the events of both."""
    directed = events.group_by(PAIR).len().collect(engine="streaming").filter(IS_TIE)
    first, second = (
        pl.col(end).replace_strict(totals["participant"], totals["total"], default=0, return_dtype=pl.Float64)
        for end in PAIR
    )
    between = directed.with_columns(**UNORDERED).group_by(PAIR).agg(pl.col("len").sum())
    return _Layer(between.select(*PAIR, value=pl.col("len") / (first + second)), totals["participant"])


def _given_edges(window: WindowedInput) -> _Layer:
    """A ready-made graph stands in for equation 1. A pair listed twice has the mean of its weights."""
    if window.start or window.end:
        raise MdfError(f"{window.name} has ready-made edges, with no times. Drop the start and the end.")
    rows = window.source.table("edges").filter(IS_TIE).collect()
    weight = pl.col("weight").filter(pl.col("label").ne_missing(0))
    value = pl.when(weight.len() > 0).then(weight.mean().fill_null(1.0)).otherwise(0.0)
    nodes = pl.concat([rows["participant"], rows["other"]]).unique()
    return _Layer(rows.with_columns(**UNORDERED).group_by(PAIR).agg(value=value), nodes, needs_both=True)


def _friendship(window: WindowedInput) -> _Layer | None:
    """Friends if any source says so, from either side."""
    rows = window.source.table("friendships").with_columns(pl.col("friends").fill_null(True)).collect()
    listed = rows.filter(IS_TIE).with_columns(**UNORDERED).group_by(PAIR)
    values = listed.agg(value=pl.col("friends").any().cast(pl.Float64))
    # A list of friends alone is taken as whole. One that names non-friends says nothing of unlisted pairs.
    observed = pl.concat([rows["participant"], rows["other"]]).unique()
    if not rows["friends"].all():
        observed = observed.clear()
    return None if values.is_empty() else _Layer(values, observed)


def _favourites(window: WindowedInput, top_apps: int) -> pl.DataFrame:
    """Each participant's most-used apps in the window."""
    uses = window.events("app_events").filter(window.has_begun).group_by("participant", "app").len()
    return (
        uses.collect(engine="streaming")
        .cast({"participant": pl.String, "app": pl.String})
        .sort("participant", "len", "app", descending=[False, True, False])
        .filter(pl.int_range(pl.len()).over("participant") < top_apps)
    )


def _preferences(name: str, favourites: pl.DataFrame, pairs: pl.DataFrame | None) -> _Layer | None:
    """The Jaccard index of two people's favourite apps, for `pairs` or else for all who share one."""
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
            f"{name} has app use for {len(users):,} people, and mdf compares all pairs of at most "
            f"{MOST_APP_USERS:,}. Ask for the physical graph, or give `pairs` to pair_terms."
        )
    sizes = likes.sum(axis=1)
    values = {
        "participant": users[left],
        "other": users[right],
        "value": shared / (sizes[left] + sizes[right] - shared),
    }
    return _Layer(pl.DataFrame(values), users, needs_both=True)

"""The other layers of a study's social graph, such as groups, friendships and calls, as features of pairs."""

from collections.abc import Callable, Collection, Iterable, Iterator
from copy import deepcopy
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from mdf._utils.batching import batch_slices
from mdf._utils.errors import MdfError
from mdf._utils.options import known
from mdf.graphs.adjacency import from_pairs
from mdf.graphs.terms import Terms
from mdf.graphs.window import IS_TIE, PAIR, WindowedInput
from mdf.study.clock import Clock
from mdf.study.derived.identities import SCANS
from mdf.study.study import Study
from mdf.tasks.links.data.pairs import ends

LAYER_TABLES = {
    "groups": "participants",
    "friendships": "friendships",
    "pages": "page_likes",
    "reactions": "reactions",
    "calls": "calls",
    "apps": "app_events",
}
# The layers that give a term of the paper's equation 3, and the name of that term.
TERM_OF = {"reactions": "interactions", "calls": "calls", "friendships": "friendship", "apps": "preferences"}
UNDATED = ("groups", "friendships", "pages")
PAIRS_PER_BATCH = 20_000  # each pair brings the pages of two people
DETACHED_DAYS = 32  # whose terms are kept; a training set and the days that follow it use about this many


class LayerFeatures:
    """What the layers in `names` say of pairs. The predicted `relation` is never one of them.

    Methods that take `before` use only what happened before that day, or everything if it is None.
    """

    relation: str
    people: pl.Series
    names: list[str]
    _terms_before: Callable[[int | None], Terms]
    # `Layers` reads these three from its study, and `DetachedLayers` copies them.
    _groups: Any
    _friendships: Any
    _pages: Any

    def affinity(self, pairs: np.ndarray, before: int | None) -> pl.DataFrame:
        """The terms of equation 3's affinity that have data."""
        return self.terms(pairs, before, [TERM_OF[name] for name in self.names if name in TERM_OF])

    def terms(self, pairs: np.ndarray, before: int | None, terms: list[str]) -> pl.DataFrame:
        """A column for each of these `terms` that has data."""
        if not terms:
            return pl.DataFrame()
        lower, higher = ends(pairs)
        named = pl.DataFrame({"participant": self.people.gather(lower), "other": self.people.gather(higher)})
        return self._terms_before(before).of(named, terms).drop(PAIR)

    def features(self, pairs: np.ndarray, before: int | None) -> Iterator[tuple[str, np.ndarray]]:
        """The name and values of each feature that the layers give. NaN stands for unknown."""
        lower, higher = ends(pairs)
        if "groups" in self.names:
            difference = self._groups[lower] - self._groups[higher]
            yield "same_group", np.where(np.isnan(difference), np.nan, difference == 0)
        if "friendships" in self.names:
            from mdf.graphs.heuristics import HEURISTICS  # here, since making splits needs no numba

            friends, listed = self._friendships
            yield "friends", np.where(listed[lower, higher] > 0, friends[lower, higher], np.nan)
            yield "mutual_friends", HEURISTICS["cn"](friends, lower, higher)
        if "pages" in self.names:
            yield "shared_pages", self._shared_pages(lower, higher)
        dated = [TERM_OF[name] for name in self.names if name not in UNDATED]
        for term in self.terms(pairs, before, dated):
            yield term.name, term.to_numpy()

    def _shared_pages(self, lower: np.ndarray, higher: np.ndarray) -> np.ndarray:
        """The Jaccard index, where both follow some page."""
        batches = batch_slices(len(lower), PAIRS_PER_BATCH)
        both = (self._pages[lower[batch]].multiply(self._pages[higher[batch]]) for batch in batches)
        shared = np.concatenate([pages.sum(axis=1) for pages in both])
        followed = np.diff(self._pages.indptr)
        followed = np.where(followed > 0, followed, np.nan)
        return shared / (followed[lower] + followed[higher] - shared)


class DetachedLayers(LayerFeatures):
    """A copy of what the layers say before certain days. It holds no study, and nothing from later on."""

    def __init__(self, layers: "Layers", terms: dict[int | None, Terms]) -> None:
        self.relation, self.people, self.names = layers.relation, layers.people.clone(), list(layers.names)
        self._terms_before = terms.__getitem__
        for name in set(UNDATED) & set(self.names):
            setattr(self, f"_{name}", deepcopy(getattr(layers, f"_{name}")))


class Layers(LayerFeatures):
    """The layers of a study that are present and wanted. Each is read when it is first needed."""

    def __init__(
        self, study: Study, relation: str, people: pl.Series, clock: Clock, leave_out: Collection[str]
    ) -> None:
        self.study, self.relation, self.people, self.clock = study, relation, people, clock
        self.left_out = [known("layer", name, LAYER_TABLES) for name in leave_out]
        self._others = [name for name in LAYER_TABLES if name not in (relation, *self.left_out)]
        self.names = [name for name in self._others if LAYER_TABLES[name] in study.tables]
        if "groups" in self.names and np.isnan(self._groups).all():
            self.names.remove("groups")
        self._tables = WindowedInput(study)
        self._terms_before = lru_cache(4)(lambda before: Terms(self._window(before)))
        self._detached_terms = lru_cache(DETACHED_DAYS)(self._detach_terms)

    def notes(self, is_forecast: bool) -> list[str]:
        """A note on which layers are used, and why the others are not."""
        absent = [name for name in self._others if name not in self.names]
        lists = {"Other layers": self.names, "Left out as asked": self.left_out, "Not in the study": absent}
        if is_forecast:
            lists["Undated, and taken as known from the first day"] = [n for n in self.names if n in UNDATED]
        return [" ".join(f"{title}: {', '.join(names)}." for title, names in lists.items() if names)]

    def require_affinity(self) -> None:
        """Refuse the combined graph if there is nothing to combine the physical one with."""
        if not TERM_OF.keys() & {*self.names}:
            raise MdfError(
                f"The combined graph needs one of the layers {', '.join(TERM_OF)}, and {self.study.path} "
                "gives none. Import one, or drop the option graph."
            )

    def detached(self, days: Iterable[int | None], with_physical: bool) -> DetachedLayers:
        """A copy that answers for these values of `before`, with or without the term `physical`."""
        return DetachedLayers(self, {day: self._detached_terms(day, with_physical) for day in days})

    def summaries(self) -> Iterator[np.ndarray | pl.DataFrame | str]:
        """Small values that change with the layers' data, and not with the study's key or order of rows."""
        yield ",".join([self.relation, *self.names])
        if "groups" in self.names:
            yield self._groups
        if "friendships" in self.names:
            for matrix in self._friendships:
                listed = matrix.tocoo()
                yield pl.DataFrame([listed.row, listed.col, listed.data], orient="col").sort(pl.all())
        if "pages" in self.names:
            yield (self._pages @ (self._pages.T @ np.arange(1, len(self.people) + 1))).astype(np.int64)
        dated = [LAYER_TABLES[name] for name in self.names if name not in UNDATED]
        scans = [table for table in SCANS if table in self.study.tables and self.relation == "contacts"]
        for table in (*dated, *scans):
            names = self.study.schema(table).names
            people = [name for name in PAIR if name in names]
            position = pl.col(people).cast(pl.Enum(self.people), strict=False).to_physical()
            tallies = {"rows": pl.len(), "seconds": pl.col("time").dt.epoch("s").sum()}
            if table == "app_events":
                tallies["apps"] = pl.col("app").n_unique()
            yield self.study.table(table).group_by(position).agg(**tallies).sort(people).collect()

    def _window(self, before: int | None) -> WindowedInput:
        return self._tables if before is None else self._tables.until(self._midnight(before))

    def _detach_terms(self, before: int | None, with_physical: bool) -> Terms:
        names = [TERM_OF[name] for name in self.names if name in TERM_OF]
        if with_physical and self.relation == "contacts":
            names.append("physical")
        return Terms(self._window(before)).detached(names)

    def _midnight(self, day: int) -> datetime:
        """When the day begins for the first of the participants."""
        midnights = self.people.to_frame("participant").with_columns(
            wall=pl.lit(day).cast(pl.Date).cast(pl.Datetime("ms"))
        )
        return self.clock.utc(midnights, "wall").sort()[0]

    def _numbered(self, table: str, *columns: str) -> pl.DataFrame:
        """The rows about `people`, with their positions in place of the codes in these columns."""
        rows = self.study.table(table)
        if "other" in columns:
            rows = rows.filter(IS_TIE)
        position = pl.col(*columns).cast(pl.Enum(self.people), strict=False).to_physical().cast(pl.Int64)
        return rows.with_columns(position).drop_nulls(columns).collect()

    @cached_property
    def _groups(self) -> np.ndarray:
        """The number of each person's group, or NaN."""
        rows = self._numbered("participants", "participant").drop_nulls("group")
        groups = np.full(len(self.people), np.nan)
        groups[rows["participant"].to_numpy()] = rows["group"].rank("dense").to_numpy()
        return groups

    @cached_property
    def _friendships(self) -> tuple[csr_array, csr_array]:
        """How many rows call each pair friends, and how many list it at all."""
        rows = self._numbered("friendships", *PAIR)
        first, second = rows.select(PAIR).to_numpy().T
        friends, size = rows["friends"].fill_null(True).to_numpy(), len(self.people)
        return from_pairs(size, first, second, friends), from_pairs(size, first, second)

    @cached_property
    def _pages(self) -> csr_array:
        """A row per person and a column per page, with 1 where they follow it."""
        rows = self._numbered("page_likes", "participant").unique(["participant", "page"])
        cells = rows["participant"].to_numpy(), rows["page"].rank("dense").to_numpy()
        return csr_array((np.ones(rows.height), cells), shape=(len(self.people), rows.height + 1))

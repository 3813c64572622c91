"""What a study knows of a pair beside the relation that is predicted."""

from collections.abc import Collection, Iterator
from datetime import datetime
from functools import cached_property, lru_cache

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from mdf._utils.errors import MdfError
from mdf._utils.options import known
from mdf.graphs.adjacency import from_pairs
from mdf.graphs.heuristics import HEURISTICS
from mdf.graphs.sources import IS_TIE, PAIR, View
from mdf.graphs.terms import Terms
from mdf.study.clock import Clock
from mdf.study.study import Study
from mdf.tasks.links.pairs import ends

LAYER_TABLES = {
    "groups": "participants",
    "friendships": "friendships",
    "pages": "page_likes",
    "reactions": "reactions",
    "calls": "calls",
    "apps": "app_events",
}
TERM_OF = {"reactions": "interactions", "calls": "calls", "friendships": "friendship", "apps": "preferences"}
UNDATED = ("groups", "friendships", "pages")
PAIRS_AT_ONCE = 20_000


class Layers:
    """The layers that are present and wanted. The predicted `relation` is never one of them."""

    def __init__(
        self, study: Study, relation: str, people: pl.Series, clock: Clock, leave_out: Collection[str]
    ) -> None:
        self.study, self.relation, self.people, self.clock = study, relation, people, clock
        self.left_out = [known("layer", name, LAYER_TABLES) for name in leave_out]
        self._others = [name for name in LAYER_TABLES if name not in (relation, *self.left_out)]
        self.names = [name for name in self._others if LAYER_TABLES[name] in study.tables]
        if "groups" in self.names and np.isnan(self._groups).all():
            self.names.remove("groups")
        self._view = View(study)
        self._terms_before = lru_cache(4)(self._open_terms)

    def notes(self, is_forecast: bool) -> list[str]:
        absent = [name for name in self._others if name not in self.names]
        lists = {"Other layers": self.names, "Left out as asked": self.left_out, "Not in the study": absent}
        if is_forecast:
            lists["Undated, and taken as known from the first day"] = [n for n in self.names if n in UNDATED]
        return [" ".join(f"{title}: {', '.join(names)}." for title, names in lists.items() if names)]

    def require_affinity(self) -> None:
        if not TERM_OF.keys() & {*self.names}:
            raise MdfError(
                f"The combined graph needs one of the layers {', '.join(TERM_OF)}, and {self.study.path} "
                "gives none. Import one, or drop the option graph."
            )

    def affinity(self, pairs: np.ndarray, before: int | None) -> pl.DataFrame:
        """The terms of equation 3's affinity that have data before that day, or at any time."""
        return self.terms(pairs, before, [TERM_OF[name] for name in self.names if name in TERM_OF])

    def terms(self, pairs: np.ndarray, before: int | None, terms: list[str]) -> pl.DataFrame:
        if not terms:
            return pl.DataFrame()
        named = pl.DataFrame({end: self.people.gather(at) for end, at in zip(PAIR, ends(pairs), strict=True)})
        return self._terms_before(before).of(named, terms).drop(PAIR)

    def features(self, pairs: np.ndarray, before: int | None) -> Iterator[tuple[str, np.ndarray]]:
        """NaN stands for unknown."""
        lower, higher = ends(pairs)
        if "groups" in self.names:
            yield "same_group", 1 - np.sign(np.abs(self._groups[lower] - self._groups[higher]))
        if "friendships" in self.names:
            friends, listed = self._friendships
            yield "friends", np.where(listed[lower, higher] > 0, friends[lower, higher], np.nan)
            yield "mutual_friends", HEURISTICS["cn"](friends, lower, higher)
        if "pages" in self.names:
            yield "shared_pages", self._shared_pages(lower, higher)
        dated = [TERM_OF[name] for name in self.names if name not in UNDATED]
        for term in self.terms(pairs, before, dated):
            yield term.name, term.to_numpy()

    def _open_terms(self, before: int | None) -> Terms:
        return Terms(self._view if before is None else self._view.until(self._midnight(before)))

    def _midnight(self, day: int) -> datetime:
        """When the day begins for the first of the participants."""
        midnights = self.people.to_frame("participant").with_columns(
            wall=pl.lit(day).cast(pl.Date).cast(pl.Datetime("ms"))
        )
        return self.clock.utc(midnights, "wall").sort()[0]

    def _numbered(self, table: str, *columns: str) -> pl.DataFrame:
        """The rows about `people`, with their positions in these columns."""
        rows = self.study.table(table).filter(IS_TIE if len(columns) > 1 else pl.lit(True))
        position = pl.col(*columns).cast(pl.Enum(self.people), strict=False).to_physical().cast(pl.Int64)
        return rows.with_columns(position).drop_nulls(columns).collect()

    @cached_property
    def _groups(self) -> np.ndarray:
        rows = self._numbered("participants", "participant").drop_nulls("group")
        groups = np.full(len(self.people), np.nan)
        groups[rows["participant"].to_numpy()] = rows["group"].rank("dense").to_numpy()
        return groups

    @cached_property
    def _friendships(self) -> tuple[csr_array, csr_array]:
        """How many rows call each pair friends, and how many list it at all."""
        rows = self._numbered("friendships", *PAIR)
        at, friends = rows.select(PAIR).to_numpy().T, rows["friends"].fill_null(True).to_numpy()
        return from_pairs(len(self.people), at[0], at[1], friends), from_pairs(len(self.people), at[0], at[1])

    @cached_property
    def _pages(self) -> csr_array:
        rows = self._numbered("page_likes", "participant").unique(["participant", "page"])
        at = rows["participant"].to_numpy(), rows["page"].rank("dense").to_numpy()
        return csr_array((np.ones(rows.height), at), shape=(len(self.people), rows.height + 1))

    def _shared_pages(self, lower: np.ndarray, higher: np.ndarray) -> np.ndarray:
        """The Jaccard index, where both follow some page."""
        pieces = (slice(start, start + PAIRS_AT_ONCE) for start in range(0, len(lower) + 1, PAIRS_AT_ONCE))
        both = (self._pages[lower[piece]].multiply(self._pages[higher[piece]]) for piece in pieces)
        shared = np.concatenate([pages.sum(axis=1) for pages in both])
        followed = np.diff(self._pages.indptr)
        followed = np.where(followed > 0, followed, np.nan)
        return shared / (followed[lower] + followed[higher] - shared)

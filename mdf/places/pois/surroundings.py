"""Describing a position by the points of interest around it."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.arguments import checks_types
from mdf.places.geometry import DEGREE, in_space
from mdf.schema.places import POI_CATEGORIES, POI_COLUMNS

__all__ = ["POI_COLUMNS", "PoiIndex", "poi_shares"]

NEIGHBOURHOOD = 500.0  # m, as in DeepAPP
COVERED_WITHIN = 10_000.0  # m; further from every POI, a position is taken to be off the map
VENUE_WITHIN = 75.0  # m; a POI this near may be the one that is visited
POSITION_ERROR = 25.0  # m, as a standard deviation
CANDIDATES = 16  # the nearest POIs of each category that are considered
BUILDING = 20_000.0  # m²; a larger outline is grounds, in which a nearby point says more
# People stand beside these more often than they visit them.
PRIORS = {"transport": 0.5, "vehicle": 0.4, "finance": 0.6, "attraction": 0.5, "residential": 0.5}
_PRIORS = np.array([PRIORS.get(category, 1.0) for category in POI_CATEGORIES])


class PoiIndex:
    """An index of the rows of a `pois` table."""

    def __init__(self, rows: pl.DataFrame) -> None:
        self.rows = rows

    def describe(self, lat: np.ndarray, lon: np.ndarray) -> dict[str, pl.Series]:
        """The `type`, `pois` and `poi_*` columns of the `places` table; null where the POIs do not reach."""
        kinds, counts = self.around(lat, lon)
        return {
            "type": pl.Series(kinds, dtype=pl.String),
            "pois": pl.Series(counts.sum(axis=1), nan_to_null=True).cast(pl.Int64),
            **{
                name: pl.Series(share, nan_to_null=True)
                for name, share in zip(POI_COLUMNS, poi_shares(counts).T.copy(), strict=True)
            },
        }

    def around(self, lat: np.ndarray, lon: np.ndarray) -> tuple[list[str | None], np.ndarray]:
        """The likeliest venue's category, and counts per category within 500 m (NaN if not covered)."""
        counts = np.full((len(lat), len(POI_CATEGORIES)), np.nan)
        if self.rows.is_empty() or not len(lat):
            return [None] * len(lat), counts
        points = in_space(lat, lon)
        scores = self._outline_scores(lat, lon)
        low, high = self._extent
        is_inside = ((points >= low) & (points <= high)).all(axis=1)
        counts[:] = 0
        for category, (tree, is_point) in self._trees.items():
            counts[:, category] = tree.query_ball_point(points, NEIGHBOURHOOD, return_length=True)
            if (busy := np.flatnonzero(counts[:, category])).size:
                away, rows = tree.query(points[busy], CANDIDATES, distance_upper_bound=VENUE_WITHIN)
                closest = np.where(is_point[rows], away, np.inf).min(axis=1)
                scores[busy, category] = np.maximum(scores[busy, category], _likelihood(closest))
        scores *= _PRIORS
        is_found = scores.max(axis=1) > 0
        is_covered = is_found | (is_inside & counts.any(axis=1))
        for tree, _ in self._trees.values():
            if (unsure := np.flatnonzero(is_inside & ~is_covered)).size:
                away, _ = tree.query(points[unsure], distance_upper_bound=COVERED_WITHIN)
                is_covered[unsure] = np.isfinite(away)
        counts[~is_covered] = np.nan
        best = zip(scores.argmax(axis=1).tolist(), is_found.tolist(), strict=True)
        return [POI_CATEGORIES[category] if found else None for category, found in best], counts

    @cached_property
    def _categories(self) -> np.ndarray:
        return self.rows["category"].cast(pl.Enum(POI_CATEGORIES)).to_physical().to_numpy()

    @cached_property
    def _trees(self) -> dict[int, tuple[Any, np.ndarray]]:
        """Per category, a k-d tree and which of its rows are points, with one more for "no neighbour"."""
        from scipy.spatial import cKDTree

        points = in_space(self.rows["latitude"].to_numpy(), self.rows["longitude"].to_numpy())
        is_point = self.rows["outline"].is_null().to_numpy()
        members = {int(category): self._categories == category for category in np.unique(self._categories)}
        return {
            category: (cKDTree(points[rows], balanced_tree=False), np.append(is_point[rows], False))
            for category, rows in members.items()
        }

    @cached_property
    def _extent(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest corners of a box around all POIs and their neighbourhoods."""
        corners = np.array([corner for tree, _ in self._trees.values() for corner in (tree.mins, tree.maxes)])
        return corners.min(axis=0) - NEIGHBOURHOOD, corners.max(axis=0) + NEIGHBOURHOOD

    @cached_property
    def _outlines(self) -> tuple[Any, np.ndarray] | None:
        """A spatial index of the POIs that are areas or lines, and their rows."""
        rows = self.rows["outline"].is_not_null().arg_true().to_numpy()
        if not len(rows):
            return None
        import shapely

        return shapely.STRtree(shapely.from_wkb(self.rows["outline"].gather(rows).to_numpy())), rows

    def _outline_scores(self, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
        """For each position and category, the likelihood of being at the best POI that has an outline."""
        scores = np.zeros((len(lat), len(POI_CATEGORIES)))
        if self._outlines is None:
            return scores
        import shapely

        tree, rows = self._outlines
        width = np.maximum(np.cos(np.radians(lat)), 1e-3)  # a degree of longitude, in degrees of latitude
        reach = VENUE_WITHIN / DEGREE
        at, near = tree.query(shapely.box(lon - reach / width, lat - reach, lon + reach / width, lat + reach))
        shapes = tree.geometries[near]
        ends = shapely.get_coordinates(shapely.shortest_line(shapely.points(lon[at], lat[at]), shapes))
        east, north = (ends[1::2] - ends[::2]).T
        away = DEGREE * np.hypot(east * width[at], north)
        area = shapely.area(shapes) * DEGREE**2 * width[at]
        vagueness = np.maximum(area / BUILDING, 1) ** 0.25
        np.maximum.at(scores, (at, self._categories[rows[near]]), _likelihood(away) / vagueness)
        return scores


@checks_types
def poi_shares(counts: np.ndarray) -> np.ndarray:
    """Turn counts of nearby POIs into DeepAPP's context feature (Shen et al., section 3.2).

    The paper does not say how it normalises them. Here each row sums to 1, or to 0 if there is no POI.

    Args:
        counts: A row for each position, with a count for each category in the order of `POI_COLUMNS`.

    Returns:
        The shares, as float32 in the same shape.

    Example:
        >>> import numpy as np
        >>> mdf.places.poi_shares(np.array([[3, 1], [0, 0]])).tolist()
        [[0.75, 0.25], [0.0, 0.0]]
    """
    return (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).astype(np.float32)


def _likelihood(away: np.ndarray) -> np.ndarray:
    """How likely someone is at a venue so many metres away, relative to one that they stand on."""
    return np.where(away <= VENUE_WITHIN, np.exp(-0.5 * (away / POSITION_ERROR) ** 2), 0)

"""Features of where the participant went."""

import polars as pl

from mdf.features import path, whereabouts
from mdf.features.declaration import (
    AT,
    MINUTES,
    SHARE,
    Feature,
    Sensor,
    View,
    count,
    entropy,
    mean_over_time,
    ratio,
    statistics,
)

MOVING = 1 / 3.6  # m/s

_SPEED, _PLACE, _AT_PLACE = pl.col("speed"), pl.col("place"), pl.col("place_minutes").drop_nulls()


def _variance(offsets: pl.Expr) -> pl.Expr:
    """Over time, of values that are never null."""
    weighted, total = offsets * MINUTES, MINUTES.sum()
    return ((weighted * offsets).sum() / total - (weighted.sum() / total) ** 2).clip(0)


def _offsets(rows: pl.DataFrame) -> pl.DataFrame:
    """Positions relative to each segment's first, which keeps variances exact and spans the antimeridian."""
    from mdf.places.sphere import in_space

    axes = {name: rows[name].to_numpy() for name in ("latitude", "longitude")}
    axes |= dict(zip("xyz", in_space(**axes).T, strict=True))
    lengths = rows["_row"].rle().struct.field("len").to_numpy()
    firsts = lengths.cumsum() - lengths
    rows = rows.with_columns(**{name: axis - axis[firsts].repeat(lengths) for name, axis in axes.items()})
    return rows.with_columns(pl.col("longitude") - 360 * (pl.col("longitude") / 360).round())


def _furthest_from_home() -> pl.Expr:
    """How far from home a leg gets in its part inside the segment."""
    start, end, length = pl.col("starts_from_home"), pl.col("ends_from_home"), pl.col("length").clip(1)
    enters = (AT - pl.col("end") + pl.col("length")) / length
    return start + (end - start) * pl.when(end > start).then(enters + SHARE).otherwise(enters)


def _time_by_place(rows: pl.DataFrame) -> pl.DataFrame:
    """A place's total in the segment, on its first stay there."""
    is_first = pl.struct("_row", "place").is_first_distinct() & (MINUTES > 0)
    return rows.with_columns(place_minutes=pl.when(is_first).then(MINUTES.sum().over("_row", "place")))


_SPREAD = _variance(pl.col("latitude")) + _variance(pl.col("longitude"))
_PATH = (
    Feature(
        "distance",
        "m",
        "Length of the path. A move across a gap counts as its straight line, on arrival",
        pl.when(pl.col("metres").count() > 0).then((pl.col("metres") * SHARE).sum()),
    ),
    Feature("max_distance_from_home", "m", "Null with no home", _furthest_from_home().max()),
)
_SPEEDS = (
    Feature("speed_mean", "m/s", "Mean speed over time", mean_over_time(_SPEED)),
    Feature("speed_variance", "m²/s²", "Variance of speed over time", _variance(_SPEED)),
    Feature("speed_max", "m/s", "Greatest speed between two fixes 10 s or more apart", _SPEED.max()),
    Feature(
        "moving_share",
        "share",
        "Of the time with a known speed, that at 1 km/h or more",
        mean_over_time(_SPEED >= MOVING),
    ),
)
_POSITIONS = (
    Feature("variance", "deg²", "Variance of latitude plus that of longitude, over time", _SPREAD),
    Feature(
        "log_variance",
        "ln deg²",
        "Its natural logarithm; null where it is 0",
        pl.when(_SPREAD > 0).then(_SPREAD.log()),
    ),
    Feature(
        "radius_of_gyration",
        "m",
        "Root mean square distance from the mean position, over time",
        pl.sum_horizontal(_variance(pl.col(axis)) for axis in "xyz").sqrt(),
    ),
)
_HOME = pl.col("at_home")
_STAYS = (
    count("places", "Distinct places visited", _PLACE.n_unique()),
    count("stays", "Stays", pl.len()),
    Feature(
        "stay_minutes",
        "min",
        "Time in stays: the whole to compare a place's time with",
        MINUTES.sum(),
        zero=True,
    ),
    count(
        "transitions",
        "Stays at another place than the segment's previous one",
        (_PLACE.shift() != _PLACE).sum(),
    ),
    Feature(
        "home_minutes",
        "min",
        "Time in stays within 100 m of home; null with no home",
        pl.when(_HOME.count() > 0).then((_HOME * MINUTES).sum()),
        zero=True,
        needs="at_home",
    ),
    *(
        Feature(
            f"top{n}_minutes",
            "min",
            f"Time at the segment's {rank}most visited place, by time",
            _AT_PLACE.top_k(n).min() * (_AT_PLACE.count() >= n),
            zero=True,
        )
        for n, rank in enumerate(("", "second ", "third "), start=1)
    ),
    *statistics("stay", "min", "length of a stay", MINUTES),
    Feature("entropy", "nats", "Entropy of time over places", entropy(_AT_PLACE)),
    Feature(
        "normalised_entropy",
        "share",
        "Entropy over the logarithm of the number of places; 0 for one place",
        ratio(entropy(_AT_PLACE), _PLACE.n_unique().log()).fill_null(0),
    ),
)
LOCATION = Sensor(
    "location",
    "location",
    "Fixes are cleaned, and stays, places and homes found, as by `mdf places`: its stored tables are used "
    "if it was run, and its defaults otherwise. During a stay the path stands at the place, and the speed "
    "is 0. Coverage counts usable fixes and stays, inferred ones included. The POI columns exist "
    "once the study has POIs.",
    (
        View(path.legs, _PATH, intervals=True),
        View(path.speeds, _SPEEDS, intervals=True),
        View(whereabouts.fixes, _POSITIONS, intervals=True, refine=_offsets),
        View(whereabouts.stays, _STAYS, intervals=True, refine=_time_by_place),
        View(
            whereabouts.inferred,
            (
                Feature(
                    "inferred_minutes",
                    "min",
                    "Of the time in stays, that inferred from a silence which ended where it began",
                    MINUTES.sum(),
                    zero=True,
                ),
            ),
            intervals=True,
        ),
        View(
            whereabouts.routine,
            (
                Feature(
                    "routine",
                    "share",
                    "Of the other days with a stay at the same time of day, those at the same place; "
                    "the mean over the segment's stays, every 10 minutes",
                    pl.col("usual").mean(),
                ),
            ),
        ),
        View(
            whereabouts.stays,
            (
                Feature(
                    "poi_{}_minutes",
                    "min",
                    "Time at places of that POI category",
                    MINUTES.sum(),
                    zero=True,
                    needs="pois",
                ),
            ),
            intervals=True,
            per="type",
        ),
    ),
)

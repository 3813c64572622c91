"""Context labels from where each stay and passing fix lies."""

from itertools import pairwise

import numpy as np
import polars as pl

from mdf._utils.units import SECOND_MS
from mdf.places.homes import period_at
from mdf.places.settings import PLACE_RADIUS, Settings
from mdf.places.sphere import distance
from mdf.places.tracks import Tracks
from mdf.places.zones import Zones
from mdf.schema import TIME

PASSING = 2.5  # m/s: whoever comes and goes faster than this is going past
STAY_REACH = 1.5 * PLACE_RADIUS
CHUNK = 500_000


def label_stays(stays: pl.DataFrame, anchors: pl.DataFrame, zones: Zones, settings: Settings) -> pl.Series:
    """The label of each stay. `anchors` has rows of kind `home`, `work` and `base`, each with its `label`."""
    return _label(stays.with_columns(reach=pl.lit(STAY_REACH), stopped=True), anchors, zones, settings)


def find_labels(
    tracks: Tracks, stays: pl.DataFrame, anchors: pl.DataFrame, zones: Zones, settings: Settings
) -> pl.DataFrame:
    """Intervals from labelled `stays` and the fixes outside them. A silence over `max_gap` has none."""
    in_stay = np.zeros(len(tracks.time) + 1, dtype=np.int8)
    in_stay[stays["first"].to_numpy()] += 1
    in_stay[stays["last"].to_numpy() + 1] -= 1
    loose = np.flatnonzero(in_stay.cumsum(dtype=np.int8)[:-1] == 0)
    columns, limits = ["track", "first", "start", "end", "label"], tracks.max_gaps(settings)
    opens, _, _ = _extent(tracks, stays["first"].to_numpy(), limits)
    _, closes, _ = _extent(tracks, stays["last"].to_numpy(), limits)
    widened = stays.with_columns(
        start=pl.min_horizontal("start", pl.Series(opens).cast(TIME)),
        end=pl.max_horizontal("end", pl.Series(closes).cast(TIME)),
    )
    # The researcher's dates can change what a place means in the middle of a stay.
    changes = anchors.select("participant", change="start").unique()
    rest = widened.join(changes, on="participant").filter(pl.col("change").is_between("start", "end", "none"))
    rest = rest.with_columns(start="change")
    relabelled = rest.with_columns(label_stays(rest, anchors, zones, settings))
    pieces = [widened.select(columns), relabelled.select(columns)]
    for low, high in pairwise([*range(0, len(loose), CHUNK), len(loose)]):
        rows = loose[low:high]
        start, end, speed = _extent(tracks, rows, limits)
        fixes = tracks.frame(rows).with_columns(
            pl.DataFrame({"start": start, "end": end}).cast(TIME).get_columns(),
            track=tracks.track_of(rows),
            first=rows,
            reach=PLACE_RADIUS + pl.col("accuracy"),
            stopped=speed <= PASSING,
        )
        pieces.append(_joined(fixes.with_columns(label=_label(fixes, anchors, zones, settings))))
    # An inferred stay can last past halfway to the next fix.
    stay_ends = stays.select("track", first=pl.col("last") + 1, earliest="end")
    ordered = pl.concat(pieces).join(stay_ends, on=["track", "first"], how="left").sort("first", "start")
    labels = _joined(ordered.with_columns(start=pl.max_horizontal("start", "earliest")))
    next_start = pl.col("start").shift(-1).over("track")
    return labels.select(
        tracks.names.gather(labels["track"]),
        "start",
        pl.min_horizontal("end", next_start).alias("end"),
        "label",
    ).filter(pl.col("start") < pl.col("end"), pl.col("label").is_not_null())


def _extent(
    tracks: Tracks, rows: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The time that each fix stands for, and the lower of its speeds (m/s) from and to its neighbours.

    It stands for the time up to halfway to a neighbour, or for half a period of a silence.
    """
    track, time = tracks.track_of(rows), tracks.time[rows]
    into_silence = np.maximum(np.minimum(tracks.periods, limits) // 2, 1)[track]
    earlier, later = (
        np.maximum(rows - 1, tracks.bounds[track]),
        np.minimum(rows + 1, tracks.bounds[track + 1] - 1),
    )
    edges, speeds = [], []
    for other, side in ((earlier, -1), (later, 1)):
        gap = np.abs(tracks.time[other] - time)
        is_observed = (gap <= limits[track]) & ((gap > 0) | (side < 0))
        edges.append(np.where(is_observed, (time + tracks.time[other] + 1) // 2, time + side * into_silence))
        moved = distance(*(axis[at] for at in (rows, other) for axis in (tracks.latitude, tracks.longitude)))
        speeds.append(SECOND_MS * moved / np.maximum(gap, 1))
    return edges[0], edges[1], np.minimum(*speeds)


def _joined(pieces: pl.DataFrame) -> pl.DataFrame:
    """Merge pieces of one label that touch."""
    goes_on = (
        (pl.col("track") == pl.col("track").shift())
        & (pl.col("label") == pl.col("label").shift())
        & (pl.col("start") <= pl.col("end").shift())
    )
    opens = pieces.select(~goes_on.fill_null(False)).to_series()
    ends = pieces["end"].filter(opens.shift(-1, fill_value=True))
    return pieces.filter(opens).select("track", "first", "start", ends, "label")


def _label(rows: pl.DataFrame, anchors: pl.DataFrame, zones: Zones, settings: Settings) -> pl.Series:
    """Home comes first, then the smallest zone, then work, then the region."""
    lat, lon = rows["latitude"].to_numpy(), rows["longitude"].to_numpy()
    away, named = {}, {}
    for kind in ("home", "work", "base"):
        period = period_at(anchors.filter(kind=kind), rows)
        away[kind] = distance(lat, lon, period["latitude"].to_numpy(), period["longitude"].to_numpy())
        named[kind] = pl.when(pl.Series(away[kind] <= rows["reach"].to_numpy())).then(period["label"])
    in_region = zones.in_region(lat, lon)
    if in_region is None:
        centre = np.where(np.isnan(away["home"]), away["base"], away["home"])
        in_region = pl.Series(np.fmin(centre, away["work"])).fill_nan(None) <= settings.region_radius
    place = pl.coalesce(named["home"], zones.at(lat, lon)["label"], named["work"])
    elsewhere = in_region.replace_strict({True: "free_time", False: "holiday"}, return_dtype=pl.String)
    # Where the home is not known, any stop in the region may be at it.
    may_be_home = pl.col("stopped") & pl.Series(np.isnan(away["home"])) & in_region
    label = pl.coalesce(pl.when("stopped").then(place), pl.when(~may_be_home).then(elsewhere))
    return rows.select(label=label).to_series()

"""The rules that give each stay and each passing fix a context label, by where it lies."""

import numpy as np
import polars as pl

from mdf._utils.batching import BATCH_ROWS, batches_of
from mdf._utils.units import SECOND_MS
from mdf.places.fixes.tracks import Tracks
from mdf.places.geometry import distance
from mdf.places.homes.inference import period_at
from mdf.places.labels.zones import Zones
from mdf.places.settings import PLACE_RADIUS, PlaceSettings
from mdf.schema import TIME
from mdf.schema.places import LABELS

PASSING = 2.5  # m/s: whoever comes and goes faster than this is going past
STAY_REACH = 1.5 * PLACE_RADIUS  # m; a stay this near to a home or a place of work is at it
SCHOOLS = ["school", "university"]


def find_anchors(tracks: Tracks, homes: pl.DataFrame, places: pl.DataFrame, zones: Zones) -> pl.DataFrame:
    """The places from which labels are reckoned, period by period.

    These are homes and places of work, each with the `label` of time spent there, and each participant's
    `base`: the place where they spent most time.
    """
    homes = homes.join(places.select("participant", "place", "type"), on=["participant", "place"], how="left")
    # A researcher who drew schools or workplaces has said where those are.
    is_drawn = zones.named["label"].is_in(["school", "workplace"]).any()
    label = (
        pl.when(kind="home")
        .then(pl.lit("home"))
        .when(pl.col("inferred") & is_drawn)
        .then(None)
        .when(pl.coalesce("is_school", pl.col("type").is_in(SCHOOLS)))
        .then(pl.lit("school"))
        .otherwise(pl.lit("workplace"))
    )
    starts = tracks.bounds[:-1]
    first_fixes = tracks.frame(starts[starts < tracks.bounds[1:]])
    bases = pl.concat([places.sort("duration", "place", descending=True), first_fixes], how="diagonal")
    bases = bases.unique("participant", keep="first").select(
        "participant", "latitude", "longitude", kind=pl.lit("base"), start=pl.lit(-(2**50)).cast(TIME)
    )
    periods = homes.select("participant", "kind", "start", "latitude", "longitude", label=label)
    return pl.concat([periods, bases], how="diagonal")


def label_stays(
    stays: pl.DataFrame, anchors: pl.DataFrame, zones: Zones, settings: PlaceSettings
) -> pl.Series:
    """The label of each stay. `anchors` come from `find_anchors`."""
    return _label(stays.with_columns(reach=pl.lit(STAY_REACH), stopped=True), anchors, zones, settings)


def find_labels(
    tracks: Tracks, stays: pl.DataFrame, anchors: pl.DataFrame, zones: Zones, settings: PlaceSettings
) -> pl.DataFrame:
    """Labelled intervals, from labelled `stays` and the fixes outside them. A gap gets no label."""
    in_stay = np.zeros(len(tracks.time) + 1, dtype=np.int8)
    in_stay[stays["first"].to_numpy()] += 1
    in_stay[stays["last"].to_numpy() + 1] -= 1
    outside_stays = np.flatnonzero(in_stay.cumsum(dtype=np.int8)[:-1] == 0)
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
    intervals = [widened.select(columns), relabelled.select(columns)]
    for rows in batches_of(outside_stays, BATCH_ROWS) if len(outside_stays) else ():
        start, end, speed = _extent(tracks, rows, limits)
        fixes = tracks.frame(rows).with_columns(
            pl.DataFrame({"start": start, "end": end}).cast(TIME).get_columns(),
            track=tracks.track_of(rows),
            first=rows,
            reach=PLACE_RADIUS + pl.col("accuracy"),
            stopped=speed <= PASSING,
        )
        intervals.append(_merged(fixes.with_columns(label=_label(fixes, anchors, zones, settings))))
    # An inferred stay can last past halfway to the next fix.
    stay_ends = stays.select("track", first=pl.col("last") + 1, earliest="end")
    ordered = pl.concat(intervals).join(stay_ends, on=["track", "first"], how="left").sort("first", "start")
    labels = _merged(ordered.with_columns(start=pl.max_horizontal("start", "earliest")))
    next_start = pl.col("start").shift(-1).over("track")
    return labels.select(
        tracks.names.gather(labels["track"]),
        "start",
        pl.min_horizontal("end", next_start).alias("end"),
        "label",
    ).filter(pl.col("start") < pl.col("end"), pl.col("label").is_not_null())


def label_places(stays: pl.DataFrame) -> pl.DataFrame:
    """The label under which most time was spent at each place."""
    label, keys = pl.col("label"), ["participant", "place"]
    return (
        stays.group_by(*keys, "label")
        .agg(time=(pl.col("end") - pl.col("start")).sum())
        .sort("time", "label")
        .unique(keys, keep="last")
        .select(*keys, pl.when(~label.is_in(LABELS)).then(pl.lit("other")).otherwise(label).alias("label"))
    )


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


def _merged(intervals: pl.DataFrame) -> pl.DataFrame:
    """Merge intervals of one label that touch."""
    goes_on = (
        (pl.col("track") == pl.col("track").shift())
        & (pl.col("label") == pl.col("label").shift())
        & (pl.col("start") <= pl.col("end").shift())
    )
    opens = intervals.select(~goes_on.fill_null(False)).to_series()
    ends = intervals["end"].filter(opens.shift(-1, fill_value=True))
    return intervals.filter(opens).select("track", "first", "start", ends, "label")


def _label(rows: pl.DataFrame, anchors: pl.DataFrame, zones: Zones, settings: PlaceSettings) -> pl.Series:
    """Each row's label. Home comes first, then the smallest zone, then work, then the region."""
    lat, lon = rows["latitude"].to_numpy(), rows["longitude"].to_numpy()
    metres_to, label_of = {}, {}
    for kind in ("home", "work", "base"):
        period = period_at(anchors.filter(kind=kind), rows)
        metres_to[kind] = distance(lat, lon, period["latitude"].to_numpy(), period["longitude"].to_numpy())
        label_of[kind] = pl.when(pl.Series(metres_to[kind] <= rows["reach"].to_numpy())).then(period["label"])
    in_region = zones.in_region(lat, lon)
    if in_region is None:
        centre = np.where(np.isnan(metres_to["home"]), metres_to["base"], metres_to["home"])
        in_region = pl.Series(np.fmin(centre, metres_to["work"])).fill_nan(None) <= settings.region_radius
    place = pl.coalesce(label_of["home"], zones.at(lat, lon)["label"], label_of["work"])
    elsewhere = in_region.replace_strict({True: "free_time", False: "holiday"}, return_dtype=pl.String)
    # Where the home is not known, any stop in the region may be at it.
    may_be_home = pl.col("stopped") & pl.Series(np.isnan(metres_to["home"])) & in_region
    label = pl.coalesce(pl.when("stopped").then(place), pl.when(~may_be_home).then(elsewhere))
    return rows.select(label=label).to_series()

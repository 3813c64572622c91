"""The right values of the location features on one day."""

import numpy as np
import polars as pl

from tests.simulator.bounds import ANYTHING, Range, Values, entropy, exactly, windows
from tests.simulator.schedules import MINUTE, STAMP, local_hours

PLACE_ERROR = 75  # m: the distance filter, and four standard deviations of GPS noise
LEAVING = 2  # minutes that the slowest walk spends within a stay's radius of up to 90 m
SHORTEST_STAY, SHORTEST_SILENCE = 5, 30  # minutes, from the features' definitions
GPS_ERROR, NETWORK_ERROR, SHORTEST_STEP = 6, 25, 10  # the planted deviations in m, and seconds
METRES_IN_DEGREE = 111_195
POI_TYPES = {
    **{"cafe": "cafe", "restaurant": "restaurant", "trattoria": "restaurant", "pub": "nightlife"},
    **{"gym": "sports", "supermarket": "grocery", "park": "park", "cinema": "entertainment"},
    **{"library": "culture", "museum": "culture", "school": "school", "workplace": "office"},
    **{"hotel": "lodging", "meeting": "office"},
}


def location(day):
    return day.coverage("location") | _stays(day) | _path(day) | _spread(day)


def _stays(day):
    log, slack = day.log, day.log.period + LEAVING
    place = log.truth["minutes"]["place"].cast(
        pl.Enum(names := log.truth["minutes"]["place"].drop_nulls().unique())
    )
    place = place.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    _, _, visited, lengths = day.spells(place, slack + STAMP, SHORTEST_STAY)
    kinds = np.array([name.split("-")[0] for name in names])[visited]
    totals = [lengths[visited == number].sum() for number in np.unique(visited)]
    low, high = np.array([(total.low, total.high) for total in totals]).T
    places = Values(low, high, low > 0)
    # A silence shorter than this needs no inference, and a false fix can cut one off at each end of a stay.
    inferred = Range((lengths.low - 2 * SHORTEST_SILENCE).clip(0).sum(), lengths.sum().high)
    found = {
        **lengths.statistics("location_stay"),
        **{f"location_top{n}_minutes": places.nth_largest(n) for n in (1, 2, 3)},
        "location_stays": lengths.count(),
        "location_stay_minutes": lengths.sum(),
        "location_places": places.count(),
        "location_transitions": Range(*((np.diff(v) != 0).sum() for v in (visited[lengths.sure], visited))),
        "location_home_minutes": lengths[kinds == "home"].sum(),
        "location_inferred_minutes": inferred if log.style == "movement" else exactly(0),
        "location_entropy": places.of_each_corner(entropy),
        "location_normalised_entropy": places.of_each_corner(
            lambda m: entropy(m) / np.log(max((m > 0).sum(), 2))
        ),
        "location_routine": _routine(day, place, slack),
    }
    types = np.array([POI_TYPES.get(kind, "") for kind in kinds])
    found |= {f"location_poi_{t}_minutes": lengths[types == t].sum() for t in log.truth["levels"]["type"]}
    # The stays on both sides of a short outage may be taken for one.
    return dict.fromkeys(found, ANYTHING) if log.bridged[day.minutes].any() else found


def _routine(day, place, slack):
    """A mark that lies at the edge of a stay may be in it or not, on this day as on the others."""
    log = day.log
    place = np.where(log.logging, place, -1)
    around = windows(place, max(slack, log.tail), slack)
    is_sure = (windows(place, slack, slack).min(axis=1) == around.max(axis=1)) & ~log.unclosed
    marks = pl.DataFrame({"time": log.series("time"), "place": around.max(axis=1), "sure": is_sure})
    marks = marks.filter(pl.col("time") % (10 * MINUTE) == 0, pl.col("place") >= 0)
    marks = marks.with_columns(slot=local_hours(pl.col("time")))
    today = marks.filter(pl.col("time").is_between(day.start, day.end, closed="left"))
    pairs = today.join(marks, on="slot").filter(pl.col("time") != pl.col("time_right"))
    is_same, is_sure = pl.col("place") == pl.col("place_right"), pl.col("sure_right")
    shares = pairs.group_by("time").agg(
        low=(is_same & is_sure).sum() / pl.len(),
        high=1 - (~is_same & is_sure).sum() / pl.len(),
        sure=(pl.col("sure") & is_sure).any(),
    )
    return Values(*(shares[name].to_numpy() for name in ("low", "high", "sure"))).statistic("mean")


def _metres(latitude, longitude, to_latitude, to_longitude):
    """The haversine formula."""
    lat, lon, to_lat, to_lon = map(np.radians, (latitude, longitude, to_latitude, to_longitude))
    half = np.sin((to_lat - lat) / 2) ** 2 + np.cos(lat) * np.cos(to_lat) * np.sin((to_lon - lon) / 2) ** 2
    return 2 * np.degrees(np.arcsin(np.sqrt(half))) * METRES_IN_DEGREE


def _path(day):
    log, slack = day.log, day.log.period + LEAVING
    latitude, longitude = log.series("latitude"), log.series("longitude")
    speed = np.r_[_metres(latitude[:-1], longitude[:-1], latitude[1:], longitude[1:]) / 60, 0]
    # A move across an outage is its straight line, and counts on arrival.
    seen = np.flatnonzero(log.logging)
    steps = _metres(latitude[seen[:-1]], longitude[seen[:-1]], latitude[seen[1:]], longitude[seen[1:]])
    is_today = (seen[1:] > day.first) & (seen[1:] <= day.after)
    is_edge = ~log.sure
    is_edge[[day.first, day.after]] = True
    at_edges = (60 * speed * windows(is_edge, slack, slack).any(axis=1))[
        day.first - slack : day.after + slack
    ]
    journeys = (np.diff((speed[day.minutes] > 0).astype(int), prepend=0) > 0).sum()
    error = 2 * PLACE_ERROR * journeys + 0.02 * steps[is_today].sum()
    unseen = at_edges[log.logging[day.first - slack : day.after + slack]].sum()

    # A measured speed is a mean over the time between two fixes, which are 10 s apart at least.
    around = windows(speed, slack, slack)[day.known]
    is_dense = log.style in ("bursts", "movement")
    noise = 4 * np.sqrt(2) * (GPS_ERROR / SHORTEST_STEP if is_dense else NETWORK_ERROR / (60 * log.period))
    sure = log.sure[day.known]
    speeds = Values(
        (around.min(axis=1) - noise).clip(0), around.max(axis=1) + noise * around.any(axis=1), sure
    )
    travelled = Values.exact(60 * speed[day.known], sure).sum().widened(error + unseen)
    mean = Range(max(travelled.low, 0) / (60 * len(sure)), travelled.high / (60 * sure.sum()))
    squares = Values(speeds.low**2, speeds.high**2, sure).statistic("mean")

    home = log.truth["homes"].row(0, named=True)
    away = windows(_metres(latitude, longitude, home["latitude"], home["longitude"]), slack, slack)[day.known]
    return {
        "location_distance": exactly(steps[is_today].sum()).widened(error + 2 * unseen),
        "location_speed_mean": mean,
        "location_speed_max": speeds.statistic("max"),
        "location_speed_variance": Range(squares.low - mean.high**2, squares.high - mean.low**2),
        "location_moving_share": Values(around.all(axis=1) * 1.0, around.any(axis=1) * 1.0, sure).statistic(
            "mean"
        ),
        "location_max_distance_from_home": Values(away.min(axis=1), away.max(axis=1), sure)
        .statistic("max")
        .widened(2 * PLACE_ERROR),
    }


def _spread(day):
    """The spread of positions is that of their axes. Each axis is off by its own lag, and by noise."""

    def deviation(series, noise):
        held = day.log.held(series)[day.known]
        return (
            Values(held.low - noise, held.high + noise, held.sure)
            .statistic("std")
            .mapped(lambda s: max(s, 0))
        )

    latitude, longitude = day.log.series("latitude"), day.log.series("longitude")
    parallel = METRES_IN_DEGREE * np.cos(np.radians(latitude[day.known].mean()))
    north, east = (
        deviation(latitude, PLACE_ERROR / METRES_IN_DEGREE),
        deviation(longitude, PLACE_ERROR / parallel),
    )
    variance = Range(north.low**2 + east.low**2, north.high**2 + east.high**2)
    lat, lon = np.radians(latitude), np.radians(longitude)
    on_earth = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    axes = [deviation(np.degrees(axis) * METRES_IN_DEGREE, PLACE_ERROR) for axis in on_earth]
    radius = np.linalg.norm([(axis.low, axis.high) for axis in axes], axis=0)
    return {
        "location_variance": variance,
        "location_log_variance": variance.mapped(np.log)
        if variance.low
        else Range(-np.inf, np.log(variance.high), True),
        "location_radius_of_gyration": Range(*radius),
    }

"""Each feature's right values on one day, worked out from the simulator's truth."""

import numpy as np
import polars as pl

from tests.simulator.bounds import ANYTHING, NULL, Range, Values, entropy, exactly, runs, windows
from tests.simulator.schedules import HELD_PERIODS, MINUTE, SCANS_IN_BURST, STAMP
from tests.simulator.true_location import location

SHORTEST_DRAIN = 10  # minutes, from the feature's definition
FASTEST_DRAIN = 0.35  # percent a minute
ACTIVITIES = {"walking": "on_foot", "running": "on_foot", "on_bicycle": "cycling"}


def _within(day, spans, start="start"):
    """The parts of spans that lie in the day, with their `minutes`."""
    rows = spans.filter(pl.col(start) < day.end, pl.col("end") > day.start)
    rows = rows.with_columns(pl.col(start).clip(day.start), pl.col("end").clip(None, day.end))
    return rows.with_columns(minutes=(pl.col("end") - pl.col(start)) / MINUTE)


def not_logged(column):
    return Range(0, 0) if column.endswith(("_coverage", "_valid_hours")) else NULL


def _ratio(part, whole):
    return exactly(part / whole if whole else None)


def phone(day):
    found = {}
    for name in ("phone", "calls", "sms", "multimedia"):
        found |= day.coverage(name)
    for name in ("posts", "reactions"):  # they need no phone
        found |= {column: Range(known.low, 1) for column, known in day.coverage(name).items()}
    photos, reactions = day.rows("photos"), day.rows("reactions")
    found |= {
        "multimedia_photos": exactly(photos.filter(kind="photo").height),
        "multimedia_videos": exactly(photos.filter(kind="video").height),
        "posts_count": exactly(day.rows("posts").height),
        "reactions_count": exactly(reactions.height),
        "reactions_comments": exactly(reactions.filter(kind="comment").height),
        "reactions_people": exactly(reactions["other"].n_unique()),
        "bluetooth_connected_minutes": _connected(day),
        **_exchanges(day, "calls", day.rows("calls")),
        **_exchanges(day, "sms", day.rows("messages").with_columns(missed=False)),
        **_screen(day),
        **_apps(day),
    }
    # Of someone with no row at all, nobody knows whether they had such a log.
    for name, table in {"posts": "posts", "reactions": "reactions", "sms": "messages"}.items():
        if day.log.truth[table].is_empty():
            found |= {column: not_logged(column) for column in found if column.startswith(name)}
    return found


def _connected(day):
    """A log on change, whose spells end with the phone's other logs."""
    connected = day.log.series("bluetooth_connected")
    known = Values.exact(connected, day.log.sure)[day.known]
    stale = windows(connected, day.log.period).any(axis=1) & ~day.log.logging & ~connected
    return Range(known.sum().low, known.sum().high + stale[day.known].sum()).widened(day.variation(connected))


def _exchanges(day, name, rows):
    kinds = {"in": rows.filter(incoming=True, missed=False), "out": rows.filter(incoming=False)}
    found = {
        f"{name}_count": exactly(rows.height),
        f"{name}_contacts": exactly(rows["number"].n_unique()),
        f"{name}_in_out_ratio": _ratio(kinds["in"].height, kinds["out"].height),
    }
    for kind, some in (kinds | {"missed": rows.filter("missed")}).items():
        found |= day.first_and_last(f"{name}_{kind}_{{}}", some) | {
            f"{name}_{kind}_count": exactly(some.height),
            f"{name}_{kind}_contacts": exactly(some["number"].n_unique()),
            f"{name}_{kind}_top_contact": exactly(some["number"].unique_counts().max() or 0),
        }
        if "duration" in some:
            lengths = Values.exact(some["duration"])
            found |= lengths.statistics(f"{name}_{kind}_duration") | {
                f"{name}_{kind}_duration": lengths.sum()
            }
    return found


def _screen(day):
    """Exact, but that an episode whose lock was lost may be left out."""
    lost = day.log.faults("lost_lock")
    episodes = day.log.truth["screen"].with_columns(sure=~pl.col("start").is_in(lost["start"].implode()))
    episodes = _within(day, episodes)
    lengths = Values.exact(episodes["minutes"], episodes["sure"])
    return {
        **day.coverage("screen", day.log.during(lost)),
        **lengths.statistics("screen_episode"),
        **day.first_and_last("screen_{}_use", episodes, "start"),
        "screen_episodes": lengths.count(),
        "screen_minutes": lengths.sum(),
        "screen_unlocks": exactly(day.rows("screen", "unlock").height),
    }


def _apps(day):
    """Exact, but that a use has no known length if it is timed by the screen and its lock was lost."""
    truth = day.log.truth
    lost = truth["screen"].join(day.log.faults("lost_lock").select("start"), on="start")["end"]
    is_timed = ~pl.col("end").is_in(lost.implode()) | (day.log.style != "change")
    timed, uses = _within(day, truth["app_uses"].with_columns(timed=is_timed), "time"), day.rows("app_uses")
    found = day.coverage("apps") | Values.exact(timed["minutes"], timed["timed"]).statistics("apps_use")
    groups = {"apps": pl.lit(True)}
    for kind in ("category", "app"):
        for level in truth["levels"][kind]:
            groups[f"apps_{kind}_{level.replace('.', '_')}"] = pl.col(kind) == level
    for name, is_such in groups.items():
        some, lengths = uses.filter(is_such), timed.filter(is_such)
        repeats = some["app"].unique_counts().to_numpy()
        found |= day.first_and_last(f"{name}_{{}}_use", some) | {
            f"{name}_uses": exactly(some.height),
            f"{name}_distinct": exactly(len(repeats)),
            f"{name}_entropy": exactly(entropy(repeats) if len(repeats) else None),
            f"{name}_minutes": Values.exact(lengths["minutes"], lengths["timed"]).sum(),
        }
    return found


def battery(day):
    log, level, plugged = day.log, day.log.series("level"), day.log.series("plugged")
    start, end, is_charge, lengths = day.spells(plugged, log.period + STAMP)
    # A spell that falls between two samples joins its neighbours, and so does a short gap.
    may_merge = (end - start < log.period).any() or log.bridged[day.minutes].any()
    found = day.coverage("battery") | day.samples(level).statistics("battery_level")
    for name, state in (("charge", True), ("discharge", False)):
        some = lengths[is_charge == state]
        episodes = {
            "episodes": some.count(),
            "episode_mean": some.statistic("mean"),
            "episode_max": some.statistic("max"),
        }
        found |= {f"battery_{name}_{what}": ANYTHING if may_merge else it for what, it in episodes.items()}
        found[f"battery_{name}_minutes"] = day.minutes_when(plugged == state)

    # At each end of a spell, a level is off by one step and by what is lost in one period.
    error = 2 * (1 + FASTEST_DRAIN * log.period)
    start, end, lengths = start[is_charge == 0], end[is_charge == 0] - 1, lengths[is_charge == 0]

    def rates(lost, minutes, spells=1):
        shortest = np.maximum(minutes - 2 * spells * log.period, 1e-9)
        return 60 * (lost - spells * error) / (minutes + 2 * spells * log.period), 60 * (
            lost + spells * error
        ) / shortest

    is_long = end - start - 2 * log.period >= SHORTEST_DRAIN
    whole = Values(*rates(100 * (level[start] - level[end]), end - start), lengths.sure & is_long)
    start, end = start.clip(day.first, day.after), end.clip(day.first, day.after)
    return found | {
        "battery_level_mean": day.mean_over_time(level),
        "battery_drain_max": whole.statistic("max"),
        "battery_drain_mean": Range(
            *rates(100 * (level[start] - level[end]).sum(), (end - start).sum(), len(start))
        ),
    }


def activity(day):
    doing = day.log.truth["minutes"]["activity"].replace(ACTIVITIES).to_numpy()
    names = ("still", "on_foot", "cycling", "in_vehicle")
    minutes = {name: day.minutes_when(doing == name) for name in names}
    is_change = np.r_[False, (doing[1:] != doing[:-1]) & day.log.logging[1:] & day.log.logging[:-1]]
    least = max(time.low for time in minutes.values())
    return {
        **day.coverage("activity"),
        **{f"activity_{name}_minutes": time for name, time in minutes.items()},
        "activity_commonest": {name for name, time in minutes.items() if time.high >= least},
        "activity_changes": exactly(is_change[day.minutes].sum()),
    }


def light(day):
    lux = day.log.series("lux")
    found = day.coverage("light") | day.samples(lux).statistics("light_lux")
    return found | {"light_dark_minutes": day.minutes_when(lux < 10)}


def motion(day):
    found = day.coverage("motion")
    for name in ("acceleration", "shaking"):
        statistics = day.samples(day.log.series(name)).statistics(f"motion_{name}")
        found |= {column: known.widened(2e-5) for column, known in statistics.items()}  # rounding in the logs
    return found


def audio(day):
    series = day.log.series
    states = {mode: series("ringer_mode") == mode for mode in ("silent", "vibrate", "normal")}
    states |= {
        "headset": series("headset_on"),
        "music": series("music_active"),
        "speaker": series("speaker_on"),
    }
    return day.coverage("audio") | {
        f"audio_{name}_minutes": day.minutes_when(s) for name, s in states.items()
    }


def weather(day):
    series = day.log.series
    temperatures = day.log.held(series("temperature"))[np.r_[day.first - 1, day.known]]
    measures = ("temperature", "humidity", "pressure", "wind_speed", "clouds")
    return {
        **day.coverage("weather"),
        **{f"weather_{name}_mean": day.mean_over_time(series(name)) for name in measures},
        **{f"weather_temperature_{name}": temperatures.statistic(name) for name in ("min", "max")},
        "weather_rain_minutes": day.minutes_when(series("code") // 100 == 5),
        "weather_snow_minutes": day.minutes_when(series("code") // 100 == 6),
    }


def calendar(day):
    return day.coverage("calendar") | {"calendar_busy_minutes": day.minutes_when(day.log.series("busy"))}


def _scans_during(day, is_so):
    """A spell holds a scan or a burst for each whole period, and perhaps one more."""
    start, end = runs(is_so := (is_so & day.log.logging)[day.minutes])
    periods = (end - start)[is_so[start]] / day.log.period
    return np.array([np.floor(periods).sum(), np.ceil(periods).sum()]) * (
        SCANS_IN_BURST if day.log.style == "bursts" else 1
    )


def _sightings(day, radio):
    """Of each transmitter in range: its scans, whether it must be one's own, and whether it may."""
    log, heard = day.log, day.log.truth["in_range"].filter(radio=radio)
    hour = (log.origin // MINUTE + np.arange(len(log.logging))) // 60

    def hours(is_so):
        """The least and the most clock hours with a scan during these minutes."""
        is_whole = windows(is_so, log.period - 1).all(axis=1) & (windows(hour, log.period - 1)[:, 0] == hour)
        return len(np.unique(hour[is_whole])), len(np.unique(hour[is_so]))

    today = heard.filter(pl.col("start") < day.end, pl.col("end") > day.start)["address"].unique()
    present = [log.during(heard.filter(address=address)) for address in today]
    low, high = np.array([_scans_during(day, is_there) for is_there in present]).T
    (least, most), (fewest, every) = np.array([hours(p & log.logging) for p in present]).T, hours(log.logging)
    return (
        Values(low, high, low > 0)[high > 0],
        (least >= every / 2)[high > 0],
        (most >= fewest / 2)[high > 0],
    )


def _scanned(day, radio):
    seen, is_own, may_be_own = _sightings(day, radio)
    found = day.coverage(radio) | {f"{radio}_scans": Range(*_scans_during(day, day.log.logging))}
    for whose, must, may in (
        ("", True, seen.high > 0),
        ("own_", is_own, may_be_own),
        ("other_", ~may_be_own, ~is_own),
    ):
        some = Values(seen.low, seen.high, seen.sure & must)[may]
        found |= {
            f"{radio}_{whose}devices": some.count(),
            f"{radio}_{whose}sightings": some.sum(),
            f"{radio}_{whose}top_device_scans": some.nth_largest(1),
        }
    return found


def bluetooth(day):
    near = day.log.truth["in_range"].drop_nulls("other")
    scans = np.array([_scans_during(day, day.log.during(rows)) for rows in near.partition_by("other")])
    return {
        **_scanned(day, "bluetooth"),
        **day.coverage("contacts"),
        "contacts_people": Range(*(scans > 0).sum(axis=0)),
        "contacts_minutes": day.minutes_when(day.log.during(near)),
    }


def wifi(day):
    connected = day.log.during(day.log.truth["in_range"].filter("connected"))
    minutes = day.minutes_when(connected)
    if day.log.style == "change":  # AWARE logs no row for being disconnected, so a short break is a gap
        start, end = runs(connected)
        is_short = np.repeat(end - start <= HELD_PERIODS * day.log.period, end - start)
        minutes = Range(minutes.low, day.minutes_when(connected | is_short).high)
    return _scanned(day, "wifi") | {"wifi_connected_minutes": minutes}


def cells(day):
    seen = _sightings(day, "cell")[0]
    return day.coverage("cells") | {
        "cells_distinct": seen.count(),
        "cells_top_cell_scans": seen.nth_largest(1),
    }


SENSORS = (
    phone,
    battery,
    activity,
    light,
    motion,
    audio,
    weather,
    calendar,
    bluetooth,
    wifi,
    cells,
    location,
)

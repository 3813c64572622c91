"""Features of the apps in use."""

import numpy as np
import polars as pl

from mdf._utils.units import SECOND_MS
from mdf.features.app_categories import categorise
from mdf.features.declaration import (
    AT,
    MINUTES,
    SEGMENT,
    Feature,
    FeatureGroup,
    SensorFeatures,
    count,
    first_and_last,
    statistics,
    total_minutes,
)
from mdf.features.engine.sensing import SensorLogs
from mdf.features.sensors.screen import LONGEST_SCREEN_EPISODE, screen_episodes_by_phone
from mdf.study.timeline import NEVER, Integers, Mask, Spans, Timeline

UNCATEGORISED = "unknown"
LONGEST_USE = 86_400  # seconds
SLACK = SECOND_MS  # exports round times and durations, so uses that overlap by less only follow each other
WAKING = 5 * SECOND_MS  # an app can be logged this long before the screen that shows it


def _uses(logs: SensorLogs) -> pl.DataFrame:
    """Each use once, with its `app` and `category`, and its `end` where that is known."""
    uses = logs.rows("app_events", "app", "duration").drop_nulls("app")
    # A study's batch may run on a worker, which should not read everyone's apps.
    apps = uses["app"].unique() if logs.source.study else logs.source.distinct("app_events", "app")
    known = categorise(apps, logs.source.study)
    uses = uses.with_columns(pl.col("app").cast(pl.Enum(known["app"])))
    seconds = pl.col("duration")
    length = pl.when(seconds <= LONGEST_USE).then((seconds * SECOND_MS).round().cast(pl.Int64, strict=False))
    uses = _without_repeated_uses(uses.select("at", "app", end=AT + length))
    if uses["end"].has_nulls() and logs.source.has("display"):
        uses = uses.with_columns(pl.col("end").fill_null(_ends_by_screen(logs, uses["at"].to_numpy())))
    categories = known["category"].fill_null(UNCATEGORISED)
    categories = categories.cast(pl.Enum(categories.unique()))
    return uses.with_columns(category=categories.gather(uses["app"].to_physical()))


def _without_repeated_uses(uses: pl.DataFrame) -> pl.DataFrame:
    """A row that starts with an earlier use of its app, or within one, is that use exported again."""
    at, end = uses["at"].to_numpy(), uses["end"].fill_null(0).to_numpy()
    overlaps_next = (at[1:] == at[:-1]) | (end[:-1] - at[1:] > SLACK)
    if not overlaps_next.any():
        return uses
    latest_end = pl.col("end").fill_null(AT).cum_max().shift()
    is_repeat = ((AT.shift() == AT) | (latest_end - SLACK > AT)).over("app").fill_null(False)
    return (
        uses.sort("app", "at")
        .with_columns(use=(~is_repeat).cum_sum())
        .group_by("use")
        .agg(pl.first("at", "app"), pl.max("end"))
        .drop("use")
        .sort("at", "app")
    )


def _ends_by_screen(logs: SensorLogs, at: Integers) -> pl.Series:
    """When the apps that came to the front at `at` left it: at the next use, or when the screen went off."""
    screen = logs.once(screen_episodes_by_phone)
    # The appended values are those of the episode -1, which stands for none.
    ends, is_complete = (
        np.append(screen["end"].to_numpy(), 0),
        np.append(screen["is_complete"].to_numpy(), False),
    )
    latest = np.searchsorted(screen["at"].to_numpy(), at, "right") - 1
    waking = np.searchsorted(screen["at"].to_numpy(), at + WAKING, "right") - 1
    episode = np.where(at < ends[latest], latest, waking)
    next_use = np.append(at, NEVER)[np.searchsorted(at, at, "right")]
    end = np.minimum(next_use, ends[episode])
    is_known = (at < end) & (is_complete[episode] | (next_use < ends[episode]))
    is_known &= (end - at <= LONGEST_SCREEN_EPISODE) & ~logs.once(_is_polled)[Timeline.person(at)]
    return pl.select(pl.when(pl.Series(is_known)).then(pl.Series(end))).to_series()


def _is_polled(logs: SensorLogs) -> Mask:
    """Whose uses come from `running_apps`, which tells that an app was used but not when."""
    is_polled = np.zeros(logs.people, dtype=bool)
    if logs.source.has("running_apps"):
        is_polled[Timeline.person(logs.sensed("running_apps").start)] = True
    return is_polled


def _timed_uses(logs: SensorLogs) -> pl.DataFrame:
    return logs.once(_uses).drop_nulls("end")


def _foreground(logs: SensorLogs) -> pl.DataFrame:
    """The time in which each use was at the front. Where uses overlap, that is the one that began last."""
    uses = logs.once(_timed_uses)
    at, end = uses["at"].to_numpy(), uses["end"].to_numpy()
    interrupted = np.flatnonzero(end[:-1] > at[1:])
    if not len(interrupted):
        return uses
    cut_end = end.copy()
    cut_end[interrupted] = at[interrupted + 1]
    cut = uses.with_columns(end=cut_end)
    if (end[interrupted] <= end[interrupted + 1]).all():
        return cut
    # A use that outlasts the one that interrupted it comes to the front again, until the next use begins.
    next_use, latest_end = np.append(at[1:], NEVER), np.maximum.accumulate(end)
    outlasted = np.flatnonzero((end < next_use) & (end < latest_end))
    outlasting = np.maximum.accumulate(np.where(end == latest_end, np.arange(len(at)), 0))[outlasted]
    resumed = uses[outlasting].with_columns(
        at=end[outlasted], end=np.minimum(latest_end, next_use)[outlasted]
    )
    return cut.merge_sorted(resumed, "at")


def _lengths_observed(logs: SensorLogs) -> Spans:
    """When a use would have had a length. Where lengths come from the screen's log, that has to work too."""
    sensed = logs.sensed("app_events", tails=False)
    if not logs.source.has("display") or not len(sensed.start):
        return sensed
    with_duration = logs.rows("app_events", "duration").drop_nulls("duration")["at"].to_numpy()
    has_durations = np.isin(Timeline.person(sensed.start), Timeline.person(with_duration))
    return Spans.union(sensed.where(has_durations), sensed.where(~has_durations) & logs.held("display"))


def _with_repeats(uses: pl.DataFrame) -> pl.DataFrame:
    """Add how often each use's app comes in its segment. The variety of apps then follows by plain sums."""
    segment_and_app = pl.col(SEGMENT) * 2**32 + pl.col("app").to_physical()  # quicker than two keys
    return uses.with_columns(repeats=pl.len().over(segment_and_app))


def _groups(per: str | None) -> list[FeatureGroup]:
    """The features of all uses together, or of those of each "category" or each "app"."""
    prefix, which = (per + "_{}_", f" of that {per}") if per else ("", "")
    uses = (
        count(f"{prefix}uses", f"Uses{which}", pl.len()),
        *first_and_last(f"{prefix}first_use", f"{prefix}last_use", f"use{which}"),
    )
    repeats = pl.col("repeats")
    entropy = (pl.len().log() - repeats.log().mean()).round(12).abs()
    variety = (
        count(f"{prefix}distinct", f"Distinct apps{which}", (1 / repeats).sum().round().cast(pl.Int64)),
        Feature(f"{prefix}entropy", "nats", f"Entropy of uses over the apps{which}", entropy),
    )
    time = total_minutes(f"{prefix}minutes", f"Foreground time{which}", needs="end")
    groups = [FeatureGroup(_uses, uses, per=per)]
    if per != "app":
        groups.append(FeatureGroup(_uses, variety, per=per, refine=_with_repeats))
    groups.append(FeatureGroup(_foreground, (time,), intervals=True, per=per, observed=_lengths_observed))
    if not per:
        lengths = tuple(statistics("use", "min", "length of a use", MINUTES))
        groups.append(FeatureGroup(_timed_uses, lengths, intervals=True))
    return groups


APPS = SensorFeatures(
    "apps",
    "app_events",
    "Every row of `app_events` is a use, launchers and system packages included: they have categories of "
    "their own. Each category that the data holds has columns, and so has each app chosen with `--apps`. "
    "Overlapping rows of one app are one use, and where apps overlap the later one has the time. A use with "
    "no duration lasts until the next, or until the screen goes off. That takes a `display` log, and does "
    "not hold for uses from `running_apps`.",
    (*_groups(None), *_groups("category"), *_groups("app")),
)

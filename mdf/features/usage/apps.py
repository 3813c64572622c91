"""Features of the apps in use."""

import numpy as np
import polars as pl

from mdf._utils.units import SECOND_MS
from mdf.features.app_categories import categorise
from mdf.features.data import Data
from mdf.features.declaration import (
    AT,
    MINUTES,
    Feature,
    Sensor,
    View,
    count,
    first_and_last,
    statistics,
)
from mdf.features.usage.screen import LONGEST_SCREEN_EPISODE, screen_stretches
from mdf.study.timeline import LANE, Integers, Mask, Spans

UNCATEGORISED = "unknown"
LONGEST_USE = 86_400  # s
SLACK = SECOND_MS  # exports round times and durations, so uses that overlap by less only follow each other
WAKING = 5 * SECOND_MS  # an app can be logged this long before the screen that shows it


def _uses(data: Data) -> pl.DataFrame:
    """Each use once, with its `end` where that is known."""
    uses = data.rows("app_events", "app", "duration").drop_nulls("app")
    # A study's batch may run on a worker, which should not read everyone's apps.
    apps = uses["app"].unique() if data.source.study else data.source.distinct("app_events", "app")
    known = categorise(apps, data.source.study)
    uses = uses.with_columns(pl.col("app").cast(pl.Enum(known["app"])))
    seconds = pl.col("duration")
    length = pl.when(seconds <= LONGEST_USE).then((seconds * SECOND_MS).round().cast(pl.Int64, strict=False))
    uses = _without_repeats(uses.select("at", "app", end=AT + length))
    if uses["end"].has_nulls() and data.source.has("display"):
        uses = uses.with_columns(pl.col("end").fill_null(_ends_by_screen(data, uses["at"].to_numpy())))
    categories = known["category"].fill_null(UNCATEGORISED)
    categories = categories.cast(pl.Enum(categories.unique()))
    return uses.with_columns(category=categories.gather(uses["app"].to_physical()))


def _without_repeats(uses: pl.DataFrame) -> pl.DataFrame:
    """A row that starts with an earlier use of its app, or within one, is that use exported again."""
    at, reach = uses["at"].to_numpy(), uses["end"].fill_null(0).to_numpy()
    if not ((at[1:] == at[:-1]) | (reach[:-1] - at[1:] > SLACK)).any():
        return uses
    is_inside = (AT.shift() == AT) | (pl.col("end").fill_null(AT).cum_max().shift() - SLACK > AT)
    return (
        uses.sort("app", "at")
        .with_columns(use=(~is_inside.over("app").fill_null(False)).cum_sum())
        .group_by("use")
        .agg(pl.first("at", "app"), pl.max("end"))
        .drop("use")
        .sort("at", "app")
    )


def _ends_by_screen(data: Data, at: Integers) -> pl.Series:
    """When apps that came to the front at `at` left it: at the next, or when the screen went off."""
    lit = data.once(screen_stretches)
    stretch = np.searchsorted(lit["at"].to_numpy(), at + WAKING, "right") - 1
    started = np.searchsorted(lit["at"].to_numpy(), at, "right") - 1
    until, is_whole = np.append(lit["end"].to_numpy(), 0), np.append(lit["is_whole"].to_numpy(), False)
    stretch = np.where(at < until[started], started, stretch)
    following = np.append(at, np.iinfo(np.int64).max)[np.searchsorted(at, at, "right")]
    end = np.minimum(following, until[stretch])
    is_known = (at < end) & (is_whole[stretch] | (following < until[stretch]))
    is_known &= (end - at <= LONGEST_SCREEN_EPISODE) & ~data.once(_polled)[at // LANE]
    return pl.select(pl.when(pl.Series(is_known)).then(pl.Series(end))).to_series()


def _polled(data: Data) -> Mask:
    """Whose uses come from `running_apps`, which tells that an app was used but not when."""
    found = np.zeros(len(data.participants), dtype=bool)
    if data.source.has("running_apps"):
        found[data.sensed("running_apps").start // LANE] = True
    return found


def _timed_uses(data: Data) -> pl.DataFrame:
    return data.once(_uses).drop_nulls("end")


def _foreground(data: Data) -> pl.DataFrame:
    """The time in which each use was at the front. Where uses overlap, that is the one that began last."""
    uses = data.once(_timed_uses)
    at, end = uses["at"].to_numpy(), uses["end"].to_numpy()
    early = np.flatnonzero(end[:-1] > at[1:])
    if not len(early):
        return uses
    cut = end.copy()
    cut[early] = at[early + 1]
    pieces = uses.with_columns(end=cut)
    if (end[early] <= end[early + 1]).all():
        return pieces
    following, reach = np.append(at[1:], np.iinfo(np.int64).max), np.maximum.accumulate(end)
    rows = np.flatnonzero((end < following) & (end < reach))  # a longer use goes on after these
    longest = np.maximum.accumulate(np.where(end == reach, np.arange(len(at)), 0))[rows]
    resumed = uses[longest].with_columns(at=end[rows], end=np.minimum(reach, following)[rows])
    return pieces.merge_sorted(resumed, "at")


def _timing(data: Data) -> Spans:
    """When a use would have had a length. Where lengths come from the screen log, that has to work too."""
    sensed = data.sensed("app_events", tails=False)
    if not data.source.has("display") or not len(sensed.start):
        return sensed
    given = data.rows("app_events", "duration").drop_nulls("duration")["at"].to_numpy()
    has_own = np.isin(sensed.start // LANE, given // LANE)
    return Spans.union(sensed.where(has_own), sensed.where(~has_own) & data.held("display"))


def _with_repeats(uses: pl.DataFrame) -> pl.DataFrame:
    """How often each use's app comes in its segment, from which variety follows by plain sums."""
    return uses.with_columns(repeats=pl.len().over(pl.col("_row") * 2**32 + pl.col("app").to_physical()))


def _app_views(per: str | None) -> list[View]:
    prefix, which = (f"{per}_{{}}_", f" of that {per}") if per else ("", "")
    repeats = pl.col("repeats")
    uses = (
        count(f"{prefix}uses", f"Uses{which}", pl.len()),
        *first_and_last(prefix.replace("{}", "{{}}") + "{}_use", f"use{which}"),
    )
    spread = (pl.len().log() - repeats.log().mean()).round(12).abs()
    variety = (
        count(f"{prefix}distinct", f"Distinct apps{which}", (1 / repeats).sum().round().cast(pl.Int64)),
        Feature(f"{prefix}entropy", "nats", f"Entropy of uses over the apps{which}", spread),
    )
    time = Feature(
        f"{prefix}minutes", "min", f"Foreground time{which}", MINUTES.sum(), zero=True, needs="end"
    )
    lengths = tuple(statistics("use", "min", "length of a use", MINUTES))
    return [
        View(_uses, uses, per=per),
        *([] if per == "app" else [View(_uses, variety, per=per, refine=_with_repeats)]),
        View(_foreground, (time,), intervals=True, per=per, observed=_timing),
        *([] if per else [View(_timed_uses, lengths, intervals=True)]),
    ]


APPS = Sensor(
    "apps",
    "app_events",
    "Every row of `app_events` is a use, launchers and system packages included: they have categories of "
    "their own. Each category that the data holds has columns, and so has each app chosen with `--apps`. "
    "Overlapping rows of one app are one use, and where apps overlap the later one has the time. A use with "
    "no duration lasts until the next, or until the screen goes off. That takes a `display` log, and does "
    "not hold for uses from `running_apps`.",
    (*_app_views(None), *_app_views("category"), *_app_views("app")),
)

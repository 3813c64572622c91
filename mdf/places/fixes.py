"""From a frame of fixes to clean tracks."""

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf.places.cleaning import date_fixes, screen
from mdf.places.frames import as_fixes, like
from mdf.places.jumps import Fixes, drop_jumps
from mdf.places.logs import OnlyFixes
from mdf.places.phones import left_behind
from mdf.places.settings import Settings
from mdf.places.tracks import Tracks
from mdf.readers.cells import Source
from mdf.study.logs import Logs


def clean_fixes(fixes: Source, *, max_accuracy: float = Settings.max_accuracy) -> pl.DataFrame:
    """The trustworthy fixes of a frame: participant, time, latitude, longitude and accuracy (m).

    It drops fixes that are stale, at (0, 0), marked invalid by a negative accuracy, less accurate than
    `max_accuracy`, part of a jump or a bounce to a tower, replayed after a journey, or from a second phone
    that was left behind. A missing accuracy becomes 25 m.
    """
    settings, given = Settings(max_accuracy=max_accuracy), as_fixes(fixes)
    tracks = to_tracks(given, settings.max_accuracy)
    clean, lengths = tracks.frame(), np.diff(tracks.bounds)
    each = [clean.slice(tracks.bounds[track], lengths[track]) for track in tracks.names.arg_sort()]
    return like(given, pl.concat(each or [clean]))


def to_tracks(
    fixes: pl.DataFrame | pl.LazyFrame,
    max_accuracy: float,
    logs: Logs | None = None,
    style: str | None = None,
) -> Tracks:
    """Sort and clean what `as_fixes` returns. A lazy frame is read a column at a time, to spare memory.

    `logs` are those that the fixes are part of. Fixes that stand alone may be given a logging `style`.
    """
    present = fixes.collect_schema()
    if "participant" not in present:
        fixes = fixes.with_columns(participant=pl.lit(0))
    alone = OnlyFixes(fixes.lazy(), style)
    fixes = fixes.with_columns(pl.col("^(fix_)?time$").dt.epoch("ms"))
    people = _column(fixes, "participant")
    if people.has_nulls():
        raise MdfError("Some fixes have no participant. Fill in that column, or drop those rows.")
    time = _column(fixes, "time").to_numpy(writable=True)
    kept = None
    if "device" in present and _varies(_column(fixes, "device")) and len(left := left_behind(fixes.lazy())):
        kept = np.delete(np.arange(len(time)), left.to_numpy())
        people, time = people[kept], time[kept]
    # The head gives most unordered frames away, at no cost.
    if _runs(people[:1000], time[:1000]) and (runs := _runs(people, time)):
        order, (names, bounds) = kept, runs
    else:
        order, names, bounds = _ordering(people, time)
        time, order = time[order], order if kept is None else kept[order]

    def copied(column: pl.Series) -> np.ndarray:
        return column.to_numpy(writable=True) if order is None else column.to_numpy()[order]

    def numbers(name: str) -> np.ndarray:
        return copied(_column(fixes, name).cast(pl.Float64)) if name in present else np.zeros(len(time))

    lat, lon = numbers("latitude"), numbers("longitude")
    each = list(map(slice, bounds[:-1].tolist(), bounds[1:].tolist()))
    if "fix_time" in present and (dates := _column(fixes, "fix_time")).count():
        taken = copied(dates.fill_null(0))
        for rows in each:
            date_fixes(time[rows], taken[rows], lat[rows], lon[rows])
        del dates, taken
    accuracy = numbers("accuracy")
    too_vague = np.flatnonzero(accuracy > max_accuracy) if "accuracy" in present else bounds[:0]
    vague = np.searchsorted(bounds, too_vague, "right") - 1, time[too_vague]
    columns, ends = (time, lat, lon, accuracy), [0]
    for rows in each:
        count = screen(time[rows], lat[rows], lon[rows], accuracy[rows], float(max_accuracy))
        count = drop_jumps(Fixes._make(column[rows][:count] for column in columns))
        for column in columns:
            column[ends[-1] : ends[-1] + count] = column[rows][:count]
        ends.append(ends[-1] + count)
    names = names.cast(pl.String) if names.dtype in (pl.Categorical, pl.Enum) else names
    time, lat, lon, accuracy = (column[: ends[-1]] for column in columns)
    logs = logs or Logs(alone, names.cast(pl.String).to_list())
    return Tracks(names, np.array(ends), time, lat, lon, accuracy, vague, logs)


def _column(fixes: pl.DataFrame | pl.LazyFrame, name: str) -> pl.Series:
    return fixes[name] if isinstance(fixes, pl.DataFrame) else fixes.select(name).collect().to_series()


def _varies(values: pl.Series) -> bool:
    return values.ne_missing(values.head(1)).any()


def _runs(people: pl.Series, time: np.ndarray) -> tuple[pl.Series, np.ndarray] | None:
    """Participants and the bounds of their rows, if each one's lie together and in order of time."""
    changes = (people[1:] != people[:-1]).arg_true().to_numpy().astype(np.int64) + 1
    bounds = np.r_[0, changes, len(people)] if len(people) else np.zeros(1, dtype=np.int64)
    names = people[bounds[:-1]].alias("participant")
    steps_back = np.flatnonzero(time[1:] < time[:-1]) + 1
    return (names, bounds) if names.n_unique() == len(names) and np.isin(steps_back, bounds).all() else None


def _ordering(people: pl.Series, time: np.ndarray) -> tuple[np.ndarray, pl.Series, np.ndarray]:
    """The order of rows by participant and time, and what `_runs` would then give.

    A radix sort by participant and small sorts by time stay in the cache, unlike one sort by both.
    """
    is_named = people.dtype in (pl.String, pl.Categorical, pl.Enum)
    codes = (people.cast(pl.Categorical).to_physical() if is_named else people.rank("dense")).to_numpy()
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
    counts = np.bincount(codes)
    bounds = np.append(0, counts[counts > 0].cumsum())
    for rows in np.split(order, bounds[1:-1]):
        rows[:] = rows[np.argsort(time[rows])]
    return order, people[order[bounds[:-1]]], bounds

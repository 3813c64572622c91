"""From a frame of fixes to clean tracks."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl

from mdf.errors import MdfError
from mdf.places.cleaning import date_fixes, screen
from mdf.places.frames import as_fixes, like
from mdf.places.jumps import Fixes, drop_jumps
from mdf.places.phones import left_behind
from mdf.places.settings import SHORTEST_GAP, Settings
from mdf.readers.cells import Source
from mdf.schema import TIME
from mdf.units import HOUR_MS, MINUTE_MS

LONGEST_PERIOD, PERIODS_IN_GAP = 2 * HOUR_MS, 4.5


@dataclass(frozen=True, eq=False)
class Tracks:
    """Clean fixes in order of time (epoch ms). `names[k]` has the rows `bounds[k]` to `bounds[k + 1]`."""

    names: pl.Series
    bounds: np.ndarray
    time: np.ndarray
    latitude: np.ndarray
    longitude: np.ndarray
    accuracy: np.ndarray

    @cached_property
    def periods(self) -> np.ndarray:
        """Each participant's median time between fixes, in ms."""
        periods = np.full(len(self.names), 5 * MINUTE_MS)
        for track, (first, stop) in enumerate(pairwise(self.bounds.tolist())):
            if stop - first > 1:
                sample = np.arange(first, stop - 1, (stop - first) // 2000 | 1)
                steps = np.sort(self.time[sample + 1] - self.time[sample])
                periods[track] = min(steps[(len(steps) - 1) // 2], LONGEST_PERIOD)
        return periods

    def max_gaps(self, settings: Settings) -> np.ndarray:
        """Each participant's longest silence that still counts as observed, in ms."""
        if settings.max_gap:
            return np.full(len(self.names), int(settings.max_gap * MINUTE_MS))
        return np.maximum(PERIODS_IN_GAP * self.periods, SHORTEST_GAP).astype(np.int64)

    def track_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.bounds, rows, side="right") - 1

    def frame(self, rows: np.ndarray | None = None) -> pl.DataFrame:
        """Some `rows`, or else all of them, which share the tracks' memory."""
        taken: slice | np.ndarray
        if rows is None:
            taken = slice(None)
            tracks = np.arange(len(self.names), dtype=np.uint32).repeat(np.diff(self.bounds))
        else:
            taken, tracks = rows, self.track_of(rows)
        return pl.DataFrame(
            {
                "participant": self.names.gather(tracks),
                "time": pl.Series(self.time[taken]).cast(TIME),
                **{name: getattr(self, name)[taken] for name in ("latitude", "longitude", "accuracy")},
            }
        )


def clean_fixes(fixes: Source, *, max_accuracy: float = Settings.max_accuracy) -> pl.DataFrame:
    """The trustworthy fixes of a frame: participant, time, latitude, longitude and accuracy (m).

    It drops fixes that are stale, at (0, 0), less accurate than `max_accuracy`, part of a jump, or from a
    second phone that was left behind. A missing accuracy becomes 25 m.
    """
    settings, given = Settings(max_accuracy=max_accuracy), as_fixes(fixes)
    tracks = to_tracks(given, settings.max_accuracy)
    clean, lengths = tracks.frame(), np.diff(tracks.bounds)
    each = [clean.slice(tracks.bounds[track], lengths[track]) for track in tracks.names.arg_sort()]
    return like(given, pl.concat(each or [clean]))


def to_tracks(fixes: pl.DataFrame | pl.LazyFrame, max_accuracy: float) -> Tracks:
    """Sort and clean what `as_fixes` returns. A lazy frame is read a column at a time, to spare memory."""
    present = fixes.collect_schema()
    if "participant" not in present:
        fixes = fixes.with_columns(participant=pl.lit(0))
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
    columns, ends = (time, lat, lon, accuracy), [0]
    for rows in each:
        count = screen(time[rows], lat[rows], lon[rows], accuracy[rows], float(max_accuracy))
        count = drop_jumps(Fixes._make(column[rows][:count] for column in columns))
        for column in columns:
            column[ends[-1] : ends[-1] + count] = column[rows][:count]
        ends.append(ends[-1] + count)
    names = names.cast(pl.String) if names.dtype in (pl.Categorical, pl.Enum) else names
    return Tracks(names, np.array(ends), *(column[: ends[-1]] for column in columns))


def _column(fixes: pl.DataFrame | pl.LazyFrame, name: str) -> pl.Series:
    return fixes[name] if isinstance(fixes, pl.DataFrame) else fixes.select(name).collect().to_series()


def _varies(values: pl.Series) -> bool:
    return values.ne_missing(values.head(1)).any()


def _runs(people: pl.Series, time: np.ndarray) -> tuple[pl.Series, np.ndarray] | None:
    """Participants and the bounds of their rows, if each one's lie together and in order of time."""
    lengths, names = people.rle().struct.unnest().select("len", participant="value")
    bounds = np.append(0, lengths.to_numpy().cumsum(dtype=np.int64))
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

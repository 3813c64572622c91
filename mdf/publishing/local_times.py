"""Local times that do not show on which night the clocks changed, since that gives the date shift away.

The hour that spring skips is emptied in every week, whether or not the study met a change, and the second
pass through autumn's hour is left out. A study too short to afford that keeps one offset from UTC instead.
"""

import secrets
from collections import Counter
from functools import cached_property

import numpy as np
import polars as pl

from mdf.names import counted
from mdf.publishing.clock_changes import FAR, ClockChanges
from mdf.publishing.dates import time_span
from mdf.publishing.timers import offsets_without_steps
from mdf.schema import TABLES, Column, Privacy, Table
from mdf.study.steps import STEPS
from mdf.study.study import Study
from mdf.units import DAY_MS, HOUR_MS, SECOND_MS, WEEK_MS

MOST_LOST = 0.01  # of all rows
SHORT = 3 * HOUR_MS  # an interval up to this long would stand out, if it were the only one to span the hour
MOSTLY = 0.8
SAMPLE_ROWS = 20_000
NO_WEEK = -FAR
WEEKLY_HOUR, ONE_OFFSET = "weekly hour", "one offset"


class LocalTimes:
    """Turns instants into wall-clock milliseconds. Unless `hide` is false, clock changes leave no trace."""

    def __init__(self, study: Study, tables: dict[str, list[Column]], hide: bool) -> None:
        self._study, self._tables, self._clock = study, tables, study.clock()
        self.has_zone = bool(study.manifest.timezone or study.manifest.rows("timezones"))
        self.weeks: list[int] = []  # whose hour is emptied
        self.method: str | None = None  # None where there is nothing to hide
        self.lost: Counter[str] = Counter()  # rows, by table
        self.timers: list[str] = []  # the tables whose times were moved to hide a timer's step
        self._drops_travel = False
        self._habits: dict[tuple[str, bool], _Habits] = {}
        span = time_span(study)
        self._changes = ClockChanges(self._clock, study.participants, *(span or (0, 0)))
        if hide and span and self.has_zone and self._changes.matter:
            self._plan()

    def apply(self, table: Table, rows: pl.DataFrame, derived: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The rows that are released, and their time columns in wall-clock milliseconds."""
        if (table.name, derived) not in self._habits:
            times = [c.name for c in self._tables[table.name] if c.kind == "time"]
            return rows, pl.DataFrame([self.true(rows, name) for name in times])
        habits = self._habits[table.name, derived]
        placed = _Placed(habits, rows)
        is_lost = (
            np.isin(placed.week, self.weeks) | placed.is_repeat | (placed.is_travel & self._drops_travel)
        )
        self.lost[table.name] += int(is_lost.sum())
        if self.weeks and habits.lengths:
            spans_the_hour = pl.Series(np.isin(placed.spanned_week(), self.weeks))
            rows = rows.with_columns(
                pl.when(~spans_the_hour).then(name).alias(name) for name in habits.lengths
            )
        if not is_lost.any():
            return rows, placed.local
        return rows.filter(~is_lost), placed.local.filter(~is_lost)

    def true(self, rows: pl.DataFrame, column: str) -> pl.Series:
        """What the participants' clocks showed."""
        placed = self.has_zone and ("participant" in rows.columns or self._study.manifest.timezone)
        return (self._clock.local(rows, column) if placed else rows[column]).dt.epoch("ms")

    def notes(self) -> list[str]:
        """What was done, for the researcher alone: this tells whether the study met a change."""
        changes, notes = self._changes, []
        if lost := self.lost.total():
            share = lost / sum(map(self._study.manifest.rows, self._tables))
            tables = ", ".join(f"{name} {rows:,}" for name, rows in sorted((+self.lost).items()))
            notes.append(f"Left out {counted(lost, 'row')} ({share:.2%}) to hide clock changes: {tables}.")
        if self.method == ONE_OFFSET and changes.is_change.any():
            notes.append(
                "The clocks changed in or near the study, and too many rows would have to go to hide that. "
                "Times keep the offset of its middle, so any beyond the change are off by the change."
            )
        if self.timers:
            notes.append(
                f"A timer in {', '.join(self.timers)} would show when the clocks changed. It keeps its "
                "phase, so its times on one side of the change are off by up to the change."
            )
        return notes

    def _plan(self) -> None:
        changes, self.method = self._changes, WEEKLY_HOUR
        self._learn_habits()
        cost, beside, repeats, travel = self._count()
        skipped = changes.is_change & (changes.steps(changes.offset) > 0)
        spring = set(((changes.since + changes.offset - 1)[skipped] // WEEK_MS).tolist()) & beside.keys()
        # The true hour holds no rows. It is charged like any other, or the choice of weeks would reveal it.
        cost.update({week: beside[week] // 2 for week in spring})
        candidates = sorted(beside.keys() - spring)
        secrets.SystemRandom().shuffle(candidates)
        budget = MOST_LOST * sum(map(self._study.manifest.rows, self._tables))
        left = budget - repeats
        for week in [*spring, *candidates]:
            if cost[week] < left:
                self.weeks.append(week)
                left -= cost[week]
        is_hidden = not beside or (len(self.weeks) > len(spring) and len(self.weeks) > 1)
        if is_hidden and left > 0 and spring <= set(self.weeks):
            self.weeks += sorted(set(changes.hours[:, 2].tolist()) - beside.keys())
        else:
            self.weeks, self.method, left = [], ONE_OFFSET, budget
            self._learn_habits()
        self._drops_travel = travel < left

    def _learn_habits(self) -> None:
        study, changes = self._study, self._changes
        offsets: dict[str, np.ndarray] = {}
        self.timers = []
        for name, columns in self._tables.items():
            table = study.schema(name)
            for derived in (False, True):
                if not (
                    any(c.kind == "time" for c in columns) and study.manifest.listed(name, None, derived)
                ):
                    continue
                source = study.schema(_source_of(name) if derived else name)
                if self.method == ONE_OFFSET:
                    offsets[source.name] = changes.steady_offset
                elif not (source.time_column and source.partitioned and "participant" in source):
                    offsets[source.name] = changes.offset
                elif source.name not in offsets:
                    offsets[source.name] = offsets_without_steps(study, source.name, changes)
                sample = study.stored(name, None, derived).select(_needed(table, columns)).head(SAMPLE_ROWS)
                habits = _Habits(self, changes, table, columns, offsets[source.name], sample.collect())
                self._habits[name, derived] = habits
                if self.method == WEEKLY_HOUR and (habits.offsets != changes.offset).any():
                    self.timers = sorted({*self.timers, name})

    def _count(self) -> tuple[Counter[int], Counter[int], int, int]:
        """By week, the rows in its hour, and in or beside it. Then those that changes and travel repeat."""
        cost, beside, repeats, travel = Counter[int](), Counter[int](), 0, 0
        for (name, derived), habits in self._habits.items():
            is_filed = habits.table.partitioned and "participant" in habits.table
            keys = [key for key in ("participant", *habits.times) if key in habits.table]
            for batch in self._study.batches(name) if is_filed else [None]:
                placed = _Placed(habits, self._study.stored(name, batch, derived).select(keys).collect())
                cost += _tally(placed.week[~placed.is_repeat])
                beside += _tally(placed.week) | _tally(placed.nearby_week())
                repeats += int(placed.is_repeat.sum())
                travel += int(placed.is_travel.sum())
        return cost, beside, repeats, travel


class _Habits:
    """The regularities of a table's times that a change of the clocks would break."""

    def __init__(
        self,
        owner: LocalTimes,
        changes: ClockChanges,
        table: Table,
        columns: list[Column],
        offsets: np.ndarray,
        sample: pl.DataFrame,
    ) -> None:
        self.true, self.changes, self.table = owner.true, changes, table
        self.times = sorted((c.name for c in columns if c.kind == "time"), key=table.time_column.__ne__)
        self.offsets = offsets
        self.clocks = dict.fromkeys(self.times, offsets)
        self.time_of_day: dict[str, int] = {}  # of a column that nearly always has one, as dates do
        self.delay: dict[str, int] = {}  # of a column that nearly always lies so long after the first
        first = self.times[0]
        for name in self.times:
            by_wall = _commonest(self.true(sample, name) % DAY_MS)
            by_timer = _commonest(self.wall(sample, name) % DAY_MS)
            share, time_of_day = max(by_wall, by_timer, key=lambda found: found[0])
            if share >= MOSTLY:
                self.time_of_day[name] = time_of_day
                self.clocks[name] = changes.offset if by_wall[0] > by_timer[0] else offsets
            elif name != first:
                share, delay = _commonest((sample[name] - sample[first]).dt.total_milliseconds())
                if share >= max(MOSTLY, _commonest(self.wall(sample, name) - self.wall(sample, first))[0]):
                    self.delay[name] = delay
        self.lengths = self._lengths(sample.head(SAMPLE_ROWS // 4), columns)

    def wall(self, rows: pl.DataFrame, name: str) -> pl.Series:
        changes, local = self.changes, self.true(rows, name)
        if not (error := self.clocks[name] - changes.offset).any():
            return local
        return local + pl.Series(error[changes.period_of(changes.people(rows), _numbers(rows[name]))])

    def _lengths(self, sample: pl.DataFrame, columns: list[Column]) -> list[str]:
        """The measures that tell how long a row lasts: beside its times, they would show the missing hour."""
        measures = [c for c in columns if _is_number(c)]
        if self.table.name in TABLES:
            return [c.name for c in measures if c.name in ("duration", "fixes", "bridged")]
        start = pl.col(self.times[0]).dt.epoch("ms")
        ends = [pl.col(name).dt.epoch("ms") for name in self.times[1:]] or [_next(sample, start)]
        rises_with_length = (
            pl.max_horizontal(
                pl.corr(c.name, (end - start).abs(), method="spearman").fill_nan(0) for end in ends
            )
            .gt(0.7)
            .alias(c.name)
            for c in measures
        )
        return [found.name for found in sample.select(rises_with_length) if found.item()]


class _Placed:
    """Some rows on the wall clock. `week` is that of the weekly hour that a row has to give way to."""

    def __init__(self, habits: _Habits, rows: pl.DataFrame) -> None:
        self._habits, self._rows, self._changes = habits, rows, habits.changes
        self.is_repeat, self.is_travel = np.zeros((2, rows.height), bool)
        self.week = np.full(rows.height, NO_WEEK)
        self._exposed: list[tuple[np.ndarray, np.ndarray]] = []
        local: dict[str, pl.Series] = {}
        for name in habits.times:
            local[name] = self._place(name, local)
        self.local = pl.DataFrame(local)
        if habits.table.name == "homes":  # one row stands for weeks
            self.is_repeat[:], self.is_travel[:], self._exposed = False, False, []
        for wall, is_exposed in self._exposed:
            self.week = np.maximum(self.week, self._week_of(wall, wall, is_exposed))
        if len(self._exposed) > 1:
            earliest, latest = _numbers(self.local.min_horizontal()), _numbers(self.local.max_horizontal())
            self.week = np.maximum(self.week, self._week_of(earliest, latest, latest - earliest <= SHORT))

    def nearby_week(self) -> np.ndarray:
        """The week in or beside whose hour a row has a time."""
        weeks = [self._week_of(wall - HOUR_MS, wall + HOUR_MS, exposed) for wall, exposed in self._exposed]
        return np.max(weeks, axis=0) if weeks else self.week

    def spanned_week(self) -> np.ndarray:
        """The week whose hour a row lasts into."""
        earliest, latest = self.local.min_horizontal(), self.local.max_horizontal()
        if self.local.width == 1 and self._habits.table.name in TABLES:
            latest = latest + (self._rows["duration"].fill_null(0) * SECOND_MS).cast(pl.Int64, strict=False)
        elif self.local.width == 1:
            latest = self._rows.select(_next(self._rows, pl.lit(earliest))).to_series()
        return self._changes.week_between(
            self._people, _numbers(earliest), _numbers(latest.fill_null(earliest))
        )

    @cached_property
    def _people(self) -> np.ndarray:
        return self._changes.people(self._rows)

    def _week_of(self, earliest: np.ndarray, latest: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return np.where(counts, self._changes.week_between(self._people, earliest, latest), NO_WEEK)

    def _place(self, name: str, placed: dict[str, pl.Series]) -> pl.Series:
        habits, changes, rows = self._habits, self._changes, self._rows
        wall, instants = habits.wall(rows, name), _numbers(rows[name])
        period = changes.period_of(self._people, instants)
        step, elapsed = changes.steps(habits.clocks[name])[period], instants - changes.since[period]
        is_exposed = rows[name].is_not_null().to_numpy()
        if name in habits.time_of_day:
            # Where the clocks jump at midnight, that day's date is stored as 01:00.
            late = (_numbers(wall) - habits.time_of_day[name]) % DAY_MS
            was_skipped = (late <= step) & (elapsed < late)
            wall = wall - pl.Series(np.where(was_skipped, late, 0))
            is_exposed = is_exposed & (late != 0) & ~was_skipped
        if name in habits.delay:
            first, delay = habits.times[0], habits.delay[name]
            is_usual = (rows[name] - rows[first]).dt.total_milliseconds().eq_missing(delay)
            wall = (placed[first] + delay).zip_with(is_usual, wall)
        is_second_pass = is_exposed & (elapsed < -step)
        self.is_repeat |= is_second_pass & changes.is_change[period]
        self.is_travel |= is_second_pass & ~changes.is_change[period]
        self._exposed.append((_numbers(wall), is_exposed))
        return wall.alias(name)


def _source_of(table: str) -> str:
    """The log from whose times a table's derived rows take theirs."""
    steps = (step for step in STEPS.values() if table in step.outputs and step.inputs[0] not in step.outputs)
    return next((step.inputs[0] for step in steps), table)


def _needed(table: Table, columns: list[Column]) -> list[str]:
    is_own = table.name not in TABLES
    return [
        c.name for c in columns if c.kind == "time" or c.name == "participant" or (is_own and _is_number(c))
    ]


def _is_number(column: Column) -> bool:
    return column.privacy is Privacy.MEASURE and column.kind in ("int", "float", "float32")


def _next(rows: pl.DataFrame, times: pl.Expr) -> pl.Expr:
    """The time of the same participant's next row."""
    if "participant" not in rows.columns:
        return times.shift(-1)
    return pl.when(pl.col("participant").eq_missing(pl.col("participant").shift(-1))).then(times.shift(-1))


def _numbers(times: pl.Series) -> np.ndarray:
    return times.to_physical().fill_null(0).to_numpy()


def _commonest(values: pl.Series) -> tuple[float, int]:
    """The share of the commonest value, and that value."""
    counts = values.drop_nulls().alias("value").value_counts(sort=True, normalize=True)
    return counts.row(0)[::-1] if counts.height else (0.0, 0)


def _tally(weeks: np.ndarray) -> Counter[int]:
    found, counts = np.unique(weeks[weeks != NO_WEEK], return_counts=True)
    return Counter(dict(zip(found.tolist(), counts.tolist(), strict=True)))

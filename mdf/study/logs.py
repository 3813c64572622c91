"""Participants' logs on the timeline: their styles, how long their rows hold, and when phones were off."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, TypeVar

import numpy as np
import polars as pl

from mdf.batching import up_to
from mdf.schema import SENSORS, Table
from mdf.study import silence, styles
from mdf.study.steps import SIGNS_OF_LIFE
from mdf.study.study import BATCH_ROWS, Study
from mdf.study.styles import BURSTS, CHANGE, STATES, TIMER, Mask, Styles
from mdf.study.timeline import LANE, Integers, Spans, number_among

Result = TypeVar("Result")
Phones = dict[
    str, dict[str | None, str]
]  # participant -> device -> style; None where no device is told apart

SAMPLED = tuple(table.name for table in SENSORS if table.period and table.period <= 600)


class Tables(Protocol):
    """Where logs are read from."""

    def has(self, table: str) -> bool: ...

    def schema(self, table: str) -> Table: ...

    def read(self, table: str, columns: Sequence[str], participants: Collection[str]) -> pl.LazyFrame: ...

    def declared_styles(self, table: str) -> pl.DataFrame:
        """`participant`, `device` and `style`, where a source or a user named it."""


@dataclass(frozen=True)
class Stored:
    """A study's tables as they lie on disk, so that reading them rebuilds nothing."""

    study: Study

    def has(self, table: str) -> bool:
        return table in self.study.tables

    def schema(self, table: str) -> Table:
        return self.study.schema(table)

    def read(self, table: str, columns: Sequence[str], participants: Collection[str]) -> pl.LazyFrame:
        return self.study.stored(table, participants, derived=False).select(columns)

    def declared_styles(self, table: str) -> pl.DataFrame:
        find = getattr(self.study, "declared_styles", None)
        return find(table).select("participant", "device", "style") if find else pl.DataFrame()


class Logs:
    """The rows of some participants. `at` is a row's position on the timeline, and `at // LANE` its owner.

    `Logs(Stored(study), ["ann"]).off()` tells when Ann's phone was off.
    """

    # Where the future is hidden: per participant, the position of the present.
    horizon: Integers | None = None
    in_memory = False  # the tables are a caller's frames, which, unlike a study, may hold a row twice

    def __init__(self, source: Tables, participants: Sequence[str]) -> None:
        self.source, self.participants = source, list(participants)
        self._kept: dict[Any, Any] = {}

    def once(self, make: Callable[..., Result], *arguments: Any) -> Result:
        """`make(self, *arguments)`, worked out on the first call only."""
        if (key := (make, *arguments)) not in self._kept:
            self._kept[key] = make(self, *arguments)
        return self._kept[key]

    def forget_rows(self) -> None:
        self._kept = {key: kept for key, kept in self._kept.items() if not isinstance(kept, pl.DataFrame)}

    @property
    def who(self) -> pl.Expr:
        return number_among(self.participants)

    def declared(self, table: str) -> Phones:
        """The styles that a source or a user named."""
        named: Phones = {}
        for participant, device, style in self.source.declared_styles(table).rows():
            own = named.setdefault(participant, {})
            own[device] = (
                style if own.get(device, style) == style else ""
            )  # sources that differ settle nothing
        return named

    def load(self, table: str, columns: Sequence[str]) -> pl.DataFrame:
        """Sorted `at` and `columns`; and, if anyone had several phones, each one's `rank` by rows."""
        return self.ranked(table, columns).drop("device", strict=False)

    def ranked(self, table: str, columns: Sequence[str]) -> pl.DataFrame:
        """`load`, with `device` beside `rank`."""
        return _ranked(self.read(table, tuple(columns)))

    def read(self, table: str, columns: tuple[str, ...]) -> pl.DataFrame:
        """Sorted `at` and `columns`; and `device`, if anyone had several phones."""
        device = ["device"] if "device" in self.source.schema(table) else []
        runs = self.runs(table)
        owner = (
            ["participant"] if len(self.participants) > 1 and runs is None else []
        )  # a huge one comes alone
        rows = self.source.read(table, [*owner, "time", *columns, *device], self.participants).collect()
        at = rows.drop_in_place("time").dt.epoch("ms").to_numpy().clip(0, LANE - 1)
        if len(self.participants) > 1:
            runs = rows.drop_in_place("participant").rle().struct.unnest() if runs is None else runs
            lanes = runs.rename({"value": "participant"}).select(self.who.cast(pl.Int64) * LANE)
            at += np.repeat(lanes.to_series().to_numpy(), runs["len"].to_numpy())
        rows = pl.DataFrame({"at": at}).hstack(rows.get_columns())
        if not rows["at"].is_sorted():
            rows = rows.sort("at")
        self._kept[Logs.present, table] = self._last(rows["at"].to_numpy())
        if not device or not rows["device"].count():
            return rows.drop(device)
        owners = rows["at"].to_numpy()[_device_runs(rows)] // LANE
        return rows.drop(device) if np.diff(owners).all() else rows

    def runs(self, table: str) -> pl.DataFrame | None:
        """The `value` and `len` of each run of one participant's rows, if that is known without reading."""
        return None

    def times(self, table: str) -> Integers:
        """The distinct instants of a table's rows."""
        at = self.load(table, ())["at"].to_numpy()
        return at if (at[1:] > at[:-1]).all() else at[np.diff(at, prepend=-1) > 0]

    def rows(self, table: str, *columns: str) -> pl.DataFrame:
        """A table's distinct rows. Those of a sampled one are from one phone at a time, and have an `end`."""
        schema = self.source.schema(table)
        if not schema.period:
            return distinct(self.load(table, columns).drop("rank", strict=False), columns, ())
        return self._samples(schema, self.ranked(table, columns), columns)

    def _samples(self, schema: Table, rows: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        table = schema.name
        if schema.item is None or not columns:
            rows = distinct(rows, [], columns)
        elif self.in_memory:
            rows = distinct(rows, [schema.item] if schema.item in columns else columns, columns)
        if table != "location":  # a fix holds as a sample does, and `mdf.places` tells where people stayed
            self.styles(table, rows)
        rows = _one_phone([self._with_ends(schema, own, rows["at"]) for own in phones(rows)])
        if (key := (Logs.sampled, table)) not in self._kept:  # saves reading the table again for coverage
            proven, whole = silence.sampled_spans(rows["at"].to_numpy(), rows["end"].to_numpy())
            if "is_held" in rows.columns:
                held = rows.filter("is_held")
                proven = Spans.union(proven, Spans.of(held["at"].to_numpy(), held["end"].to_numpy()))
            self._kept[key] = proven, whole
        return rows.drop("is_held", strict=False)

    def sampled(self, table: str, rows: pl.DataFrame | None = None) -> tuple[Spans, Spans]:
        """When a sampled table's value is known: without the period that ends each run of rows, and with.

        `rows`, if the table was just read, save reading it again.
        """
        if (Logs.sampled, table) not in self._kept:
            self._samples(self.source.schema(table), self.ranked(table, ()) if rows is None else rows, ())
        return self._kept[Logs.sampled, table]

    def styles(self, table: str, rows: pl.DataFrame | None = None) -> Phones:
        """The style of each phone that has rows in a sampled table: as declared, or else inferred.

        `rows`, if the table was just read, may save reading it again.
        """
        if (key := (Logs.styles, table)) not in self._kept:
            rows = self.ranked(table, ()) if rows is None else rows
            declared = self.declared(table)
            found: Phones = {}
            present = (phone for own in phones(rows) for phone in self.phones_in(own).values())
            if STATES.get(table) and not all(style_in(declared, *phone) for phone in present):
                rows = rows if set(STATES[table]) <= set(rows.columns) else self._states(table)
            for own in phones(rows):
                named = {who: style_in(declared, *phone) for who, phone in self.phones_in(own).items()}
                if not all(named.values()):
                    single = distinct(own, [], STATES.get(table, ()))
                    inferred = styles.infer(self.source.schema(table), single, len(self.participants))
                    named = {who: style or str(inferred[who]) for who, style in named.items()}
                for who, (participant, device) in self.phones_in(own).items():
                    found.setdefault(participant, {})[device] = named[who]
            self._kept[key] = found
        return self._kept[key]

    def logged_on_change(self, table: str, rows: pl.DataFrame) -> Mask | None:
        """Which of a table's `rows` were logged on change; None if none was."""
        if not self._has_changes(table):
            return None
        found = np.zeros(rows.height, dtype=bool)
        for own in phones(rows.with_row_index()):
            found[own["index"].to_numpy()] = (self._styles_of(table, own) == CHANGE)[
                own["at"].to_numpy() // LANE
            ]
        return found

    def held(self, table: str) -> Spans:
        """When the state in a table of changes, such as `display`, is known."""
        if not self.source.has(table):
            return Spans.union()
        return silence.between_changes(self.once(Logs.times, table)) - self.off()

    def off(self) -> Spans:
        """When each phone is known to have been off, or its logger not running."""
        return self.once(type(self)._off)

    def present(self) -> Integers:
        """Per participant, the last position at which any log has a row, or else the horizon."""
        return self.once(Logs._present) if self.horizon is None else self.horizon

    def _present(self) -> Integers:
        present = np.zeros(len(self.participants), dtype=np.int64)
        for table in filter(self.source.has, SIGNS_OF_LIFE):
            if (Logs.present, table) not in self._kept:  # any reading leaves the table's last positions here
                self.read(table, ())
            present = np.maximum(present, self._kept[Logs.present, table])
        return present

    def _awake(self) -> Spans:
        """When some log had a row every day."""
        logs = (self.read(table, ())["at"].to_numpy() for table in filter(self.source.has, SIGNS_OF_LIFE))
        return Spans.union(*map(silence.between_changes, logs))

    def _last(self, at: Integers) -> Integers:
        """Per participant, the last of some sorted positions; an earlier lane's if they have none."""
        return np.r_[0, at][np.searchsorted(at, np.arange(1, len(self.participants) + 1) * LANE)]

    def _off(self) -> Spans:
        tables = list(filter(self.source.has, SIGNS_OF_LIFE))
        stops = Spans.union()
        if "battery" in tables:
            stops = silence.run_down(self.read("battery", STATES["battery"]))
        if len(set(tables) & set(SAMPLED)) < 2 and not len(stops.start):
            return stops
        timers, signs = [], [self.once(Logs.times, table) for table in tables if table not in SAMPLED]
        for table in (table for table in tables if table in SAMPLED):
            timed, instants = self._timed(table)
            timers.append(timed)
            signs += instants
        return silence.phone_off(timers, signs, stops)

    def _timed(self, table: str) -> tuple[Spans, list[Integers]]:
        """When a table was logged on a timer or in bursts, and the instants of its other rows."""
        rows = None if (Logs.styles, table) in self._kept else self.ranked(table, ())
        if all(
            style in (TIMER, BURSTS) for own in self.styles(table, rows).values() for style in own.values()
        ):
            return self.sampled(table, rows)[True], []
        timed, instants = [], []
        for own in phones(distinct(self.ranked(table, ()), [], ())):
            at, style = own["at"].to_numpy(), self._styles_of(table, own)
            is_timed = np.isin(style, (TIMER, BURSTS))[at // LANE]
            timed.append(Spans.of(at[is_timed], self._sample_ends(table, at[is_timed], style)))
            instants.append(at[~is_timed])
        return Spans.union(*timed), instants

    def _sample_ends(self, table: str, at: Integers, style: Styles) -> Integers:
        pauses = np.zeros(len(style), dtype=np.int64)
        if (in_bursts := style == BURSTS).any():
            pauses = styles.usual_pauses(np.unique(at), len(style)) * in_bursts
        return silence.held_until(at, 1000 * (self.source.schema(table).period or 0), pauses)

    def _with_ends(self, table: Table, own: pl.DataFrame, every: pl.Series) -> pl.DataFrame:
        """One phone's rows with the `end` of the time that each stands for. `every` has all phones' `at`."""
        at, style = own["at"].to_numpy(), np.full(len(self.participants), TIMER)
        if table.name != "location":
            style = self._styles_of(table.name, own)
        own = own.with_columns(end=self._sample_ends(table.name, at, style))
        if table.name == "location" or own.is_empty() or not self._has_changes(table.name):
            return own
        states = own
        if not set(STATES.get(table.name, ())) <= set(own.columns):
            keys = ["at", *(["device"] if "device" in own.columns else [])]
            states = own.select(*keys, "end").join(
                self._states(table.name), on=keys, how="left", nulls_equal=True, maintain_order="left"
            )
        is_replaced = self._last(at) < self._last(every.to_numpy())  # by another phone
        end, is_held = silence.held_on_change(
            table.name, states, self.off(), self.present() * ~is_replaced, lambda: self.once(Logs._awake)
        )
        on_change = (style == CHANGE)[at // LANE]
        return own.with_columns(
            end=np.where(on_change, end, own["end"].to_numpy()), is_held=on_change & is_held
        )

    def _has_changes(self, table: str) -> bool:
        return any(CHANGE in own.values() for own in self.styles(table).values())

    def _states(self, table: str) -> pl.DataFrame:
        columns = STATES.get(table, ())
        return distinct(self.ranked(table, columns), [], columns)

    def phones_in(self, own: pl.DataFrame) -> dict[int, tuple[str, str | None]]:
        """For each lane that has rows, their participant and device."""
        bounds = np.searchsorted(own["at"].to_numpy(), np.arange(len(self.participants) + 1) * LANE)
        lanes = np.flatnonzero(np.diff(bounds))
        devices = own["device"].gather(bounds[lanes]) if "device" in own.columns else [None] * len(lanes)
        return {
            who: (self.participants[who], device) for who, device in zip(lanes.tolist(), devices, strict=True)
        }

    def _styles_of(self, table: str, own: pl.DataFrame) -> Styles:
        """The style of each lane, in rows of one phone each."""
        found, known = np.full(len(self.participants), TIMER, dtype="U8"), self.styles(table)
        for who, phone in self.phones_in(own).items():
            found[who] = style_in(known, *phone) or TIMER
        return found


def style_in(known: Phones, participant: str, device: str | None) -> str:
    """A phone's style, or "" if it has none. Rows do not name the device of someone who has only one."""
    own = known.get(participant, {})
    if device in own:
        return own[device]
    return next(iter(own.values())) if len(own) == 1 and (device is None or None in own) else ""


def phones(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Everyone's first phone, then everyone's second, and so on."""
    if "rank" not in rows.columns or rows.is_empty():
        return iter([rows])
    return (rows.filter(rank=rank) for rank in rows["rank"].unique().sort())


def _one_phone(each: list[pl.DataFrame]) -> pl.DataFrame:
    """Sorted rows. Where a participant's phones overlap, the one with most rows alone counts."""
    if len(each) == 1:
        return each[0]
    kept, taken = [], Spans.union()
    for own in each:
        at = own["at"].to_numpy()
        kept.append(own.filter(~taken.holds(at)))
        taken = Spans.union(taken, Spans.of(at, own["end"].to_numpy()))
    merged = reduce(lambda first, second: first.merge_sorted(second, "at"), kept)
    after = merged["at"].to_numpy()
    following = np.append(after, np.iinfo(np.int64).max)[np.searchsorted(after, after, "right")]
    return merged.with_columns(end=np.minimum(merged["end"].to_numpy(), following))


def _device_runs(rows: pl.DataFrame) -> Integers:
    """The first row of each run of one participant and phone."""
    at, phone = rows["at"].to_numpy(), rows["device"]
    if not len(at):
        return at
    people = np.searchsorted(at, np.arange(at[-1] // LANE + 1) * LANE)
    return np.union1d(people, phone.ne_missing(phone.shift()).arg_true().to_numpy())


def _ranked(rows: pl.DataFrame) -> pl.DataFrame:
    if "device" not in rows.columns:
        return rows
    firsts, own = _device_runs(rows), ("who", "device")
    lengths = np.diff(firsts, append=rows.height)
    runs = rows[firsts].select("device", who=pl.col("at") // LANE, length=lengths)
    ranks = (
        runs.group_by(own)
        .agg(pl.sum("length"))
        .sort("length", "device", descending=[True, False])
        .select(*own, rank=pl.int_range(pl.len()).over("who"))
    )
    rank = runs.join(ranks, on=own, nulls_equal=True, maintain_order="left")["rank"]
    return rows.with_columns(rank=np.repeat(rank.to_numpy(), lengths))


def distinct(rows: pl.DataFrame, identity: Sequence[str], others: Sequence[str]) -> pl.DataFrame:
    """One row per instant, phone and `identity`. Of rows that disagree, the same wins in any order."""
    at = rows["at"].to_numpy()
    if (at[1:] > at[:-1]).all():
        return rows
    keys = ["at", *(["rank"] if "rank" in rows.columns else []), *identity]
    if keys == ["at"] and not others:
        return rows.filter(np.diff(at, prepend=-1) > 0)
    order = list(dict.fromkeys([*keys, *others]))
    is_new = pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()) for key in keys)
    return rows.sort(order, nulls_last=True).filter(is_new)


def styles_found(source: Tables, table: str, participants: Sequence[str]) -> pl.DataFrame:
    """Each `participant` and `device` in a sampled table, with its `style` and whether that is `inferred`."""
    logs = Logs(source, participants)
    declared = logs.declared(table)
    found = [
        (participant, device, style, not style_in(declared, participant, device))
        for participant, own in logs.styles(table).items()
        for device, style in own.items()
    ]
    schema = {"participant": pl.String, "device": pl.String, "style": pl.String, "inferred": pl.Boolean}
    return pl.DataFrame(found, schema, orient="row")


def styles_note(study: Study, table: str, participants: Collection[str]) -> str | None:
    """A sentence on the styles inferred for these participants' rows of a table; None if none was."""
    if len(styles.styles_of(study.schema(table))) < 2:
        return None
    counts = study.manifest.rows_by_owner(table)
    groups = up_to(BATCH_ROWS, sorted(counts.keys() & set(participants)), counts.__getitem__)
    each = (styles_found(Stored(study), table, group).filter("inferred") for group in groups)
    if not (told := styles.told(style for rows in each for style in rows["style"])):
        return None
    return f"The {table} rows look logged {told}. If that is wrong, import them again with --logging."

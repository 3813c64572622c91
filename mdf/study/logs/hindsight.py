"""Participants' logs on the timeline: their styles, how long their rows hold, and when phones were off."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import polars as pl

from mdf._utils.batching import up_to
from mdf.schema import SENSORS, Table
from mdf.study.logs import silence, styles
from mdf.study.logs.reading import LogReader, TableSource, distinct, merged, phones
from mdf.study.logs.styles import BURSTS, CHANGE, STATES, TIMER, Styles
from mdf.study.steps import SIGNS_OF_LIFE
from mdf.study.study import BATCH_ROWS, Study
from mdf.study.timeline import LANE, Integers, Mask, Spans

# participant -> device -> style. The device is None where rows do not tell phones apart.
Phones = dict[str, dict[str | None, str]]

SAMPLED = tuple(table.name for table in SENSORS if table.period and table.period <= 600)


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
        return self.study.declared_styles(table).select("participant", "device", "style")


class Logs(LogReader):
    """The rows of some participants, with what the silences between them mean.

    `Logs(Stored(study), ["ann"]).off()` tells when Ann's phone was off.
    """

    # Where the future is hidden: per participant, the position of the present.
    horizon: Integers | None = None
    in_memory = False  # the tables are a caller's frames, which, unlike a study, may hold a row twice

    def declared(self, table: str) -> Phones:
        """The styles that a source or a user named."""
        named: Phones = {}
        for participant, device, style in self.source.declared_styles(table).rows():
            own = named.setdefault(participant, {})
            # Sources that differ settle nothing.
            own[device] = style if own.get(device, style) == style else ""
        return named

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
            if not set(STATES.get(table, ())) <= set(rows.columns):
                present = (phone for own in phones(rows) for phone in self.phones_in(own).values())
                rows = rows if all(style_in(declared, *phone) for phone in present) else self._states(table)
            for own in phones(rows):
                lanes = self.phones_in(own)
                named = {who: style_in(declared, *phone) for who, phone in lanes.items()}
                if not all(named.values()):
                    single = distinct(own, [], STATES.get(table, ()))
                    inferred = styles.infer(self.source.schema(table), single, len(self.participants))
                    named = {who: style or str(inferred[who]) for who, style in named.items()}
                for who, (participant, device) in lanes.items():
                    found.setdefault(participant, {})[device] = named[who]
            self._kept[key] = found
        return self._kept[key]

    def logged_on_change(self, table: str, rows: pl.DataFrame) -> Mask | None:
        """Which of a table's `rows` were logged on change; None if none was."""
        if not self._has_changes(table):
            return None
        found = np.zeros(rows.height, dtype=bool)
        for own in phones(rows.with_row_index()):
            style = self._styles_of(table, own)[own["at"].to_numpy() // LANE]
            found[own["index"].to_numpy()] = style == CHANGE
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
        lasts = map(self.last_row, filter(self.source.has, SIGNS_OF_LIFE))
        return reduce(np.maximum, lasts, np.zeros(len(self.participants), dtype=np.int64))

    def _awake(self) -> Spans:
        """When some log had a row every day."""
        logs = (self.read(table, ())["at"].to_numpy() for table in filter(self.source.has, SIGNS_OF_LIFE))
        return Spans.union(*map(silence.between_changes, logs))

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
        is_replaced = self.last(at) < self.last(every.to_numpy())  # by another phone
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


def _one_phone(each: list[pl.DataFrame]) -> pl.DataFrame:
    """Sorted rows. Where a participant's phones overlap, the one with most rows alone counts."""
    if len(each) == 1:
        return each[0]
    kept: list[pl.DataFrame] = []
    taken = Spans.union()
    for own in each:
        at = own["at"].to_numpy()
        kept.append(own.filter(~taken.holds(at)) if kept else own)
        taken = Spans.union(taken, Spans.of(at, own["end"].to_numpy()))
    rows = merged(kept)
    at = rows["at"].to_numpy()
    following = np.append(at, np.iinfo(np.int64).max)[1:]
    if (is_shared := following == at).any():  # the items of one scan are all followed by the next scan
        following[is_shared] = np.iinfo(np.int64).max
        following = np.minimum.accumulate(following[::-1])[::-1]
    return rows.with_columns(end=np.minimum(rows["end"].to_numpy(), following))


def styles_found(source: TableSource, table: str, participants: Sequence[str]) -> pl.DataFrame:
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

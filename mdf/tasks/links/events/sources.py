"""Reading a study's calls, messages, reactions or contacts as one log of events."""

from dataclasses import dataclass, fields

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf._utils.names import counted
from mdf.graphs.window import IS_TIE
from mdf.readers.formats.dgb import TABLE as DGB_TABLE
from mdf.schema import TIME
from mdf.study.study import Study
from mdf.tasks.links.events.types import Events
from mdf.tasks.links.options import Options

# What can be predicted, and the tables that hold it. By default it is the first that a study has.
RELATIONS = {
    "dgb": (DGB_TABLE.name,),
    "contacts": ("contacts",),
    "calls": ("calls", "sms"),
    "messages": ("sms",),
    "reactions": ("reactions",),
}
SAME_EVENT_MS = 60_000  # how far apart two phones may log one call, message or sighting
_APPLICABLE_OPTIONS = ("links", "settings", "protocol")


@dataclass(frozen=True, eq=False)
class EventLog:
    """All the events of one relation. People are numbered in the order of their codes."""

    relation: str
    people: pl.Series
    events: Events
    is_directed: bool  # if not, the lower number is the source
    notes: list[str]

    def named(self, events: Events) -> pl.DataFrame:
        """Events with their people's codes, as the columns `time`, `participant` and `other`."""
        return pl.DataFrame(
            {
                "time": pl.Series(events.time).cast(TIME),
                "participant": self.people.gather(events.source),
                "other": self.people.gather(events.destination),
            }
        )


def has_dgb_events(study: Study) -> bool:
    """Whether the `dgb` reader filled the study. A researcher's table of the same name does not count."""
    name = DGB_TABLE.name
    return study.has_rows(name) and study.schema(name).description == DGB_TABLE.description


def check_applicable(options: Options) -> None:
    """Refuse an option of the other protocols, which would have no effect."""
    for field in fields(options):
        if field.name not in _APPLICABLE_OPTIONS and getattr(options, field.name) != field.default:
            raise MdfError(f"The option {field.name} does not apply to the protocol `events`. Drop it.")


def read_events(study: Study, asked: str) -> EventLog:
    """The relation that the option `links` asks for."""
    if asked not in ("auto", *RELATIONS):
        raise MdfError(
            f"The protocol `events` needs times, and {asked} have none. "
            f"For the option links, choose from: {', '.join(RELATIONS)}."
        )
    for relation in RELATIONS if asked == "auto" else [asked]:
        tables = {name: _ties_in(study, name) for name in RELATIONS[relation]}
        if found := {name: rows for name, rows in tables.items() if rows.head(1).collect().height}:
            return _log_of(relation, found)
    kinds = {"auto": "contacts, calls, messages or reactions", "dgb": "dgb events"}.get(asked, asked)
    raise MdfError(
        f"{study.path} has no {kinds} between participants. Calls and contacts need each phone's number or "
        "Bluetooth address, from its hardware log or the roster. Or add some with `mdf import`."
    )


def numbered(rows: pl.DataFrame, people: pl.Series) -> Events:
    """Rows of `participant`, `other` and `time` as events, in the same order."""
    return _as_events(rows.select(_numbers(people)))


def _ties_in(study: Study, table: str) -> pl.LazyFrame:
    """A table's rows between participants, with `incoming`, which is null where no direction is known."""
    if table == DGB_TABLE.name:  # its events from a node to itself count, as they do on the leaderboard
        rows = study.table(table) if has_dgb_events(study) else DGB_TABLE.empty().lazy()
        return rows.with_columns(incoming=False)
    incoming = {
        "contacts": pl.lit(None, pl.Boolean),
        "calls": pl.coalesce("incoming", pl.when("missed").then(True)),
        "sms": pl.col("incoming"),
        "reactions": pl.lit(False),
    }
    return study.table(table).filter(IS_TIE).select("participant", "other", "time", incoming=incoming[table])


def _log_of(relation: str, tables: dict[str, pl.LazyFrame]) -> EventLog:
    ends = (rows.select(code=end).unique() for rows in tables.values() for end in ("participant", "other"))
    people = pl.concat(ends).unique().collect(engine="streaming").to_series().sort()
    logged = {
        name: rows.select(*_numbers(people), "incoming").collect(engine="streaming")
        for name, rows in tables.items()
    }
    if relation == "contacts":  # one moment can hold a sighting by Bluetooth and one by Wi-Fi
        logged["contacts"] = logged["contacts"].unique()
    is_directed = any(rows["incoming"].count() for rows in logged.values())
    events = pl.concat(map(_once_each, logged.values())).sort("time", "source", "destination")

    notes = [f"The events are {'calls and messages' if relation == 'calls' else relation}."]
    if not is_directed:
        notes.append("They have no direction.")
    elif unknown := sum(rows["incoming"].null_count() for rows in logged.values()):
        notes.append(f"In {counted(unknown, 'row')} with no direction, the lower code is the source.")
    if twice := sum(map(len, logged.values())) - events.height:
        notes.append(f"Both phones logged {counted(twice, 'event')}, and each counts once.")
    return EventLog(
        relation, people, _as_events(events), is_directed, [] if relation == "dgb" else [" ".join(notes)]
    )


def _once_each(rows: pl.DataFrame) -> pl.DataFrame:
    """Events from the rows of both phones. The receiver's row counts unless the sender logged it too."""
    is_received = pl.col("incoming").fill_null(pl.col("source") > pl.col("destination"))
    sent = rows.filter(~is_received).drop("incoming")
    received = rows.filter(is_received).select(source="destination", destination="source", time="time")
    if received.is_empty():
        return sent
    matched = received.sort("time").join_asof(
        sent.sort("time").with_columns(is_logged_twice=True),
        on="time",
        by=["source", "destination"],
        strategy="nearest",
        tolerance=SAME_EVENT_MS,
        check_sortedness=False,
    )
    return pl.concat([sent, matched.filter(pl.col("is_logged_twice").is_null()).select(sent.columns)])


def _numbers(people: pl.Series) -> list[pl.Expr]:
    def number(end: str) -> pl.Expr:
        return pl.col(end).cast(pl.Enum(people)).to_physical().cast(pl.Int32)

    time = pl.col("time").dt.epoch("ms")
    return [number("participant").alias("source"), number("other").alias("destination"), time]


def _as_events(rows: pl.DataFrame) -> Events:
    return Events(*(np.asarray(rows[name]) for name in ("source", "destination", "time")))

"""A study's app uses as one `Log` per participant."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from mdf._utils.batching import up_to
from mdf._utils.errors import MdfError
from mdf._utils.units import DAY_MS, MINUTE_MS
from mdf.deepapp.context import KEYS, Senses
from mdf.deepapp.log import Log
from mdf.features.app_categories import task_events
from mdf.places.rolling import RollingPlaces
from mdf.schema import TIME
from mdf.study.clock import Clock
from mdf.study.study import Study
from mdf.tasks.app_studies import clock_of

BATCH_MOMENTS = 200_000
LONGEST_USE = 86_400.0  # seconds; a longer duration is a logging fault, and gives no close


@dataclass(frozen=True, eq=False)
class Usage:
    """`logs` are in order of participant, and `apps` names the numbers in them."""

    logs: list[Log]
    apps: list[str]
    notes: list[str]


def read_usage(study: Study, slot_minutes: int, participants: Collection[str] | None = None) -> Usage:
    """The logs with no context yet. Apps are numbered by first use, so later uses renumber nothing."""
    events = task_events(study, participants).select(*KEYS, "app", "duration").collect().sort(pl.all())
    if events.is_empty():
        raise MdfError(
            f"{study.path} has no app uses, which the apps task needs. Ingest uploads with running-apps "
            "logs, or load a table with `mdf import app_events`."
        )
    clock, notes = clock_of(study)
    apps = events.sort("time", "app")["app"].unique(maintain_order=True)
    numbers = events["app"].cast(pl.Enum(apps)).to_physical().cast(pl.Int64)
    uses = _with_local(events.select(*KEYS, app=numbers), clock)
    ends = pl.col("time") + (pl.col("duration") * 1000).round().cast(pl.Int64).cast(pl.Duration("ms"))
    closes = events.filter(pl.col("duration").is_between(0.001, LONGEST_USE)).select("participant", ends)
    closes = _with_local(closes.unique().sort(KEYS), clock)
    slots_of, closes_of = (
        rows.partition_by("participant", as_dict=True) for rows in (_slots(uses, clock, slot_minutes), closes)
    )
    logs = []
    for key, theirs in uses.partition_by("participant", as_dict=True).items():
        rows = [_moments(part) for part in (theirs, slots_of[key], closes_of.get(key, closes.clear()))]
        no_context = rows[1][:1, 0], np.zeros((1, 0), np.float16)
        logs.append(Log(str(key[0]), theirs["app"].to_numpy(), *rows, *no_context))  # type: ignore[call-arg]
    return Usage(logs, apps.to_list(), notes)


def with_context(
    logs: list[Log], study: Study, senses: Senses, rolling: RollingPlaces | None = None
) -> list[Log]:
    if not senses.inputs:
        return logs
    by_name = {log.participant: log for log in logs}
    sensed: list[Log] = []
    for names in up_to(
        BATCH_MOMENTS, by_name, lambda name: len(by_name[name].slots) + len(by_name[name].uses)
    ):
        batch = [by_name[name] for name in names]
        times = [np.unique(np.concatenate([log.uses, log.slots, log.closes])[:, 0]) for log in batch]
        owners = np.repeat(np.arange(len(batch)), [len(time) for time in times])
        moments = timed(pl.Series(names).gather(owners), np.concatenate(times))
        codes, vectors = senses.at(study, moments, rolling)
        edges = owners.searchsorted(np.arange(1, len(batch)))
        sensed += map(_sensed, batch, times, np.split(codes, edges), np.split(vectors, edges))
    return sensed


def without_dominant(log: Log, count: int, end: int) -> Log:
    """Without the `count` apps most used before the time `end`. The active days stay as they were."""
    apps, uses = np.unique(log.before(end).apps, return_counts=True)
    kept = ~np.isin(log.apps, apps[np.argsort(-uses, kind="stable")[:count]])
    return replace(log, apps=log.apps[kept], uses=log.uses[kept])


def timed(participants: pl.Series | list[str], times: np.ndarray | list[int]) -> pl.DataFrame:
    return pl.DataFrame({"participant": participants, "time": times}).cast(
        {"participant": pl.String, "time": TIME}
    )


def _sensed(log: Log, times: np.ndarray, codes: np.ndarray, vectors: np.ndarray) -> Log:
    uses, slots, closes = (
        np.hstack([rows[:, :2], codes[times.searchsorted(rows[:, 0])]])
        for rows in (log.uses, log.slots, log.closes)
    )
    is_change = np.append(True, (vectors[1:] != vectors[:-1]).any(axis=1))
    return Log(log.participant, log.apps, uses, slots, closes, times[is_change], vectors[is_change])


def _with_local(rows: pl.DataFrame, clock: Clock) -> pl.DataFrame:
    return rows.with_columns(local=clock.local(rows).dt.epoch("ms"), at=pl.col("time").dt.epoch("ms"))


def _moments(rows: pl.DataFrame) -> np.ndarray:
    return np.column_stack([rows["at"], rows["local"], np.full((rows.height, 3), -1)])


def _slots(uses: pl.DataFrame, clock: Clock, minutes: int) -> pl.DataFrame:
    """Every slot that really passed on an active day: a day on which clocks change has more, or fewer."""
    local, length = pl.col("local"), minutes * MINUTE_MS
    offset = local - pl.col("at")
    seen = uses.select("participant", day=local - local % DAY_MS, offset=offset).unique()
    offsets = [seen]
    for edge in (0, DAY_MS - 1):
        walls = seen.with_columns(local=pl.col("day") + edge).with_columns(wall=local.cast(pl.Datetime("ms")))
        walls = walls.with_columns(at=clock.utc(walls, "wall").dt.epoch("ms"))
        offsets.append(walls.select("participant", "day", offset=offset))
    grid = pl.concat(offsets).unique().join(pl.select(start=pl.int_range(0, DAY_MS, length)), how="cross")
    wall = pl.col("day") + pl.col("start")
    grid = _with_local(
        grid.select("participant", wall=wall, time=(wall - pl.col("offset")).cast(TIME)), clock
    )
    into_slot = local % DAY_MS % length
    occupied = uses.select("participant", at=pl.col("at") - into_slot, local=local - into_slot)
    slots = pl.concat([grid.filter(local == pl.col("wall")).select(occupied.columns), occupied])
    return slots.unique(["participant", "at"], keep="first").sort("participant", "at")

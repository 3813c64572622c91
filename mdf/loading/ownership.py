"""Deciding whose each row is, and whether they were enrolled at the time."""

from collections.abc import Iterable
from datetime import datetime

import polars as pl

from mdf.schema import SENSORS, TIME
from mdf.schema.sensors import HISTORY_TABLES
from mdf.study.manifest import Manifest

NOT_IN_ROSTER = "install is not in the roster"
BEFORE_ENROLMENT = "before enrolment"
AFTER_LEAVING = "after the roster's end date"
UNNAMED = "p-"  # starts the code of an install that is a participant of its own

Tenure = tuple[str, datetime | None, datetime | None]


class Ownership:
    """The roster's installs. With none listed, each install is a participant under its pseudonym."""

    def __init__(self, roster: pl.DataFrame) -> None:
        self._tenures = (
            roster.drop_nulls("device")
            .select("device", "participant", "start", "end")
            .unique()
            .sort("device", "start")
            .with_columns(turn=pl.int_range(pl.len()).over("device"))
        )
        self._by_device: dict[str, list[Tenure]] = {}
        for device, *tenure in self._tenures.drop("turn").rows():
            self._by_device.setdefault(device, []).append(tuple(tenure))

    def tenures(self, device: str) -> list[Tenure]:
        """Who had an install, from when and until when."""
        return self._by_device.get(device, []) if self._by_device else [(UNNAMED + device, None, None)]

    def has_start(self, device: str) -> bool:
        return any(start for _, start, _ in self.tenures(device))

    def circle(self, devices: set[str]) -> tuple[set[str], set[str]]:
        """The people who had these installs, and all the installs that those people had."""
        while True:
            people = {owner for device in devices for owner, _, _ in self.tenures(device)}
            theirs = {d for d, tenures in self._by_device.items() if any(t[0] in people for t in tenures)}
            if theirs <= devices:
                return people | {UNNAMED + device for device in devices}, devices
            devices = devices | theirs

    def households(self, devices: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """For each install, its owner, and anyone linked to them by a phone that changed hands."""
        linked: dict[str, tuple[str, ...]] = {}
        for device, tenures in self._by_device.items():
            if len({owner for owner, _, _ in tenures}) > 1:
                people = tuple(sorted(self.circle({device})[0]))
                linked |= dict.fromkeys(people, people)
        owners = {device: self.tenures(device)[0][0] for device in devices}
        return {device: linked.get(owner, (owner,)) for device, owner in owners.items()}

    def first_owner(self, devices: pl.Series) -> pl.Series:
        """The participant who first had each install; null if the roster does not list it."""
        if self._tenures.is_empty():
            return (UNNAMED + devices).alias("participant")
        first = self._tenures.filter(turn=0)
        return devices.replace_strict(first["device"], first["participant"], default=None).alias(
            "participant"
        )

    def assign(self, rows: pl.DataFrame, time_column: str | None) -> pl.DataFrame:
        """Move rows from their first owner to whoever had the install then, or give them a `_reason`."""
        reason = pl.when(pl.col("participant").is_null()).then(pl.lit(NOT_IN_ROSTER))
        rows = rows.with_columns(pl.coalesce("_reason", reason))
        if not time_column or self._tenures.select(pl.coalesce("start", "end").is_null().all()).item():
            return rows
        time, owner = pl.col(time_column), pl.col("participant")
        problem = pl.lit(BEFORE_ENROLMENT)
        for turn in self._tenures.partition_by("turn", maintain_order=True):  # a phone can change hands
            who, start, end = (
                pl.col("device").replace_strict(turn["device"], turn[name], default=None)
                for name in ("participant", "start", "end")
            )
            has_begun = who.is_not_null() & (time >= start).fill_null(True)
            owner = pl.when(has_begun).then(who).otherwise(owner)
            problem = (
                pl.when(has_begun).then(pl.when(time >= end).then(pl.lit(AFTER_LEAVING))).otherwise(problem)
            )
        return rows.with_columns(participant=owner, _reason=pl.coalesce("_reason", problem))

    def enrolment(self, manifest: Manifest, participants: list[str]) -> pl.Series:
        """When each joined: the roster's date, or their first line from a probe that dumps no history."""
        listed = dict(self._tenures.group_by("participant").agg(pl.col("start").min().dt.epoch("ms")).rows())
        tables = [t.name for t in SENSORS if t.name not in HISTORY_TABLES] + ["labels"]

        def first_line(participant: str) -> int | None:
            parts = (manifest.parts.get(table, {}).get(participant, {}) for table in tables)
            return min((part.first for own in parts for part in own.values() if part.first), default=None)

        times = [listed.get(participant) or first_line(participant) for participant in participants]
        return pl.Series(times, dtype=pl.Int64).cast(TIME)

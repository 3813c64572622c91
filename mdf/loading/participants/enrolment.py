"""When each participant enrolled.

On its first run, a sensing app dumps the phone's older calls and messages. Those are not to be stored.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from mdf._utils.units import DAY_MS, MINUTE_MS
from mdf.loading.participants.ownership import Ownership
from mdf.loading.quality.clocks import is_within, wrong_eras
from mdf.schema import SENSORS
from mdf.schema.sensors import HISTORY_TABLES
from mdf.study.storage.manifest import Part
from mdf.study.writing.writer import Writer

LOG_TABLES = (*(table.name for table in SENSORS if table.name not in HISTORY_TABLES), "labels")
BRIEF_MS = 30 * MINUTE_MS  # logging that goes on for longer is steady


class _LogFile(NamedTuple):
    table: str
    name: str
    part: Part


class Enrolment:
    """A participant enrolled on the roster's date or, with none, when their phone began to log steadily."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._cache: dict[tuple[str, tuple[_LogFile, ...]], int] = {}

    def of(self, participants: Iterable[str], ownership: Ownership) -> dict[str, int | None]:
        """When each enrolled, in epoch milliseconds. It is None for someone with neither a date nor a log."""
        people = set(participants)
        logs = {person: self._files(person) for person in people if ownership.has_open_start(person)}
        uncached = {
            person: files for person, files in logs.items() if files and (person, files) not in self._cache
        }
        steady = self._start_steadily(uncached)
        for person, files in uncached.items():
            first_line = files[0].part.first or 0
            self._cache[person, files] = first_line if person in steady else self._after_strays(person, files)
        logging_began = {person: self._cache.get((person, files)) for person, files in logs.items()}
        return {person: _earlier(ownership.start_of(person), logging_began.get(person)) for person in people}

    def at_the_earliest(self, participant: str, ownership: Ownership) -> int | None:
        """A lower limit for the time of enrolment, for which no file has to be read."""
        files = self._files(participant)
        return _earlier(ownership.start_of(participant), files[0].part.first if files else None)

    def _files(self, participant: str) -> tuple[_LogFile, ...]:
        """Their logs, the earliest first, without those that a wrong clock stamped."""
        manifest = self._writer.manifest
        files = [
            _LogFile(table, name, part)
            for table in LOG_TABLES
            for name, part in list(self._writer.parts_of(table, participant).items())
            if name[0].isdigit()  # named by month, so not derived
        ]
        logged = next((table for table, _, _ in files if table != "labels"), None)
        wrong = wrong_eras(manifest, logged, participant) if logged else []
        plausible = [file for file in files if not is_within(file.part, wrong)]
        return tuple(sorted(plausible, key=lambda file: file.part.first or 0))

    def _start_steadily(self, logs: dict[str, tuple[_LogFile, ...]]) -> set[str]:
        """The participants whose earliest file shows steady logging from its first line, as is usual."""
        steady: set[str] = set()
        for table in {files[0].table for files in logs.values()}:
            places = [
                (participant, files[0].name) for participant, files in logs.items() if files[0].table == table
            ]
            elapsed = self._time(table) - self._time(table).min()
            by_participant = self._writer.traced_parts(table, places).group_by("participant")
            found = by_participant.agg(steady=elapsed.is_between(BRIEF_MS, DAY_MS).any()).collect()
            steady.update(found.filter("steady")["participant"])
        return steady

    def _after_strays(self, participant: str, files: tuple[_LogFile, ...]) -> int:
        """When steady logging began, judged from all of a participant's logs."""
        logs = [
            self._writer.traced_parts(table, [(participant, name)]).select(time=self._time(table).unique())
            for table, name, _ in files
        ]
        return first_steady_line(np.unique(pl.concat(logs).collect()["time"].to_numpy()))

    def _time(self, table: str) -> pl.Expr:
        return pl.col(self._writer.schema(table).time_column or "time").dt.epoch("ms")


def _earlier(first: int | None, second: int | None) -> int | None:
    return min((time for time in (first, second) if time is not None), default=None)


def first_steady_line(times: np.ndarray) -> int:
    """The first of these sorted instants that is not a stray, which a wrong clock put before the rest.

    A stray is one moment that is followed by over a day of silence, or a few minutes that are followed by
    over a week of it.
    """
    breaks = np.flatnonzero(np.diff(times) > DAY_MS)
    starts, ends = times[np.r_[0, breaks + 1]], times[np.r_[breaks, -1]]
    lengths = ends - starts
    for index in range(len(starts) - 1):
        is_long_silent = starts[index + 1] - ends[index] > 7 * DAY_MS
        is_brief = lengths[index] < (BRIEF_MS if is_long_silent else MINUTE_MS)
        if not is_brief or lengths[index] > lengths[index + 1 :].max():
            return int(starts[index])
    return int(starts[-1])

"""When each participant joined. A phone's first run dumps older calls, which are not stored."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from mdf._utils.units import DAY_MS, MINUTE_MS
from mdf.loading.clocks import is_within, wrong_eras
from mdf.loading.ownership import Ownership
from mdf.schema import SENSORS
from mdf.schema.sensors import HISTORY_TABLES
from mdf.study.manifest import Part
from mdf.study.writer import Writer

TABLES = (*(table.name for table in SENSORS if table.name not in HISTORY_TABLES), "labels")
BRIEF_MS = 30 * MINUTE_MS

File = tuple[str, str, Part]  # table, name, description


class Enrolment:
    """A participant joined on the roster's date or, with none, when their phone began to log steadily."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._found: dict[tuple[str, tuple[File, ...]], int] = {}

    def of(self, participants: Iterable[str], ownership: Ownership) -> dict[str, int | None]:
        """Epoch milliseconds; None for someone who has neither a date nor a log."""
        people = set(participants)
        logs = {one: files for one in people if ownership.has_open_start(one) and (files := self._files(one))}
        unknown = {one: files for one, files in logs.items() if (one, files) not in self._found}
        steady = self._start_steadily(unknown)
        for one, files in unknown.items():
            self._found[one, files] = (
                (files[0][2].first or 0) if one in steady else self._after_strays(one, files)
            )
        return {
            one: _earlier(ownership.start_of(one), self._found.get((one, logs.get(one, ()))))
            for one in people
        }

    def at_the_earliest(self, participant: str, ownership: Ownership) -> int | None:
        """A time before which they had not joined. It needs no file to be read."""
        files = self._files(participant)
        return _earlier(ownership.start_of(participant), files[0][2].first if files else None)

    def _files(self, participant: str) -> tuple[File, ...]:
        """Their logs, the earliest first, without those that a wrong clock stamped."""
        manifest = self._writer.manifest
        files = [
            (table, name, part)
            for table in TABLES
            for name, part in list(manifest.owners(table).get(participant, {}).items())
            if name[0].isdigit()  # named by month, so not derived
        ]
        logged = next((table for table, _, _ in files if table != "labels"), None)
        wrong = wrong_eras(manifest, logged, participant) if logged else []
        return tuple(
            sorted((f for f in files if not is_within(f[2], wrong)), key=lambda file: file[2].first or 0)
        )

    def _start_steadily(self, logs: dict[str, tuple[File, ...]]) -> set[str]:
        """Those whose earliest file alone shows that its first line began steady logging, as is usual."""
        steady: set[str] = set()
        for table in {files[0][0] for files in logs.values()}:
            places = [
                (participant, files[0][1]) for participant, files in logs.items() if files[0][0] == table
            ]
            elapsed = self._time(table) - self._time(table).min()
            goes_on = self._writer.traced_parts(table, places).group_by("participant")
            found = goes_on.agg(steady=elapsed.is_between(BRIEF_MS, DAY_MS).any()).collect()
            steady.update(found.filter("steady")["participant"])
        return steady

    def _after_strays(self, participant: str, files: tuple[File, ...]) -> int:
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
    """The first of these sorted instants, passing over those that a wrong clock may have put before the rest.

    Those are one moment that is followed by over a day of silence, or a few minutes that are followed by over
    a week of it.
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

"""The logs of a batch of participants, read from a study or from frames, with their local time."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from mdf.inputs import FrameInput, Input
from mdf.study.logs.hindsight import Logs
from mdf.study.timeline import Integers, Timeline


class InputLogs(Logs):
    """`Logs` of a public function's `data`. `SensorLogs` adds when each sensor was working."""

    source: Input

    def __init__(self, source: Input, participants: Sequence[str]) -> None:
        super().__init__(source, participants)
        self.clock, self.in_memory = source.clock, not source.study

    @property
    def hides_future(self) -> bool:
        """Whether rows may only come through `read`, since the source itself has later ones too."""
        return self.horizon is not None

    def runs(self, table: str) -> pl.DataFrame | None:
        if isinstance(self.source, FrameInput) and self.source.has(table):
            return self.source.runs(table, self.participants)
        return None

    def own_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows that have the source's `participant` codes, with the codes that are used here."""
        return rows

    def with_participant_and_time(self, rows: pl.DataFrame, dtype: Any = pl.String) -> pl.DataFrame:
        """Add the `participant` and `time` that each row's `at` stands for."""
        codes = pl.Series(self.participants, dtype=dtype).gather(Timeline.person(rows["at"]))
        return rows.with_columns(participant=codes, time=Timeline.datetime(pl.col("at")))

    def local_time(self, at: Integers) -> pl.Series:
        """The wall-clock time at each of some positions."""
        return self.clock.local(self.with_participant_and_time(pl.DataFrame({"at": at})))

"""The data as it stood at given moments, so that no feature can see past them."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from mdf._utils.units import DAY_MS, HOUR_MS
from mdf.features.data import Data
from mdf.features.segments import Windows
from mdf.study.logs.hindsight import SAMPLED, Phones
from mdf.study.logs.silence import LONGEST_REST
from mdf.study.logs.styles import RECENT, STATES
from mdf.study.timeline import LANE, Integers, gathered

# How far before a window each table is read: enough to tell an episode's start, a sampling period, a log that
# has stopped, own devices and the home.
SAMPLES_MEMORY, LOG_MEMORY = 7 * HOUR_MS, 28 * DAY_MS
MEMORY = dict.fromkeys(("display", "app_events", "contacts", "bluetooth_scans", "wifi_scans"), 3 * DAY_MS)
MEMORY["location"] = 14 * DAY_MS
# A log on change can be silent for days, so it is also read for this many rows, which tell its style.
LEAST_STATES = 50


class History(Data):
    """Each window [low, high) of `whole` as a participant of its own, who has no row from `high` on."""

    horizon: Integers

    def __init__(self, whole: Data, low: Integers, high: Integers) -> None:
        super().__init__(whole.source, list(map(str, range(len(low)))), whole.tables)
        self.whole, self.low, self.high = whole, low, high
        self.shift = (np.arange(len(low)) - low // LANE) * LANE
        self.horizon = high + self.shift
        self.owners = [whole.participants[who] for who in low // LANE]
        if whole.clock.intervals is not None:
            self.clock = replace(whole.clock, intervals=self.shared(whole.clock.intervals))

    def windows(self) -> Windows:
        low = self.low + self.shift
        starts = self.named(pl.DataFrame({"at": low}))
        table = starts.select("participant", date=self.clock.local(starts).dt.date())
        return Windows(table, np.arange(len(low)), low, self.horizon)

    def shared(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows of the real participants, repeated for each of their windows."""
        windows = pl.DataFrame({"participant": self.owners, "window": self.participants}).cast(pl.String)
        return (
            windows.join(rows, on="participant", maintain_order="left_right")
            .with_columns(participant="window")
            .drop("window")
        )

    def declared(self, table: str) -> Phones:
        named = self.whole.once(Data.declared, table)
        return {
            window: named.get(owner, {}) for window, owner in zip(self.participants, self.owners, strict=True)
        }

    def read(self, table: str, columns: tuple[str, ...]) -> pl.DataFrame:
        rows = self.whole.once(Data.read, table, columns)
        first, after = _reach(self.whole, table, columns, self.low, self.high)
        lengths, shift = after - first, self.shift
        if (item := self.source.schema(table).item) in columns:
            # One earlier item shows that empty scans mean "none", and not a sensor that never worked.
            filled = np.r_[rows[item].is_not_null().arg_true().to_numpy(), rows.height].astype(np.int64)
            earliest = filled[
                np.searchsorted(filled, np.searchsorted(rows["at"].to_numpy(), self.low // LANE * LANE))
            ]
            older = np.flatnonzero(earliest < first)
            first, shift = np.insert(first, older, earliest[older]), np.insert(shift, older, shift[older])
            lengths = np.insert(lengths, older, 1)
        return gathered(rows, first, lengths).with_columns(pl.col("at") + shift.repeat(lengths))


def rows_read(whole: Data, low: Integers, high: Integers, tables: Collection[str]) -> Integers:
    """For each window, the rows that its largest table would take."""
    sizes = [np.zeros_like(low)]
    for table in filter(whole.source.has, {*SAMPLED, *tables}):
        first, after = _reach(whole, table, (), low, high, is_used=table in tables)
        sizes.append(after - first)
    return np.max(sizes, axis=0)


def _reach(
    whole: Data, table: str, columns: tuple[str, ...], low: Integers, high: Integers, is_used: bool = False
) -> tuple[Integers, Integers]:
    at = whole.once(Data.read, table, columns)["at"].to_numpy()
    if whole.source.schema(table).period:
        memory = MEMORY.get(table, SAMPLES_MEMORY) if columns or is_used else SAMPLES_MEMORY
    else:
        memory = MEMORY.get(table, LOG_MEMORY)
    first = np.searchsorted(at, low - memory)
    if table in STATES and table != "location":
        oldest = np.searchsorted(at, low - LONGEST_REST - RECENT)
        first = np.minimum(first, np.maximum(np.searchsorted(at, low) - LEAST_STATES, oldest))
    return first, np.searchsorted(at, high)

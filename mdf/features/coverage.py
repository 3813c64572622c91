"""How much of each segment each sensor recorded."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from mdf.batching import up_to
from mdf.features.data import LOGGED, ONLINE, PHONE, SAMPLED, Data
from mdf.features.segments import MAX_CELLS, Segment, Windows, parse_segments, windows
from mdf.features.source import Source
from mdf.features.timeline import HOUR, Spans, ranges
from mdf.progress import track
from mdf.schema import SENSORS

BATCH_ROWS = 1_000_000  # in a batch's largest table
BATCH_PARTICIPANTS = 10_000
VALID_HOUR = 0.5  # the share of an hour that has to be covered


def coverage(
    study: Any, segment: str | Iterable[str] = "day", *, timezone: str | None = None
) -> pl.DataFrame:
    """One row per participant, segment and `sensor`: each table that has rows, and `phone` for any of them.

    `coverage` is the share of the segment's minutes that the sensor covered, against its own observed period,
    and `valid_hours` the share of its hours that were at least half covered (RAPIDS's data yield). A log of
    events covers the time that the phone was sensing, unless it fell silent for far longer than usual.
    `study` may also be frames by table, with a `timezone`.
    """
    source = Source(study, timezone)
    tables = dict.fromkeys([*(table.name for table in SENSORS), *LOGGED, *ONLINE])
    sensors = [PHONE, *filter(source.has, tables)]
    return pl.concat(
        cut.table.with_columns(sensor=pl.lit(sensor), **shares(data.sensed(sensor), cut))
        for data, cut in segmented(source, parse_segments(segment), None, 8 * len(sensors), sensors[1:])
        for sensor in sensors
    ).sort("participant", "sensor", maintain_order=True)


def shares(sensed: Spans, cut: Windows) -> dict[str, pl.Series]:
    piece, hour = ranges(np.zeros_like(cut.low), (cut.high - cut.low + HOUR - 1) // HOUR)
    low = cut.low[piece] + hour * HOUR
    high = np.minimum(low + HOUR, cut.high[piece])
    covered = sensed.within(low, high)
    hours = Windows(cut.table, cut.row[piece], low, high)
    length = hours.total(high - low)
    return {
        "coverage": pl.Series(hours.total(covered) / length),
        "valid_hours": pl.Series(hours.total((covered >= VALID_HOUR * (high - low)) * (high - low)) / length),
    }


def segmented(
    source: Source,
    segments: list[Segment],
    participants: Collection[str] | None,
    columns: int,
    tables: Collection[str] = (),
) -> Iterator[tuple[Data, Windows]]:
    """Batches of participants with their segments. There is always one, so that results are typed."""
    groups = batches(source, participants, tables)
    room = MAX_CELLS // columns
    for number, group in enumerate(track(groups, "Features")):
        data = Data(source, group, tables)
        # Twice a fair share of what is left: enough for uneven batches, and an excess is refused early.
        cut = windows(data, segments, min(room, 2 * room // (len(groups) - number)))
        room -= cut.table.height
        yield data, cut


def batches(source: Source, participants: Collection[str] | None, tables: Collection[str]) -> list[list[str]]:
    """Groups of participants whose rows fit in memory together; one at least."""
    sizes: Counter[str] = Counter()
    for table in {*SAMPLED, *LOGGED, *ONLINE, *tables}:
        sizes |= Counter(source.sizes(table))
    everyone = sorted(sizes if participants is None else set(participants))
    least = BATCH_ROWS // BATCH_PARTICIPANTS
    return list(up_to(BATCH_ROWS, everyone, lambda participant: max(sizes[participant], least))) or [[]]

"""How much of each segment each sensor recorded."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.batching import up_to
from mdf._utils.progress import progress
from mdf._utils.units import HOUR_MS
from mdf.features.data import LOGGED, ONLINE, PHONE, Data
from mdf.features.segments import MAX_CELLS, Segment, Windows, parse_segments, windows
from mdf.features.source import Source
from mdf.schema import SENSORS
from mdf.study.logs.hindsight import SAMPLED, styles_found
from mdf.study.timeline import Spans, ranges

BATCH_ROWS = 500_000  # in a batch's largest table
BATCH_PARTICIPANTS = 5_000
THREADS = 4  # at most; each holds a batch in memory
VALID_HOUR = 0.5  # the share of an hour that has to be covered


def coverage(
    study: Any,
    segment: str | Iterable[str] = "day",
    *,
    timezone: str | None = None,
    logging: Mapping[str, str] | None = None,
) -> pl.DataFrame:
    """One row per participant, segment and `sensor`: each table that has rows, and `phone` for any of them.

    `coverage` is the share of the segment's minutes in which the sensor's value is known, and `valid_hours`
    the share of its hours that were at least half covered (RAPIDS's data yield). A log of events covers the
    time that the phone was sensing, unless it fell silent for far longer than usual. `study` may also be
    frames by table, with a `timezone`. `logging` has styles by table, in place of those that mdf infers.
    """
    source = Source(study, timezone, logging)
    tables = dict.fromkeys([*(table.name for table in SENSORS), *LOGGED, *ONLINE])
    sensors = [PHONE, *filter(source.has, tables)]

    def measure(data: Data, cut: Windows) -> pl.DataFrame:
        return pl.concat(
            cut.table.with_columns(sensor=pl.lit(sensor), **shares(data.sensed(sensor), cut))
            for sensor in sensors
        )

    found = over_segments(source, parse_segments(segment), measure, sensors[1:], columns=8 * len(sensors))
    return pl.concat(found).sort("participant", "sensor", maintain_order=True)


def logging_styles(study: Any, *, timezone: str | None = None) -> pl.DataFrame:
    """How each phone logged each sampled table: `sensor, participant, device, style, inferred`.

    `study` may also be frames by table, with a `timezone`, as in `logging_styles({"battery": frame},
    timezone="UTC")`. `device` is null unless it takes that to tell someone's phones apart.
    """
    source = Source(study, timezone)
    found = [
        styles_found(source, table, group).select(pl.lit(table).alias("sensor"), pl.all())
        for table in SAMPLED
        for group in up_to(BATCH_ROWS, sorted(source.sizes(table)), source.sizes(table).__getitem__)
    ]
    if not found:
        return styles_found(source, SAMPLED[0], []).select(pl.lit("").alias("sensor"), pl.all()).clear()
    phone = "sensor", "participant"
    return (
        pl.concat(found).with_columns(pl.when(pl.len().over(phone) > 1).then("device")).sort(*phone, "device")
    )


def shares(sensed: Spans, cut: Windows) -> dict[str, pl.Series]:
    piece, hour = ranges(np.zeros_like(cut.low), (cut.high - cut.low + HOUR_MS - 1) // HOUR_MS)
    low = cut.low[piece] + hour * HOUR_MS
    high = np.minimum(low + HOUR_MS, cut.high[piece])
    covered = sensed.within(low, high)
    hours = Windows(cut.table, cut.row[piece], low, high)
    length = hours.total(high - low)
    return {
        "coverage": pl.Series(hours.total(covered) / length),
        "valid_hours": pl.Series(hours.total((covered >= VALID_HOUR * (high - low)) * (high - low)) / length),
    }


def over_segments(
    source: Source,
    segments: list[Segment],
    work: Callable[[Data, Windows], pl.DataFrame],
    tables: Collection[str],
    columns: int,
    participants: Collection[str] | None = None,
    held: bool = True,
) -> Iterator[pl.DataFrame]:
    """`work`, which reads `tables` and gives `columns` values a segment, on each batch of participants.

    The limit on values is for all batches together if the caller keeps them `held`, and otherwise for each.
    """
    groups = batches(source, participants, tables)
    source.has("stays")  # stale places and labels are rebuilt here, and not by several threads at once
    taken: list[int] = []

    def run(group: list[str]) -> pl.DataFrame:
        data, room = Data(source, group, tables), MAX_CELLS // columns
        if held:  # twice a fair share of what is left suits uneven batches, and refuses an excess early
            room -= sum(taken)
            room = min(room, 2 * room // (len(groups) - len(taken)))
        cut = windows(data, segments, room)
        taken.append(cut.table.height)
        result = work(data, cut)
        advance(1)
        return result

    with (
        progress("Features", len(groups)) as advance,
        ThreadPoolExecutor(min(THREADS, pl.thread_pool_size())) as pool,
    ):
        yield from pool.map(run, groups)


def batches(source: Source, participants: Collection[str] | None, tables: Collection[str]) -> list[list[str]]:
    """Groups of participants whose rows fit in memory together; one at least."""
    sizes: Counter[str] = Counter()
    for table in {*SAMPLED, *LOGGED, *ONLINE, *tables}:
        sizes |= Counter(source.sizes(table))
    everyone = sorted(sizes if participants is None else set(participants))
    least = BATCH_ROWS // BATCH_PARTICIPANTS
    return list(up_to(BATCH_ROWS, everyone, lambda participant: max(sizes[participant], least))) or [[]]

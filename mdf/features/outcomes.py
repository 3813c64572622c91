"""Surveys and other outcomes, joined to the features of the time before each."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from mdf._utils.batching import up_to
from mdf._utils.errors import MdfError
from mdf._utils.names import Names
from mdf._utils.progress import progress
from mdf.features.catalogue import BOUNDS, Logging, choose, columns, in_order_named, open_source, tables
from mdf.features.compute import check_share
from mdf.features.coverage import BATCH_PARTICIPANTS, BATCH_ROWS, batches
from mdf.features.data import Data
from mdf.features.declaration import Custom, Sensor
from mdf.features.engine import WHOLE_PHONE, by_sensor
from mdf.features.history import History, rows_read
from mdf.features.segments import MAX_CELLS, milliseconds
from mdf.features.source import ONLY_PARTICIPANT, Source
from mdf.loading.validation import is_possible_time
from mdf.readers.cells import read_cells
from mdf.readers.people import check_one_respondent
from mdf.readers.tabular import SYNONYMS, Conventions, Sheet, type_cells
from mdf.readers.values import as_text, blanked
from mdf.schema.columns import EVENT_TIME, PARTICIPANT
from mdf.study.commands import reads_study
from mdf.study.timeline import position


@reads_study()
def join_features(
    study: Any,
    table: Any,
    window: str | timedelta = "24h",
    *,
    after: str | timedelta | None = None,
    sensors: Names | None = None,
    only: Names | None = None,
    timezone: str | None = None,
    apps: Names = (),
    custom: Sequence[Custom] = (),
    min_coverage: float = 0.0,
    logging: Logging = None,
    date_order: str | None = None,
) -> pl.DataFrame:
    """Each row of `table`, in order, with the features of the `window` that ends just before its `time`.

    `table` is the name of a study's table, a CSV or Parquet file, or a frame, with `participant` and `time`.
    `window` is elapsed time, such as 30m, 1h or 7d. Nothing logged at or after a row's time has any effect on
    its features: homes, own devices and sampling periods are judged from earlier rows alone. `after` gives
    that up for a window around the event, which ends so much later. The rest is as in `compute_features`.
    """
    before, later = milliseconds(window), milliseconds(after) if after else 0
    check_share(min_coverage)
    source = open_source(study, sensors, timezone, logging)
    chosen = choose(source, sensors, apps, custom, only)
    answers, time = _answers(source, table, date_order)
    added = [*BOUNDS, *columns(chosen)]
    if clashes := [name for name in answers.columns if name in added]:
        raise MdfError(f"The table has a column {clashes[0]!r}, and so do the features. Rename it.")
    if answers.height * len(added) > MAX_CELLS:
        raise MdfError(f"This would give over {MAX_CELLS:,} values. Take fewer rows or sensors at a time.")
    answers = answers.with_columns(
        window_start=pl.col(time) - pl.duration(milliseconds=before, time_unit="ms"),
        window_end=pl.col(time) + pl.duration(milliseconds=later, time_unit="ms"),
    )
    asked = answers.select("participant", *BOUNDS).with_row_index().sort("participant", "window_end")
    found = []
    with progress("Features", asked.height) as advance:
        for group in batches(source, set(asked["participant"]), tables(chosen)):
            own = asked.filter(pl.col("participant").is_in(group))
            values = _of_windows(Data(source, group, tables(chosen)), own, chosen, min_coverage)
            found.append(values.with_columns(_answer=own["index"]))
            advance(own.height)
    return answers.hstack(in_order_named(only, pl.concat(found).sort("_answer").drop("_answer")))


def _of_windows(whole: Data, asked: pl.DataFrame, sensors: list[Sensor], min_coverage: float) -> pl.DataFrame:
    low, high = (asked.select(position(whole.who, pl.col(b))).to_series().to_numpy() for b in BOUNDS)
    sensors = [WHOLE_PHONE, *sensors]
    found: dict[Sensor, list[pl.DataFrame]] = {sensor: [] for sensor in sensors}
    # Location looks back furthest, so fewer of its windows fit in memory than of the others'.
    located = [sensor for sensor in sensors if sensor.table == "location"]
    for alike in filter(None, (located, [sensor for sensor in sensors if sensor not in located])):
        sizes = rows_read(whole, low, high, tables(alike)).clip(BATCH_ROWS // BATCH_PARTICIPANTS)
        for rows in list(up_to(4 * BATCH_ROWS, range(asked.height), sizes.item)) or [[]]:
            history = History(whole, low[rows], high[rows])
            for sensor, values in by_sensor(history, history.windows(), alike, min_coverage).items():
                found[sensor].append(values)
    return pl.DataFrame([column for pieces in found.values() for column in pl.concat(pieces)])


def _answers(source: Source, table: Any, date_order: str | None) -> tuple[pl.DataFrame, str]:
    """The rows to join to, and the name of their time column."""
    if source.study and isinstance(table, str) and not Path(table).suffix and not Path(table).is_file():
        schema = source.schema(table)
        if "participant" not in schema or not schema.time_column:
            raise MdfError(f"The table {table!r} has no participant and time to join on.")
        return source.study.table(table).drop_nulls(
            ["participant", schema.time_column]
        ).collect(), schema.time_column
    cells = read_cells(table, ["participant", "time", *SYNONYMS["participant"], *SYNONYMS["time"]])
    known = source.participants
    keys = [replace(PARTICIPANT, required=known != [ONLY_PARTICIPANT]), EVENT_TIME]
    options = ["--date-order"] if isinstance(table, PathLike) else []

    def read(zone: str | None) -> Sheet:
        return type_cells(
            cells, keys, conventions=Conventions(zone, date_order, options=options), strict=True
        )

    travels = source.has("timezones")
    rows = (sheet := read("UTC" if travels else source.clock.zone)).rows
    others = cells.named(sheet.unused)
    if "participant" not in rows.columns:
        check_one_respondent(cells.name, others, rows["time"])
        rows = rows.with_columns(participant=pl.lit(ONLY_PARTICIPANT))
    if travels:  # a time that moves with the zone has no offset, and is the participant's own local time
        walls = rows.select("participant", pl.col("time").dt.replace_time_zone(None))
        is_wall = read("Etc/GMT-1").rows["time"] != rows["time"]
        rows = rows.with_columns(source.clock.utc(walls, "time").zip_with(is_wall, rows["time"]))
    if len(odd := rows.select(~is_possible_time(pl.col("time"))).to_series().arg_true()):
        raise MdfError(
            f"{cells.where(odd[0])}: the time {rows['time'][odd[0]]:%Y-%m-%d} is impossible. Correct it."
        )
    if strangers := sorted(set(rows["participant"]) - set(known)):
        message = f"{cells.name} names participants who have no data, such as {strangers[0]!r}."
        if known and len(strangers) == rows["participant"].n_unique():
            raise MdfError(f"{message} Use the same codes as the data, such as {known[0]!r}.")
        warnings.warn(f"{message} Their features are null.", stacklevel=3)
    return rows.select("participant", "time").with_columns(
        map(_numeric, others) if cells.separator else others
    ), "time"


def _numeric(text: pl.Series) -> pl.Series:
    """Plain numbers as numbers; anything else, such as a code with leading zeros, as it was written."""
    text = as_text(text)
    numbers = blanked(text)
    if not numbers.str.contains(r"^-?(0|[1-9]\d{0,14})(\.\d+)?$").all():
        return text
    return numbers.cast(pl.Float64 if numbers.str.contains(".", literal=True).any() else pl.Int64)

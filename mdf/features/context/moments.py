"""The context at moments that the user names: a frame of them, or one live instant."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import polars as pl

from mdf._utils.arguments import checks_types
from mdf._utils.errors import MdfError
from mdf.features.context.latest import KEYS
from mdf.features.context.lookup import ContextLookup
from mdf.inputs import ONLY_PARTICIPANT, Columns, Input, StudyOrFrames, open_input
from mdf.schema import TIME
from mdf.study.commands import reads_study

if TYPE_CHECKING:
    from mdf.places import PlaceModel


@checks_types
@reads_study("data")
def context_at(
    data: StudyOrFrames,
    moments: Any,
    *,
    strictly_before: bool = False,
    sensors: Collection[str] | None = None,
    tolerances: Mapping[str, timedelta] | None = None,
    logging: Mapping[str, str] | None = None,
    places: "PlaceModel | None" = None,
    timezone: str | None = None,
    columns: Columns = None,
) -> pl.DataFrame:
    """Look up what each sensor last said at some moments.

    A value is its sensor's latest reading at or before the moment. It is null once that reading is older than
    the sensor's tolerance or, in a log on change, on movement or in bursts, no longer holds.

    Args:
        data: A study, or frames by table name.
        moments: A frame or file with `time` and, if the data are several people's, `participant`.
        strictly_before: Hide readings stamped with the moment itself, as one must to predict an event.
        sensors: Names from `SENSORS`, which fix the columns. By default, those that have data.
        tolerances: For how long a reading holds, by sensor name. This replaces the logging style's limit.
        logging: The logging style by table name, such as `{"battery": "change"}`. By default it is inferred.
        places: A place model that was fitted on earlier days. It adds the sensor `place`.
        timezone: The zone of local time and of times with no zone, unless the data give it.
        columns: The frames' own column names, by mdf's, such as `{"participant": "user"}`.

    Returns:
        A row for each moment, in their order: `participant`, `time` (UTC) and the sensors' `COLUMNS`.

    Example:
        >>> import polars as pl
        >>> battery = pl.DataFrame({"time": ["2024-03-04 09:00"], "level": [0.5]})
        >>> moments = pl.DataFrame({"time": ["2024-03-04 08:59", "2024-03-04 09:10", "2024-03-04 12:00"]})
        >>> mdf.context_at({"battery": battery}, moments, timezone="Europe/Rome")["battery_level"].to_list()
        [None, 0.5, None]
    """
    if moments is None:
        raise MdfError("Give the moments, as a frame with the columns participant and time.")
    source = open_input(data, columns=columns, timezone=timezone, logging=logging, moments=moments)
    asked = source.read_moments()
    return source.restore_ids(
        ContextLookup.of(source, sensors, tolerances, places, strictly_before).at(asked)
    )


@checks_types
def context_now(
    data: StudyOrFrames,
    at: datetime | str | None = None,
    *,
    timezone: str | None = None,
    strictly_before: bool = False,
    sensors: Collection[str] | None = None,
    tolerances: Mapping[str, timedelta] | None = None,
    logging: Mapping[str, str] | None = None,
    places: "PlaceModel | None" = None,
    columns: Columns = None,
) -> dict[str, Any]:
    """Look up one person's context at one instant, by the same rules as `context_at`.

    Args:
        data: Their recent readings by table name, as frames or lists of dicts. `participant` may be left out.
        at: The instant. The default is now.
        timezone: The zone of local time and of times with no zone, unless the readings give it.
        strictly_before: Hide readings that are stamped with the instant itself.
        sensors: Names from `SENSORS`. Pass a model's to get exactly the columns that it was trained on.
        tolerances: For how long a reading holds, by sensor name. This replaces the logging style's limit.
        logging: The logging style by table name, such as `{"battery": "change"}`. By default it is inferred.
        places: A place model that was fitted on earlier days. It adds the sensor `place`.
        columns: The readings' own column names, by mdf's.

    Returns:
        The value of each column, with None where it is unknown.

    Example:
        >>> readings = {"battery": [{"time": "2024-03-04 09:00", "level": 0.5, "plugged": False}]}
        >>> mdf.context_now(readings, "2024-03-04 09:02", timezone="Europe/Rome", sensors=["battery"])
        {'battery_level': 0.5, 'plugged': False, 'charger': None}
    """
    source = open_input(data, columns=columns, timezone=timezone, logging=logging)
    if (people := len(source.participants)) > 1:
        raise MdfError(f"The readings are of {people} participants. Give one's, or use context_at.")
    moment = _one_moment(source, at or datetime.now(UTC))
    lookup = ContextLookup.of(source, sensors, tolerances, places, strictly_before)
    return lookup.at_batch(moment).drop(KEYS).row(0, named=True)


def _one_moment(source: Input, at: datetime | str) -> pl.DataFrame:
    if isinstance(at, datetime) and at.tzinfo:  # it needs no parsing, which is a tenth of a live call
        [code] = source.participants or [ONLY_PARTICIPANT]
        return pl.DataFrame({"participant": [code], "time": pl.Series([at.astimezone(UTC)]).cast(TIME)})
    return source.read_moments(pl.DataFrame({"time": [at]}))

"""Telling a wrong clock from a person's other data.

A person's data falls into eras, which are more than half a year apart. Only the manifest is needed to find
them, since a file holds one month. A second wave of a study is an era too, so it takes more than a silence
to be wrong.
"""

from collections.abc import Iterable
from typing import NamedTuple

from mdf._utils.units import DAY_MS, MINUTE_MS
from mdf.schema import SENSORS, TABLES
from mdf.schema.sensors import HISTORY_TABLES
from mdf.study.manifest import HIDDEN, Manifest, Part

WRONG_CLOCK = "impossible time, far from the participant's other data"
# What a phone logs as it happens. Calls, posts and answers can be years older with no clock at fault.
LOGGED = (*(table.name for table in SENSORS if table.name not in HISTORY_TABLES), "app_events")
YEAR_MS = 365 * DAY_MS
BETWEEN_ERAS = 180 * DAY_MS
GPS_ROLLOVER = 1024 * 7 * DAY_MS
SMALL_SHARE = 20  # an era is small beside one that lasts this many times as long


class Era(NamedTuple):
    first: int
    last: int
    rows: int

    @property
    def length(self) -> int:
        return self.last - self.first


def wrong_eras(manifest: Manifest, table: str, participant: str) -> list[Era]:
    """The eras in which a participant's rows of `table` have a wrong time."""
    own = _eras(_parts(manifest, [table], participant))
    if not own:
        return []
    logged = _eras(_parts(manifest, LOGGED, participant))
    if table in LOGGED:
        return [era for era in logged if _is_wrong_in_a_log(era, logged)]
    sound = [era for era in logged if not _is_wrong_in_a_log(era, logged)]
    # The only date in another table may be a date of birth, so a phone's log does not speak against it.
    witnesses = own + sound if table in HISTORY_TABLES else own
    return [era for era in own if _rolled_over(era, own + sound) or _is_decades_early(era, witnesses)]


def has_several_eras(manifest: Manifest, participant: str) -> bool:
    """A quick look that spares most people the judging of each table."""
    return len(_eras(_parts(manifest, timed_tables(manifest), participant))) > 1


def timed_tables(manifest: Manifest) -> list[str]:
    """The tables whose rows have a `time` that can be judged."""
    declared = [
        name
        for name, table in manifest.declared.items()
        if any(c["name"] == "time" for c in table["columns"])
    ]
    return [*_TIMED, *declared]


def is_within(part: Part, eras: list[Era]) -> bool:
    return any(part.first is not None and era.first <= part.first <= era.last for era in eras)


_TIMED = [table.name for table in TABLES.values() if table.time_column == "time"]


def _parts(manifest: Manifest, tables: Iterable[str], participant: str) -> list[Part]:
    stores = ((manifest.parts.get(table), manifest.held.get(HIDDEN + table)) for table in tables)
    owned = (owners.get(participant, {}) for both in stores for owners in both if owners)
    return [part for parts in owned for name, part in parts.items() if name[0].isdigit()]  # named by month


def _eras(parts: list[Part]) -> list[Era]:
    eras: list[Era] = []
    for first, last, rows in sorted((part.first or 0, part.last or 0, part.rows) for part in parts):
        if eras and first - eras[-1].last <= BETWEEN_ERAS:
            eras[-1] = Era(eras[-1].first, max(last, eras[-1].last), eras[-1].rows + rows)
        else:
            eras.append(Era(first, last, rows))
    return eras


def _is_wrong_in_a_log(era: Era, eras: list[Era]) -> bool:
    if _rolled_over(era, eras) or _is_decades_early(era, eras):
        return True
    main = _main_era([other for other in eras if not _rolled_over(other, eras)])
    if era.length * SMALL_SHARE >= main.length:
        return False
    is_one_moment = era.length < MINUTE_MS and main.rows >= SMALL_SHARE
    years_apart = max(main.first - era.last, era.first - main.last) / YEAR_MS
    return (
        is_one_moment
        or (era.length < DAY_MS and era.last < main.first and years_apart > 2)
        or years_apart > 10
    )


def _main_era(eras: list[Era]) -> Era:
    """The latest that is not small beside the longest."""
    longest = max(era.length for era in eras)
    return max(era for era in eras if era.length * SMALL_SHARE >= longest)


def _rolled_over(era: Era, eras: list[Era]) -> bool:
    """Whether it meets another era once a receiver's lost 1,024 weeks are added."""
    first, last = era.first + GPS_ROLLOVER - DAY_MS, era.last + GPS_ROLLOVER + DAY_MS
    return any(other.first <= last and first <= other.last for other in eras if other != era)


def _is_decades_early(era: Era, eras: list[Era]) -> bool:
    return _main_era(eras).first - era.last > 10 * YEAR_MS

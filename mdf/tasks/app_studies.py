"""The local time by which the two app tasks tell days and times of day."""

from mdf.study.clock import Clock
from mdf.study.study import Study


def clock_of(study: Study) -> tuple[Clock, list[str]]:
    """The study's local time or, with a note, UTC if it has none."""
    clock = study.clock()
    if clock.zone is None and study.table("timezones").head(1).collect().is_empty():
        return Clock("UTC"), ["The study has no time zone, so days and times of day are in UTC."]
    return clock, []

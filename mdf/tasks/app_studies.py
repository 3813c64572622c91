"""What the two app tasks ask of a study."""

from mdf.study.clock import Clock
from mdf.study.study import Study


def clock_of(study: Study) -> tuple[Clock, list[str]]:
    """The study's local time or, with a note, UTC if it has none."""
    clock = study.clock()
    if clock.zone is None and study.table("timezones").head(1).collect().is_empty():
        return Clock("UTC"), ["The study has no time zone, so days and times of day are in UTC."]
    return clock, []


def key_of(study: Study) -> str:
    """Equal for studies in which a participant's code names the same person.

    A release has no key, and deals its codes anew, so it is known by the checksums of its files.
    """
    return study.key_fingerprint or study.fingerprint()

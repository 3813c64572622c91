"""What a report knows of a study, each part worked out once."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import TypeAlias

import polars as pl

from mdf._utils.errors import MdfError
from mdf.report import contents
from mdf.report.contents import NothingToShow
from mdf.report.health import Health, assess
from mdf.study.clock import Clock
from mdf.study.study import StudyLike, open_study


class Facts:
    """A study's summaries. Give one to several plots, and they share the work."""

    def __init__(self, study: StudyLike) -> None:
        self.study = open_study(study)

    @cached_property
    def lacks_zone(self) -> bool:
        """Whether someone has no time zone, so that their days and hours are shown in UTC."""
        everyone = pl.DataFrame({"participant": self.study.participants}, {"participant": pl.String})
        clock = self.study.clock()
        try:
            clock.local(everyone.with_columns(time=datetime.now(UTC)))
        except MdfError:
            return True
        return False

    @cached_property
    def clock(self) -> Clock:
        clock = self.study.clock()
        return replace(clock, zone=clock.zone or "UTC")

    @cached_property
    def health(self) -> Health | None:
        return assess(self.study, self.clock)

    @cached_property
    def has_labels(self) -> bool:
        return contents.has_rows(self.study, "labels")

    @cached_property
    def minutes(self) -> pl.DataFrame:
        return contents.minute_counts(self.study, self.clock.zone)

    @cached_property
    def apps(self) -> pl.DataFrame:
        contents.require(self.study, "app_events", "app uses")
        return contents.app_counts(self.study, self.clock)

    def measured(self) -> Health:
        if self.health is None:
            raise NothingToShow("The study has no timed records from phones. Add some with `mdf ingest`.")
        return self.health


Subject: TypeAlias = StudyLike | Facts


def facts_of(study: Subject) -> Facts:
    return study if isinstance(study, Facts) else Facts(study)

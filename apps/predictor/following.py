"""Following the study that `--study` names: who withdraws from it, and where its participants' places are."""

import asyncio
import logging
import time
from collections.abc import Callable
from pathlib import Path

from mdf import MdfError, Study
from mdf.places import PlaceModel, RollingPlaces

REFIT_SECONDS = 3600  # a collector changes the study with every upload
RETRY_SECONDS = 60
log = logging.getLogger("predictor")


class FollowedStudy:
    """`fit` gives a study's places, or None if the model takes none. They are kept in memory alone."""

    def __init__(self, path: Path, fit: Callable[[Study], RollingPlaces | None] = lambda _: None) -> None:
        self.study, self._fit = Study(path), fit
        if self.study.is_release:
            raise MdfError(f"{path} is a release, which learns of no withdrawal. Name its working study.")
        self._revision, self._withdrawals = self.study.revision, self.study.withdrawals_fingerprint
        self._due = time.monotonic() + REFIT_SECONDS
        self._places = self._fitted()

    def has_withdrawn(self, participant: str) -> bool:
        """As of this instant. Raises MdfError or OSError if the study cannot be read."""
        return self.study.has_withdrawn(participant)

    def places_at(self, participant: str, time: int) -> PlaceModel | None:
        """What the study's fixes before an epoch millisecond show of someone's places."""
        return self._places.at(participant, time) if self._places else None

    async def refresh(self) -> None:
        """Fit the places again, in a thread: after a withdrawal at once, and otherwise hourly."""
        try:
            revision = self.study.revision
            if not self._places or revision == self._revision:
                return
            withdrawals = self.study.withdrawals_fingerprint
            if withdrawals != self._withdrawals or time.monotonic() >= self._due:
                self._places = await asyncio.to_thread(self._fitted)
                self._revision, self._withdrawals = revision, withdrawals
                self._due = time.monotonic() + REFIT_SECONDS
        except Exception as error:  # the old places serve meanwhile; the message could quote a position
            log.error("The study's places could not be fitted again: %s", type(error).__name__)
            await asyncio.sleep(RETRY_SECONDS)

    def _fitted(self) -> RollingPlaces | None:
        if places := self._fit(Study(self.study.path)):  # opened anew, since a Study is not for two threads
            places.prepare()
        return places

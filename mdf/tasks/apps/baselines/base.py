"""What all baselines share: they score each participant's candidates, and name those that pass a cutoff."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from mdf.models.storage import load_settings, save_settings, typed
from mdf.tasks.apps.options import NEXT_APP, SLOTS
from mdf.tasks.apps.queries import AppScores, ParticipantQueries, Queries, TrainingSet
from mdf.tasks.apps.scoring import Cutoff


class Baseline(ABC):
    """Keeps the model contract for a subclass, which gives `scores` and perhaps `learn`."""

    def __init__(self) -> None:
        self.protocol = SLOTS
        self.slot_seconds = 300.0
        self.settings: dict[str, Any] = {}  # these three are found on the validation days
        self.cutoff = Cutoff()
        self.validation_score: float | None = None

    def learn(self, data: TrainingSet) -> None:  # noqa: B027
        """Choose the `settings` and the `cutoff`, and train any weights."""

    @abstractmethod
    def scores(self, asked: ParticipantQueries) -> AppScores:
        """The scores of one participant's candidates, before the cutoff."""

    def fit(self, data: TrainingSet) -> Self:
        self.protocol, self.slot_seconds = data.protocol, data.options.slot_minutes * 60.0
        self.learn(data)
        return self

    def predict(self, queries: Queries) -> Iterator[AppScores]:
        for asked in queries.participants:
            scores = self.scores(asked)
            yield scores if self.protocol == NEXT_APP else self.cutoff.apply(scores)

    @property
    def details(self) -> dict[str, Any]:
        details: dict[str, Any] = {}
        if self.validation_score is not None:
            metric = "validation_mrr" if self.protocol == NEXT_APP else "validation_f1"
            details = {"settings": self.settings, metric: self.validation_score}
        return details if self.protocol == NEXT_APP else details | {"cutoff": asdict(self.cutoff)}

    def save(self, folder: Path) -> None:
        facts = {
            "protocol": self.protocol,
            "slot_seconds": self.slot_seconds,
            "settings": self.settings,
            "cutoff": asdict(self.cutoff),
            "validation_score": self.validation_score,
        }
        save_settings(folder, facts)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model, facts = cls(), load_settings(folder)
        model.protocol = typed(facts["protocol"], str)
        model.slot_seconds = typed(facts["slot_seconds"], float)
        model.settings = typed(facts["settings"], dict)
        model.cutoff = Cutoff(**facts["cutoff"])
        model.validation_score = typed(facts["validation_score"], float | None)
        return model

"""What the baselines with weights share: app-history features as inputs, and a training sample."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from mdf.features.app_history import AppHistory
from mdf.features.app_log import AppLog, AppSets, times_of
from mdf.tasks.apps.baselines.base import Baseline
from mdf.tasks.apps.baselines.counting import MostFrequentlyUsed
from mdf.tasks.apps.options import ACTIVE_SLOTS
from mdf.tasks.apps.queries import (
    FITTING_SHARE,
    AppScores,
    ParticipantQueries,
    Queries,
    TrainingSet,
    history_of,
)

QUERIES_PER_BATCH = 2048
IDLE_WEIGHT = 4  # idle slots are many and alike, so only one in this many is drawn
FALLBACK_FOLDER = "mfu"


class CandidateFeatures(NamedTuple):
    """A model's inputs, with a row per query."""

    apps: np.ndarray  # the candidates, which are the likeliest apps so far, padded with -1
    features: np.ndarray  # of each candidate
    moment: np.ndarray  # the features of the history as a whole, and then the sensed context
    recent: np.ndarray  # per earlier active slot, oldest first: which candidates it held, then its log age

    def take(self, rows: np.ndarray) -> "CandidateFeatures":
        return CandidateFeatures(*(part[rows] for part in self))


class TrainingSample(NamedTuple):
    """Some of the training queries. The two masks overlap only if there are too few days to hold any out."""

    inputs: CandidateFeatures
    used: np.ndarray  # whether each candidate was in the right answer
    sizes: np.ndarray  # of the right answers
    weights: np.ndarray
    is_fitting: np.ndarray
    is_validation: np.ndarray


@dataclass(frozen=True)
class CandidateEncoder:
    """Works out the `CandidateFeatures` at any moments of a log."""

    candidates: int
    slot_seconds: float
    recent_slots: int = 0

    def batches(
        self, log: AppLog, moments: np.ndarray, size: int = QUERIES_PER_BATCH
    ) -> Iterator[tuple[np.ndarray, CandidateFeatures]]:
        """For each batch of the `moments`, the numbers of its rows and their features."""
        descriptions = AppHistory().replay_in_batches(
            log.apps, log.uses, moments, size, limit=self.candidates, horizon=self.slot_seconds
        )
        active_slots = history_of(log, ACTIVE_SLOTS)
        for number, (apps, features, history) in enumerate(descriptions):
            rows = number * size + np.arange(len(apps))
            moment = np.hstack([history, log.context_vectors(moments[rows])])
            recent = self._recent(log, *active_slots, moments[rows], apps)
            yield rows, CandidateFeatures(apps, features, moment, recent)

    def scores(
        self, predict: Callable[[CandidateFeatures], np.ndarray], asked: ParticipantQueries
    ) -> AppScores:
        """The candidates of each query, with the values that `predict` gives them."""
        apps, values = (
            [np.empty((0, self.candidates), np.int64)],
            [np.empty((0, self.candidates), np.float32)],
        )
        for _, inputs in self.batches(asked.log, asked.moments):
            apps.append(inputs.apps)
            values.append(predict(inputs))
        return AppScores(np.concatenate(apps), np.concatenate(values))

    def sample(self, data: TrainingSet, size: int) -> TrainingSample | None:
        """About `size` of the training queries, or None if none of them has a candidate."""
        (queries, answers), random = data.examples(), np.random.default_rng(data.seed)
        thinning = [np.where(right.sizes > 0, 1, IDLE_WEIGHT).astype(np.float32) for right in answers]
        rate = size / max(sum(float((1 / theirs).sum()) for theirs in thinning), 1)
        parts = []
        for asked, right, theirs in zip(queries.participants, answers, thinning, strict=True):
            log, sizes, probability = asked.log, right.sizes, np.minimum(rate / theirs, 1)
            has_candidate = asked.times > times_of(log.uses)[0]
            drawn = np.flatnonzero((random.random(len(asked)) < probability) & has_candidate)
            is_late = asked.times >= log.split_time(FITTING_SHARE)
            for rows, inputs in self.batches(log, asked.moments[drawn]):
                rows = drawn[rows]
                used = right.contains(inputs.apps, rows)
                parts.append((*inputs, used, sizes[rows], 1 / probability[rows], is_late[rows]))
        if not parts:
            return None
        *columns, used, sizes, weights, is_late = map(np.concatenate, zip(*parts, strict=True))
        is_fitting, is_validation = (mask if mask.any() else ~mask for mask in (~is_late, is_late))
        inputs = CandidateFeatures(*columns)
        return TrainingSample(inputs, used, sizes, weights / weights.mean(), is_fitting, is_validation)

    def _recent(
        self, log: AppLog, active_slots: np.ndarray, used: AppSets, moments: np.ndarray, apps: np.ndarray
    ) -> np.ndarray:
        recent = np.zeros((len(moments), self.recent_slots, self.candidates + 1), np.float32)
        # The slot that is still running is left out, since its later uses are not known yet.
        running_since = times_of(log.slots)[log.slot_numbers(moments)]
        ended = times_of(active_slots).searchsorted(running_since)
        for step in range(self.recent_slots):
            slot = ended - self.recent_slots + step
            exists = slot >= 0
            recent[exists, step, :-1] = used.contains(apps[exists], slot[exists])
            age = (times_of(moments)[exists] - times_of(active_slots)[slot[exists]]) / 1000
            recent[exists, step, -1] = np.log1p(age / self.slot_seconds) / 3
        return recent


class LearnedBaseline(Baseline):
    """One model for everyone, trained on a sample of the queries. With nothing to sample, MFU stands in."""

    fallback: MostFrequentlyUsed | None = None

    @property
    @abstractmethod
    def extractor(self) -> CandidateEncoder: ...

    @property
    @abstractmethod
    def sample_size(self) -> int: ...

    @abstractmethod
    def train(self, data: TrainingSet, sample: TrainingSample) -> None: ...

    @abstractmethod
    def save_weights(self, folder: Path) -> None: ...

    @abstractmethod
    def load_weights(self, folder: Path) -> None: ...

    def learn(self, data: TrainingSet) -> None:
        sample = self.extractor.sample(data, self.sample_size)
        if sample is None:
            self.fallback = MostFrequentlyUsed().fit(data)
            self.settings, self.validation_score = self.fallback.settings, self.fallback.validation_score
        else:
            self.fallback = None
            self.train(data, sample)

    def predict(self, queries: Queries) -> Iterator[AppScores]:
        return self.fallback.predict(queries) if self.fallback else super().predict(queries)

    def save(self, folder: Path) -> None:
        super().save(folder)
        if self.fallback:
            (folder / FALLBACK_FOLDER).mkdir(exist_ok=True)
            self.fallback.save(folder / FALLBACK_FOLDER)
        else:
            self.save_weights(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = super().load(folder)
        if (folder / FALLBACK_FOLDER).exists():
            model.fallback = MostFrequentlyUsed.load(folder / FALLBACK_FOLDER)
        else:
            model.load_weights(folder)
        return model

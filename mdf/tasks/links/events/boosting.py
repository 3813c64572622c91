"""Models that learn from the streaming features: mdf's own `lightgbm`, and anyone's classifier."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from mdf._utils.errors import MdfError
from mdf.models.boosting import BoostedTrees, BoostingRows
from mdf.models.estimator import Estimator
from mdf.models.storage import OtherFeaturesError, expect, load_settings, save_settings, typed, typed_fields
from mdf.tasks.links.events.features import NAMES, stream_features
from mdf.tasks.links.events.negatives import NegativeSampler
from mdf.tasks.links.events.types import EventQueries, EventTrainingSet, joined, moments
from mdf.tasks.links.options import checked_settings

PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.08,
    "lambda_l2": 10,
    "feature_fraction": 0.3,
    "max_bin": 63,
}
WARM_UP_SHARE = 0.1  # the first events have too short a past to be typical, so they give no rows
MOST_EVENTS = 200_000  # only the latest give rows, which bounds the memory; all count as their past


@dataclass(frozen=True)
class EventBoosterSettings:
    trees: int = 250
    leaves: int = 31
    leaf_size: int = 50
    historical_weight: float = 0.06  # of a historical negative, against 1 for a random one


class _TrainingRows(NamedTuple):
    features: np.ndarray
    is_real: np.ndarray
    weights: np.ndarray


class EventBooster:
    """Scores a pair at any moment by gradient-boosted trees. It keeps nobody's number or events."""

    settings: EventBoosterSettings
    period: int  # ms that the training events span, which sets the features' time scales
    trees: BoostedTrees

    def fit(self, training: EventTrainingSet) -> Self:
        self.settings, self.period = _settings_of(training), _period_of(training)
        features, is_real, weights = _training_rows(training, self.settings.historical_weight)
        leaf_size = min(self.settings.leaf_size, max(len(is_real) // 20, 1))  # so that a tiny log splits too
        self.trees = BoostedTrees.fit(
            BoostingRows.of(features, is_real, weights),
            PARAMETERS | {"num_leaves": self.settings.leaves, "min_data_in_leaf": leaf_size},
            rounds=self.settings.trees,
            seed=training.seed,
        )
        return self

    def predict(self, queries: EventQueries) -> np.ndarray:
        batches = stream_features(queries.history, queries.pairs, self.period)
        return np.concatenate([self.trees.predict(features) for features in batches])

    @property
    def importances(self) -> dict[str, float]:
        """Each feature's share of the gain of all splits."""
        return dict(zip(NAMES, self.trees.importances().tolist(), strict=True))

    def save(self, folder: Path) -> None:
        save_settings(folder, {"settings": asdict(self.settings), "period": self.period, "features": NAMES})
        self.trees.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model, stored = cls(), load_settings(folder)
        if typed(stored["features"], list[str]) != list(NAMES):
            raise OtherFeaturesError(folder)
        model.settings = typed_fields(EventBoosterSettings(**checked_settings(stored["settings"])))
        model.period, model.trees = typed(stored["period"], int), BoostedTrees.load(folder)
        expect(model.trees.feature_count == len(NAMES))
        return model


class EventClassifier:
    """A user's scikit-learn estimator, on the same features as `EventBooster`."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator = estimator

    def fit(self, training: EventTrainingSet) -> Self:
        self._period = _period_of(training)
        features, is_real, weights = _training_rows(training, _settings_of(training).historical_weight)
        # Not every estimator takes weights, so a row's weight becomes its chance of being kept.
        is_kept = np.random.default_rng(training.seed).random(len(weights)) < weights
        self._estimator = self._estimator.fit(features[is_kept], is_real[is_kept], training.seed)
        return self

    def predict(self, queries: EventQueries) -> np.ndarray:
        return np.concatenate([self._estimator.predict(rows)[:, 1] for rows in self._by_moment(queries)])

    def _by_moment(self, queries: EventQueries) -> Iterator[np.ndarray]:
        """Copies of the features of one moment at a time, since later ones show what happened in it."""
        first = 0
        for features in stream_features(queries.history, queries.pairs, self._period):
            times = queries.pairs.time[first : first + len(features)]
            yield from (features[rows].copy() for rows in moments(times))
            first += len(features)


def _settings_of(training: EventTrainingSet) -> EventBoosterSettings:
    defaults, asked = EventBoosterSettings(), training.options.named_settings()
    return replace(defaults, **{name: value for name, value in asked.items() if name in asdict(defaults)})


def _period_of(training: EventTrainingSet) -> int:
    return int(training.events.time[-1] - training.events.time[0])


def _training_rows(training: EventTrainingSet, historical_weight: float) -> _TrainingRows:
    """A row for each training event, for a random negative and, if it has weight, for a historical one."""
    events = training.events
    if not _period_of(training):
        raise MdfError(
            "All the training events have the same time, so none has a past to learn from. "
            "The protocol `events` needs finer times, or a longer study."
        )
    start = max(int(WARM_UP_SHARE * len(events)), len(events) - MOST_EVENTS)
    sampler = NegativeSampler(events, training.is_directed, np.random.default_rng(training.seed))
    parts = [events[start:], sampler.random(start)]
    if historical_weight:
        parts.append(sampler.historical(start))
    pairs = joined(parts)
    order = np.argsort(pairs.time, kind="stable")
    part = order // len(parts[0])
    features, first = np.empty((len(pairs), len(NAMES)), np.float32), 0
    for batch in stream_features(events, pairs[order], _period_of(training)):
        features[first : first + len(batch)] = batch
        first += len(batch)
    return _TrainingRows(features, part == 0, np.array([1, 1, historical_weight])[part])

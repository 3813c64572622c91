"""A user's scikit-learn classifier, given the inputs of `lightgbm` or those of the paper's models."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from mdf._utils.errors import MdfError
from mdf.models.estimator import Estimator
from mdf.tasks.pcars.data.inputs import TrainingSet
from mdf.tasks.pcars.models.classifier import SampleClassifier
from mdf.tasks.pcars.models.listwise import draw_probabilities
from mdf.tasks.pcars.models.ranker import Ranker
from mdf.tasks.pcars.models.shortlists import Shortlist
from mdf.tasks.task import NoOptions


class EstimatorRanker(Ranker):
    """Orders each shortlist by the classifier's probability that an app is the one used."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, data: TrainingSet) -> Self:
        lists = self._fit_shortlists(data.uses, np.random.default_rng(data.seed))
        if not len(lists.sizes):
            raise MdfError("No training use has another app to be told from. Add data to the study.")
        self.estimator = self.estimator.fit(lists.features, lists.is_used, data.seed)
        return self

    def _probabilities(self, shortlist: Shortlist) -> np.ndarray:
        shape = shortlist.apps.shape
        rows = shortlist.feature_rows(*np.indices(shape).reshape(2, -1))
        among_drawn = self.estimator.predict(rows)[:, 1].reshape(shape)
        # Training kept only a share of each app's negatives, which raised its odds by as much.
        corrected = among_drawn * draw_probabilities(shortlist)
        return corrected / (corrected + 1 - among_drawn)


class SampleEstimator(SampleClassifier):
    """Tells uses from negative samples by the codes that `tree` gets."""

    DEFAULTS = NoOptions()
    GRID: ClassVar = {}

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, data: TrainingSet) -> Self:
        super().fit(replace(data, options=replace(data.options, search=0)))  # its settings are the user's
        self.details = {}
        return self

    def learn(self, inputs: np.ndarray, is_use: np.ndarray, settings: Any, seed: int) -> None:
        self.estimator = self.estimator.fit(inputs, is_use, seed)

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        return self.estimator.predict(inputs)[:, 1]

"""What mdf's own link models share: choosing their settings, saving them, and tables of features."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mdf._utils.errors import MdfError
from mdf._utils.options import checked_seed, parse_options
from mdf.models.search import Grid, search
from mdf.models.storage import load_settings, save_settings, typed, typed_fields
from mdf.tasks.links.data.types import FeatureFunction, LabelledPairs, Queries, TrainingSet
from mdf.tasks.links.options import Options, checked_settings
from mdf.tasks.metrics import auroc, average_precision
from mdf.tasks.task import NoOptions


class LinkModel:
    """Keeps the model contract for its subclasses, which write `predict` and, if they train, `learn`."""

    DEFAULTS: ClassVar[Any] = NoOptions()  # a dataclass of settings
    GRID: ClassVar[Grid] = MappingProxyType({})  # the values that the option `search` tries

    def __init__(self) -> None:
        self.seed, self.options, self.settings = 0, Options(), self.DEFAULTS
        self.features: list[str] = []  # the names of its inputs

    def fit(self, training: TrainingSet) -> Self:
        return self._fit_with(self._chosen_settings(training), training)

    def learn(self, training: TrainingSet) -> None:
        """Train, once `seed`, `options` and `settings` are set."""

    def predict(self, queries: Queries) -> np.ndarray:
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        save_settings(folder, self.description())

    @classmethod
    def load(cls, folder: Path) -> Self:
        model, stored = cls(), load_settings(folder)
        model.seed = checked_seed(stored["seed"])
        model.options = parse_options("links option", Options, stored["options"])
        model.settings = typed_fields(replace(cls.DEFAULTS, **checked_settings(stored["settings"])))
        model.features = typed(stored["features"], list[str])
        return model

    def description(self) -> dict[str, Any]:
        """All of the model but its weights, as JSON."""
        return {
            "seed": self.seed,
            "options": {field.name: getattr(self.options, field.name) for field in fields(Options)},
            "settings": asdict(self.settings),
            "features": self.features,
        }

    def check(self) -> None:
        """Raise any error if the weights that `load` read do not fit the `features`."""

    def _fit_with(self, settings: Any, training: TrainingSet) -> Self:
        self.seed, self.options, self.settings = training.seed, training.options, settings
        self.learn(training)
        return self

    def _chosen_settings(self, training: TrainingSet) -> Any:
        """The defaults, changed as the user asked. A search then varies the rest on validation data."""
        asked = training.options.named_settings()
        fixed = {name: value for name, value in asked.items() if name in asdict(self.DEFAULTS)}
        settings = replace(self.DEFAULTS, **fixed)
        grid = {name: values for name, values in self.GRID.items() if name not in fixed}
        if not (training.options.search and grid):
            return settings
        inner_training, validation = training.validation()
        queries = validation.queries()
        metric = auroc if queries.graph.forecast_day is None else average_precision

        def score(candidate: Any) -> float:
            model = type(self)()._fit_with(candidate, inner_training)
            return metric(validation.linked, model.predict(queries))

        return search(settings, grid, score, training.options.search, training.seed)


class PairTable(NamedTuple):
    """Labelled pairs as the rows of a table."""

    names: list[str]  # of the columns of `features`
    features: np.ndarray  # NaN where unknown
    linked: np.ndarray
    weights: np.ndarray


def training_table(batches: list[LabelledPairs], compute: FeatureFunction) -> PairTable:
    """The pairs of all batches, with every feature that `compute` gives for any of them."""
    if not batches:
        raise MdfError(
            "There are too few links to learn from: none is left to practise on. Add data to the study, "
            "or choose models that need no training, such as rai."
        )
    computed = [batch.features(compute) for batch in batches]
    names = list(dict.fromkeys(name for columns in computed for name in columns))
    linked = np.concatenate([batch.linked for batch in batches])
    features, first = _unknown(len(linked), names), 0
    for batch, columns in zip(batches, computed, strict=True):
        _fill(features[first : first + len(batch.pairs)], names, columns)
        first += len(batch.pairs)
    return PairTable(names, features, linked, np.concatenate([batch.weights for batch in batches]))


def query_features(queries: Queries, compute: FeatureFunction, names: list[str]) -> np.ndarray:
    """A column for each of `names`. It is NaN if the study lacks that feature."""
    features = _unknown(len(queries), names)
    for name, values in compute(queries):  # one at a time, since all pairs of a day take much memory
        _fill(features, names, {name: values})
    return features


def _unknown(rows: int, names: list[str]) -> np.ndarray:
    return np.full((rows, len(names)), np.nan, np.float32, order="F")


def _fill(features: np.ndarray, names: list[str], columns: Mapping[str, np.ndarray]) -> None:
    for name, values in columns.items():
        if name in names:
            features[:, names.index(name)] = values

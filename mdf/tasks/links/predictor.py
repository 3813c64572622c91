"""`mdf train links` and `mdf predict`: ranked pairs for the coming day, or the likeliest missing links."""

import pkgutil
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf.models.storage import SETTINGS, save_settings, typed
from mdf.study.study import Study
from mdf.tasks.links.data.graph import MOST_PEOPLE, StudyLinks
from mdf.tasks.links.data.pairs import pair_count
from mdf.tasks.links.data.sources import read_links
from mdf.tasks.links.data.types import Queries
from mdf.tasks.links.models import MODELS
from mdf.tasks.links.models.base import LinkModel
from mdf.tasks.links.options import Options, PredictOptions
from mdf.tasks.links.splits import RollingSplit, masked_training
from mdf.tasks.task import Predictions, TrainingRun

EPOCH = date(1970, 1, 1)


@dataclass(frozen=True, eq=False)
class LinkPredictor:
    """A trained links model. It holds no one's code or contacts, and so applies to any study.

    Attributes:
        model: The fitted model.
        is_forecast: Whether it predicts a coming day, or finds the missing links of a graph with no days.
        relation: What it learnt from, such as "contacts".
        layers: The other layers of the study that it learnt from.

    Example:
        >>> predictor = mdf.train("links", "study", model="rai").predictor
        >>> predictor.relation, predictor.is_forecast
        ('contacts', True)
    """

    model: LinkModel
    is_forecast: bool
    relation: str
    layers: list[str]

    @property
    def reads_places(self) -> bool:
        """False, since no feature of a pair comes from places."""
        return False

    @property
    def study_key(self) -> str | None:
        """None, since the model knows nobody by their pseudonym."""
        return None

    def predict(self, study: Study, options: PredictOptions) -> Predictions:
        """Rank the pairs of a study. `mdf.predict` calls this.

        Args:
            study: The open study.
            options: The `day` to predict, and which pairs to keep.

        Returns:
            A row per pair with its `score` and `rank`, best first, and notes on the layers that are missing.
        """
        links, notes = _read_links(study, self.model.options)
        if links.layers.relation != self.relation:
            notes.append(f"The model learnt from {self.relation}, and is applied to {links.layers.relation}.")
        if lacking := [name for name in self.layers if name not in links.layers.names]:
            notes.append(f"The model learnt from layers that {study.path} lacks: {', '.join(lacking)}.")
        if options.day and not self.is_forecast:
            raise MdfError("This model finds missing links, as it learnt from no days. Drop the option day.")
        day = _forecast_day(study, links.graph.days, options.day) if self.is_forecast else None
        graph = links.graph_before((day - EPOCH).days) if day else links.graph

        pairs = np.arange(pair_count(graph.size))
        if options.new_only or not self.is_forecast:
            pairs = np.setdiff1d(pairs, graph.edges, assume_unique=True)
        if not len(pairs):
            raise MdfError(f"Every pair in {study.path} is linked already, so there is no new one to rank.")
        rows = links.named(pairs).cast(pl.String)
        if day:
            rows = rows.select(pl.lit(day).alias("day"), pl.all(), met_before=np.isin(pairs, graph.edges))
        rows = rows.with_columns(score=np.asarray(self.model.predict(Queries(graph, pairs)), np.float64))
        rows = rows.sort("score", "participant", "other", descending=[True, False, False])
        rows = rows.with_columns(rank=pl.col("score").rank("min", descending=True))
        return Predictions(rows.head(options.top) if options.top else rows, notes)

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the model's own files. `TrainedModel.save` calls this.

        Args:
            folder: An existing folder.

        Returns:
            The definition for `model.json`, which repeats the model's settings for people to read.
        """
        self.model.save(folder)
        return {
            "is_forecast": self.is_forecast,
            "relation": self.relation,
            "layers": self.layers,
            **self.model.description(),
            "importances": getattr(self.model, "importances", {}),
        }

    def check(self) -> None:
        """Raise an error unless the weights fit the features, as they may not in a damaged file."""
        self.model.check()


def train(run: TrainingRun) -> LinkPredictor:
    """Fit on all of a study: to forecast if it has several days, and otherwise to find missing links."""
    links, _ = _read_links(run.study, run.options)
    days = links.graph.days
    is_forecast = len(days) > 1
    if is_forecast:
        training = RollingSplit(links, run.seed, run.options).training_before(days[-1] + 1)
    else:
        training = masked_training(lambda: links, (run.seed,), run.options)
    model = pkgutil.resolve_name(MODELS[run.model])().fit(training)
    return LinkPredictor(model, is_forecast, links.layers.relation, links.layers.names)


def load(folder: Path, model: str, definition: dict[str, Any]) -> LinkPredictor:
    """Read what `LinkPredictor.save` wrote."""
    if not (folder / SETTINGS).exists():  # older files have the settings in their definition alone
        save_settings(folder, definition)
    return LinkPredictor(
        pkgutil.resolve_name(MODELS[model]).load(folder),
        typed(definition["is_forecast"], bool),
        typed(definition["relation"], str),
        typed(definition["layers"], list[str]),
    )


def _read_links(study: Study, options: Options) -> tuple[StudyLinks, list[str]]:
    links, notes = read_links(study, options)
    if len(links.people) > MOST_PEOPLE:
        raise MdfError(
            f"A links model ranks all pairs of up to {MOST_PEOPLE:,} participants, and {study.path} has "
            f"{len(links.people):,}. Score chosen pairs with mdf.graphs.heuristics, "
            "or use a part of the study."
        )
    return links, notes


def _forecast_day(study: Study, days: np.ndarray, asked: str) -> date:
    """The day that was `asked` for, or else the one after the last of the `days` with contacts."""
    if not len(days):
        raise MdfError(
            f"The model forecasts from days of contacts, and the links of {study.path} have no times. "
            "Train a model on that study."
        )
    first, last = (EPOCH + timedelta(int(day)) for day in days[[0, -1]])
    try:
        day = date.fromisoformat(asked.strip()) if asked else last + timedelta(1)
    except ValueError:
        raise MdfError(f"Cannot read the day {asked!r}. Write it like {last}.") from None
    if day <= first:
        raise MdfError(f"There are no contacts before {day} to predict from. Give a day after {first}.")
    return day

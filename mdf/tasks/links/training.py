"""`mdf train links` and `mdf predict`: ranked pairs for the coming day, or the likeliest missing links."""

import pkgutil
from dataclasses import asdict, dataclass, replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf._utils.options import checked_seed, parse_options
from mdf.models.storage import typed, typed_fields
from mdf.study.study import Study
from mdf.tasks.links.folds import Diary, masked
from mdf.tasks.links.known import MOST_PEOPLE, Known
from mdf.tasks.links.model import LinkModel, chosen_settings
from mdf.tasks.links.models import MODELS
from mdf.tasks.links.options import Options, PredictOptions
from mdf.tasks.links.pairs import pair_count
from mdf.tasks.links.sources import read_links
from mdf.tasks.task import Predictions, TrainingRun

EPOCH = date(1970, 1, 1)


@dataclass(frozen=True, eq=False)
class LinkPredictor:
    """Holds no participant's code or contacts: pairs are described from the study that it is applied to."""

    model: LinkModel
    is_forecast: bool
    relation: str
    layers: list[str]

    def predict(self, study: Study, options: PredictOptions) -> Predictions:
        known, notes = _read(study, self.model.options)
        if known.layers.relation != self.relation:
            notes.append(f"The model learnt from {self.relation}, and is applied to {known.layers.relation}.")
        if lacking := [name for name in self.layers if name not in known.layers.names]:
            notes.append(f"The model learnt from layers that {study.path} lacks: {', '.join(lacking)}.")
        if self.is_forecast:
            day = _coming_day(known, options.day)
            known = known.before((day - EPOCH).days)
        elif options.day:
            raise MdfError("This model finds missing links, as it learnt from no days. Drop the option day.")
        pairs = np.arange(pair_count(known.size))
        if options.new_only or not self.is_forecast:
            pairs = np.setdiff1d(pairs, known.edges, assume_unique=True)
        if not len(pairs):
            raise MdfError(f"Every pair in {study.path} is linked already, so there is no new one to rank.")
        rows = known.named(pairs).cast(pl.String)
        if self.is_forecast:
            rows = rows.select(pl.lit(day).alias("day"), pl.all(), met_before=np.isin(pairs, known.edges))
        rows = rows.with_columns(score=self.model.score(known, pairs).astype(np.float64))
        rows = rows.sort("score", "participant", "other", descending=[True, False, False])
        rows = rows.with_columns(rank=pl.col("score").rank("min", descending=True))
        return Predictions(rows.head(options.top) if options.top else rows, notes)

    def save(self, folder: Path) -> dict[str, Any]:
        model = self.model
        model.save(folder)
        return {
            "is_forecast": self.is_forecast,
            "relation": self.relation,
            "layers": self.layers,
            "seed": model.seed,
            "options": asdict(model.options),
            "settings": asdict(model.settings),
            "features": model.features,
            "importances": model.importances(),
        }

    def check(self) -> None:
        self.model.check()


def fit(training: TrainingRun) -> LinkPredictor:
    whole, _ = _read(training.study, training.options)
    is_forecast, seed = len(whole.days) > 1, training.seed
    course = Diary(whole, seed).course(whole.days[-1] + 1) if is_forecast else masked(lambda: whole, (seed,))
    kind = _kind(training.model)
    model = kind(chosen_settings(kind, course, seed, training.options), seed, training.options)
    model.fit(course)
    return LinkPredictor(model, is_forecast, whole.layers.relation, whole.layers.names)


def load(folder: Path, name: str, definition: dict[str, Any]) -> LinkPredictor:
    kind, options = _kind(name), parse_options("links option", Options, definition["options"])
    settings = typed_fields(replace(kind.defaults, **definition["settings"]))
    replace(
        options, settings=tuple(f"{name}={value}" for name, value in asdict(settings).items())
    )  # in range
    model = kind(settings, checked_seed(definition["seed"]), options)
    model.features = typed(definition["features"], list[str])
    model.restore(folder)
    kinds = {"is_forecast": bool, "relation": str, "layers": list[str]}
    return LinkPredictor(model, *(typed(definition[name], kind) for name, kind in kinds.items()))


def _kind(name: str) -> type[LinkModel]:
    return pkgutil.resolve_name(MODELS[name])


def _read(study: Study, options: Options) -> tuple[Known, list[str]]:
    known, notes = read_links(study, options)
    if known.size > MOST_PEOPLE:
        raise MdfError(
            f"A links model ranks all pairs of up to {MOST_PEOPLE:,} participants, and {study.path} has "
            f"{known.size:,}. Score chosen pairs with mdf.graphs.heuristics, or use a part of the study."
        )
    return known, notes


def _coming_day(known: Known, asked: str) -> date:
    if not len(known.days):
        raise MdfError(
            f"The model forecasts from days of contacts, and the links of {known.layers.study.path} have no "
            "times. Train a model on that study."
        )
    first, last = (EPOCH + timedelta(int(day)) for day in known.days[[0, -1]])
    try:
        day = date.fromisoformat(asked.strip()) if asked else last + timedelta(1)
    except ValueError:
        raise MdfError(f"Cannot read the day {asked!r}. Write it like {last}.") from None
    if day <= first:
        raise MdfError(f"There are no contacts before {day} to predict from. Give a day after {first}.")
    return day

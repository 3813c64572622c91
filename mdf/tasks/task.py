"""What a task gives the harness."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from mdf.study.study import Study
from mdf.tasks.intervals import Estimate


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One model's scores, and the test predictions from which they can be worked out again."""

    estimate: Estimate
    predictions: pl.DataFrame
    details: dict[str, Any] = field(default_factory=dict)  # plain values, for the JSON output


@dataclass(frozen=True, eq=False)
class Trial:
    """A study's data under one protocol. Its splits and candidates are fixed before any model is seen."""

    protocol: str
    evaluate: Callable[[Any], Evaluation]  # takes what an entry of `Task.models` names
    intervals_over: str  # such as "participants"
    sizes: dict[str, int]
    notes: list[str]  # what leaks, and what was left out


@dataclass(frozen=True)
class NoOptions:
    pass


@dataclass(frozen=True, eq=False)
class Task:
    """`prepare(study, protocol, seed, options)` picks the protocol itself if given None."""

    prepare: Callable[[Study, str | None, int, Any], Trial]
    protocols: tuple[str, ...]
    models: Mapping[str, str]  # name -> "module:attribute", imported only if asked for
    slow: tuple[str, ...] = ()  # the models outside the quick set
    options: type = NoOptions  # a dataclass of bool, int, float, str and tuple[str, ...] fields with defaults
    held_out: Callable[[Study, int], tuple[str, pl.DataFrame]] | None = None  # (study, seed), for releases


@dataclass(frozen=True, eq=False)
class Predictions:
    """What `mdf.predict` returns. `notes` report missing sensors, unseen categories and the like."""

    rows: pl.DataFrame
    notes: list[str] = field(default_factory=list)


class Predictor(Protocol):
    def predict(self, study: Study, options: Any) -> Predictions: ...

    def save(self, folder: Path) -> dict[str, Any]:
        """Write weights into `folder`, never as a pickle, and return the feature definition as JSON."""

    def check(self) -> None:
        """Raise any error unless the weights and the definition fit together, as they may not in a file."""


@dataclass(frozen=True, eq=False)
class Training:
    """What to fit. `checkpoints` is a folder that may hold an interrupted run's, or not exist yet."""

    study: Study
    model: str
    seed: int
    options: Any
    checkpoints: Path | None = None
    say: Callable[[str], None] = warnings.warn  # is told of what is left out


@dataclass(frozen=True, eq=False)
class Trainer:
    """What a task gives `mdf train` and `mdf predict`. The first of `models` is the default."""

    fit: Callable[[Training], Predictor]
    load: Callable[
        [Path, str, dict[str, Any]], Predictor
    ]  # (folder, model, definition); the folder is temporary
    models: tuple[str, ...]
    options: type = NoOptions
    predict_options: type = NoOptions

"""What a task gives the harness."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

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

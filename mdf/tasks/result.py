"""What `mdf.bench` returns."""

import math
import textwrap
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from mdf.tasks.intervals import Estimate
from mdf.tasks.task import Evaluation

NOTE_WIDTH = 100


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark:
    """The scores of several models on one task. Printing it gives their table and the notes on what leaks."""

    task: str
    protocol: str
    seed: int
    options: Any
    intervals_over: str
    sizes: dict[str, int]
    notes: list[str]
    evaluations: dict[str, Evaluation]
    seconds: dict[str, float]

    @property
    def scores(self) -> pl.DataFrame:
        """One row per model and metric: `value`, and the `low` and `high` ends of its 95% interval."""
        rows = [
            (model, name, value, *evaluation.estimate.intervals.get(name, (None, None)))
            for model, evaluation in self.evaluations.items()
            for name, value in evaluation.estimate.metrics.items()
        ]
        schema = {"model": str, "metric": str, "value": float, "low": float, "high": float}
        return pl.DataFrame(rows, schema=schema, orient="row").fill_nan(None)

    @property
    def predictions(self) -> pl.DataFrame:
        """Every model's test predictions: `model`, then the task's own columns."""
        return pl.concat(
            evaluation.predictions.select(pl.repeat(model, pl.len()).alias("model"), pl.all())
            for model, evaluation in self.evaluations.items()
        )

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints. An undefined score is None."""
        results = [
            {"model": model, "seconds": self.seconds[model]} | asdict(outcome.estimate) | outcome.details
            for model, outcome in self.evaluations.items()
        ]
        facts = {"task": self.task, "protocol": self.protocol, "seed": self.seed, "results": results}
        facts |= {"intervals_over": self.intervals_over, "sizes": self.sizes}
        return _plain(facts | {"options": asdict(self.options), "notes": self.notes})

    def __repr__(self) -> str:
        estimates = {model: evaluation.estimate for model, evaluation in self.evaluations.items()}
        names = list(dict.fromkeys(name for estimate in estimates.values() for name in estimate.metrics))
        cells = [["model", *names, "seconds"]] + [
            [model, *(_cell(estimate, name) for name in names), f"{self.seconds[model]:.1f}"]
            for model, estimate in estimates.items()
        ]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        sizes = ", ".join(f"{name.replace('_', ' ')} {size:,}" for name, size in self.sizes.items())
        notes = self.notes
        if any(estimate.intervals for estimate in estimates.values()):
            notes = [f"Brackets hold 95% intervals over {self.intervals_over}.", *notes]
        title = f"{self.task}, protocol {self.protocol}, seed {self.seed}: {sizes}"
        return "\n".join([title, "", *table, "", *(textwrap.fill(note, NOTE_WIDTH) for note in notes)])


def _cell(estimate: Estimate, name: str) -> str:
    value = estimate.metrics.get(name, math.nan)
    if math.isnan(value):
        return "-"
    if name not in estimate.intervals:
        return f"{value:.3f}"
    return "{:.3f} [{:.3f}, {:.3f}]".format(value, *estimate.intervals[name])


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

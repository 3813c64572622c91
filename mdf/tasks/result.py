"""The result of a benchmark, and writing it to a file."""

import json
import math
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from mdf._utils.errors import MdfError
from mdf._utils.files import PathLike, replacing
from mdf.study.output import check_destination
from mdf.tasks import tables
from mdf.tasks.task import Evaluation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOTS = (".png", ".svg", ".pdf")
OUTPUTS = (".md", ".tex", *PLOTS, ".json")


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
        """The whole result in plain values, as `mdf bench --json` prints it.

        Returns:
            A dict that `json.dumps` takes. An undefined score is None.
        """
        results = [
            {"model": model, "seconds": self.seconds[model]} | asdict(outcome.estimate) | outcome.details
            for model, outcome in self.evaluations.items()
        ]
        facts = {"task": self.task, "protocol": self.protocol, "seed": self.seed, "results": results}
        facts |= {"intervals_over": self.intervals_over, "sizes": self.sizes}
        return _plain(facts | {"options": asdict(self.options), "notes": self.notes})

    def markdown(self) -> str:
        """The scores, the notes and each model's details.

        Returns:
            Markdown text.
        """
        return tables.as_markdown(self.to_dict())

    def latex(self) -> str:
        """The scores, for a paper.

        Returns:
            LaTeX for the package booktabs.
        """
        return tables.as_latex(self.to_dict())

    def figure(self) -> "Figure":
        """A panel for each metric, with the models' intervals.

        Returns:
            A matplotlib figure.
        """
        from mdf.tasks.plots import benchmark_figure

        return benchmark_figure(self.to_dict())

    def write(self, path: PathLike) -> None:
        """Write the result to a file.

        Args:
            path: Its suffix chooses tables (.md, .tex), the plot (.png, .svg, .pdf) or everything (.json).
        """
        suffix = output_suffix(path)
        with replacing(path) as scratch:
            if suffix in PLOTS:
                from mdf._utils.drawing import styled

                styled(self.figure().savefig)(scratch, dpi=200)
            elif suffix == ".json":
                scratch.write_text(json.dumps(self.to_dict(), indent=1) + "\n", "utf-8", newline="\n")
            else:
                scratch.write_text(
                    self.markdown() if suffix == ".md" else self.latex(), "utf-8", newline="\n"
                )

    def __repr__(self) -> str:
        return tables.as_text(self.to_dict())


def output_suffix(path: PathLike) -> str:
    """Refuse a file that `Benchmark.write` would refuse. Call it before long work."""
    file = check_destination(path, OUTPUTS)
    if file.is_dir():
        raise MdfError(f"{file} is a folder. Name a file to write.")
    return file.suffix.lower()


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

"""The commands for models: `bench`, `train`, `predict` and `convert`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mdf
from mdf._utils.names import counted
from mdf.cli.options import Json, ModelArgument, Out, Seed, StudyArgument, TaskOptions, parse_pairs, show
from mdf.tasks.registry import TASKS


def bench(
    task: Annotated[str, Argument(metavar="TASK", help=f"One of: {', '.join(TASKS)}.")],
    study: StudyArgument,
    protocol: Annotated[
        str | None, Option(metavar="NAME", help="Default: the one that leaks least on this study.")
    ] = None,
    models: Annotated[
        str | None, Option(metavar="A,B", help="Model names, or `all`. Default: the quick set.")
    ] = None,
    seed: Seed = 0,
    option: TaskOptions = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Write the test predictions, as .csv or .parquet.")
    ] = None,
    out: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="Write tables (.md, .tex), a plot (.png, .svg, .pdf) or .json. Repeatable."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Train and score models on a task, all under the same splits."""
    result = mdf.bench(
        task,
        study,
        protocol=protocol,
        models=models,
        seed=seed,
        options=parse_pairs("--option", option),
        predictions=predictions,
        out=out or (),
    )
    show(result, as_json)


def train(
    task: Annotated[str, Argument(metavar="TASK", help=f"One of: {', '.join(TASKS)}.")],
    study: StudyArgument,
    out: Annotated[Path, Option("--out", metavar="MODEL", help="The model file to write.")],
    model: Annotated[str | None, Option(metavar="NAME", help="Default: the task's best.")] = None,
    seed: Seed = 0,
    option: TaskOptions = None,
) -> None:
    """Fit a model on a whole study, and save it."""
    say = partial(print, file=sys.stderr)
    trained = mdf.train(
        task, study, out, model=model, seed=seed, options=parse_pairs("--option", option), say=say
    )
    print(f"Saved the {trained.task} model {trained.name} to {out}.")


def predict(model: ModelArgument, study: StudyArgument, out: Out, option: TaskOptions = None) -> None:
    """Apply a saved model to a study."""
    predictions = mdf.predict(model, study, out, options=parse_pairs("--option", option))
    for note in predictions.notes:
        print(note, file=sys.stderr)
    print(f"Wrote {counted(predictions.rows.height, 'row')} to {out}.")


def convert(
    model: ModelArgument,
    to: Annotated[str, Option("--to", metavar="FORMAT", help="onnx or litert.")],
    out: Out,
) -> None:
    """Write a Keras model as one ONNX or LiteRT file, checked against Keras."""
    made = mdf.convert(model, to, out)
    print(
        f"Wrote {made.path} ({made.path.stat().st_size / 1000:,.0f} kB). "
        f"In {made.format}'s runtime it differs from Keras by at most {made.difference:.1e}."
    )

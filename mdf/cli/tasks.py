"""The commands for models: `bench`, `dataset`, `score`, `train`, `predict` and `convert`."""

import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mdf
from mdf._utils.names import counted
from mdf.cli.options import Json, ModelArgument, Out, Seed, StudyArgument, TaskOptions, parse_pairs, show
from mdf.tasks.registry import TASKS

TaskArgument = Annotated[str, Argument(metavar="TASK", help=f"One of: {', '.join(TASKS)}.")]
Protocol = Annotated[
    str | None, Option(metavar="NAME", help="Default: the one that leaks least on this study.")
]
ResultFiles = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Write tables (.md, .tex), a plot (.png, .svg, .pdf) or .json. Repeatable."),
]


def bench(
    task: TaskArgument,
    study: StudyArgument,
    protocol: Protocol = None,
    models: Annotated[
        str | None,
        Option(
            metavar="A,B", help="Model names, `all`, or your own as package:Class. Default: the quick set."
        ),
    ] = None,
    seed: Seed = 0,
    seeds: Annotated[int, Option(metavar="N", help="Fit each model N times on the same splits.")] = 1,
    option: TaskOptions = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Write the test predictions, as .csv or .parquet.")
    ] = None,
    out: ResultFiles = None,
    as_json: Json = False,
) -> None:
    """Train and score models on a task, all under the same splits."""
    if ":" in (models or "") and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # last, so that a file here cannot stand in for a library
    # What a user's model prints must not spoil the JSON.
    with redirect_stdout(sys.stderr):
        result = mdf.bench(
            task,
            study,
            protocol=protocol,
            models=models,
            seed=seed,
            seeds=seeds,
            options=parse_pairs("--option", option),
            predictions=predictions,
            out=out or (),
        )
    show(result, as_json)


def dataset(
    task: TaskArgument,
    study: StudyArgument,
    out: Annotated[Path, Option("--out", metavar="DIR", help="The folder to write.")],
    protocol: Protocol = None,
    seed: Seed = 0,
    option: TaskOptions = None,
    as_json: Json = False,
) -> None:
    """Write a task's splits as Parquet, with the test answers apart."""
    data = mdf.load_task(
        task, study, out, protocol=protocol, seed=seed, options=parse_pairs("--option", option)
    )
    show(data, as_json)
    print(f"Wrote {out}. It holds participants' data, so keep it as you keep the study.", file=sys.stderr)


def score(
    task: TaskArgument,
    study: StudyArgument,
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="Predictions, laid out as `bench --predictions` writes them."),
    ],
    protocol: Protocol = None,
    seed: Seed = 0,
    option: TaskOptions = None,
    out: ResultFiles = None,
    as_json: Json = False,
) -> None:
    """Score predictions that were made elsewhere, as `bench` would."""
    options = parse_pairs("--option", option)
    show(mdf.score(task, study, files, protocol=protocol, seed=seed, options=options, out=out or ()), as_json)


def train(
    task: TaskArgument,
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

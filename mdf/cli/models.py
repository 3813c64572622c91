"""`mdf train` and `mdf predict`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mdf
from mdf._utils.names import counted
from mdf.cli.options import ModelArgument, Out, Seed, StudyArgument, TaskOptions, pairs
from mdf.tasks.registry import TASKS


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
    trained = mdf.train(task, study, out, model=model, seed=seed, options=pairs("--option", option), say=say)
    print(f"Saved the {trained.task} model {trained.name} to {out}.")


def predict(model: ModelArgument, study: StudyArgument, out: Out, option: TaskOptions = None) -> None:
    """Apply a saved model to a study."""
    predictions = mdf.predict(model, study, out, options=pairs("--option", option))
    for note in predictions.notes:
        print(note, file=sys.stderr)
    print(f"Wrote {counted(predictions.rows.height, 'row')} to {out}.")

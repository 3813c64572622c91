"""Benchmarking several models on one task, under the same splits."""

import os
import pkgutil
import time
from collections.abc import Iterable, Mapping
from typing import Any

from mdf._utils.arguments import checks_types
from mdf._utils.errors import MdfError
from mdf._utils.extras import MissingExtraError
from mdf._utils.files import PathLike
from mdf._utils.names import names_in
from mdf._utils.options import checked_seed, known, parse_options
from mdf._utils.progress import track
from mdf.study.commands import reads_study
from mdf.study.output import check_destination, write_frame
from mdf.study.study import StudyLike, open_study
from mdf.tasks.registry import TASKS, task_named
from mdf.tasks.result import Benchmark, output_suffix
from mdf.tasks.task import Task


@checks_types
@reads_study(outputs=("out", "predictions"))
def bench(
    task: str,
    study: StudyLike,
    *,
    protocol: str | None = None,
    models: str | Iterable[str] | None = None,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    predictions: PathLike | None = None,
    out: PathLike | Iterable[PathLike] = (),
) -> Benchmark:
    """Train and score several models on one task, with the same splits and candidates for all.

    Args:
        task: "links", "context", "pcars" or "apps".
        study: A study, or its folder.
        protocol: How the data is split. The default leaks least among those that the data allow.
        models: Their names, as a list or with commas. The default is the task's quick set, and "all" runs
            every model.
        seed: From 0 to 2**31 - 1. It fixes the splits, the negatives and the models.
        options: The task's own options, by name.
        predictions: A .csv or .parquet file for the test predictions.
        out: One or more files for tables (.md, .tex), the plot (.png, .svg, .pdf) or everything (.json).

    Returns:
        The scores with their 95% intervals, the test predictions, and notes on what leaks.

    Example:
        >>> result = mdf.bench("pcars", "study", models=["popular", "recent"])
        >>> result.protocol, result.scores.columns
        ('future', ['model', 'metric', 'value', 'low', 'high'])
    """
    task = known("task", task, TASKS)
    declared = task_named(task)
    if protocol is not None:
        protocol = known(f"{task} protocol", protocol, declared.protocols)
    seed = checked_seed(seed)
    settings: Any = parse_options(f"{task} option", declared.options, options or {})
    names = _model_names(task, declared, models)
    if predictions is not None:
        check_destination(predictions)
    outputs = [out] if isinstance(out, str | os.PathLike) else list(out)
    for file in outputs:
        output_suffix(file)
    opened = open_study(study)
    experiment = declared.prepare(opened, protocol, seed, settings)
    # Imported before any runs, so that a missing extra stops the run early and no import is timed.
    chosen, notes = {}, list(experiment.notes)
    for name, is_named in names.items():
        try:
            chosen[name] = pkgutil.resolve_name(declared.models[name])
        except MissingExtraError as error:
            if is_named:
                raise
            notes.append(f"Skipped {name}. {error}")

    evaluations, seconds = {}, {}
    for name, model in track(chosen.items(), f"Scoring {task} models"):
        started = time.perf_counter()
        evaluations[name] = experiment.evaluate(model)
        seconds[name] = round(time.perf_counter() - started, 3)
    result = Benchmark(
        task,
        experiment.protocol,
        seed,
        settings,
        experiment.intervals_over,
        experiment.sizes,
        notes,
        evaluations,
        seconds,
    )
    if predictions is not None:
        write_frame(result.predictions, predictions, opened.clock())
    for file in outputs:
        result.write(file)
    return result


def _model_names(task: str, declared: Task, asked: str | Iterable[str] | None) -> dict[str, bool]:
    """The models to run, and whether each was asked for by name."""
    if asked is None:
        return {name: False for name in declared.models if name not in declared.slow}
    names = [known(f"{task} model", name, [*declared.models, "all"]) for name in names_in(asked)]
    if not names:
        raise MdfError(f"No model is named. Choose from: {', '.join(declared.models)}, all.")
    return {name: name in names for name in (declared.models if "all" in names else names)}

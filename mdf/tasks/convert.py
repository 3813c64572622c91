"""`mdf convert`: a Keras model as one ONNX or LiteRT file, kept only if it answers as Keras does."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mdf._utils.arguments import checks_types, spelt
from mdf._utils.errors import MdfError
from mdf._utils.extras import versions
from mdf._utils.files import PathLike, replacing
from mdf._utils.options import known
from mdf.conversion.exported import FORMAT_VERSION, FORMATS, METADATA_KEY, UNSEALED, Exported, sealed
from mdf.conversion.graph import SAMPLES, Plan
from mdf.models.coordinates import coordinate_names, refuse_coordinates
from mdf.tasks.registry import task_named
from mdf.tasks.training import TrainedModel, load_model

TOLERANCE = 1e-4
_SUFFIXES = {".onnx": "onnx", ".tflite": "litert", ".litert": "litert"}


@dataclass(frozen=True)
class Conversion:
    """What `mdf.convert` returns.

    Attributes:
        path: The file that was written.
        format: `onnx` or `litert`.
        difference: The largest difference from Keras that the check found. Where an output's largest size is
            over 1, it is a share of that.
    """

    path: Path
    format: str
    difference: float


@checks_types
def convert(model: TrainedModel | PathLike, to: str, out: PathLike) -> Conversion:
    """Write a Keras model as one file that runs without Keras, such as on a phone.

    The file holds the definition of its inputs, and no participant's code, places or history. It is kept only
    if it answers as Keras does. `mdf.conversion.Exported` runs it.

    Args:
        model: A trained model, or its file.
        to: The format: `onnx` or `litert`.
        out: The file to write.

    Returns:
        The file's `path` and `format`, and the largest `difference` from Keras that was found.

    Example:
        >>> model = mdf.train("apps", "study", options={"steps": 10, "slot_minutes": 60, "context": False})
        >>> made = mdf.convert(model, "onnx", "apps.onnx")
        >>> made.path.name, made.difference < 0.0001
        ('apps.onnx', True)
    """
    to, path = known("format", to, FORMATS), Path(out)
    if _SUFFIXES.get(path.suffix.lower(), to) != to:
        raise MdfError(f"{path} is not named like a {to} file. Use .onnx for onnx, and .tflite for litert.")
    if not isinstance(model, TrainedModel) and _is_same_file(path, Path(model)):
        raise MdfError(f"{path} is the model itself, which would be lost. Name another file to write.")
    loaded = model if isinstance(model, TrainedModel) else load_model(model)
    task = task_named(loaded.task)
    if task.export is None or loaded.name not in task.convertible:
        raise MdfError(
            f"{'This' if loaded is model else model} is the {loaded.task} model {loaded.name}, and "
            f"only Keras models convert. {_how_to_train(loaded.task, task.convertible)}"
        )
    plan = task.export(loaded.predictor, np.random.default_rng(0))
    refuse_coordinates(coordinate_names(plan.definition.get("features", ())))
    description = {
        "format_version": FORMAT_VERSION,
        "checksum": UNSEALED,
        "task": loaded.task,
        "model": loaded.name,
        "mdf_version": versions().get("mdf"),
        "inputs": {value.name: value.shape for value in plan.graph.inputs},
        "outputs": {name: value.shape for name, value in plan.graph.outputs.items()},
        "definition": plan.definition,
    }
    with replacing(path) as scratch:
        scratch.write_bytes(sealed(FORMATS[to].write(plan.graph, {METADATA_KEY: json.dumps(description)})))
        difference = _difference(Exported.load(scratch), plan)
        if not difference <= TOLERANCE:  # also if NaN
            raise MdfError(
                f"As {to}, the model differs from Keras by {difference:.2g}, over the limit of {TOLERANCE}, "
                f"so {path} was not written. Try the other format, or train the model again."
            )
    return Conversion(path, to, difference)


def _is_same_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)


def _how_to_train(task: str, convertible: tuple[str, ...]) -> str:
    if not convertible:
        return f"The {task} task has none."
    name = convertible[0]
    call = spelt(f"mdf train {task} STUDY --model {name}", f'mdf.train("{task}", study, model="{name}")')
    return f"Train one with `{call}`."


def _difference(exported: Exported, plan: Plan) -> float:
    """The largest difference from Keras, on one sample as a phone would ask, and on a batch."""
    differences = []
    for size in (1, SAMPLES):
        outputs = exported.run(**{name: values[:size] for name, values in plan.samples.items()})
        for name, expected in plan.expected.items():
            if outputs[name].shape != expected[:size].shape:
                return np.inf
            differences.append(np.abs(outputs[name] - expected[:size]).max() / max(np.abs(expected).max(), 1))
    return float(np.max(differences))

"""`mdf convert`: a Keras model as one ONNX or LiteRT file, kept only if it answers as Keras does."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mdf._utils.errors import MdfError
from mdf._utils.extras import versions
from mdf._utils.files import PathLike, replacing
from mdf._utils.options import known
from mdf.conversion.exported import FORMAT_VERSION, FORMATS, METADATA_KEY, UNSEALED, Exported, sealed
from mdf.conversion.plan import SAMPLES, Plan
from mdf.models.coordinates import coordinate_names, refuse_coordinates
from mdf.tasks.registry import task_named
from mdf.tasks.training import TrainedModel, load_model

TOLERANCE = 1e-4
_SUFFIXES = {".onnx": "onnx", ".tflite": "litert", ".litert": "litert"}


@dataclass(frozen=True)
class Conversion:
    path: Path
    format: str
    difference: float  # the largest from Keras, as a share of the output's largest size where that is over 1


def convert(model: TrainedModel | PathLike, to: str, out: PathLike) -> Conversion:
    """Write a DeepAPP or `network` model to the file `out`, in the format `to`: onnx or litert.

    The file holds the definition of its inputs, and no participant's code, places or history.
    `mdf.conversion.exported.Exported` runs it.
    """
    to, path = known("format", to.strip().lower(), FORMATS), Path(out)
    if _SUFFIXES.get(path.suffix.lower(), to) != to:
        raise MdfError(f"{path} is not named like a {to} file. Use .onnx for onnx, and .tflite for litert.")
    if (
        not isinstance(model, TrainedModel)
        and path.exists()
        and Path(model).exists()
        and path.samefile(model)
    ):
        raise MdfError(f"{path} is the model itself, which would be lost. Name another file to write.")
    loaded = model if isinstance(model, TrainedModel) else load_model(model)
    task = task_named(loaded.task)
    if task.export is None or loaded.name not in task.convertible:
        raise MdfError(
            f"{'This' if loaded is model else model} is the {loaded.task} model {loaded.name}, and "
            f"only Keras models convert. Train one with `mdf train {loaded.task} STUDY --model network`."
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


def _difference(exported: Exported, plan: Plan) -> float:
    """Over one sample, as a phone asks, and over a batch."""
    differences = []
    for size in (1, SAMPLES):
        outputs = exported.run(**{name: values[:size] for name, values in plan.samples.items()})
        for name, expected in plan.expected.items():
            if outputs[name].shape != expected[:size].shape:
                return np.inf
            differences.append(np.abs(outputs[name] - expected[:size]).max() / max(np.abs(expected).max(), 1))
    return float(np.max(differences))

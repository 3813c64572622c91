"""A file that `mdf convert` wrote, in its runtime. It needs no Keras."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mdf.conversion import litert_format, onnx_format
from mdf.errors import MdfError
from mdf.files import PathLike

FORMAT_VERSION = 1
METADATA_KEY = "mdf"
FORMATS = {"onnx": onnx_format, "litert": litert_format}
MAX_BYTES = 2**31  # the limit of both formats


@dataclass(frozen=True, eq=False)
class Exported:
    """`description` is the file's metadata: its `task`, `inputs`, `outputs` and the task's `definition`."""

    description: dict[str, Any]
    _run: Callable[..., dict[str, np.ndarray]]

    @classmethod
    def load(cls, path: PathLike) -> "Exported":
        """Open an ONNX or LiteRT file, whatever its suffix."""
        if not Path(path).is_file():
            raise MdfError(f"{path} does not exist, or is a folder. Name a file that `mdf convert` wrote.")
        if Path(path).stat().st_size >= MAX_BYTES:
            raise MdfError(f"{path} is over 2 GiB, which no converted model is.")
        content = Path(path).read_bytes()
        is_litert = content[4:8] == litert_format.IDENTIFIER
        try:
            metadata, run = FORMATS["litert" if is_litert else "onnx"].load(content)
            description = json.loads(metadata[METADATA_KEY])
            is_newer = description["format_version"] > FORMAT_VERSION
        except (MdfError, ImportError):
            raise
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise MdfError(
                f"{path} is not a converted mdf model, or is damaged. Make one with `mdf convert`."
            ) from error
        if is_newer:
            raise MdfError(
                f"{path} has format {description['format_version']}, from a newer mdf. Upgrade mdf."
            )
        return cls(description, run)

    def run(self, **inputs: ArrayLike) -> dict[str, np.ndarray]:
        """The outputs by name. Each input has a first axis for the batch."""
        arrays = {name: np.ascontiguousarray(values, np.float32) for name, values in inputs.items()}
        shapes = self.description["inputs"]
        if arrays.keys() != shapes.keys() or not all(_fits(arrays[name], shapes[name]) for name in shapes):
            given = {name: list(array.shape) for name, array in arrays.items()}
            raise MdfError(f"The model takes {shapes}, where None is any size from 1. It was given {given}.")
        if len({len(array) for array in arrays.values()}) > 1:
            raise MdfError("The inputs differ in their first axis. Give each one row per sample.")
        return self._run(**arrays)


def _fits(array: np.ndarray, shape: list[int | None]) -> bool:
    return (
        array.ndim == len(shape)
        and array.size > 0
        and all(size in (None, given) for size, given in zip(shape, array.shape, strict=True))
    )

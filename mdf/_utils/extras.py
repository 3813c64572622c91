"""Importing the libraries that are optional, or that need settings while they load."""

import importlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from mdf._utils.errors import MdfError
from mdf._utils.version import __version__

DISTRIBUTION = "mdf-sensing"  # the name that pip knows
LIBRARIES = ("polars", "numpy", "scikit-learn", "lightgbm", "numba", "keras", "jax")


class MissingExtraError(MdfError):
    """A feature needs an extra that is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library, or raise an `MdfError` that says how to install it.

    Args:
        module: The name to import.
        extra: The extra of mdf that brings it, such as "serve".

    Returns:
        The module.

    Example:
        >>> mdf.support.require("json", "serve").dumps([1])
        '[1]'
    """
    if find_spec(module.partition(".")[0]) is None:
        raise MissingExtraError(
            f"This needs the `{extra}` extra, for {module}. Run: pip install '{DISTRIBUTION}[{extra}]'"
        )
    return importlib.import_module(module)


@contextmanager
def environment_while_loading(**variables: str) -> Iterator[None]:
    """Set environment variables that a library reads as it loads, and put back what was there before."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            elif value != variables[name]:  # an equal value may be that of another thread, which removes it
                os.environ[name] = value


def import_keras() -> ModuleType:
    """Keras, on JAX unless the user has chosen a backend that is installed."""
    backend = os.environ.get("KERAS_BACKEND") or _configured_backend() or "jax"
    if backend == "jax":
        # JAX splits its sums by its number of threads, so a seed's result would follow the machine's cores.
        with environment_while_loading(PJRT_NPROC=os.environ.get("PJRT_NPROC", "2")):
            require("jax", "keras").devices()  # starts its backend, which is when it reads the variable
    with environment_while_loading(KERAS_BACKEND=backend):
        return require("keras", "keras")


def _configured_backend() -> str | None:
    # Keras writes "tensorflow" into its settings on first import, so that value is no choice of the user's.
    settings = Path(os.environ.get("KERAS_HOME", "~/.keras"), "keras.json").expanduser()
    with suppress(OSError, ValueError):
        backend = json.loads(settings.read_bytes()).get("backend")
        if backend and backend != "tensorflow" and find_spec(backend):
            return str(backend)
    return None


def versions() -> dict[str, str]:
    """The versions of mdf and of the installed libraries on which results depend."""
    found = {"mdf": __version__}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found

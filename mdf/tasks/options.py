"""A task's own options, from Python values or from the text of a command line."""

import math
from collections.abc import Collection, Mapping
from dataclasses import fields
from numbers import Integral
from typing import Any

from mdf.errors import MdfError, unknown
from mdf.names import names_in

SEEDS = 2**31  # LightGBM keeps its seed in 32 signed bits
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number", tuple: "a list of names"}


def known(what: str, spelling: str, choices: Collection[str]) -> str:
    if (name := spelling.strip().lower()) not in choices:
        raise unknown(what, spelling, choices)
    return name


def checked_seed(seed: int) -> int:
    if not isinstance(seed, Integral) or not 0 <= int(seed) < SEEDS:
        raise MdfError(f"The seed must be a whole number from 0 to {SEEDS - 1}, not {seed!r}.")
    return int(seed)


def parse_options(task: str, declared: type, given: Mapping[str, Any]) -> Any:
    """An instance of the dataclass `declared`. Each value takes the type of its field's default."""
    kinds = {field.name: type(field.default) for field in fields(declared)}
    values = {}
    for spelling, value in given.items():
        name = spelling.lower().replace("-", "_")
        if not kinds:
            raise MdfError(f"The task {task!r} has no options. Drop {spelling!r}.")
        if name not in kinds:
            raise unknown(f"{task} option", spelling, kinds)
        try:
            values[name] = _converted(value, kinds[name])
        except (AttributeError, KeyError, TypeError, ValueError):
            raise MdfError(f"The option {name} takes {_EXPECTED[kinds[name]]}, not {value!r}.") from None
    return declared(**values)


def _converted(value: Any, kind: type) -> Any:
    if kind is tuple:
        return tuple(names_in(value))
    if kind is bool:
        return _TRUTH[str(value).lower()]
    converted = kind(str(value))
    if kind is float and not math.isfinite(converted):
        raise ValueError(value)
    return converted

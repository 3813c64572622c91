"""A task's own options, from Python values or from the text of a command line."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from mdf.errors import MdfError, unknown

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number", tuple: "a list of names"}


def names_in(given: str | Iterable[str]) -> tuple[str, ...]:
    """The distinct names in a list, or in text with commas between them."""
    names = (name.strip() for name in (given.split(",") if isinstance(given, str) else given))
    return tuple(dict.fromkeys(filter(None, names)))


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
        return names_in(value)
    if kind is bool:
        return _TRUTH[str(value).lower()]
    converted = kind(str(value))
    if kind is float and not math.isfinite(converted):
        raise ValueError(value)
    return converted

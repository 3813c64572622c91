"""The keys that a recipe and its steps may have, declared for `parse_options` to check."""

import inspect
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, make_dataclass
from datetime import date
from functools import reduce
from operator import or_
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import Field, InstanceOf, StrictBool, StrictInt, StrictStr, ValidationError, WrapValidator

from mdf._utils.options import parse_options

_Text = StrictStr | InstanceOf[Path]
# The kinds of value that TOML can express, by the words that a message uses for them.
TEXT, WHOLE_NUMBER, NUMBER, BOOLEAN = "text in quotes", "a whole number", "a number", "true or false"
DATE, TEXTS = "a date", "a list of texts"
TABLE, TABLE_OF_TEXTS = "a table, such as { a = 1 }", 'a table, such as { a = "b" }'
STEPS = "tables that each start with [[step]]"
_TYPES: dict[str, Any] = {
    TEXT: _Text,
    WHOLE_NUMBER: StrictInt,
    NUMBER: Annotated[float, Field(strict=True, allow_inf_nan=True)],
    BOOLEAN: StrictBool,
    DATE: InstanceOf[date],
    TEXTS: list[_Text],
    TABLE: dict[str, Any],
    TABLE_OF_TEXTS: dict[str, _Text],
    STEPS: list[dict[str, Any]],
}
_PLAIN = {str: TEXT, os.PathLike: TEXT, int: WHOLE_NUMBER, float: NUMBER, bool: BOOLEAN, date: DATE}
_NOT_GIVEN = object()


def _takes(*kinds: str) -> WrapValidator:
    """Leaves a value of one of these kinds as it is, and refuses any other in a recipe's own terms."""

    def check(value: Any, validate: Any) -> Any:
        try:
            validate(value)
        except ValidationError:
            raise ValueError(f"It takes {' or '.join(kinds)}") from None
        return value

    return WrapValidator(check)


@dataclass(frozen=True)
class RecipeKeys:
    """The keys at the top of a recipe."""

    description: Annotated[StrictStr, _takes(TEXT)] = ""
    study: Annotated[StrictStr, _takes(TEXT)] = "study"
    out: Annotated[StrictStr, _takes(TEXT)] = "results"
    seed: Annotated[StrictInt, _takes(WHOLE_NUMBER)] = 0
    step: Annotated[list[dict[str, Any]], _takes(STEPS)] = field(default_factory=list)


@dataclass(frozen=True)
class StepKeys:
    """The keys that every step has, whatever it does."""

    do: Annotated[StrictStr, _takes(TEXT)] = ""
    name: Annotated[StrictStr, _takes(TEXT)] = ""
    optional: Annotated[StrictBool, _takes(BOOLEAN)] = False


def checked_arguments(
    parameters: Mapping[str, inspect.Parameter], given: Mapping[str, Any]
) -> dict[str, Any]:
    """The keys of a step, checked against the parameters of the function that they are passed to."""
    declared = []
    for name, parameter in parameters.items():
        kinds = list(dict.fromkeys(_kinds_of(parameter.annotation))) or [TEXT]
        accepted: Any = reduce(or_, (_TYPES[kind] for kind in kinds))
        declared.append((name, Annotated[accepted, _takes(*kinds)], field(default=_NOT_GIVEN)))
    checked: object = parse_options("key", make_dataclass("Arguments", declared), given)
    return {name: value for name, value in vars(checked).items() if value is not _NOT_GIVEN}


def _kinds_of(annotation: Any) -> list[str]:
    """The kinds of TOML value that a parameter takes. Frames and the like are not among them."""
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType):
        return [kind for choice in parts for kind in _kinds_of(choice)]
    if origin is Annotated:
        return _kinds_of(parts[0])
    if origin is Literal or not isinstance(origin, type):  # the latter is an annotation in quotes
        return [TEXT]
    if origin in _PLAIN:
        return [_PLAIN[origin]]
    if issubclass(origin, Mapping):
        return [TABLE_OF_TEXTS if parts == (str, str) else TABLE]
    return [TEXT, TEXTS] if parts and issubclass(origin, Iterable) else []

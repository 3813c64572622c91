"""The arguments of public functions: checking their types, and naming them in messages."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from mdf._utils.errors import MdfError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_IN_WORDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    os.PathLike: "a path",
    Iterable: "a list",
    Mapping: "a dict",
    Callable: "a function",
    NoneType: "None",
}
_is_command_line = False  # not a context variable, since worker threads raise errors too


class WrongTypeError(MdfError, TypeError):
    """An argument is of a type that the function does not take."""


@contextmanager
def on_command_line() -> Iterator[None]:
    """Within this block, messages name a command's flags in place of a function's arguments."""
    global _is_command_line
    before, _is_command_line = _is_command_line, True
    try:
        yield
    finally:
        _is_command_line = before


def spelt(flag: str, argument: str) -> str:
    """What the user has to type, as in `spelt("--timezone Europe/Rome", 'timezone="Europe/Rome"')`.

    Call it when the message is made, and not on import.
    """
    return flag if _is_command_line else argument


def checks_types(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make a public function refuse arguments that contradict its annotations, and name them."""
    signature = inspect.signature(function)

    @wraps(function)
    def checked(*positional: Parameters.args, **named: Parameters.kwargs) -> Result:
        for name, value in [*zip(signature.parameters, positional, strict=False), *named.items()]:
            parameter = signature.parameters.get(name)
            if parameter and not _fits(value, parameter.annotation):
                raise WrongTypeError(
                    f"The argument {name} takes {_in_words(parameter.annotation)}, not {_described(value)}."
                )
        return function(*positional, **named)

    return checked


def _fits(value: Any, kind: Any) -> bool:
    """Whether `value` may be of the type `kind`. A type that cannot be tested at run time lets all pass."""
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        return any(_fits(value, choice) for choice in parts)
    if origin is Annotated:
        return _fits(value, parts[0])
    if origin is Literal:  # the function itself says what the choices are
        return isinstance(value, type(parts[0]))
    if origin in (int, float):
        return isinstance(value, Integral if origin is int else Real) and not isinstance(value, bool)
    if origin is bool:  # numpy's are not Python's
        return isinstance(value, bool | int) or type(value).__name__ == "bool"
    if origin in (Any, inspect.Parameter.empty) or not isinstance(origin, type):
        return True
    if not isinstance(value, origin):
        return False
    if len(parts) == 1 and isinstance(value, list | tuple | set):
        return all(_fits(item, parts[0]) for item in value)
    return True


def _in_words(kind: Any) -> str:
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(_in_words(choice) for choice in parts))
    if origin is Annotated:
        return _in_words(parts[0])
    if origin is Literal:
        return " or ".join(map(repr, parts))
    words = _IN_WORDS.get(origin) or f"a {origin.__name__}"
    return f"{words} (each {_in_words(parts[0])})" if len(parts) == 1 and origin is not os.PathLike else words


def _described(value: Any) -> str:
    if value is None:
        return "None"
    # A container may hold people's data, which does not belong in a message.
    is_plain = isinstance(value, str | int | float)
    return f"the {type(value).__name__} {value!r}" if is_plain else f"this {type(value).__name__}"

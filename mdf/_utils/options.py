"""Checking options, whether they come as Python values, from a command line or from a TOML file.

Options are declared as a frozen dataclass with defaults. Their limits are part of their types, as in
`splits: Annotated[int, Field(ge=1, le=100)] = 5` or `graph: Annotated[Literal["physical"], ANY_CASE]`.
"""

from collections.abc import Collection, Mapping
from dataclasses import fields
from functools import cache
from numbers import Integral
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from mdf._utils.errors import MdfError, unknown
from mdf._utils.names import names_in

SEEDS = 2**31  # LightGBM keeps its seed in 32 signed bits
Options = TypeVar("Options")


def _as_names(given: Any) -> Any:
    is_text = isinstance(given, Collection) and all(isinstance(name, str) for name in given)
    return names_in(given) if is_text else given


NameList = Annotated[tuple[str, ...], BeforeValidator(_as_names)]  # a list, or text with commas
ANY_CASE = BeforeValidator(lambda given: given.strip().lower() if isinstance(given, str) else given)


def parse_options(what: str, declared: type[Options], given: Mapping[str, Any]) -> Options:
    """Check the values in `given`, and make the dataclass `declared` of them.

    `what` is the name of one option in a message, such as "links option" or "policy setting".
    """
    names = [field.name for field in fields(declared)]  # type: ignore[arg-type]
    values = {}
    for spelling, value in given.items():
        name = str(spelling).lower().replace("-", "_")
        if not names:
            raise MdfError(f"There are no {what}s. Drop {spelling!r}.")
        if name not in names:
            raise unknown(what, str(spelling), names)
        values[name] = value
    try:
        return _validator(declared).validate_python([values])[0]  # type: ignore[arg-type]
    except ValidationError as error:
        raise MdfError(_explained(what, values, error)) from None


def known(what: str, spelling: str, choices: Collection[str]) -> str:
    """The one of `choices` that `spelling` means, in any letter case."""
    if (name := spelling.strip().lower()) not in choices:
        raise unknown(what, spelling, choices)
    return name


def checked_seed(seed: int) -> int:
    """The seed as a Python integer, if every library can take it."""
    if not isinstance(seed, Integral) or not 0 <= int(seed) < SEEDS:
        raise MdfError(f"The seed must be a whole number from 0 to {SEEDS - 1}, not {seed!r}.")
    return int(seed)


@cache
def _validator(declared: Any) -> TypeAdapter:
    # pydantic takes no settings for a dataclass itself, but passes those of a list on to its items.
    return TypeAdapter(list[declared], config=ConfigDict(allow_inf_nan=False))


def _explained(what: str, values: Mapping[str, Any], error: ValidationError) -> str:
    problem = error.errors()[0]
    cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "It should", 1)
    if problem["type"].startswith("int_"):
        cause = "It takes a whole number"
    if len(problem["loc"]) < 2:  # it concerns several options
        return f"{cause}."
    name = str(problem["loc"][1])
    return f"The {what} {name} cannot be {values[name]!r}. {cause}."

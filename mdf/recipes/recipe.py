"""Reading and checking a recipe, before any of it runs."""

import inspect
import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import mdf
from mdf._utils.errors import MdfError, unknown
from mdf._utils.files import PathLike
from mdf._utils.platforms import is_reserved
from mdf.recipes.actions import ACTIONS, Action

DEFAULTS: dict[str, Any] = {"description": "", "study": "study", "out": "results", "seed": 0, "step": []}
OWN_KEYS = {"do": str, "name": str, "optional": bool}
_PACKAGE = Path(mdf.__file__).parent
# In a wheel the recipes lie in the package, and in a checkout beside it.
BUILT_IN = next(filter(Path.is_dir, [_PACKAGE / "pipelines", _PACKAGE.parent / "pipelines"]), _PACKAGE)
MAX_BYTES, MAX_DEPTH = 2**20, 32
_LONG_KEY = re.compile(rf"""(\.[ \t]*+([\w-]++|"([^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_DEPTH}}}""")
_BACKSLASHES = "Write a Windows path with / or in single quotes, as in 'C:\\data\\new'."
_SIMPLE = {"str": (str,), "int": (int,), "float": (int, float), "bool": (bool,), "None": ()}

_WORDS = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "list": "tables that each start with [[step]]",
}


@dataclass(frozen=True)
class Step:
    name: str
    do: str
    settings: dict[str, Any]
    optional: bool  # if the study lacks its data, the run goes on

    @property
    def action(self) -> Action:
        return ACTIONS[self.do]


@dataclass(frozen=True)
class Recipe:
    source: Path
    study: Path
    out: Path
    steps: list[Step]


def built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"))}


def read_recipe(
    recipe: PathLike, study: PathLike | None, out: PathLike | None, overrides: Mapping[str, Any]
) -> Recipe:
    """A file's paths count from its folder; a built-in's, and those given here, from the current one."""
    source, base = Path(recipe), Path(recipe).absolute().parent
    if not source.is_file():
        if str(recipe) not in built_in():
            raise MdfError(f"{recipe} is not a file. {unknown('built-in recipe', str(recipe), built_in())}")
        source, base = built_in()[str(recipe)], Path.cwd()
    try:
        given = _parsed(_text_of(source))
        _check_keys("recipe key", given, {name: type(default) for name, default in DEFAULTS.items()})
        given = DEFAULTS | given
        if not given["step"] or not all(isinstance(step, dict) for step in given["step"]):
            raise MdfError('It has no steps. Start each with [[step]], then a line such as do = "report".')
        names = [_name(step) for step in given["step"]]
        uses = Counter(map(str.lower, names))
        if repeated := [name for name in names if uses[name.lower()] > 1]:
            raise MdfError(f"Two steps are called {repeated[0]!r}. Give each a `name` of its own.")
        changes: dict[str, dict[str, Any]] = {name: {} for name in names}
        for path, value in overrides.items():
            name, _, key = path.partition(".")
            if name not in changes:
                raise unknown("step", name, changes)
            changes[name][key] = value
        steps = [
            _step(name, step, changes[name], base, given["seed"])
            for name, step in zip(names, given["step"], strict=True)
        ]
        study, out = study or _located(given["study"], base), out or _located(given["out"], base)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        hint = f" {_BACKSLASHES}" if re.search(r"Unescaped|hex value", str(error)) else ""
        raise MdfError(f"{source} is not TOML in UTF-8: {error}.{hint}") from None
    except MdfError as error:
        raise MdfError(f"{source}: {error}") from None
    return Recipe(source, Path(study).absolute(), Path(out).absolute(), steps)


def toml_value(text: str) -> Any:
    """A value typed on a command line: TOML if it reads as such, or else text."""
    with suppress(tomllib.TOMLDecodeError):
        value = _parsed(f"value = {text}")["value"]
        if isinstance(value, str | int | float | list | dict):
            return value
    return text


def _text_of(source: Path) -> str:
    if source.stat().st_size > MAX_BYTES:
        raise MdfError("It is over 1 MiB, which no recipe is.")
    return source.read_text("utf-8-sig")


def _parsed(text: str) -> dict[str, Any]:
    too_deep = MdfError(f"Lists, tables or dotted keys are nested over {MAX_DEPTH} deep. Flatten them.")
    if _LONG_KEY.search(text):  # the parser's memory grows with the square of a key's parts
        raise too_deep
    try:
        parsed = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:
        raise MdfError("A number has thousands of digits. Correct it.") from None
    level: list[Any] = [parsed]
    for _ in range(MAX_DEPTH + 1):
        members = (value.values() if isinstance(value, dict) else value for value in level)
        level = [member for values in members for member in values if isinstance(member, dict | list)]
    if level:
        raise too_deep
    return parsed


def _name(step: dict[str, Any]) -> str:
    if "do" not in step:
        raise MdfError(
            f'The step with the keys {", ".join(step) or "(none)"} has no `do`, such as do = "report".'
        )
    _check_keys("step key", {key: step[key] for key in OWN_KEYS if key in step}, OWN_KEYS)
    if step["do"] not in ACTIONS:
        raise unknown("action", step["do"], ACTIONS)
    name = step.get("name") or step.get("task") or step.get("table") or step["do"]
    if not re.fullmatch(r"[A-Za-z0-9][\w-]*", str(name)) or len(str(name)) > 100:
        raise MdfError(f"{name!r} cannot name a step and its files. Use up to 100 letters, digits, - and _.")
    if str(name).lower() == "record" or is_reserved(str(name)):
        raise MdfError(f"{name!r} cannot name a step: the run or Windows keeps that name. Choose another.")
    return str(name)


def _step(name: str, given: dict[str, Any], changes: dict[str, Any], base: Path, seed: int) -> Step:
    action = ACTIONS[given["do"]]
    parameters = action.parameters
    settings = {"seed": seed} if "seed" in parameters else {}
    for values, folder in ((given, base), (changes, Path.cwd())):
        for key, value in values.items():
            if key in OWN_KEYS and values is given:
                continue
            if key not in parameters:
                raise unknown(f"key of the step {name!r} called", key, [*parameters, *OWN_KEYS])
            _check_type(name, parameters[key], value)
            settings[key] = _located(value, folder) if key in action.files else value
    for key, parameter in parameters.items():
        if parameter.default is inspect.Parameter.empty and key not in settings:
            raise MdfError(f"The step {name!r} needs the key {key!r}.")
    return Step(name, given["do"], settings, given.get("optional", False))


def _located(value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_located(item, folder) for item in value]
    if not isinstance(value, str):
        return value
    if re.search(r"[\x00-\x1f]", value):  # as "data\new" has, in TOML
        raise MdfError(f"The path {value!r} has a control character. {_BACKSLASHES}")
    return folder / os.path.expanduser(value)  # noqa: PTH111 (Path's own fails on an unknown user)


def _check_keys(what: str, given: dict[str, Any], kinds: Mapping[str, type]) -> None:
    for key, value in given.items():
        if key not in kinds:
            raise unknown(what, key, kinds)
        if type(value) is not kinds[key]:
            raise MdfError(f"{key} takes {_WORDS[kinds[key].__name__]}, not {value!r}.")


def _are_texts(values: Iterable[Any]) -> bool:
    return all(isinstance(value, str | Path) for value in values)


def _check_type(step: str, parameter: inspect.Parameter, value: Any) -> None:
    annotation = inspect.formatannotation(parameter.annotation).strip("'")
    kinds = annotation.split(" | ")
    if set(kinds) <= _SIMPLE.keys():
        wanted, fits = _WORDS[kinds[0]], any(type(value) in _SIMPLE[kind] for kind in kinds)
    elif "Mapping[str, str]" in annotation:
        wanted, fits = 'a table, such as { a = "b" }', isinstance(value, dict) and _are_texts(value.values())
    elif "Mapping" in annotation:
        wanted, fits = "a table, such as { a = 1 }", isinstance(value, dict)
    elif "Iterable" in annotation or "Collection" in annotation:
        items = value if isinstance(value, list | tuple) else [value]
        wanted, fits = "text in quotes, or a list of such", _are_texts(items)
    else:
        also = dict if "dict[" in annotation else date if "datetime.date" in annotation else str
        wanted, fits = "text in quotes", isinstance(value, (str, Path, also))
    if not fits:
        raise MdfError(f"In the step {step!r}, {parameter.name} takes {wanted}, not {value!r}.")

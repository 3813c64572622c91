"""Every public name is documented in full, and its example runs."""

import doctest
import inspect
import re
from types import ModuleType

import pytest

import mdf


def public_names(module=mdf):
    for name in module.__all__:
        value = getattr(module, name)
        if isinstance(value, ModuleType):
            yield from public_names(value) if hasattr(value, "__all__") else ()
        elif inspect.isclass(value) or inspect.isfunction(value):
            yield f"{module.__name__}.{name}", value


# What goes by several names is tested once, under the shortest.
PUBLIC = {value: name for name, value in sorted(public_names(), key=lambda item: -len(item[0]))}
each_public_name = pytest.mark.parametrize("value", PUBLIC, ids=PUBLIC.values())


def methods_of(kind):
    found = inspect.getmembers(kind, lambda member: inspect.isfunction(member) or inspect.ismethod(member))
    return [method for name, method in found if name[0] != "_" and method.__module__.startswith("mdf")]


def gaps_in_docstring(function):
    text, signature = inspect.getdoc(function) or "", inspect.signature(function)
    names = [name for name in signature.parameters if name != "self"]
    gaps = [name for name in names if not re.search(rf"^ +\**{name}: \S", text, re.MULTILINE)]
    if signature.return_annotation is not None and not re.search("^(Returns|Yields):$", text, re.MULTILINE):
        gaps.append("Returns")
    return [f"{function.__qualname__}: {gap}" for gap in (gaps if text else ["docstring"])]


@each_public_name
def test_parameters_and_results_are_documented(value):
    functions = methods_of(value) if inspect.isclass(value) else [value]
    assert value.__doc__
    assert [gap for function in functions for gap in gaps_in_docstring(function)] == []


@pytest.mark.parametrize("function", list(filter(inspect.isfunction, PUBLIC)), ids=PUBLIC.get)
def test_every_function_has_an_example(function):
    assert ">>>" in function.__doc__


WITH_EXAMPLES = {
    value: name
    for value, name in PUBLIC.items()
    if any(
        ">>>" in (part.__doc__ or "")
        for part in [value, *(methods_of(value) if inspect.isclass(value) else ())]
    )
}


@pytest.mark.parametrize("value", WITH_EXAMPLES, ids=WITH_EXAMPLES.values())
def test_examples_run(value, example_folder):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for example in doctest.DocTestFinder().find(value, PUBLIC[value], globs={"mdf": mdf}):
        runner.run(example)
    assert runner.tries and not runner.failures

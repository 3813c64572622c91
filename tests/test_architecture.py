"""Imports point one way, also those that are written as strings or inside functions."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import mdf

ROOT = Path(__file__).parents[1]
# A package may import only from those before it.
STAGES = """
    _utils simulator schema study privacy readers loading inputs places derived features graphs models
    deepapp conversion tasks report publishing recipes support programs cli __main__
""".split()  # noqa: SIM905
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for package in ("mdf", "apps")
    for file in sorted((ROOT / package).rglob("*.py"))
}
IMPORT_BY_STRING = re.compile(r"(mdf|apps)(\.\w+)+(:\w+)?")


def names_used_by(module):
    """The dotted names that a module imports, by statement or by string."""
    package = module if FILES[module].name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(FILES[module].read_bytes())):
        if isinstance(node, ast.ImportFrom):
            parents = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            source = ".".join(filter(None, [*parents, node.module]))
            yield from (f"{source}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Constant) and IMPORT_BY_STRING.fullmatch(str(node.value)):
            yield node.value.replace(":", ".")


def module_of(name):
    while name not in FILES:
        name = name.rpartition(".")[0]
    return name


@pytest.fixture(scope="module")
def imports():
    """Each module with each of the project's names that it imports."""
    return [
        (module, name)
        for module in FILES
        for name in names_used_by(module)
        if name.split(".")[0] in ("mdf", "apps")
    ]


def test_imports_point_from_later_stages_to_earlier_ones(imports):
    def stage(module):
        package, _, rest = module.partition(".")
        return STAGES.index("programs" if package == "apps" else rest.partition(".")[0])

    within = [(module, module_of(name)) for module, name in imports if "mdf" not in (module, module_of(name))]
    assert within
    assert [(module, other) for module, other in within if stage(other) > stage(module)] == []


def test_no_modules_import_each_other_in_a_cycle(imports):
    graph = graphlib.TopologicalSorter()
    for module, name in imports:
        if module_of(name) != module:
            graph.add(module, module_of(name))
    assert set(graph.static_order()) <= FILES.keys()  # a cycle raises an error that lists it


def test_no_module_imports_anothers_private_names(imports):
    private = [
        (module, name)
        for module, name in imports
        if name not in FILES and re.search(r"\._[a-zA-Z]\w*$", name)
    ]
    assert private == []


def test_the_programs_use_public_names_alone(imports):
    def is_public(name):
        value = mdf
        for part in name.split(".")[1:]:
            if part not in getattr(value, "__all__", ()):
                return False
            value = getattr(value, part)
        return True

    used = {name for module, name in imports if module.startswith("apps") and name.startswith("mdf")}
    assert used
    assert sorted(name for name in used if not is_public(name)) == []


def test_every_module_says_what_it_is_for():
    assert [
        module for module, file in FILES.items() if not ast.get_docstring(ast.parse(file.read_bytes()))
    ] == []

import ast
from pathlib import Path

import pytest

import mdf

PACKAGE = Path(mdf.__file__).parent
# A package or module may import only from those before it.
STAGES = """
    errors units names batching platforms scratch files progress extras cluster drawing data_sets
    downloads simulator schema study privacy readers loading places exporting features graphs deepapp
    tasks conversion report publishing recipes tour cli __main__
""".split()  # noqa: SIM905


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    """Each file of the package with each of mdf's names that it imports."""
    files = [file for file in PACKAGE.rglob("*.py") if file != PACKAGE / "__init__.py"]
    return [(f.relative_to(PACKAGE), name[1:]) for f in files for name in imports_of(f) if name[0] == "mdf"]


def test_imports_point_one_way(imports):
    backwards = [
        (str(file), name)
        for file, name in imports
        if name and STAGES.index(name[0]) > STAGES.index(file.parts[0].removesuffix(".py"))
    ]
    assert imports and backwards == []


def test_no_module_imports_anothers_private_names(imports):
    assert [(str(file), name) for file, name in imports if name and name[-1].startswith("_")] == []

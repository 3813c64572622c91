"""The wheel holds all that a checkout does, and works without the checkout."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import mdf

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder into which the wheel was unpacked."""
    wheels = pytest.importorskip("hatchling.builders.wheel")
    folder = tmp_path_factory.mktemp("wheel")
    (wheel,) = wheels.WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in files if not path.name.startswith(".")}


def test_the_wheel_has_one_package_with_the_stubs_programs_and_recipes(installed):
    assert {path.name for path in installed.iterdir()} == {"mdf", f"mdf_sensing-{mdf.__version__}.dist-info"}
    expected = files_in(ROOT / "mdf") - {"programs.py"}
    expected |= {f"programs/{name}" for name in files_in(ROOT / "apps")}
    expected |= {f"pipelines/{name}" for name in files_in(ROOT / "pipelines")}
    assert files_in(installed / "mdf") == expected >= {"__init__.pyi", "py.typed"}


def test_the_programs_import_from_the_wheel_beside_a_users_own_apps(installed, tmp_path):
    (tmp_path / "apps.py").write_text("raise SystemExit('the wrong apps')")
    modules = [
        "mdf.programs." + name.removesuffix(".py").replace("/", ".")
        for name in files_in(ROOT / "apps")
        if not name.endswith("__init__.py")
    ]
    script = f"import {', '.join(modules)}; print(mdf.programs.__file__)"
    environment = os.environ | {"PYTHONPATH": str(installed)}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    )
    assert Path(printed.strip()).is_relative_to(installed)


def test_the_citation_names_this_version():
    assert (
        re.search(r"^version: (.*)", (ROOT / "CITATION.cff").read_text("utf-8"), re.M)[1] == mdf.__version__
    )

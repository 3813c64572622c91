import os
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

import mdf
from mdf.cli import main
from mdf.study.writer import writing


@pytest.fixture(autouse=True)
def _no_outside_key(monkeypatch):
    monkeypatch.delenv("MDF_KEY", raising=False)


@pytest.fixture(scope="session")
def data():
    """The folder of real public data."""
    folder = os.environ.get("MDF_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("MDF_DATA names no folder")
    return Path(folder).resolve()


@pytest.fixture
def cli(capsys):
    """Run `mdf` in this process; the result has `code`, `out` and `err`."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        code = stop.value.code or 0
        if isinstance(code, str):
            code, err = 1, err + code
        return SimpleNamespace(code=code, out=out, err=err)

    return run


@pytest.fixture
def make_study(tmp_path_factory):
    """Store frames or dicts of columns, as they are, in a new study."""

    def make(timezone="UTC", **tables):
        folder = tmp_path_factory.mktemp("made") / "study"
        with writing(folder, create=True) as writer:
            writer.manifest.timezone = timezone
            for name, rows in tables.items():
                writer.append(name, pl.DataFrame(rows))
        return mdf.open(folder)

    return make

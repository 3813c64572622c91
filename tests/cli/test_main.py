import json
import subprocess
import sys

import pytest

from mdf.cli.programs import PROGRAMS

IMPORTS = """
import sys
from mdf.cli import main
try:
    main(sys.argv[1:])
finally:
    print(*sys.modules, file=sys.stderr)
"""
HEAVY = {
    "polars",
    "numpy",
    "pandas",
    "pyarrow",
    "scipy",
    "sklearn",
    "lightgbm",
    "keras",
    "numba",
    "matplotlib",
}


@pytest.mark.parametrize("command", ["--help", "info"])
def test_help_and_info_import_nothing_heavy(command, make_study):
    run = subprocess.run(
        [sys.executable, "-c", IMPORTS, command, make_study().path], capture_output=True, text=True
    )
    assert run.returncode == 0
    assert "mdf.cli" in run.stderr and not HEAVY & set(run.stderr.split())
    assert "mdf.programs" not in run.stderr


@pytest.mark.parametrize("command", PROGRAMS)
def test_a_program_is_listed_and_has_its_own_options(command, cli):
    assert f"  {command} " in cli("--help").out
    shown = cli(command, "--help").out
    assert shown.startswith(f"Usage: mdf {command} ") and ("--port" in shown or "--budget-mb" in shown)


@pytest.mark.parametrize("command", ["collect", "serve"])
def test_a_server_names_the_extra_that_it_lacks(command, cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "pip install 'mdf-sensing[serve]'" in cli(command, tmp_path / "new").err
    assert not (tmp_path / "new").exists()


def test_info(cli, write_upload, tmp_path):
    cli("ingest", write_upload({"battery.csv": "1522137600000\t0.5\t0\n"}), "--study", tmp_path / "study")
    battery = json.loads(cli("info", tmp_path / "study", "--json").out)["tables"]["battery"]
    assert (battery["rows"], battery["first"]) == (1, "2018-03-27T08:00:00+00:00")
    assert "2018-03-27 to 2018-03-27" in cli("info", tmp_path / "study").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--timezone", "Europe/Roma"], "Did you mean 'Europe/Rome'"),
        (["--format", "contexkit"], "Did you mean 'contextkit'"),
        (["--roster", "absent.csv"], "absent.csv does not exist"),
        (["--phone-region", "Italy"], "two-letter"),
    ],
)
def test_a_mistake_gives_one_message(options, message, cli, tmp_path):
    result = cli("ingest", tmp_path, "--study", tmp_path / "study", *options)
    assert result.code == 1 and message in result.err
    assert not (tmp_path / "study").exists()

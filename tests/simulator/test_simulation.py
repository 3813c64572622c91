import pytest
import typer
from typer.testing import CliRunner

from mdf._utils.errors import MdfError
from mdf.cli.recipes import simulate as command
from mdf.simulator import simulate, simulation


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_seed_alone_decides_the_bytes(tmp_path, monkeypatch):
    simulate(tmp_path / "call", participants=2, days=1, seed=5)
    simulate(tmp_path / "other", participants=2, days=1, seed=6)
    monkeypatch.setattr(simulation, "MOST_THREADS", 1)
    app = typer.Typer()
    app.command()(command)
    result = CliRunner().invoke(app, [str(tmp_path / "command"), "--participants=2", "--days=1", "--seed=5"])
    assert "mdf ingest" in result.output
    assert contents(tmp_path / "call") == contents(tmp_path / "command") != contents(tmp_path / "other")


def test_one_participant_for_one_day(tmp_path):
    made = simulate(tmp_path, participants=1, days=1)
    assert made.lines > 5000
    assert (made.truth / "contacts.csv").read_text() == "participant,time,other,sensor\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"participants": 0}, "0 participants"),
        ({"participants": 10**9}, "from 1 to 5,000"),
        ({"days": 2.5}, "whole number"),
        ({"days": -1}, "-1 days"),
        ({"participants": 5000, "days": 700}, "product"),
        ({"seed": -1}, "seed"),
        ({"logging": "timer,burst"}, "Did you mean 'bursts'"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(tmp_path, arguments, message):
    with pytest.raises(MdfError, match=message):
        simulate(tmp_path / "new", **arguments)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("target", "message"), [(".", "not an empty"), ("notes", "not an empty"), ("notes/sub", "Cannot write")]
)
def test_existing_files_are_left_alone(tmp_path, target, message):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(MdfError, match=message):
        simulate(tmp_path / target)
    assert list(contents(tmp_path).values()) == [b"mine"]

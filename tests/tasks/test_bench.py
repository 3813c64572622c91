import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest

import mdf
from mdf._utils.options import NameList, parse_options
from mdf.tasks.pcars import task as pcars

USES = [(who, hour, f"={hour % n}") for who, n in (("a", 2), ("b", 3), ("c", 5)) for hour in range(72)]


def test_json_table_frame_and_predictions_agree(app_study, cli, tmp_path):
    study, file = app_study(USES, "Europe/Rome"), tmp_path / "ranks.csv"
    run = cli("bench", "pcars", study.path, "--models", "Recent, popular", "--json", "--predictions", file)
    facts = json.loads(run.out)
    assert (facts["task"], facts["protocol"], facts["seed"]) == ("pcars", "future", 0)
    assert [entry["model"] for entry in facts["results"]] == ["recent", "popular"]
    mrr, interval = (facts["results"][0][part]["mrr"] for part in ("metrics", "intervals"))
    written = pl.read_csv(file).filter(model="recent")
    assert (1 / written["rank"]).mean() == pytest.approx(mrr)
    assert written.row(0)[:4] == ("recent", "a", "2024-03-06T00:00:00.000+01:00", "'=1")
    assert ("recent", "mrr", mrr, *interval) in mdf.bench("pcars", study, models="recent").scores.rows()
    assert (
        "{:.3f} [{:.3f}, {:.3f}]".format(mrr, *interval)
        in cli("bench", "pcars", study.path, "--models", "recent").out
    )


def test_an_undefined_score_is_null(context_study, cli):
    study = context_study({"level": range(5), "label": list("aabbb")})  # one test row has no AUROC
    arguments = ["bench", "context", study, "--protocol", "paper", "--models", "majority"]
    assert json.loads(cli(*arguments, "--json").out)["results"][0]["metrics"]["auroc"] is None
    assert "majority  -  " in cli(*arguments).out


def test_slow_models_run_only_when_asked(app_study, monkeypatch):
    models = {name: pcars.TASK.models[name] for name in ("popular", "frequent", "recent")}
    monkeypatch.setattr(pcars, "TASK", replace(pcars.TASK, models=models, slow=("recent",)))
    study = app_study(USES)
    assert list(mdf.bench("pcars", study).estimates) == ["popular", "frequent"]
    assert list(mdf.bench("pcars", study, models="all").estimates) == ["popular", "frequent", "recent"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pcar"], "Did you mean 'pcars'"),
        (["pcars", "--protocol", "past"], "Choose from: future, holdout"),
        (["pcars", "--models", "recent,tre"], "no pcars model 'tre'"),
        (["pcars", "--models", ","], "No model is named"),
        (["pcars", "--seed", 2**40], "The seed must be"),
        (["pcars", "--option", "k=3"], "no pcars option 'k'"),
        (["pcars", "--predictions", "ranks.xlsx"], ".csv or .parquet"),
        (["pcars"], "mdf import app_events"),
        (["context"], "--format mdf-context"),
        (["context", "--option", "split=3"], "Did you mean 'splits'"),
        (["context", "--option", "splits=2.5"], "takes a whole number"),
        (["context", "--option", "splits=1"], "greater than or equal to 2"),
    ],
)
def test_mistakes_get_one_message(make_study, cli, arguments, message):
    run = cli("bench", arguments[0], make_study().path, *arguments[1:])
    assert (run.code, run.out) == (1, "")
    assert message in run.err


def test_options_read_the_same_from_text_and_from_python():
    @dataclass
    class Options:
        count: int = 1
        share: float = 0.5
        is_on: bool = True
        names: NameList = ()

    expected = Options(3, 0.25, False, ("a", "b"))
    text = {"count": "3", "share": ".25", "Is-On": "No", "names": "a, b"}
    assert parse_options("t", Options, text) == parse_options("t", Options, vars(expected)) == expected
    with pytest.raises(mdf.MdfError, match="finite number"):
        parse_options("t", Options, {"share": "nan"})


def test_a_seed_repeats_in_a_new_process_with_any_thread_count(app_study, context_study, tmp_path):
    random = np.random.default_rng(0)
    samples = {"a": random.random(300), "b": random.random(300), "label": random.choice(list("xyz"), 300)}
    runs = [
        ("context", str(context_study(samples)), "distinct"),
        ("pcars", str(app_study(USES).path), "holdout"),
    ]
    script = (
        f"import mdf\nfor t, s, p in {runs}: mdf.bench(t, s, protocol=p, seed=3, predictions=t + '.parquet')"
    )
    threads = "1" if pl.thread_pool_size() > 1 else "4"
    settings = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "PYTHONHASHSEED"), threads)
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | settings, check=True)
    for task, study, protocol in runs:
        theirs = pl.read_parquet(tmp_path / f"{task}.parquet")
        assert theirs.equals(mdf.bench(task, study, protocol=protocol, seed=3).predictions)
        assert not theirs.equals(mdf.bench(task, study, protocol=protocol, seed=4).predictions)

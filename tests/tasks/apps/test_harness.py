from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
import polars as pl
import pytest

import mdf
from mdf._utils.errors import MdfError
from mdf.tasks.apps import Options
from mdf.tasks.apps.interface import Fitted, Scores
from mdf.tasks.apps.protocols import Replayed, split
from mdf.tasks.apps.tuning import best_cutoff

START = datetime(2024, 3, 4, tzinfo=UTC)


def events(uses, participant="p"):
    """From (day, minute, app)."""
    times = [START + timedelta(days=day, minutes=minute) for day, minute, _ in uses]
    return pl.DataFrame({"participant": participant, "time": times, "app": [app for *_, app in uses]})


# Days 0 and 1 train. On day 5, the slots from minutes 0, 5 and 20 hold {a, b}, {a} and {c}.
SMALL = events([(0, 9, "a"), (0, 70, "a"), (1, 9, "b"), (5, 1, "a"), (5, 4, "b"), (5, 5, "a"), (5, 21, "c")])


def scores(study, protocol, model, **options):
    return mdf.bench("apps", study, protocol=protocol, models=model, options=options).to_dict()


@pytest.mark.parametrize(
    ("protocol", "model", "expected"),
    [
        ("slots", "previous-slot", {"precision": 1 / 4, "recall": 1 / 4}),
        ("slots", "last-active", {"precision": 2 / 289, "recall": 2 / 4}),
        ("active-slots", "previous-slot", {"precision": 0.5 / 3, "recall": 1 / 3}),
        ("active-slots", "last-active", {"precision": 1.5 / 3, "recall": 1.5 / 3, "f1": 0.5}),
        ("next-app", "last-active", {"hit_at_1": 3 / 4, "mrr": 3.5 / 4}),
    ],
)
def test_scores_by_hand(make_study, protocol, model, expected):
    (result,) = scores(make_study(app_events=SMALL), protocol, model)["results"]
    assert {name: result["metrics"][name] for name in expected} == pytest.approx(expected)
    assert result["by_day"] == [{"day": 1, "participants": 1} | result["metrics"]]


def test_predictions_name_each_slot_by_its_local_start(make_study, tmp_path):
    study = make_study("Asia/Tokyo", app_events=SMALL)
    mdf.bench("apps", study, models="previous-slot", predictions=tmp_path / "out.csv")
    rows = [("05", "a"), ("05", "b"), ("10", "a"), ("25", "c")]
    assert (tmp_path / "out.csv").read_text().split() == [
        "model,participant,slot,app",
        *(f"previous-slot,p,2024-03-09T09:{minute}:00.000+09:00,{app}" for minute, app in rows),
    ]


@pytest.mark.parametrize(
    ("day", "minutes", "slots"), [(5, 5, 288), (5, 25, 58), (27, 5, 276), (237, 5, 300), (237, 60, 25)]
)
def test_a_day_has_the_slots_that_really_passed(make_study, day, minutes, slots):
    study = make_study("Europe/Rome", app_events=events([(0, 600, "a"), (1, 600, "a"), (day, 600, "a")]))
    assert scores(study, "slots", "last-active", slot_minutes=minutes)["sizes"]["test_slots"] == slots


def test_dominant_apps_are_those_of_the_training_days(make_study):
    study = make_study(app_events=pl.concat([SMALL, events([(5, 100 + n, "c") for n in range(9)])]))
    replayed = split(study, "slots", 0, Options(dominant_apps=1))
    assert {replayed.past.apps[app] for app in replayed.logs[0].apps} == {"b", "c"}


def test_validation_and_fitting_never_see_the_test_days(make_study):
    study = make_study(app_events=events([(day, 600, "a") for day in range(12)]))
    assert len(split(study, "slots", 0, Options()).past.logs[0].apps) == 8
    validated = split(study, "slots", 0, Options(validate=True))
    assert (len(validated.past.logs[0].apps), len(validated.logs[0].apps)) == (6, 8)


@pytest.mark.parametrize("protocol", ["slots", "active-slots"])
def test_the_chosen_cutoff_earns_the_f1_that_it_promises(make_study, protocol):
    random = np.random.default_rng(0)
    uses = [(int(random.integers(12)), int(random.integers(200)), "abcd"[n % 4]) for n in range(900)]
    past = split(make_study(app_events=events(uses)), protocol, 0, Options()).past
    earlier, questions = past.validation()
    apps = np.tile([0, 1, 2, 3, -1], (len(questions[0]), 1))
    noisy = [Scores(apps, random.random(apps.shape) + 0.5 * questions[0].used(apps))]
    cutoff, f1 = best_cutoff(past, noisy, questions)
    earned = Replayed(earlier, past.logs, questions, []).evaluate(lambda _: Fitted(lambda *_: noisy, cutoff))
    assert earned.estimate.metrics["f1"] == pytest.approx(f1)
    assert best_cutoff(past, [Scores(apps, questions[0].used(apps) + 0.1)], questions)[1] == pytest.approx(1)


def test_a_study_with_nothing_to_train_on_is_refused(make_study):
    bench = partial(mdf.bench, "apps", models="last-active")
    with pytest.raises(MdfError, match="two days"):
        bench(make_study(app_events=events([(0, 1, "a")])))
    with pytest.raises(MdfError, match="no app uses"):
        bench(make_study())
    with pytest.raises(MdfError, match="slot_minutes"):
        bench(make_study(app_events=SMALL), options={"slot_minutes": 0})


def test_the_repeat_baselines_on_ubiqlog(make_study, data):
    rows = pl.read_csv(data / "ubiqlog/app_events.csv.gz", try_parse_dates=True)
    study = make_study(app_events=rows.with_columns(pl.col("time").dt.replace_time_zone("UTC")))
    # From an independent script.
    for protocol, expected in {"slots": [0.339, 0.164], "active-slots": [0.378, 0.577]}.items():
        results = scores(study, protocol, "previous-slot,last-active")["results"]
        assert [result["metrics"]["f1"] for result in results] == pytest.approx(expected, abs=0.001)

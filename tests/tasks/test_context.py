from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import mdf

START = datetime(2024, 3, 4, 8, tzinfo=UTC)


def learnable(rows=600):
    random = np.random.default_rng(0)
    label = random.choice(3, rows, p=[0.5, 0.3, 0.2])
    return {
        "signal": label + random.random(rows) / 2,
        "noise": pl.Series(random.random(rows)).scatter([0, 5], None),
        "label": np.array(["home", "school", "work"])[label],
    }


def days_with_random_labels(people=10, days=30, minutes=20):
    random = np.random.default_rng(0)
    day = np.arange(people * days).repeat(minutes)
    return pl.DataFrame(
        {
            "participant": [f"p{n // days}" for n in day],
            "time": [START + timedelta(days=int(n % days), minutes=i % minutes) for i, n in enumerate(day)],
            **{f"trait_{n}": random.random(people * days)[day] for n in range(3)},
            "level": random.random(len(day)),
            "label": random.choice(["home", "work"], people * days)[day],
        }
    )


def test_models_learn_a_trivial_task_and_majority_does_not(context_study, metrics):
    result = mdf.bench("context", context_study(learnable()))
    scores = metrics(result)
    assert result.protocol == "distinct"
    assert scores["majority"]["auroc"] == 0.5
    assert scores["majority"]["balanced_accuracy"] == pytest.approx(1 / 3)
    assert min(scores[model]["balanced_accuracy"] for model in ("tree", "lightgbm")) > 0.97
    for rows in result.predictions.partition_by("model"):
        assert sorted(rows["row"]) == list(range(600))
        assert rows.select("split", "row").equals(result.predictions.head(600).select("split", "row"))


def test_labels_random_per_day_score_at_chance_unless_days_leak(context_study, metrics):
    study = context_study(days_with_random_labels())
    results = {
        p: mdf.bench("context", study, protocol=p, models="lightgbm") for p in (None, "future", "paper")
    }
    scores = {result.protocol: metrics(result)["lightgbm"]["auroc"] for result in results.values()}
    assert scores["participants"] == pytest.approx(0.5, abs=0.1)
    assert scores["future"] == pytest.approx(0.5, abs=0.15)
    assert scores["paper"] > 0.95
    assert results[None].intervals_over == "participants"
    assert results["future"].predictions["time"].min() == START + timedelta(days=20)


def test_one_participant_is_scored_on_later_days(context_study):
    result = mdf.bench("context", context_study(days_with_random_labels(people=1)), models="tree")
    assert (result.protocol, result.intervals_over) == ("future", "days")


def test_label_sources_go_before_repeats_are_dropped(context_study):
    study = context_study(
        {
            "level": [n // 2 for n in range(40)],
            "place_type_cafe": [0, 1] * 20,
            "label": ["home"] * 20 + ["work"] * 20,
        }
    )

    def sizes(**settings):
        result = mdf.bench("context", study, models="majority", **settings)
        return result.sizes["samples"], result.sizes["features"], "models see" in " ".join(result.notes)

    assert sizes() == (20, 1, False)
    assert sizes(protocol="paper") == sizes(options={"keep_label_sources": "true"}) == (40, 2, True)
    assert sizes(protocol="paper", options={"leave_out": "Place_*"}) == (40, 1, False)
    with pytest.raises(mdf.MdfError, match="no numeric feature left"):
        sizes(options={"leave_out": ["level"]})
    with pytest.raises(mdf.MdfError, match="Did you mean 'level'"):
        sizes(options={"leave_out": "levle"})


def test_row_order_does_not_move_the_scores(context_study, metrics):
    rows = pl.DataFrame(learnable()).with_columns(pl.col("signal").shuffle(0))
    first, second = (mdf.bench("context", context_study(r), models="tree") for r in (rows, rows.reverse()))
    assert metrics(first) == metrics(second)


def test_a_class_missing_from_training_gets_no_probability(context_study):
    study = context_study({"level": range(10), "label": ["away"] + ["home"] * 9})
    rare = mdf.bench("context", study).predictions.filter(label="away")
    assert rare.select("predicted", "p_away", "p_home").rows() == [("home", 0, 1)] * 3


def test_missing_data_is_named(context_study):
    study = context_study(learnable(20))
    with pytest.raises(mdf.MdfError, match=r"participant and time.*'distinct'"):
        mdf.bench("context", study, protocol="future")
    with pytest.raises(mdf.MdfError, match="fewer than two context labels"):
        mdf.bench("context", context_study({"level": [1, 2], "label": ["home", "home"]}))


def test_the_mdf_table_lands_near_the_reference(data, tmp_path, metrics):
    study = tmp_path / "study"
    mdf.ingest(data / "mdf/context_recognition.csv.gz", study, format="mdf-context")
    references = {
        "paper": {"tree": (0.989, 0.866), "lightgbm": (0.998, 0.962)},
        "distinct": {"tree": (0.868, 0.401), "lightgbm": (0.944, 0.747)},
    }
    for protocol, reference in references.items():
        scores = metrics(mdf.bench("context", study, protocol=protocol))
        for model, (auroc, balanced_accuracy) in reference.items():
            assert scores[model]["auroc"] == pytest.approx(auroc, abs=0.015)
            assert scores[model]["balanced_accuracy"] == pytest.approx(balanced_accuracy, abs=0.03)

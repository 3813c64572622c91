import io
import zipfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.tree import DecisionTreeClassifier

import mdf
from mdf.places import PlaceModel
from mdf.tasks.context import Queries
from mdf.tasks.context.data.inputs import past_means
from mdf.tasks.context.models import MODELS
from mdf.tasks.context.models.baselines import ContextTree
from mdf.tasks.context.options import Options

START = datetime(2024, 3, 4, tzinfo=UTC)


def samples(rows=400, seed=0):
    random = np.random.default_rng(seed)
    label = random.choice(3, rows, p=[0.4, 0.3, 0.3])
    return pl.DataFrame(
        {
            "still": label + random.random(rows) / 2,
            "level": 50 + random.random(rows),
            "weather_rain": random.integers(2, size=rows),
            "weather_snow": 0,
            "label": np.array(["home", "school", "work"])[label],
        }
    )


@pytest.mark.parametrize("name", MODELS)
def test_every_model_learns_repeats_and_survives_saving(name, context_study, tmp_path, monkeypatch):
    if name == "network":
        pytest.importorskip("jax")
        from mdf.tasks.context.models import network

        quick = replace(network.BEST, layers=1, hidden_units=32, learning_rate=0.02, batch_size=32, epochs=40)
        monkeypatch.setattr(network, "BEST", quick)
    study, other = context_study(samples()), context_study(samples(100, seed=1))
    first = mdf.predict(mdf.train("context", study, tmp_path / "model", model=name, seed=3), other).rows
    assert_frame_equal(mdf.predict(mdf.train("context", study, model=name, seed=3), other).rows, first)
    assert_frame_equal(mdf.predict(tmp_path / "model", other).rows, first, check_exact=True)
    assert first.select(pl.sum_horizontal("^p_.*$")).to_numpy() == pytest.approx(1, abs=1e-5)
    expected = "home" if name == "majority" else first["label"]
    assert (first["predicted"] == expected).mean() > 0.95
    with zipfile.ZipFile(tmp_path / "model") as archive:
        for file in (file for file in archive.namelist() if not file.endswith("/")):
            assert file.rpartition(".")[2] in ("json", "txt", "npz", "npy", "keras")
            if file.endswith(".npz"):
                assert all(
                    array.dtype != object for array in np.load(io.BytesIO(archive.read(file))).values()
                )


def test_the_tree_is_scikit_learns_with_the_papers_settings():
    random = np.random.default_rng(0)
    features = np.where(random.random((2000, 4)) < 0.2, np.nan, random.random((2000, 4))).astype(np.float32)
    labels = random.integers(3, size=2000)
    ours = ContextTree().fit(SimpleNamespace(features=features, labels=labels, seed=0, options=Options()))
    theirs = DecisionTreeClassifier(max_depth=15, min_samples_leaf=45, random_state=0).fit(features, labels)
    assert ours.predict(Queries(features)) == pytest.approx(theirs.predict_proba(features))


def test_what_is_new_or_missing_works_and_is_reported(context_study, cli, tmp_path):
    assert cli("train", "context", context_study(samples()), "--out", tmp_path / "model").code == 0
    new = samples(50, seed=1).drop("level").with_columns(weather_snow=1, weather_hail=1)
    new = new.with_columns(pl.col("label").replace("work", "gym"))
    run = cli("predict", tmp_path / "model", context_study(new), "--out", tmp_path / "out.csv")
    assert run.err.splitlines() == [
        "Missing sensors, which cost accuracy: battery.",
        "Unseen in training, and so ignored: weather_snow.",
        "Labels that the model never learnt, and cannot predict: gym.",
        "Not inputs of this model, and so ignored: weather_hail.",
    ]
    assert pl.read_csv(tmp_path / "out.csv")["predicted"].equals(new["label"].replace("gym", "work"))

    model = mdf.load_model(tmp_path / "model").predictor
    one = model.classify({"Still": "1.2", "level": 50.5, "weather": "Hail"})
    assert (one.rows["predicted"].item(), one.notes) == ("school", run.err.splitlines()[-1:])
    assert model.classify(new.to_pandas()).rows["predicted"].equals(new["label"].replace("gym", "work"))
    for first in (new.to_pandas().iloc[0], new.lazy().head(1)):
        assert_frame_equal(model.classify(first).rows, model.classify(new.head(1)).rows)
    for rows, cause in (
        ({"x": 1}, "none of the model's"),
        ({"still": "a"}, "takes numbers"),
        ({"still": [1, 2]}, "one number a row"),
        ([], "no rows"),
    ):
        with pytest.raises(mdf.MdfError, match=cause):
            model.classify(rows)


def test_several_labels_survive_saving(extrasensory_files, tmp_path):
    mdf.ingest(extrasensory_files, tmp_path / "study", format="extrasensory")
    model = mdf.train("context", tmp_path / "study", tmp_path / "model")
    whole = mdf.predict(tmp_path / "model", tmp_path / "study").rows
    assert_frame_equal(whole, mdf.predict(model, tmp_path / "study").rows, check_exact=True)
    recent = mdf.open(tmp_path / "study").table("context_samples").head(20).collect()
    live = model.predictor.classify(recent, timezone="America/Los_Angeles")
    assert_frame_equal(live.rows, whole.head(20).drop("row"))
    assert live.notes == []


def test_past_means_by_hand(monkeypatch):
    minutes = [15, 0, 10, 10, 12, 11]
    rows = pl.DataFrame(
        {"participant": list("aaaaab"), "time": [START + timedelta(minutes=m) for m in minutes]}
    )
    values = np.array([[8], [1], [3], [7], [np.nan], [np.nan]], dtype=np.float32)
    expected = [(3 + 7 + 8) / 3, 1, (1 + 3) / 2, (1 + 7) / 2, (1 + 3 + 7) / 3, np.nan]
    assert past_means(rows, values)[:, 0] == pytest.approx(expected, nan_ok=True)
    monkeypatch.setattr("mdf.tasks.context.data.inputs.SMALL_BATCH_ROWS", 1)
    assert past_means(rows, values, np.array([4, 1]))[:, 0] == pytest.approx([expected[4], expected[1]])


def routines(inferred, days=6):
    """Two people at home, on the charger, from 18:00 to 09:00, and otherwise at work."""
    times = [START + timedelta(minutes=10 * step) for step in range(days * 144)]
    rows = pl.DataFrame({"participant": ["a", "b"]}).join(pl.DataFrame({"time": times}), how="cross")
    rows = rows.with_columns(pl.col("time").dt.cast_time_unit("ms"))
    at_home = ~pl.col("time").dt.hour().is_between(9, 17)
    label = pl.when(at_home).then(pl.lit("home")).otherwise(pl.lit("workplace"))
    end = pl.col("time") + timedelta(minutes=2)
    return {
        "battery": rows.with_columns(level=0.5, plugged=at_home),
        "location": rows.with_columns(latitude=45 + at_home / 50, longitude=9.0, accuracy=10.0),
        "labels": rows.select("participant", start="time", end=end, label=label, inferred=inferred),
    }


def test_places_are_inputs_only_if_labels_do_not_come_from_them(make_study, metrics):
    study = make_study(**routines(inferred=True, days=2))
    default = mdf.bench("context", study, models="tree", options={"most_minutes": 300})
    assert default.sizes["samples"] == 2 * 2 * 144 * 2 / 4
    assert metrics(default)["tree"]["balanced_accuracy"] == 1
    assert "from which the labels were derived (place)" in " ".join(default.notes)
    assert mdf.train("context", study, model="tree").predictor.places is None
    paper = mdf.bench("context", study, models="majority", protocol="paper")
    assert paper.sizes["features"] > default.sizes["features"]
    assert any(note.startswith("Leak: models see") for note in paper.notes)


def test_a_study_a_shorter_study_and_a_live_moment_agree(make_study, tmp_path):
    tables, cut = routines(inferred=False), START + timedelta(days=4, hours=18, minutes=1)
    study = make_study(**tables)
    mdf.train("context", study, tmp_path / "model")
    model = mdf.load_model(tmp_path / "model")
    assert model.predictor.places is None
    assert "at_home" not in model.predictor.coverage.never_known
    whole = mdf.predict(model, study).rows.drop("label")

    past = {name: tables[name].filter(pl.col("time") <= cut) for name in ("battery", "location")}
    shorter = mdf.predict(model, make_study(**past)).rows.drop("label")
    assert_frame_equal(*(rows.filter(pl.col("time") <= cut) for rows in (shorter, whole)))

    readings = {name: rows.filter(participant="a").drop("participant").tail(6) for name, rows in past.items()}
    live = model.predictor.now(readings, cut - timedelta(minutes=50), timezone="UTC", participant="a")
    assert live.rows["predicted"].item() == "workplace"
    moment = cut + timedelta(minutes=30)
    readings = {name: tables[name].filter(participant="a") for name in past}
    live = model.predictor.now(readings, moment, timezone="UTC", participant="a")
    assert_frame_equal(live.rows, whole.filter(participant="a", time=moment), abs_tol=1e-3)
    assert not live.notes  # the readings reach back far enough to show the home
    recent = {name: rows.filter(pl.col("time") >= cut) for name, rows in readings.items()}
    assert "show no home" in model.predictor.now(recent, moment, timezone="UTC").notes[-1]
    live = model.predictor.now(recent, moment, timezone="UTC", participant="a", places=PlaceModel.fit(study))
    assert not live.notes and live.rows["predicted"].item() == "home"

    odd = {"battery": [{"time": cut, "level": 0.5, "plugged": True, "charger": "solar"}]}
    live = model.predictor.now(odd, cut, timezone="UTC")
    assert live.rows["predicted"].item() == "home"
    assert live.notes == [
        "Missing sensors, which cost accuracy: place.",
        "Unknown categories, read as missing: battery.charger=solar.",
    ]


@pytest.mark.parametrize(("close", "far", "stride"), [(600, 600, 2), (100, 300, 8), (100, 100, 16)])
def test_close_minutes_are_thinned_sooner_than_far_ones(make_study, monkeypatch, close, far, stride):
    monkeypatch.setattr("mdf.tasks.context.data.samples.MOST_CLOSE_MINUTES", close)
    monkeypatch.setattr("mdf.tasks.context.data.samples.MOST_MINUTES", far)
    result = mdf.bench("context", make_study(**routines(inferred=True, days=2)), models="majority")
    on_stride = 2 * 2 * 144 * 2 // stride
    assert result.sizes["samples"] in (on_stride, on_stride + 1)  # the second label keeps its first minute


def test_thinning_loses_no_rare_label_and_counts_only_those_asked_for(make_study):
    tables = routines(inferred=True, days=2)
    rare = pl.int_range(pl.len()).replace_strict({1: "gym", 3: "shop", 301: "shop"}, default=pl.col("label"))
    study = make_study(**tables | {"labels": tables["labels"].with_columns(label=rare)})

    def labels(**options):
        result = mdf.bench("context", study, models="majority", options={"most_minutes": 100} | options)
        return result.predictions["label"].to_list()

    assert set(labels()) == {"gym", "home", "shop", "workplace"}
    assert labels(labels="gym,shop") == ["gym"] * 2 + ["shop"] * 4


def test_a_live_moment_just_after_a_clock_change_keeps_its_time(make_study):
    model = mdf.train("context", make_study(**routines(inferred=True, days=1)), model="tree").predictor
    for day in ((3, 31), (10, 27)):
        at = datetime(2024, *day, 1, 5, tzinfo=UTC)
        readings = {"battery": [{"time": at, "level": 0.5, "plugged": True}]}
        for spelling in (at.astimezone(ZoneInfo("Europe/Rome")), at.isoformat()):
            assert model.now(readings, spelling, timezone="Europe/Rome").rows["time"].item() == at


def test_a_live_moment_takes_other_column_names_a_time_index_and_its_zone(make_study):
    model = mdf.train("context", make_study(**routines(inferred=True, days=2))).predictor
    at = datetime(2024, 3, 6, 18, 5, tzinfo=ZoneInfo("Asia/Tokyo"))
    plain = pl.DataFrame({"time": [at], "level": 0.5, "plugged": True})
    expected = model.now({"battery": plain}, at, timezone="Asia/Tokyo", participant=7).rows
    assert expected["participant"].to_list() == [7]
    theirs = plain.rename({"time": "when", "level": "charge"})
    for frame, columns in (
        (theirs.to_pandas().set_index("when"), {"level": "charge"}),
        (theirs.lazy(), {"level": "charge", "time": "when"}),
    ):
        assert_frame_equal(model.now({"battery": frame}, at, participant=7, columns=columns).rows, expected)
    with pytest.raises(mdf.MdfError, match="zone of local time"):
        model.now({"battery": [{"time": START, "level": 0.5}]}, START)
    with pytest.raises(mdf.MdfError, match="argument readings takes a dict"):
        model.now(plain, at)
    with pytest.raises(mdf.MdfError, match="Did you mean 'battery'"):
        model.now({"batery": plain}, at)


def test_rows_take_other_column_names_a_time_index_and_its_zone(context_study):
    times = pl.datetime_range(START, START + timedelta(minutes=399), "1m", eager=True)
    rows = samples().with_columns(time=times, participant=pl.lit("p"))
    model = mdf.train("context", context_study(rows)).predictor
    rows = rows.head(30).with_columns(pl.col("time").dt.convert_time_zone("Asia/Tokyo"), participant=7)
    expected = model.classify(rows, timezone="Asia/Tokyo")
    theirs = rows.rename({"still": "calm", "time": "when"}).to_pandas().set_index("when")
    found = model.classify(theirs, columns={"still": "calm"})
    assert_frame_equal(found.rows, expected.rows)
    assert found.notes == [] and found.rows["participant"].dtype == rows["participant"].dtype
    with pytest.raises(mdf.MdfError, match="argument rows takes a frame"):
        model.classify("rows.csv")

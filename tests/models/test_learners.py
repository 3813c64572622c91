import importlib
import os
import random

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier

import mdf
from mdf.models.boosting import BoostedTrees, BoostingRows, import_lightgbm
from mdf.models.linear import LinearModel
from mdf.models.tree import DecisionTree, TreeSettings

FEATURES = np.random.default_rng(0).random((600, 3), np.float32)
TARGETS = {
    "binary": FEATURES[:, 0] > 0.5,
    "classes": (3 * FEATURES[:, 0]).astype(int),
    "number": 3 * FEATURES[:, 0],
}
OBJECTIVES = {
    "binary": {"objective": "binary"},
    "classes": {"objective": "multiclass", "num_class": 3},
    "number": {"objective": "regression"},
}


def tree(kind):
    return DecisionTree.fit(FEATURES, TARGETS[kind], TreeSettings(6, 1, 2), 0)


def linear(kind):
    return LinearModel.fit(FEATURES, TARGETS[kind], penalty=0.01)


def boosted(kind, **more):
    rows = BoostingRows.of(FEATURES, TARGETS[kind])
    return BoostedTrees.fit(rows, OBJECTIVES[kind], rounds=40, seed=0, **more)


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("fit", [tree, linear, boosted])
def test_a_learner_fits_each_kind_of_target_and_loads_as_it_was_saved(fit, kind, tmp_path):
    model = fit(kind)
    predicted = model.predict(FEATURES).reshape(len(FEATURES), -1)
    answers = predicted.argmax(axis=1) if predicted.shape[1] > 1 else predicted[:, 0]
    assert np.abs(answers - TARGETS[kind]).mean() < 0.05
    model.save(tmp_path)
    assert np.array_equal(type(model).load(tmp_path).predict(FEATURES), model.predict(FEATURES))


def test_the_tree_walks_as_scikit_learn_does_through_gaps_and_skipped_classes():
    features = np.where(np.random.default_rng(1).random(FEATURES.shape) < 0.2, np.nan, FEATURES)
    labels = 2 * TARGETS["binary"]
    ours = DecisionTree.fit(features, labels, TreeSettings(4, 5, 10), 3).predict(features)
    theirs = DecisionTreeClassifier(max_depth=4, min_samples_leaf=5, min_samples_split=10, random_state=3)
    assert np.array_equal(ours[:, [0, 2]], theirs.fit(features, labels).predict_proba(features))
    assert not ours[:, 1].any()


def test_a_barely_penalised_number_is_least_squares():
    noisy = TARGETS["number"] + np.random.default_rng(2).normal(size=600)
    expected = LinearRegression().fit(FEATURES, noisy).predict(FEATURES)
    predicted = LinearModel.fit(FEATURES, noisy, penalty=1e-6).predict(FEATURES)
    assert predicted[:, 0] == pytest.approx(expected, abs=1e-4)


def test_boosting_does_not_depend_on_threads_or_on_when_rows_are_binned():
    expected = boosted("binary", threads=1).predict(FEATURES)
    assert np.array_equal(boosted("binary", threads=2).predict(FEATURES), expected)
    rows = BoostingRows.of(FEATURES, TARGETS["binary"]).binned(OBJECTIVES["binary"], 0)
    again = BoostedTrees.fit(rows, OBJECTIVES["binary"], rounds=40, seed=0)
    assert np.array_equal(again.predict(FEATURES), expected)


def test_boosting_on_noise_stops_early_at_its_validation_loss():
    labels, is_held = np.random.default_rng(3).random(600) < 0.5, np.arange(600) >= 400
    settings = OBJECTIVES["binary"]
    rows = BoostingRows.of(FEATURES, labels).binned(settings, 0)
    model = BoostedTrees.fit(
        rows.subset(~is_held), settings, rounds=200, seed=0, validation=rows.subset(is_held), patience=3
    )
    predicted = model.predict(FEATURES[is_held])
    assert 1 <= model.best_round < 20
    loss = -np.log(np.where(labels[is_held], predicted, 1 - predicted)).mean()
    assert model.validation_loss == pytest.approx(loss)


def test_an_objective_may_be_a_function():
    def squared_error(raw):
        return raw - TARGETS["number"], np.ones(len(raw))

    rows = BoostingRows.of(FEATURES, TARGETS["number"])
    model = BoostedTrees.fit(rows, {"objective": squared_error}, rounds=60, seed=0)
    assert np.abs(model.predict(FEATURES, raw=True) - TARGETS["number"]).mean() < 0.05


@pytest.mark.parametrize("chosen", [None, "active"])
def test_lightgbm_is_imported_with_sleeping_threads_and_the_environment_is_left_alone(chosen, monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    if chosen:
        monkeypatch.setenv("OMP_WAIT_POLICY", chosen)
    monkeypatch.setattr(importlib, "import_module", lambda _: os.environ["OMP_WAIT_POLICY"])
    assert import_lightgbm() == (chosen or "passive")
    assert os.environ.get("OMP_WAIT_POLICY") == chosen


@pytest.mark.parametrize(
    ("cause", "raised", "message"),
    [
        ("libgomp.so.1: cannot open shared object file", mdf.MdfError, "apt install libgomp1"),
        ("disk full", OSError, "disk full"),
    ],
)
def test_a_missing_openmp_library_is_named(cause, raised, message, monkeypatch):
    def fail(_):
        raise OSError(cause)

    monkeypatch.setattr(importlib, "import_module", fail)
    with pytest.raises(raised, match=message):
        import_lightgbm()


def test_a_network_learns_a_number_and_leaves_the_global_generators_alone():
    pytest.importorskip("jax")
    from mdf.models.network import Network, NetworkSettings

    before = random.getstate(), np.random.get_state()[1].tolist()
    settings = NetworkSettings(1, 8, 0.02, 0, batch_size=50, epochs=60)
    network = Network.fit(FEATURES, TARGETS["number"][:, None], settings, 0, output="linear")
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before
    assert np.abs(network.predict(FEATURES, padded=True)[:, 0] - TARGETS["number"]).mean() < 0.2

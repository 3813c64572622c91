"""Anyone's model or predictions on the context task."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression

import mdf

START = datetime(2024, 3, 4, 8, tzinfo=UTC)
PROTOCOLS = ["participants", "future", "distinct", "paper"]
# Four rows of a, two of b and two of c, each with its own `level`.
SORTED = {"level": range(8), "label": list("aaaabbcc")}


def minutes():
    """Three people, with 10 minutes on each of 3 days. `serial` is 100 times the person plus the minute."""
    person, minute = np.divmod(np.random.default_rng(0).permutation(90), 30)
    return pl.DataFrame(
        {
            "participant": [f"p{number}" for number in person],
            "time": [START + timedelta(days=int(n // 10), minutes=int(n % 10)) for n in minute],
            "serial": 100 * person + minute,
            "signal": minute % 2 * 100,
            "label": np.array(["home", "work"])[minute % 2],
        }
    )


def answering(answer):
    class Model:
        def fit(self, training):
            self.training = training

        def predict(self, queries):
            return answer(self, queries)

    return {"mine": Model}


def with_levels(data):
    """The queries of all splits, in order of `level`."""
    return pl.concat(split.queries for split in data.splits()).sort("level")


@pytest.fixture
def several(extrasensory_files, tmp_path):
    """A study with several labels per row, and its rows spread over three days."""
    for file in extrasensory_files.glob("*.csv"):
        pl.read_csv(file).with_columns(pl.col("timestamp") + 1740 * pl.int_range(120)).write_csv(file)
    mdf.ingest(extrasensory_files, tmp_path / "study", format="extrasensory")
    return tmp_path / "study"


@pytest.mark.parametrize("protocol", ["participants", "future"])
def test_a_model_is_handed_no_later_minute_of_a_person_before_it_has_answered(context_study, protocol):
    calls = []

    def spy(model, queries):
        training, column = model.training, model.training.feature_names.index("serial")
        arrays = [value for item in (training, queries) for value in vars(item).values()]
        assert all(value.base is None for value in arrays if isinstance(value, np.ndarray))
        assert list(vars(queries)) == ["features"]
        seen = vars(model).setdefault("seen", training.features[:, column].tolist())
        asked = queries.features[:, column].tolist()
        for serial in asked:
            assert max(other for other in seen + asked if other // 100 == serial // 100) == serial
        seen += asked
        calls.append(len(asked))
        return np.eye(2)[np.array(asked, int) % 2]

    result = mdf.bench("context", context_study(minutes()), protocol=protocol, models=answering(spy))
    assert calls == ([1] * 90 if protocol == "participants" else [3] * 10)
    assert result.scores["value"].to_list() == [1, 1, 1]


def test_a_classifier_whose_answers_depend_on_other_rows_is_asked_minute_by_minute(context_study):
    class Counting:
        def fit(self, features, targets):
            self.seen = 0

        def predict_proba(self, features):
            self.seen += len(features)
            return np.tile([self.seen / 100, 1 - self.seen / 100], (len(features), 1))

        predict = predict_proba

    rows = mdf.bench("context", context_study(minutes()), models=[Counting()]).predictions
    assert rows.sort("participant", "time")["p_home"].to_list() == [n / 100 for n in range(1, 31)] * 3


@pytest.mark.parametrize("protocol", ["distinct", "paper"])
def test_no_key_or_order_of_queries_follows_the_label(context_study, protocol):
    def undo_the_seeds_shuffle(model, queries):
        place = np.random.default_rng(model.training.seed).permutation(len(queries))
        return np.eye(2)[2 * place // len(queries)]

    levels = np.random.default_rng(0).random(1000)
    study = context_study({"level": levels, "label": ["a"] * 500 + ["b"] * 500})
    result = mdf.bench("context", study, protocol=protocol, models=answering(undo_the_seeds_shuffle))
    assert result.estimates["mine"].metrics["auroc"] == pytest.approx(0.5, abs=0.06)
    splits = list(mdf.load_task("context", study, protocol=protocol).splits())
    assert splits[0].queries.columns == ["split", "query", "level"]
    assert all(split.queries["query"].is_sorted() for split in splits)
    answers = pl.concat(split.answers for split in splits)
    assert abs(np.corrcoef(answers["query"], answers["label"] == "a")[0, 1]) < 0.1


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("is_multilabel", [False, True])
def test_a_classifier_scores_the_same_in_mdf_and_on_the_frames(
    context_study, several, protocol, is_multilabel
):
    study = (
        several if is_multilabel else context_study(minutes().with_columns(pl.col("serial", "signal") / 100))
    )
    data, answered = mdf.load_task("context", study, protocol=protocol), []
    for split in data.splits():
        names, columns = split.queries.drop("split", "query", "participant", "time", strict=False).columns, {}
        for label in split.candidates["label"]:
            truth = pl.col(f"label_{label}") if f"label_{label}" in split.train else pl.col("label") == label
            train = split.train.with_columns(truth=truth).drop_nulls("truth")
            fitted = LogisticRegression().fit(train[names].to_numpy(), train["truth"])
            columns[f"p_{label}"] = fitted.predict_proba(split.queries[names].to_numpy())[:, 1]
        answered.append(split.queries.select("split", "query", **columns))
    inside = mdf.bench("context", study, protocol=protocol, models={"mine": LogisticRegression()})
    assert_frame_equal(data.score(pl.concat(answered)).predictions, inside.predictions, abs_tol=0.01)


def test_labels_alone_are_scored_without_auroc(context_study, metrics):
    data = mdf.load_task("context", context_study(SORTED))
    result = data.score(with_levels(data).with_columns(predicted=pl.Series(list("aaabbbca"))))
    assert metrics(result)["mine"] == {
        "auroc": None,
        "balanced_accuracy": pytest.approx((3 / 4 + 1 + 1 / 2) / 3),
        "macro_f1": pytest.approx((6 / 8 + 4 / 5 + 2 / 3) / 3),
    }
    assert result.to_dict()["results"][0]["confusion"]["counts"] == [[3, 1, 0], [0, 2, 0], [1, 0, 1]]
    assert "mine" in result.latex() + str(result)


def test_the_label_settles_a_tie_of_probabilities(context_study, metrics):
    data = mdf.load_task("context", context_study(SORTED))
    rows = with_levels(data).with_columns(p_a=0.33, p_b=0.33, p_c=0.33)
    assert metrics(data.score(rows))["mine"]["balanced_accuracy"] == pytest.approx(1 / 3)
    right = metrics(data.score(rows.with_columns(predicted=pl.Series(SORTED["label"]))))["mine"]
    assert (right["auroc"], right["balanced_accuracy"]) == (0.5, 1)


def test_impossible_answers_in_a_file_are_refused(context_study):
    data = mdf.load_task("context", context_study(SORTED))
    for columns, message in [
        ({}, "has no answers"),
        ({"predicted": pl.lit("d")}, "predicts 'd', and the labels are: a, b, c"),
        ({"predicted": pl.when(pl.col("level") > 0).then(pl.lit("a"))}, "predicted"),
        ({"p_a": 0.5, "p_b": 0.5}, "p_c"),
        ({"p_a": 1.5, "p_b": -0.5, "p_c": 0}, "probability 1.5"),
        ({"p_a": 0.9, "p_b": 0.9, "p_c": 0}, "8 rows whose probabilities do not sum to 1"),
        ({"p_a": 0.6, "p_b": 0.4, "p_c": 0, "predicted": pl.lit("b")}, "is not the likeliest label"),
    ]:
        with pytest.raises(mdf.MdfError, match=message):
            data.score(with_levels(data).with_columns(**columns))


def test_several_labels_may_come_as_names_or_as_probabilities(several, tmp_path):
    file = tmp_path / "all.csv"
    result = mdf.bench("context", several, models="majority,logistic", predictions=file)
    data, rows = mdf.load_task("context", several), result.predictions
    assert_frame_equal(data.score(file).scores, result.scores)
    assert_frame_equal(data.score(rows.drop("predicted")).scores, result.scores)
    rows.select("model", "split", "query", "predicted").write_csv(file)
    is_scored = pl.col("metric") != "auroc"
    assert_frame_equal(data.score(file).scores.filter(is_scored), result.scores.filter(is_scored))
    nothing = data.score(rows.filter(model="logistic").select("split", "query", predicted=pl.lit("")))
    assert nothing.scores["value"].to_list() == [None, 0.5, 0]
    with pytest.raises(mdf.MdfError, match="is not the labels above one half"):
        data.score(rows.with_columns(predicted=pl.lit("loc_home+fix_walking")))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["a", "b", "c"], "no array of numbers"),
        ([np.nan, 0, 1], "Model gives the probability nan"),
        ([-1, 1, 1], "probability -1"),
        ([1, 1, 1], "do not sum to 1"),
    ],
)
def test_a_models_wrong_answers_are_refused(context_study, row, message):
    with pytest.raises(mdf.MdfError, match=message):
        mdf.bench("context", context_study(SORTED), models=answering(lambda _, queries: [row] * len(queries)))


def test_labels_and_features_may_have_any_name(context_study, tmp_path):
    study = context_study({"query": range(12), "split": range(12), "label": ["none", "1", "café", "na"] * 3})
    assert next(mdf.load_task("context", study).splits()).queries.columns[2:] == ["query_", "split_"]
    result = mdf.bench("context", study, models="logistic", predictions=tmp_path / "rows.csv")
    assert_frame_equal(mdf.score("context", study, tmp_path / "rows.csv").scores, result.scores)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_fingerprint_and_the_queries_do_not_follow_the_order_of_loading(context_study, protocol):
    def load(rows, **options):
        return mdf.load_task("context", context_study(rows), protocol=protocol, options=options)

    first, second = load(minutes()), load(minutes().reverse(), search=2)
    assert first.fingerprint == second.fingerprint
    assert_frame_equal(next(first.splits()).queries, next(second.splits()).queries)
    changed = [
        load(minutes().with_columns(pl.col("serial").replace(7, 7000))),
        load(minutes().with_columns(pl.col("label").reverse())),
        load(minutes(), leave_out="signal"),
    ]
    assert len({data.fingerprint for data in [first, *changed]}) == 4

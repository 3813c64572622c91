"""Users' recommenders and users' files of predictions, under the protocols of the pcars task."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.tree import DecisionTreeClassifier

import mdf
from mdf.tasks.pcars.models.baselines import Recent
from mdf.tasks.pcars.models.tree import SampleTree
from tests.tasks.apps.spying import everything_in

# The third day is tested.
USES = [("a", 1, "mail"), ("a", 25, "maps"), ("a", 49, "chat"), ("a", 50, "game"), ("a", 51, "mail")]


def random_uses(seed):
    random = np.random.default_rng(seed)
    draws = zip(random.choice(list("abc"), 300), random.integers(144, size=300), strict=True)
    return sorted({(str(who), int(hour), f"app{random.geometric(0.3) % 8}") for who, hour in draws})


@pytest.fixture
def table(make_study):
    """No times. Each of two people uses each of 40 apps three times, in the rain or in the sun."""
    rows = [(who, f"{app:03}", ("rain", "sun")[app % 2]) for who in "12" for app in range(40)] * 3
    return make_study(app_samples=pl.DataFrame(rows, ["participant", "app", "weather"], orient="row"))


def spy_that_tells(report):
    class Spy:
        def fit(self, data):
            self.kept = [data]
            return self

        def predict(self, queries):
            self.kept[2:] = [*self.kept[-1:], queries]
            report(queries, self.kept)
            return np.zeros(queries.app_count)

    return Spy


def test_nothing_that_a_model_can_reach_depends_on_the_future(app_study):
    def seen_by_a_spy(uses):
        seen = []
        spy = spy_that_tells(lambda queries, kept: seen.append((*queries.time, everything_in(kept))))
        mdf.bench("pcars", app_study([use for use in uses if use[1] < 120] + later), models=[spy])
        return [found for time, found in seen if time <= instant.timestamp() * 1000]

    instant = datetime(2024, 3, 4, tzinfo=UTC) + timedelta(hours=110)
    earlier = [use for use in random_uses(0) if use[1] < 110]
    later = [(who, 125, "app1") for who in "abc"]  # on a Saturday, which is a context value of its own
    plain = seen_by_a_spy([*earlier, ("a", 110, "app1"), ("b", 115, "app2")])
    later = [(who, hour, "app3") for who in "abc" for hour in range(130, 140)]
    changed = seen_by_a_spy([*earlier, ("a", 110, "app4"), ("a", 110, "app5"), ("c", 111, "app0")])
    assert len(plain) > 10 and plain == changed
    assert not any("day_type=weekend" in found for found in plain)


def test_a_table_with_no_times_is_asked_about_each_situation_once(table):
    seen = []
    spy = spy_that_tells(lambda queries, kept: seen.append(queries))
    result = mdf.bench("pcars", table, models=[spy])
    assert [queries.context.tolist() for queries in seen] == [[[0], [1]]] * 2
    assert sum(len(queries.history) for queries in seen) == result.sizes["training_uses"]
    assert not any(queries.history.app.base[len(queries.history) :].any() for queries in seen)


@pytest.mark.parametrize("protocol", ["future", "holdout", "paper"])
def test_a_fair_model_scores_the_same_as_a_users(app_study, table, protocol):
    for study in [app_study(random_uses(1)), *([] if protocol == "future" else [table])]:
        models = {"recent": "recent", "tree": "tree", "my recent": Recent, "my tree": SampleTree}
        result = mdf.bench("pcars", study, protocol=protocol, models=models)
        recent, tree, my_recent, my_tree = result.predictions.partition_by("model", include_key=False)
        assert_frame_equal(recent, my_recent)
        assert_frame_equal(tree, my_tree)
        scored = mdf.score("pcars", study, result.predictions, protocol=protocol)
        assert_frame_equal(scored.scores, result.scores)


def test_neither_the_order_nor_the_time_of_a_sample_tells_whether_it_is_a_use(app_study):
    class Cheat:
        def fit(self, data):
            self.times = data.uses.time
            return self

        def predict(self, queries):
            raise NotImplementedError

        def score_samples(self, samples):
            is_first = np.append(True, np.diff(samples.time) != 0)
            return is_first & ~np.isin(samples.time, self.times)

    study = app_study([("a", hour, f"app{hour % 7}") for hour in range(0, 6000, 7 * 24 // 4 + 1)] + USES)
    result = mdf.bench("pcars", study, protocol="paper", models=[Cheat])
    assert result.estimates["Cheat"].metrics["auroc"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "no array of numbers"),
        (list("abcd"), "no array of numbers"),
        ([[1], [1, 2]], "no array of numbers"),
        (np.zeros((2, 4)), r"\(1, 4\) here"),
        ([0, 0, 0, np.nan], "NaN"),
        ([0, 0, 0, -np.inf], "infinity"),
    ],
)
def test_a_wrong_answer_is_refused(app_study, answer, message):
    class Wrong:
        def fit(self, data):
            return self

        def predict(self, queries):
            return answer

    with pytest.raises(mdf.MdfError, match=message):
        mdf.bench("pcars", app_study(USES), models=[Wrong])


def test_scored_candidates_by_hand(app_study):
    data = mdf.load_task("pcars", app_study(USES))
    [split] = data.splits()
    assert split.queries.columns == ["query", "participant", "time", "local_time", "part_of_day", "day_type"]
    assert split.train["app"].to_list() == ["mail", "maps"]
    assert split.answers["app"].to_list() == ["chat", "game", "mail"]
    scores = pl.DataFrame({"app": ["mail", "maps", "chat"], "score": [-1, -2, -2]})
    rows = split.queries.join(scores, how="cross")
    result = data.score(rows)
    assert result.predictions["rank"].to_list() == [2.5, 4, 1] and not result.runs["mine"][0].details
    assert data.score(rows.filter(app="maps")).predictions["rank"].to_list() == [3, 3, 3]
    with pytest.raises(mdf.MdfError, match="no query asks"):
        data.score(rows.with_columns(query=2 - pl.col("query")))


@pytest.mark.parametrize("protocol", ["holdout", "paper"])
def test_the_frames_of_a_table_are_enough_to_submit(table, tmp_path, protocol):
    data = mdf.load_task("pcars", table, protocol=protocol)
    [split] = data.splits()
    assert not {"used", *(["app", "category"] if protocol == "holdout" else [])} & set(split.queries.columns)
    assert not split.answers.filter(participant="1")["app"].is_sorted()  # as the rows are stored
    split.answers.with_columns(score=pl.col("used") * 1 if protocol == "paper" else 1).drop(
        "used", strict=False
    ).write_csv(tmp_path / "right.csv")
    assert set(data.score(tmp_path / "right.csv").scores["value"]) == {1}


def test_uses_of_one_instant_are_not_numbered_in_the_order_of_their_apps(app_study):
    uses = [*USES[:2], *(("a", 50, f"app{number:02}") for number in range(20))]
    [split] = mdf.load_task("pcars", app_study(uses)).splits()
    assert split.answers["query"].to_list() == list(range(20)) and not split.answers["app"].is_sorted()


def test_a_context_called_score_is_not_taken_for_a_models(tmp_path):
    rows = pl.DataFrame({"participant": "a", "app": list("abcde") * 6, "score": ["low", "high"] * 15})
    mdf.import_table("cars", rows, tmp_path / "study", privacy={"app": "app", "*": "private"})
    run = {"options": {"table": "cars"}}
    benched = mdf.bench("pcars", tmp_path / "study", models="popular", **run)
    assert benched.predictions.columns == ["model", "participant", "context_score", "app", "rank", "query"]
    assert_frame_equal(
        mdf.score("pcars", tmp_path / "study", benched.predictions, **run).scores, benched.scores
    )


@pytest.mark.parametrize("protocol", ["future", "holdout", "paper"])
def test_a_classifier_learns_a_routine(app_study, metrics, protocol):
    study = app_study([("a", hour, f"app{hour % 24 // 6}") for hour in range(0, 24 * 30, 6)])
    found = metrics(mdf.bench("pcars", study, protocol=protocol, models={"mine": DecisionTreeClassifier()}))
    assert found["mine"].get("mrr", found["mine"].get("auroc")) > 0.9

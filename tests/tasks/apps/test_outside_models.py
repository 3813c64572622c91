"""Users' models and users' files of predictions, under the protocols of the apps task."""

import pickle
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.tree import DecisionTreeClassifier

import mdf
from mdf.tasks.apps import AppScores
from mdf.tasks.apps.baselines.repeats import LastActive
from mdf.tasks.apps.options import PROTOCOLS
from tests.tasks.apps.spying import everything_in

START = datetime(2024, 3, 4, tzinfo=UTC)
HOURLY = {"slot_minutes": 60}


def at(day, minute):
    return START + timedelta(days=day, minutes=minute)


def events(uses):
    """From (participant, day, minute, app)."""
    return [{"participant": who, "time": at(day, minute), "app": app} for who, day, minute, app in uses]


# Days 0 and 1 train. On day 5, the slots from minutes 0, 5 and 20 hold {a, b}, {a} and {c}.
TRAINING = [("p", 0, 9, "a"), ("p", 0, 70, "d"), ("p", 1, 9, "b")]
SMALL = events([*TRAINING, ("p", 5, 1, "a"), ("p", 5, 4, "b"), ("p", 5, 5, "a"), ("p", 5, 21, "c")])


def random_uses(seed, apps="abcde"):
    random = np.random.default_rng(seed)
    draws = [(who, day) for who in "pq" for day in range(6) for _ in range(random.integers(15, 25))]
    return sorted({(*draw, int(random.integers(144)) * 10, str(random.choice(list(apps)))) for draw in draws})


def metrics(result):
    [estimate] = result.estimates.values()
    return estimate.metrics


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_nothing_that_a_model_can_reach_depends_on_the_future(make_study, protocol):
    def seen_by_a_spy(uses):
        handed, seen = [], []

        class Spy:
            def fit(self, data):
                handed.append(data)
                return self

            def predict(self, queries):
                handed[2:] = [*handed[-1:], queries]  # it keeps the training set, the first call and the last
                [time] = {int(time) for asked in queries.participants for time in asked.times}
                seen.append((time, everything_in(handed)))
                return [AppScores(np.empty((1, 0), int), np.empty((1, 0))) for _ in queries.participants]

        levels = [{"participant": "p", "time": at(0, 0), "level": 0.5}]
        levels += [{"participant": p, "time": at(d, m), "level": ord(a) / 200} for p, d, m, a in uses]
        study = make_study(app_events=events(uses), battery=levels)
        mdf.bench("apps", study, protocol=protocol, models=[Spy], options=HOURLY)
        return [(time, found) for time, found in seen if time <= at(4, 720).timestamp() * 1000]

    uses = [*random_uses(0), ("q", 4, 305, "n")]
    earlier = [use for use in uses if use[1:3] < (4, 720)]
    # Both futures open with a lone use at the very instant, so that every protocol asks about it in both.
    plain, changed = (
        seen_by_a_spy([*earlier, ("p", 4, 720, apps[-1]), *(use for use in later if use[1:3] > (4, 780))])
        for later, apps in ((uses, "y"), (random_uses(1, "xwa"), "z"))
    )
    assert len(plain) > 5 and plain[-1][0] == at(4, 720).timestamp() * 1000
    assert plain == changed


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_fair_model_scores_the_same_when_asked_moment_by_moment(make_study, protocol):
    uses = [*random_uses(2), ("q", 4, 305, "late"), ("q", 5, 5, "late"), ("r", 5, 5, "x"), ("r", 5, 95, "a")]
    mine, run = LastActive(), {"protocol": protocol, "options": HOURLY}
    before = pickle.dumps(mine)
    result = mdf.bench("apps", make_study(app_events=events(uses)), models=["last-active", mine], **run)
    assert_frame_equal(*result.predictions.partition_by("model", include_key=False))
    assert pickle.dumps(mine) == before


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "one NoneType"),
        (AppScores([[0]], [[1]]), "one AppScores"),
        ([], "too few"),
        ([AppScores([[0]], [[1]])] * 2, "too many"),
        ([0.5], "no pair of arrays"),
        ([AppScores([0], [1])], "shapes"),
        ([AppScores([["a"]], [[1]])], "types"),
        ([AppScores([[3]], [[1]])], "unknown app"),  # c, which has not been used yet
        ([AppScores([[-2]], [[1]])], "unknown app"),
        ([AppScores([[0, 0]], [[1, 1]])], "twice"),
        ([AppScores([[0]], [[np.inf]])], "infinite"),
    ],
)
def test_a_wrong_answer_is_refused(make_study, answer, message):
    class Wrong:
        def fit(self, data):
            return self

        def predict(self, queries):
            return answer

    with pytest.raises(mdf.MdfError, match=message):
        mdf.bench("apps", make_study(app_events=SMALL), protocol="active-slots", models=[Wrong])


def named(rows, column="slot"):
    """From (minute of day 5, app), and perhaps a score."""
    rows = [("p", at(5, minute), *rest) for minute, *rest in rows]
    return pl.DataFrame(rows, ["participant", column, "app", "score"][: len(rows[0])], orient="row")


def test_named_apps_by_hand(make_study):
    study, rows = make_study(app_events=SMALL), [(0, "a"), (0, "c"), (20, "c")]
    found = metrics(mdf.score("apps", study, named([*rows, (10, "a")])))
    assert found == pytest.approx({"precision": 2 / 4, "recall": 2 / 4, "f1": 0.5})
    active = mdf.load_task("apps", study, protocol="active-slots")
    # The slot from minute 5 has no row, and counts all the same.
    assert metrics(active.score(named(rows))) == pytest.approx(dict.fromkeys(found, 1.5 / 3))
    for wrong, message in [((10, "a"), "no query asks"), ((0, "a"), "repeats"), ((0, "e"), "does not have")]:
        with pytest.raises(mdf.MdfError, match=message):
            active.score(named([*rows, wrong]))
    for lacking in (named([*rows, (5, None)]), named(rows).drop("app")):
        with pytest.raises(mdf.MdfError, match="app"):
            active.score(lacking)


@pytest.mark.parametrize("file", ["named.csv", "named.parquet"])
@pytest.mark.parametrize("others", [[], ["mfu"]])
def test_a_model_that_names_nothing_is_still_in_the_file(make_study, tmp_path, file, others):
    class Silent:
        def fit(self, data):
            return self

        def predict(self, queries):
            return [AppScores([[-1]], [[np.nan]])]

    study = make_study(app_events=SMALL)
    benched = mdf.bench("apps", study, models=[Silent, *others], predictions=tmp_path / file)
    assert benched.estimates["Silent"].metrics["f1"] == 0
    assert_frame_equal(mdf.score("apps", study, tmp_path / file).scores, benched.scores)


def test_scored_candidates_by_hand(make_study):
    data = mdf.load_task("apps", make_study(app_events=SMALL), protocol="next-app")
    # The launches are a, b, a and c. The app being left is b, a, b and a, and three others are ranked.
    rows = [(1, "b", 9.0), (1, "a", -1.0), (4, "b", 2.0), (4, "c", 2.0), (5, "d", 0.0)]
    result = data.score(named(rows, "time"))
    assert result.predictions["rank"].to_list() == [1, 1.5, 2.5, 2]
    assert "1 of 4 queries" in result.runs["mine"][0].details["notes"][0]
    stated = result.predictions
    assert "own word" in data.score(stated).runs["mine"][0].details["notes"][0]
    for wrong, message in [
        (stated.with_columns(rank=4), "impossible rank 4"),
        (stated.with_columns(rank=0.5), "impossible"),
        (stated.with_columns(rank=1.2), "impossible"),
        (stated.with_columns(app=pl.lit("a")), "2 rows with the `rank` of an app other"),
        (stated.drop("rank"), "`score` or `rank`"),
        (named([(1, "a", np.nan), (1, "b", 1.0)], "time"), "score"),
        (named([(1, "a", np.inf), (1, "b", 1.0)], "time"), "score"),
    ]:
        with pytest.raises(mdf.MdfError, match=message):
            data.score(wrong)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_frames_are_enough_to_submit(make_study, protocol):
    data = mdf.load_task("apps", make_study("Asia/Tokyo", app_events=SMALL), protocol=protocol)
    [split] = data.splits()
    assert split.train["app"].drop_nulls().to_list() == list("adb")
    assert split.train["app"].null_count() == {"slots": 576, "active-slots": 3, "next-app": 0}[protocol]
    assert split.candidates["app"].to_list() == list("abcd")
    key = "time" if protocol == "next-app" else "slot"
    assert split.queries.columns == ["participant", *sorted([key, "local_time"], reverse=key == "time")]
    assert split.answers["local_time"][0] == datetime(2024, 3, 9, 9, 1)
    right = split.queries.join(split.answers, on=["participant", key]).select("participant", key, "app")
    assert set(metrics(data.score(right.with_columns(score=1))).values()) == {1}


def test_the_fingerprint_follows_the_data_and_the_split(make_study):
    def fingerprint(rows=SMALL, protocol="slots", **options):
        return mdf.load_task(
            "apps", make_study(app_events=rows), protocol=protocol, options=options
        ).fingerprint

    assert fingerprint(SMALL[::-1]) == fingerprint(steps=5) == fingerprint()
    others = [fingerprint(SMALL[1:]), fingerprint(protocol="next-app"), fingerprint(train_share=0.4)]
    assert len({fingerprint(), fingerprint(slot_minutes=10), *others}) == 5


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_classifier_learns_a_routine(make_study, protocol):
    uses = [("p", day, hour * 60 + 7, "abc"[hour % 3]) for day in range(12) for hour in range(6, 18)]
    tree, study = DecisionTreeClassifier(), make_study(app_events=events(uses))
    found = metrics(mdf.bench("apps", study, protocol=protocol, models=[tree], options=HOURLY))
    assert found.get("f1", found.get("mrr")) > 0.9 and not hasattr(tree, "tree_")


def test_a_classifier_with_nothing_to_learn_from_is_not_replaced(make_study):
    study = make_study(app_events=events([("p", 0, 9, "a"), ("p", 1, 9, "b")]))
    with pytest.raises(mdf.MdfError, match="to learn from"):
        mdf.bench("apps", study, protocol="next-app", models=[DecisionTreeClassifier()])

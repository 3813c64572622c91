from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pkgutil import resolve_name

import numpy as np
import pytest

from mdf.features.app_log import AppSets
from mdf.tasks.apps.baselines.counts import AppCounter
from mdf.tasks.apps.options import PROTOCOLS, Options
from mdf.tasks.apps.protocols import split
from mdf.tasks.apps.queries import ask
from mdf.tasks.apps.task import MODELS

CASES = [
    *((name, protocol) for name in ("mfu", "falcon", "appm", "lightgbm") for protocol in PROTOCOLS),
    ("lstm", "next-app"),
    ("dqn", "slots"),
]


@pytest.fixture
def routine(make_study):
    """Every 3 hours: mail, news, chat, mail, a slot apart. The newcomer has no training day."""
    start = datetime(2024, 3, 4, 0, 1, tzinfo=UTC)
    rows = [
        {"participant": person, "time": start + timedelta(hours=hours, minutes=5 * step), "app": app}
        for person, days in (("regular", 12), ("newcomer", 1))
        for hours in range(0, 24 * days, 3)
        for step, app in enumerate(["mail", "news", "chat", "mail"])
    ]
    return make_study(app_events=rows)


def as_rows(scores):
    """Each query's apps with their values, whatever their order and padding."""
    return [{a: v for a, v in zip(*row, strict=True) if a >= 0} for row in zip(*scores, strict=True)]


@pytest.mark.parametrize(("name", "protocol"), CASES)
def test_a_routine_is_learnt_with_no_look_ahead(routine, monkeypatch, tmp_path, name, protocol):
    if name == "dqn":
        monkeypatch.setattr("mdf.tasks.apps.baselines.dqn.ONLINE_RATES", (2e-4,))
    days = split(routine, protocol, 0, Options(steps=240))
    model = resolve_name(MODELS[name])().fit(days.training_set)
    asked, right = days.queries.participants[1], days.answers[1]
    newcomer, scores = model.predict(days.queries)
    assert (newcomer.apps[0] == -1).all() or protocol == "next-app"

    named = scores.apps >= 0
    if protocol == "next-app":
        values = np.where(named & (scores.apps != asked.current[:, None]), scores.values, -1)
        named = values == values.max(axis=1, keepdims=True)
    f1 = 2 * (named & right.contains(scores.apps)).sum() / (named.sum() + len(right.apps))
    # MFU cannot tell when: always naming mail is right in 16 of a day's 288 slots, which hold 32 uses.
    assert f1 >= (2 * 16 / (288 + 32) if name == "mfu" else 0.7)

    # From one query's own moment on, other apps are used.
    row, log = right.rows[len(right.rows) // 2 + 1], asked.log
    changed = replace(log, apps=np.where(log.uses[:, 0] >= asked.times[row], log.apps + 3, log.apps))
    changed_queries = ask(changed, protocol, asked.times[0])
    assert as_rows(model.scores(changed_queries))[: row + 1] == as_rows(model.scores(asked))[: row + 1]
    assert as_rows(model.scores(changed_queries)) != as_rows(model.scores(asked))

    # Or there are no later uses at all.
    _, cut_short = model.predict(days.queries.until(asked.times[row]))
    assert as_rows(cut_short) == as_rows(scores)[: row + 1]
    assert [len(none.apps) for none in model.predict(days.queries.until(0))] == [0, 0]

    (folder := tmp_path / "model").mkdir()
    model.save(folder)
    loaded = type(model).load(folder)
    assert as_rows(loaded.scores(asked)) == as_rows(model.scores(asked))
    assert loaded.details == model.details


def test_with_no_earlier_use_to_learn_from_mfu_stands_in(make_study, tmp_path):
    times = [datetime(2024, 3, day, 12, tzinfo=UTC) for day in (4, 5)]
    study = make_study(app_events=[{"participant": "p", "time": time, "app": "mail"} for time in times])
    days, trees = split(study, "active-slots", 0, Options()), resolve_name(MODELS["lightgbm"])
    (folder := tmp_path / "model").mkdir()
    trees().fit(days.training_set).save(folder)
    assert [scores.apps.tolist() for scores in trees.load(folder).predict(days.queries)] == [[[0]]]


def test_counts_are_of_strictly_earlier_answers_under_the_same_condition_and_fade():
    moments = np.array([[10, 0], [20, 1], [30, 0], [40, 0]])
    used = AppSets(4, np.array([0, 0, 1, 2, 3]), np.array([3, 7, 7, 3, 7]))
    counter = AppCounter((moments, used), moments, np.array([3, 7]), memory=1 / np.log(2))
    counts, occasions = counter.counts(lambda rows: rows[:, 1].copy())
    assert counts == pytest.approx(np.array([[0, 0], [0, 0], [1, 1], [1.5, 0.5]]))
    assert occasions.ravel() == pytest.approx([0, 0, 1, 1.5])


def test_dqn_rewards_every_set_and_names_the_one_worth_most():
    from mdf.tasks.apps.baselines import dqn

    answer = np.array([[1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 3]], np.float32)
    assert np.array(dqn.rewards(answer, "slots"))[0, :8].tolist() == [0, 1, 0, 1, 1, 2, 1, 2]
    assert np.array(dqn.rewards(answer, "active-slots"))[0, [0, 1, 5]] == pytest.approx([0, 2 / 4, 4 / 5])

    # Where a set is worth its expected hits, the best holds each candidate that is likelier than the cost.
    apps, probabilities = np.array([[7, 8, 9, *[-1] * 7]]), np.array([0.6, 0.2, 0.4, *[0.9] * 7])
    best = dqn.best_actions(apps, (dqn.MEMBERS @ probabilities)[None], "slots")
    for cost, expected in ((0.1, [7, 8, 9]), (0.3, [7, 9]), (0.5, [7]), (0.7, [])):
        assert apps[dqn.choose(best, "slots", cost).values > 0].tolist() == expected


def test_an_exhaustive_decision_finds_the_action_of_the_highest_value(monkeypatch):
    from mdf.tasks.apps.baselines import dqn

    def favouring_action_11(*arguments, build=dqn.q_network):
        network = build(*arguments)
        network.layers[-1].bias.assign(-np.abs(np.arange(16.0) - 11))  # the kernel starts at zero
        return network

    monkeypatch.setattr(dqn, "q_network", favouring_action_11)
    assert dqn.exhaustive_decision(4)() == 11

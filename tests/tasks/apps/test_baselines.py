from dataclasses import replace
from datetime import UTC, datetime, timedelta
from importlib import import_module

import numpy as np
import pytest

from mdf.deepapp.questions import PROTOCOLS, Questions, ask
from mdf.tasks.apps.baselines.counts import Counter
from mdf.tasks.apps.options import Options
from mdf.tasks.apps.protocols import split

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


@pytest.mark.parametrize(("name", "protocol"), CASES)
def test_a_routine_is_learnt_with_no_look_ahead(routine, monkeypatch, name, protocol):
    if name == "dqn":
        monkeypatch.setattr("mdf.tasks.apps.baselines.dqn.ONLINE_RATES", (2e-4,))
    replayed = split(routine, protocol, 0, Options(steps=240))
    fitted = import_module(f"mdf.tasks.apps.baselines.{name}").fit(replayed.past)
    log, asked = replayed.logs[1], replayed.questions[1]
    newcomer, scores = fitted.replay(replayed.logs, replayed.questions)
    assert (newcomer.apps[0] == -1).all() or protocol == "next-app"

    if protocol == "next-app":
        values = np.where((scores.apps >= 0) & (scores.apps != asked.current[:, None]), scores.values, -1)
        named = values == values.max(axis=1, keepdims=True)
    else:
        named = fitted.cutoff.named(scores)
    f1 = 2 * (named & asked.used(scores.apps)).sum() / (named.sum() + len(asked.answer_apps))
    # MFU cannot tell when: always naming mail is right in 16 of a day's 288 slots, which hold 32 uses.
    assert f1 >= (2 * 16 / (288 + 32) if name == "mfu" else 0.7)

    # From one question's own moment on, other apps are used.
    row = asked.answer_rows[len(asked.answer_rows) // 2 + 1]
    is_later = log.uses[:, 0] >= asked.moments[row, 0]
    changed = replace(log, apps=np.where(is_later, log.apps + 3, log.apps))
    (again,) = fitted.replay([changed], [ask(changed, protocol, asked.moments[0, 0])])

    def answers(scores):
        return [{a: v for a, v in zip(*pair, strict=True) if a >= 0} for pair in zip(*scores, strict=True)]

    assert answers(again)[: row + 1] == answers(scores)[: row + 1]
    assert answers(again) != answers(scores)


def test_counts_are_of_strictly_earlier_answers_in_the_same_context_and_fade():
    moments = np.array([[10, 0], [20, 1], [30, 0], [40, 0]])
    history = Questions(moments, np.full(4, -1), np.array([0, 0, 1, 2, 3]), np.array([3, 7, 7, 3, 7]))
    counter = Counter(history, moments, np.array([3, 7]), memory=1 / np.log(2))
    counts, occasions = counter.counts(lambda rows: rows[:, 1].copy())
    assert counts == pytest.approx(np.array([[0, 0], [0, 0], [1, 1], [1.5, 0.5]]))
    assert occasions.ravel() == pytest.approx([0, 0, 1, 1.5])


def test_dqn_rewards_every_set_and_decides_among_them_all():
    from mdf.tasks.apps.baselines import dqn

    answer = np.array([[1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 3]], np.float32)
    assert np.array(dqn.rewards(answer, "slots"))[0, :8].tolist() == [0, 1, 0, 1, 1, 2, 1, 2]
    assert np.array(dqn.rewards(answer, "active-slots"))[0, [0, 1, 5]] == pytest.approx([0, 2 / 4, 4 / 5])
    assert dqn.exhaustive_decision(4)() in range(16)

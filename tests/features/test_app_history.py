import io
import math

import numpy as np
import polars as pl
import pytest

from mdf import MdfError
from mdf.features.app_history import APP_FEATURES, MOMENT_FEATURES, AppHistory, app_history_features, moments

MONDAY = 1_709_510_400_000
MINUTE, DAY = 60_000, 86_400_000


def seen(uses, minute, contexts=()):
    """Features by app and name, and the moment's under None, after (app, minute, *contexts) uses."""
    history = AppHistory()
    for app, at, *context in uses:
        history.observe(app, MONDAY + at * MINUTE, MONDAY + at * MINUTE, context)
    apps, features, moment = history.describe(MONDAY + minute * MINUTE, MONDAY + minute * MINUTE, contexts)
    named = {app: dict(zip(APP_FEATURES, row, strict=True)) for app, row in zip(apps, features, strict=True)}
    return named | {None: dict(zip(MOMENT_FEATURES, moment, strict=True))}


def random_log(count=600):
    random = np.random.default_rng(0)
    time = MONDAY + np.sort(random.integers(1000, size=count)) * 7 * MINUTE
    return random.geometric(0.15, count) * 1000, moments(time, time + 3_600_000, [time // DAY % 3])


def test_counts_recency_and_gaps_by_hand():
    found = seen([(7, 0), (7, 10), (3, 15)], 20)
    assert found[7]["log_count_5m"] == pytest.approx(math.log1p(math.exp(-4) + math.exp(-2)), rel=1e-5)
    assert found[3]["share_5m"] == pytest.approx(1 / (1 + math.exp(-1) + math.exp(-3)))
    assert found[7]["share_last_4"] == pytest.approx((0.75 + 0.75**2) / (1 + 0.75 + 0.75**2))
    assert found[7]["log_since_last"] == found[7]["log_last_gap"] == pytest.approx(math.log(601))
    assert (found[7]["gaps_matching"], found[7]["gaps_due"], found[7]["log_gap_miss"]) == (0.5, 0.5, 0)
    assert [found[app]["log_recency_rank"] for app in (3, 7)] == pytest.approx([0, math.log(2)])
    assert found[None]["any_log_since_last"] == pytest.approx(math.log(301))


def test_transitions_of_first_and_second_order():
    found = seen([(app, minute) for minute, app in enumerate([1, 0, 2, 0, 1, 0, 2, 0, 1, 0])], 10)
    total = 1 + 0.99 + 0.99**2 + 0.99**3
    assert found[2]["slow_share_previous"] == pytest.approx((0.99 + 0.99**3) / (total + 1))
    assert found[2]["slow_share_previous_two"] == pytest.approx(1.99 / 2.99)
    assert found[1]["slow_share_previous_two"] == found[0]["slow_share_previous"] == 0


def test_rates_by_time_of_day_and_context():
    uses = [(1, 480, 5), (2, 1200, 6), (1, 1440 + 480, 5), (2, 1440 + 1200, 6)]
    found = seen(uses, 2 * 1440 + 480, [6])
    assert [found[app]["slot_rate"] for app in (1, 2)] == pytest.approx([1.97 / 2.97, 0])
    assert [found[app]["fast_share_context_0"] for app in (1, 2)] == pytest.approx([0, 1.85 / 2.85])
    assert seen(uses, 5 * 1440)[None]["weekend"] == 1
    assert seen(uses, 5 * 1440)[2]["fast_share_context_0"] == found[None]["weekend"] == 0


def test_a_moment_sees_only_strictly_earlier_uses():
    assert seen([(1, 0), (2, 5), (1, 5)], 5) == seen([(1, 0)], 5)
    assert list(seen([(1, 5)], 5)) == [None]


def test_order_within_an_instant_leaves_no_trace():
    apps, uses = random_log()
    order = np.lexsort((-np.arange(len(apps)), uses[:, 0]))
    first, second = (AppHistory().replay(used, uses, uses) for used in (apps, apps[order]))
    assert all(map(np.array_equal, first, second))
    assert np.isfinite(first.features).all() and np.isfinite(first.moment).all()


def test_live_batches_and_a_restored_state_equal_one_replay():
    apps, uses = random_log()
    whole = AppHistory().replay(apps, uses, uses, limit=6)
    batches = list(AppHistory().replay_in_batches(apps, uses, uses, 37, limit=6))
    assert np.array_equal(np.concatenate([batch.features for batch in batches]), whole.features)
    history = AppHistory()
    for row, (time, local, *contexts) in enumerate(uses):
        live = history.describe(time, local, contexts, limit=6)
        assert np.array_equal(live.features, whole.features[row][whole.apps[row] >= 0])
        assert np.array_equal(live.moment, whole.moment[row])
        history.observe(apps[row], time, local, contexts)
        if row % 100 == 0:
            np.savez(file := io.BytesIO(), **history.arrays())
            history = AppHistory.from_arrays(np.load(io.BytesIO(file.getvalue()), allow_pickle=False))
    assert history.apps.tolist() == sorted(set(apps))


def test_going_back_in_time_and_damaged_states_are_refused():
    history = AppHistory()
    history.replay([1, 1], moments([10, 20], [10, 20]))
    for call in (lambda: history.observe(1, 19, 19), lambda: history.describe(10, 10)):
        with pytest.raises(MdfError, match="order of time"):
            call()
    with pytest.raises(MdfError, match="damaged"):
        AppHistory.from_arrays(history.arrays() | {"cues": np.zeros(3)})


def test_features_from_a_frame_by_hand():
    pd = pytest.importorskip("pandas")
    times = pd.Timestamp("2024-03-04 06:00", tz="Asia/Tokyo") + pd.to_timedelta([0, 10, 15, 20, 5], "min")
    uses = pd.DataFrame({"user": [7, 7, 7, 7, 8], "package": ["mail", "mail", "maps", "mail", "game"]}, times)
    columns = {"participant": "user", "app": "package"}
    found = app_history_features(uses, columns=columns)
    assert found["participant"].to_list() == [7] * 4  # a first use has no history
    last = found.filter(time=found["time"].max(), app="mail").row(0, named=True)
    assert last["used"] and found["used"].sum() == 2
    assert last["log_since_last"] == last["log_last_gap"] == pytest.approx(math.log(601))
    assert last["hour_sin"] == pytest.approx(math.sin(2 * math.pi * 380 / 1440))

    asked = pd.DataFrame({"user": [8, 9, 7]}, times[[3, 3, 3]])
    at_moments = app_history_features(uses, asked, top=1, columns=columns)
    assert at_moments["participant", "app"].rows() == [(7, found["app"][2]), (8, "game")]


def test_a_study_gives_the_features_of_its_frame(make_study, monkeypatch):
    apps, rows = random_log()
    uses = pl.DataFrame({"participant": "ann", "time": rows[:, 0], "app": apps.astype(str)}).unique()
    uses = uses.cast({"time": pl.Datetime("ms", "UTC")})
    whole = app_history_features(uses, timezone="Europe/Rome", top=3)
    monkeypatch.setattr("mdf.features.app_history.table.BATCH_CELLS", 5000)
    assert whole.equals(app_history_features(make_study("Europe/Rome", app_events=uses), top=3))
    assert app_history_features(uses.head(1)).schema == whole.schema
    with pytest.raises(MdfError, match="from 1"):
        app_history_features(uses, top=0)

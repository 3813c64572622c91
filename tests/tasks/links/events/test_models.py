"""The baselines and the streaming features, on events few enough to work out by hand."""

import numpy as np
import pytest

from mdf.tasks.links import EventQueries, Events, EventTrainingSet
from mdf.tasks.links.events import features
from mdf.tasks.links.events.baselines import NEVER, EdgeBank, Recency
from mdf.tasks.links.events.features import NAMES, stream_features
from mdf.tasks.links.options import Options


def events(*rows):
    source, destination, time = np.array(rows, np.int64).reshape(-1, 3).T
    return Events(source.astype(np.int32), destination.astype(np.int32), time.copy())


def table(history, asked, period=1000):
    return np.vstack(list(stream_features(history, asked, period)))


def test_recency_looks_both_ways_and_strictly_earlier():
    history = events((0, 1, -10), (1, 0, 20), (0, 2, 30))
    asked = events((0, 1, -10), (0, 1, 20), (0, 1, 25), (2, 0, 30), (1, 2, 40), (2, 0, 40))
    assert Recency().predict(EventQueries(asked, history)).tolist() == [-NEVER, -30, -5, -NEVER, -NEVER, -10]


def test_edgebank_remembers_training_and_then_whole_batches(tmp_path):
    hidden, training, validation = (8, 9, 0), (0, 1, 1), (1, 2, 2)
    history = events(hidden, training, validation, *((3, 4, 10 + step) for step in range(200)), (5, 6, 210))
    EdgeBank().fit(EventTrainingSet(events(training), events(validation), True, 0, Options())).save(tmp_path)
    asked = events((0, 1, 10), (1, 0, 10), (1, 2, 10), (8, 9, 10), (3, 4, 209), (3, 4, 210), (5, 6, 210))
    assert EdgeBank.load(tmp_path).predict(EventQueries(asked, history)).tolist() == [1, 0, 1, 0, 0, 1, 0]


def test_features_by_hand():
    history = events((0, 1, 0), (1, 0, 1000), (0, 2, 2000), (0, 1, 2000), (0, 1, 3000))
    found = dict(zip(NAMES, table(history, events((0, 1, 3000)))[0], strict=True))
    expected = {
        "forward_count": 2,
        "forward_since_last": 1000,
        "forward_since_previous": 3000,
        "forward_decayed_4": 1 / 8 + 1 / 2,  # the half-life is the whole period
        "backward_since_last": 2000,
        "backward_events_since": 3,
        "source_sent_count": 3,
        "source_approached_others_count": 2,
        "destination_was_approached_count": 1,
        "source_partners": 2,
        "source_partner_rank": 0,
        "destination_reply_rate": 1.5 / 2,
        "pair_count": 3,
        "backward_against_source_sent": 3000 / 2000,
        "source_sent_against_received": 2000 / 3000,
        "source_against_destination": 2000 / 3000,
        "since_both_active": 2000,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    walks = [found[f"walks_{first}_{second}"] for first, second in ("12", "21", "23", "32")]
    assert found["odd_walks"] == pytest.approx(sum(walks), abs=1e-5)


def test_features_ignore_later_events_other_queries_and_the_batches(monkeypatch):
    random = np.random.default_rng(0)
    history = events(*zip(*random.integers(5, 25, (2, 300)), np.arange(300) // 3, strict=True))
    asked = events(*zip(*random.integers(0, 30, (2, 100)), range(100), strict=True))
    monkeypatch.setattr(features, "SMALL_BATCH_ROWS", 7)
    whole = table(history, asked)
    assert np.isfinite(whole).all()
    for moment in (0, 2, 50, 99):
        alone = table(history[history.time < moment], asked[moment : moment + 1])
        np.testing.assert_array_equal(alone[0], whole[moment])

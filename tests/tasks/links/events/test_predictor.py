"""A model that is trained on events, and scores any pair at any moment."""

from datetime import UTC, datetime

import polars as pl
import pytest

import mdf
from mdf._utils.errors import MdfError

OPTIONS = {"protocol": "events", "settings": {"trees": 20}}
KEYS = ["participant", "other", "time"]


@pytest.fixture
def model(study, tmp_path):
    mdf.train("links", study, tmp_path / "events.mdf", options=OPTIONS)
    return mdf.load_model(tmp_path / "events.mdf")


def test_it_scores_pairs_in_any_order_from_their_past_alone(model, study, columns, conversations):
    source, other, second = conversations[803]
    pairs = pl.DataFrame(
        columns([("new", source, second + 5000), (source, other, second), (source, "p39", 0)])
    )
    scored = model.predictor.score(pairs, study)
    assert scored.rows.select(KEYS).equals(pairs) and scored.rows["score"].arg_max() == 1
    assert "1 of the people" in scored.notes[0]
    earlier = pl.DataFrame(columns(conversations[:803])).reverse().to_pandas()
    assert model.predictor.score(pairs[1], earlier).rows.equals(scored.rows[1])


def test_a_loaded_model_predicts_as_the_trained_one(model, study):
    trained = mdf.train("links", study, options=OPTIONS)
    assert mdf.predict(model, study).rows.equals(mdf.predict(trained, study).rows)


def test_predict_ranks_the_pairs_for_the_next_event(model, make_study, columns, conversations):
    study = make_study(reactions=columns(conversations[:-3]))
    rows = mdf.predict(model, study).rows
    assert rows.height == 39 * 38 and rows.row(0)[1:4] == (*conversations[-3][:2], True)
    new = mdf.predict(model, study, options={"new_only": True, "day": "2024-03-06", "top": 5}).rows
    assert new.select("time", "met_before").rows() == [(datetime(2024, 3, 6, tzinfo=UTC), False)] * 5
    with pytest.raises(MdfError, match="no events before 2024-03-04"):
        mdf.predict(model, study, options={"day": "2024-03-04"})


def test_contacts_score_the_same_either_way_round(make_study, columns, conversations):
    study = make_study(contacts=columns(conversations))
    predictor = mdf.train("links", study, options=OPTIONS).predictor
    first, second, at = conversations[803]
    pairs = pl.DataFrame(columns([(first, second, at), (second, first, at)]))
    assert predictor.score(pairs, study).rows["score"].n_unique() == 1


def test_slips_are_explained(model, study, make_study, columns, conversations):
    with pytest.raises(MdfError, match="events with a direction"):
        mdf.predict(model, make_study(contacts=columns(conversations)))
    with pytest.raises(MdfError, match="Mars"):
        model.predictor.score(pl.DataFrame(columns([("a", "b", 0)])), study, timezone="Mars")
    with pytest.raises(MdfError, match="trains the model lightgbm"):
        mdf.train("links", study, model="rai", options=OPTIONS)
    with pytest.raises(MdfError, match="time"):
        model.predictor.score(pl.DataFrame({"participant": ["a"], "other": ["b"]}), study)

from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from mdf import MdfError
from mdf.graphs import terms
from mdf.graphs.terms import combined_weight, pair_terms


def by_pair(frame):
    return {a + b: tuple(values) for a, b, *values in frame.rows()}


def test_the_five_terms_by_hand(make_study, layers):
    found = pair_terms(make_study(**layers))
    assert found.columns[2:] == ["physical", "interactions", "calls", "friendship", "preferences"]
    assert by_pair(found) == {
        "ab": ((3 + 1) / (8 + 2), (2 + 1) / (3 + 2), 0, 1, 2 / 5),
        "ac": (1 / (8 + 2), 0, (1 + 1) / (3 + 1), 0, 0),
        "bc": (0, 1 / 2, 0, None, 1 / 4),
        "bd": (0, 0, None, 1, None),
    }


def test_the_combined_weight_by_hand(make_study, layers):
    weights = combined_weight(pair_terms(make_study(**layers)), 0.25)
    expected = [0.1 + 0.75 * 2 / 4, 0.025 + 0.75 * 0.5 / 4, 0.75 * 0.75 / 3, 0.75 * 1 / 2]
    assert weights.to_list() == pytest.approx(expected)


@pytest.mark.parametrize(("alpha", "expected"), [(0.5, [0.2, 0.6]), (1, [0.2, None]), (0, [None, 0.6])])
def test_an_unknown_side_is_not_a_zero(alpha, expected):
    rows = pl.DataFrame({"physical": [0.2, None], "calls": [None, 0.6]})
    assert combined_weight(rows, alpha).to_list() == expected


def test_a_missing_layer_has_no_column(make_study, layers, events):
    del layers["reactions"], layers["app_events"]
    layers["calls"] = events("number", {"a": ["unmatched"]})
    assert pair_terms(make_study(**layers)).columns[2:] == ["physical", "friendship"]


def test_given_pairs_keep_their_order_and_direction(make_study, layers):
    study = make_study(**layers)
    pairs = pl.DataFrame({"participant": list("cbdab"), "other": list("daeba")})
    listed = by_pair(pair_terms(study))["ab"]
    assert [row[2:] for row in pair_terms(study, pairs=pairs).rows()] == [
        (0, None, 0, None, None),
        listed,
        (None,) * 5,
        listed,
        listed,
    ]
    assert pair_terms(study, pairs=pairs.clear()).shape == (0, 7)


def test_the_threshold_applies_to_both_parts_of_the_fraction(make_study, layers):
    found = pair_terms(make_study(**layers), terms=["physical"], min_rssi=-70)
    assert by_pair(found) == {"ab": ((1 + 1) / (2 + 2),)}


def test_only_the_most_used_apps_count(make_study, layers):
    assert by_pair(pair_terms(make_study(**layers), terms=["preferences"], top_apps=2)) == {"ab": (1 / 3,)}


def test_a_shared_launcher_is_no_shared_taste(make_study, events):
    home = "com.android.launcher3"
    study = make_study(running_apps=events("app", {"a": [home, "org.chess"], "b": [home, "org.go"]}))
    pairs = pl.DataFrame({"participant": ["a"], "other": ["b"]})
    assert pair_terms(study, pairs=pairs)["preferences"].to_list() == [0]


def test_nothing_after_the_window_is_used(make_study, layers, events):
    later = {
        "bluetooth_scans": events("address", {"b": "CC", "d": "A"}, day=5),
        "reactions": events("other", {"d": "a"}, day=5),
        "calls": events("other", {"d": "b"}, day=5),
        "app_events": events("app", {"c": "pq", "d": "p"}, day=5),
    }
    longer = make_study(
        **layers | {t: pl.concat(map(pl.DataFrame, (layers[t], later[t])), how="diagonal") for t in later}
    )
    assert_frame_equal(pair_terms(longer, end=date(2024, 3, 5)), pair_terms(make_study(**layers)))
    assert by_pair(pair_terms(longer, start="2024-03-05", terms=["physical"])) == {"ad": (1,), "bc": (1,)}


def test_imported_contacts_join_the_totals_of_scans(make_study, layers, events):
    study = make_study(**layers, contacts=events("other", {"a": "dd", "d": "a"}))
    assert by_pair(pair_terms(study, terms=["physical"]))["ad"] == ((2 + 1) / (10 + 1),)


def test_all_pairs_of_too_many_app_users_are_refused(make_study, layers, monkeypatch):
    monkeypatch.setattr(terms, "MOST_APP_USERS", 2)
    with pytest.raises(MdfError, match="app use for 3 people"):
        pair_terms(make_study(**layers))


def test_a_list_of_friends_alone_makes_the_other_pairs_strangers(make_study):
    study = make_study(friendships={"participant": ["a"], "other": ["b"]})
    pairs = pl.DataFrame({"participant": ["a", "a", "c"], "other": ["b", "c", "d"]})
    assert pair_terms(study, pairs=pairs)["friendship"].to_list() == [1, 0, None]


def test_pairs_may_be_any_frame_but_need_both_ends():
    edges = pl.DataFrame({"participant": [1, 2], "other": [2, 3], "weight": [0.5, 0.25]})
    for pairs in (edges.to_pandas(), edges.lazy()):
        assert pair_terms(edges, pairs=pairs, terms="physical")["physical"].to_list() == [0.5, 0.25]
    for pairs in (edges.drop("other"), edges.with_columns(other=None)):
        with pytest.raises(MdfError, match="a code in every row"):
            pair_terms(edges, pairs=pairs)

import itertools
from datetime import UTC, date, datetime

import networkx as nx
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import average_precision_score, roc_auc_score

import mdf
from mdf._utils.errors import MdfError
from mdf.tasks.links import protocols, splits
from mdf.tasks.links.data import pairs
from mdf.tasks.links.data.sources import read_links
from mdf.tasks.links.data.types import Queries
from mdf.tasks.links.models.copresence import copresence
from mdf.tasks.links.models.features import pair_features
from mdf.tasks.links.options import BenchOptions, Options
from mdf.tasks.links.task import TASK

SMALL = {"settings": "trees=30,walks=3,walk_length=15,window=3,dimensions=8,epochs=3"}


def links_of(study):
    return read_links(study, Options())[0]


def test_pairs_are_numbered_without_gaps_and_drawn_outside_those_taken():
    lower, higher = np.array([(a, b) for b in range(30) for a in range(b)]).T
    assert pairs.pair_numbers(higher, lower).tolist() == list(range(435))
    far = np.array([0, 999_998, 5]), np.array([999_999, 999_999, 6])
    assert np.array_equal(pairs.ends(pairs.pair_numbers(*far)), far)
    taken = np.array([0, 1, 4, 9])
    assert pairs.sample_outside(taken, 5, 99, np.random.default_rng(0)).tolist() == [2, 3, 5, 6, 7, 8]


def test_next_day_by_hand(contact_study, metrics):
    # 23:30 UTC on Tuesday is Wednesday in Rome.
    seen = [("a", "b", 10), ("b", "a", 11), ("a", "c", 34), ("c", "d", 35), ("b", "a", 47.5), ("b", "d", 60)]
    result = mdf.bench("links", contact_study(seen, "Europe/Rome"), models="contact-count,met-before,cn")
    rows = result.predictions.filter(model="contact-count").drop("model")
    assert rows["day"].unique().to_list() == [date(2024, 3, 6)]
    assert rows.drop("day").rows() == [
        ("a", "b", True, True, 2),
        ("a", "c", True, False, 1),
        ("b", "c", False, False, 0),
        ("a", "d", False, False, 0),
        ("b", "d", False, True, 0),
        ("c", "d", True, False, 1),
    ]
    assert metrics(result)["contact-count"] == pytest.approx(
        {
            "auroc": 5 / 8,
            "average_precision": (1 + 2 / 6) / 2,
            "new_auroc": 0.5,
            "new_average_precision": 1 / 3,
        }
    )


def test_scores_are_the_mean_over_days_of_the_predictions(contact_study, teams, metrics):
    result = mdf.bench("links", contact_study(teams), models="lightgbm")
    days = result.predictions.partition_by("day")
    scores = metrics(result)["lightgbm"]
    assert len(days) == 2 and scores["auroc"] > 0.75
    for name, peer in {"auroc": roc_auc_score, "average_precision": average_precision_score}.items():
        assert scores[name] == pytest.approx(np.mean([peer(day["linked"], day["score"]) for day in days]))
    assert sum(result.to_dict()["results"][0]["importances"].values()) == pytest.approx(1)


def test_changing_a_day_changes_no_prediction_until_the_next(contact_study, teams):
    def predictions(sightings, called):
        times = [datetime(2024, 3, day, 9, tzinfo=UTC) for day in (4, 7)]
        calls = {"participant": ["p00", "p01"], "other": ["p04", called], "time": times}
        study = contact_study(sightings, calls=calls)
        options = SMALL | {"graph": "combined"}
        models = [name for name in TASK.models if name != "network"]  # slow, and sees what node2vec does
        result = mdf.bench("links", study, models=models, options=options)
        rows = result.predictions.drop("linked").cast({"participant": pl.String, "other": pl.String})
        return rows.filter(pl.col("participant") != "newcomer")

    thursday = [("p00", f"p{other:02}", 72.0 + other) for other in range(1, 20)] + [("newcomer", "p03", 80)]
    before = predictions(teams, "p05")
    after = predictions([row for row in teams if not 72 <= row[2] < 96] + thursday, "p02")
    is_by_thursday = pl.col("day") <= date(2024, 3, 7)
    assert before["model"].n_unique() == 11
    assert_frame_equal(before.filter(is_by_thursday), after.filter(is_by_thursday), check_exact=True)
    assert not before.filter(model="lightgbm").equals(after.filter(model="lightgbm"))


def test_a_hidden_pairs_own_contacts_change_no_prediction(contact_study, teams):
    def predictions(sightings):
        options = SMALL | {"splits": 1}
        models = "rai,neh,contact-count,lightgbm,node2vec"
        study = contact_study(sightings)
        return mdf.bench("links", study, protocol="holdout", models=models, options=options).predictions

    before = predictions(teams)
    hidden = set(before.filter("linked").select("other", "participant").rows())
    moved = [(a, b, 200 + minute / 60) for a, b in hidden for minute in range(30)]
    after = predictions([row for row in teams if row[:2] not in hidden] + moved)
    assert_frame_equal(before, after, check_exact=True)


def test_a_training_batch_looks_as_if_its_positives_had_never_met(contact_study, teams):
    whole = links_of(contact_study(teams))
    split = splits.holdout_split(whole, (0, 0), Options())
    test, batches = split.test(), split.training.batches()
    assert len(batches) == 10
    for batch in batches:
        assert not np.isin(batch.pairs, test.pairs).any()
        assert np.array_equal(np.isin(batch.pairs, whole.graph.edges), batch.linked)
        assert not batch.queries().graph.total(np.union1d(batch.pairs, test.pairs)).any()
    gone = set(whole.named(np.union1d(batches[0].pairs, test.pairs)).select("other", "participant").rows())
    never_met = links_of(contact_study([row for row in teams if row[:2] not in gone]))
    for name, values in pair_features(Queries(never_met.graph, batches[0].pairs)):
        assert batches[0].features(pair_features)[name] == pytest.approx(values), name


def test_holdout_hides_a_fifth_once_each_and_keeps_the_rest_connected(edge_study):
    graph = nx.connected_watts_strogatz_graph(60, 4, 0.3, seed=0)
    study = edge_study([*graph.edges, *((b, a) for a, b in graph.edges), (3, 3)])
    result = mdf.bench("links", study, models="cn")
    assert result.protocol == "holdout"
    for split in result.predictions.partition_by("split"):
        tested = {
            frozenset(map(int, row[:2])): row[2] for row in split["participant", "other", "linked"].rows()
        }
        assert len(tested) == split.height == 48 and sum(tested.values()) == 24
        assert all(graph.has_edge(*pair) == linked for pair, linked in tested.items())
        assert nx.is_connected(nx.restricted_view(graph, [], [tuple(pair) for pair in tested]))
    assert not result.predictions.equals(mdf.bench("links", study, models="cn", seed=1).predictions)


def test_paper_draws_its_non_edges_as_written(edge_study):
    whole = links_of(edge_study(nx.gnm_random_graph(30, 150, seed=0).edges))
    split = splits.paper_split(whole, (0, 0), Options())
    train, test = split.training.paper_pairs, split.test()
    assert (len(train.pairs), train.linked.sum(), len(test.pairs), test.linked.sum()) == (240, 120, 60, 30)
    assert np.isin(test.pairs[test.linked], train.pairs[~train.linked]).any()
    assert not np.isin(test.pairs[~test.linked], np.union1d(whole.graph.edges, train.pairs)).any()
    assert np.array_equal(test.queries().graph.terms(test.pairs)["physical"] > 0, test.linked)


def test_on_a_random_graph_only_the_papers_leak_beats_chance(edge_study, metrics):
    graph = nx.gnm_random_graph(200, 4000, seed=0)
    study = edge_study(graph.edges, weight=np.random.default_rng(0).uniform(0.5, 1, 4000))
    options = SMALL | {"splits": 1}
    for model, scores in metrics(mdf.bench("links", study, models="all", options=options)).items():
        assert scores["auroc"] == pytest.approx(0.5, abs=0.05), model  # 3.5 standard errors
    leaky = mdf.bench("links", study, protocol="paper", models="network,lightgbm", options=options)
    assert metrics(leaky)["network"]["auroc"] > 0.99 and "Leak" in leaky.notes[0]
    assert metrics(leaky)["lightgbm"]["auroc"] == pytest.approx(0.5, abs=0.05)


def test_on_random_days_no_model_beats_chance(contact_study, metrics):
    random = np.random.default_rng(0)
    seen = [(f"p{a}", f"p{b}", random.uniform(0, 120)) for a, b in random.integers(60, size=(3000, 2))]
    for model, scores in metrics(mdf.bench("links", contact_study(seen), options=SMALL)).items():
        assert scores["auroc"] == pytest.approx(0.5, abs=0.04), model


def test_embeddings_find_communities_and_the_search_stays_on_the_grid(edge_study, metrics):
    study = edge_study(nx.planted_partition_graph(5, 16, 0.5, 0.01, seed=0).edges)
    options = {"splits": 1, "search": 2, "settings": "walks=10,walk_length=20,window=5,trees=30"}
    result = mdf.bench("links", study, models="deepwalk,node2vec,lightgbm", options=options)
    assert min(scores["auroc"] for scores in metrics(result).values()) > 0.8
    [chosen] = result.to_dict()["results"][1]["settings"]
    assert chosen["walks"] == 10 and chosen["dimensions"] in (32, 64, 128) and chosen["q"] in (1, 10, 50)


def test_labelled_pairs_give_the_non_edges(edge_study):
    listed = list(itertools.combinations(range(20), 2))[:150]
    labels = [int((a + b) % 3 == 0) for a, b in listed]
    tested = mdf.bench("links", edge_study(listed, label=labels), models="cn").predictions
    label_of = {frozenset(map(str, pair)): label for pair, label in zip(listed, labels, strict=True)}
    assert all(
        label_of[frozenset(row[:2])] == row[2] for row in tested["participant", "other", "linked"].rows()
    )


def test_layers_by_hand(contact_study):
    study = contact_study(
        [("a", "b", 1), ("c", "d", 2)],
        participants={"participant": ["a", "b", "c"], "group": ["x", "x", "y"]},
        friendships={
            "participant": ["a", "c", "b"],
            "other": ["c", "b", "a"],
            "friends": [None, True, False],
        },
        page_likes={"participant": ["a", "a", "b", "c"], "page": ["1", "2", "2", "3"]},
    )
    found = links_of(study).graph.layer_features(np.arange(4))  # ab, ac, bc, ad
    expected = {
        "same_group": [1, 0, 0, np.nan],
        "friends": [0, 1, 1, np.nan],
        "mutual_friends": [1, 0, 0, 0],
        "shared_pages": [0.5, 0, 0, np.nan],
    }
    np.testing.assert_equal(found, {name: np.array(values) for name, values in expected.items()})


def test_calls_stand_in_for_contacts_and_are_then_no_layer(make_study):
    times = [datetime(2024, 3, day, tzinfo=UTC) for day in (4, 5, 6)]
    study = make_study(
        calls={"participant": ["a", "a", "b"], "other": ["b", None, "c"], "time": times},
        sms={"participant": ["c"], "other": ["a"], "time": times[1:2]},
    )
    links = links_of(study)
    assert (links.layers.relation, links.layers.names, links.graph.edges.tolist()) == ("calls", [], [0, 1, 2])
    assert mdf.bench("links", study).sizes["test_days"] == 1


def test_a_graph_too_large_for_all_pairs_is_held_out_but_not_forecast(edge_study, contact_study, monkeypatch):
    study = edge_study(nx.connected_watts_strogatz_graph(2500, 6, 0.05, seed=0).edges)
    result = mdf.bench("links", study, models="lightgbm", options=SMALL | {"splits": 1})
    assert result.scores["value"].min() > 0.9 and "no path or time features" in result.notes[-1]
    with pytest.raises(MdfError, match="up to 2,000 participants"):
        mdf.train("links", study)
    monkeypatch.setattr(protocols, "MOST_PAIR_DAYS", 5)
    with pytest.raises(MdfError, match="test_days=1 or fewer"):
        mdf.bench("links", contact_study([("a", "bc"[day % 2], 24 * day) for day in range(5)]))


@pytest.mark.parametrize(
    ("graph", "arguments", "message"),
    [
        (nx.complete_graph(8), {}, "non-edges run out"),
        (nx.gnm_random_graph(10, 30, seed=0), {"protocol": "paper"}, "non-edges run out"),
        (nx.path_graph(20), {}, "can be hidden"),
        (nx.cycle_graph(9), {"protocol": "next-day"}, "have no times"),
        (nx.cycle_graph(9), {"options": {"links": "contacts"}}, "has no contacts"),
        (nx.cycle_graph(9), {"options": {"graph": "combined"}}, "needs one of the layers"),
        (nx.cycle_graph(9), {"options": {"leave_out": "friendship"}}, "Did you mean 'friendships'"),
        (nx.cycle_graph(9), {"options": {"settings": "epoch=3"}}, "Did you mean 'epochs'"),
        (nx.cycle_graph(9), {"options": {"settings": "leaves=1"}}, "leaves cannot be"),
        (nx.cycle_graph(9), {"options": {"settings": {"dropout_rate": 1}}}, "dropout_rate cannot be"),
        (nx.cycle_graph(9), {"options": {"settings": "epochs"}}, "epochs cannot be"),
        (nx.cycle_graph(9), {"options": {"alpha": 2}}, "alpha cannot be 2"),
    ],
)
def test_what_cannot_be_done_is_explained(edge_study, graph, arguments, message):
    with pytest.raises(MdfError, match=message):
        mdf.bench("links", edge_study(graph.edges), **arguments)


@pytest.mark.parametrize("people", [4, 40])  # a crowd is added by rows, and a small group by cells
def test_shared_moments_by_hand(people):
    # 0 meets 1 (logged twice) and 2; later, 2 meets 3.
    moment, lower, higher = np.array([[5, 5, 5, 6], [0, 0, 0, 2], [1, 2, 1, 3]])
    active, company = (matrix[:4, :4] for matrix in copresence(moment, lower, higher, people))
    assert 6 * active == pytest.approx(np.array([[2, 2, 2, 0], [2, 2, 2, 0], [2, 2, 5, 3], [0, 0, 3, 3]]))
    assert 2 * company == pytest.approx(np.array([[4, 0, 0, 0], [0, 1, 1, 0], [0, 1, 3, 0], [0, 0, 0, 2]]))


def test_each_day_sees_the_calls_and_apps_before_it(contact_study):
    monday, tuesday = (datetime(2024, 3, day, 9, tzinfo=UTC) for day in (4, 5))
    times = {"time": [monday, monday, tuesday]}
    study = contact_study(
        [("a", "b", 1)],
        calls={"participant": list("aba"), "other": ["b", None, "b"]} | times,
        app_events={"participant": list("abb"), "app": ["mail", "maps", "mail"]} | times,
    )
    links = links_of(study)
    terms = [links.layers.affinity(links.graph.edges, links.graph.days[0] + later).row(0) for later in (2, 1)]
    assert terms == [(2 / 3, 1 / 2), (1 / 2, 0)]


class Recorder:
    """A model that has only `fit` and `predict`, and notes all that public names lead to."""

    def __init__(self, seen):
        self.seen = seen

    def fit(self, training):
        inner, validation = training.validation()
        for batch in (*training.batches(), *inner.batches(), validation):
            self.seen.append(batch.pairs[batch.linked])
            self.predict(batch.queries())
        return self

    def predict(self, queries):
        graph = queries.graph
        for records in (graph.amounts, graph.meetings, graph.ticks(graph.days)):
            self.seen.append(records.pair if records.pair.base is None else records.pair.base)
        self.seen += [graph.edges, queries.pairs[graph.terms(queries.pairs)["physical"].to_numpy() > 0]]
        return [0.5] * len(queries)


@pytest.mark.parametrize("protocol", ["next-day", "holdout"])
def test_a_strangers_model_is_scored_and_is_shown_no_test_link(contact_study, teams, protocol):
    study, seen = contact_study(teams), []
    experiment = protocols.prepare(study, protocol, 0, BenchOptions(splits=1, test_days=1))
    evaluation = experiment.evaluate(lambda: Recorder(seen), 0)
    assert evaluation.estimate.metrics["auroc"] == 0.5 and not evaluation.details
    answers = evaluation.predictions.filter("linked")
    if protocol == "next-day":
        answers = answers.filter(~pl.col("met_before"))
    shown = links_of(study).named(np.concatenate(seen))
    assert answers.height and shown.height
    assert answers.join(shown, on=["participant", "other"]).is_empty()


def test_answers_of_the_wrong_shape_are_refused(contact_study, teams):
    class TwoColumns(Recorder):
        def predict(self, queries):
            return np.zeros((len(queries), 2))

    with pytest.raises(MdfError, match="one score for each of the 276 pairs"):
        protocols.prepare(contact_study(teams), None, 0, BenchOptions()).evaluate(lambda: TwoColumns([]), 0)

import json

import networkx as nx
import polars as pl
import pytest

import mdf


def weights(graph):
    return {"".join(sorted((a, b))): weight for a, b, weight in graph.edges(data="weight")}


def test_the_physical_graph_has_everyone_with_their_group(make_study, layers):
    graph = mdf.graph(make_study(**layers), kind="physical")
    assert weights(graph) == {"ab": 0.4, "ac": 0.1}
    assert dict(graph.nodes(data="group")) == {"a": "x", "b": "x", "c": "y", "d": None}


def test_alpha_runs_from_affinity_to_the_physical_graph(make_study, layers):
    study = make_study(**layers)
    assert weights(mdf.graph(study, alpha=1)) == {"ab": 0.4, "ac": 0.1}
    assert weights(mdf.graph(study, alpha=0)) == pytest.approx(
        {"ab": 0.5, "ac": 0.125, "bc": 0.25, "bd": 0.5}
    )
    assert mdf.graph(study, "combined").edges["b", "d"] == {
        "weight": 0.25,
        "physical": 0,
        "interactions": 0,
        "friendship": 1,
    }


def test_graphml_holds_the_whole_graph_and_odd_names_stay_text(make_study, layers, tmp_path):
    layers["participants"]["group"][0] = '<b>R&D "é"'
    graph = mdf.graph(make_study(**layers), "combined", start="2024-03-01", out=tmp_path / "g.GraphML")
    read = nx.read_graphml(tmp_path / "g.GraphML")
    assert (dict(read.nodes(data=True)), read.adj) == (dict(graph.nodes(data=True)), graph.adj)
    assert read.graph.items() >= graph.graph.items()


def test_the_command_writes_each_pair_once_and_reports_missing_layers(make_study, layers, cli, tmp_path):
    study, out = make_study(**{t: rows for t, rows in layers.items() if t != "calls"}), tmp_path / "g.csv"
    assert cli("graph", study.path, "--out", out).code == 0
    assert out.read_text() == "participant,other,weight\na,b,0.4\na,c,0.1\n"
    assert "lack of data: calls." in cli("graph", study.path, "--kind", "combined", "--out", out).out
    assert pl.read_csv(out)["weight"][0] == pytest.approx(0.5 * 0.4 + 0.5 * (0.6 + 1 + 0.4) / 3)
    facts = json.loads(cli("graph", study.path, "--alpha", 0.2, "--out", out, "--json").out)
    assert (facts["kind"], facts["missing"], facts["nodes"], facts["edges"]) == ("combined", ["calls"], 4, 4)


def test_a_window_is_in_local_time_and_may_be_empty(make_study, events):
    study = make_study("Asia/Tokyo", contacts=events("other", {"a": "bc"}))  # at 18:00 and 18:01 there
    assert weights(mdf.graph(study, end="2024-03-04 18:01")) == {"ab": 1}
    assert weights(mdf.graph(study, start="2024-03-04 18:01")) == {"ac": 1}
    empty = mdf.graph(study, start="2024-03-05")
    assert (list(empty), weights(empty), empty.graph["missing"]) == (list("abc"), {}, "physical")


def test_a_study_of_calls_and_friendships_has_a_combined_graph(make_study, layers):
    study = make_study(calls=layers["calls"], friendships=layers["friendships"])
    graph = mdf.graph(study)
    assert weights(graph) == {"ab": (0 + 1) / 2, "ac": (0.5 + 0) / 2, "bd": 1}
    assert graph.graph["missing"] == "physical interactions preferences"
    with pytest.raises(mdf.MdfError, match='kind="combined"'):
        mdf.graph(study, "physical")


def test_ready_made_edges_keep_their_weights(make_study):
    edges = pl.DataFrame(
        {"participant": list("abacd"), "other": list("bacdd"), "weight": [6, 10, None, 3, 1]}
    ).with_columns(label=pl.Series([1, None, 1, 0, 1]))
    for source in (make_study(edges=edges), edges, edges.to_pandas()):
        graph = mdf.graph(source)
        assert (list(graph), weights(graph)) == (list("abcd"), {"ab": 8, "ac": 1})
    study = make_study(edges=edges, friendships={"participant": ["a"], "other": ["c"]})
    assert mdf.graph(study, "combined").edges["a", "c"]["weight"] == 0.5 * 1 / 8 + 0.5 * 1
    with pytest.raises(mdf.MdfError, match="with no times"):
        mdf.graph(study, end="2024-01-01")


def test_a_frame_of_sightings_needs_no_study(events, tmp_path):
    sightings = pl.DataFrame(events("other", {"=a": "bbc", "b": ["=a"]}))
    assert weights(mdf.graph(sightings.to_pandas(), out=tmp_path / "g.csv")) == {"=ab": 3 / 4, "=ac": 1 / 3}
    assert "\n'=a,b," in (tmp_path / "g.csv").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--kind", "social"], "combined, physical"),
        (["--alpha", "1.5"], "from 0 to 1"),
        (["--alpha", "nan"], "from 0 to 1"),
        (["--kind", "physical", "--alpha", "0.3"], "--kind combined"),
        (["--start", "04/03/2024"], "like 2024-03-31"),
        (["--start", "2024-03-04", "--end", "2024-03-04"], "the next day"),
        (["--top-apps", "0"], "1 or more"),
        (["--out", "graph.png"], "ends in .graphml"),
    ],
)
def test_mistakes_are_explained_and_write_nothing(make_study, events, cli, tmp_path, options, message):
    study = make_study(contacts=events("other", {"a": "b"}))
    result = cli("graph", study.path, "--out", tmp_path / "g.csv", *options)
    assert (result.code, message in result.err, list(tmp_path.iterdir())) == (1, True, [])


def test_what_cannot_give_a_sound_file_is_refused(make_study, events, tmp_path):
    with pytest.raises(mdf.MdfError, match="nothing that links two participants"):
        mdf.graph(make_study(bluetooth_scans=events("address", {"a": "xy"})))
    study = make_study(contacts=events("other", {"a": ["b\x01"]}))
    with pytest.raises(mdf.MdfError, match="control character"):
        mdf.graph(study, out=tmp_path / "g.graphml")
    with pytest.raises(mdf.MdfError, match="inside the study"):
        mdf.graph(study, out=study.path / "g.graphml")


def test_the_high_school_has_its_published_size(data, tmp_path):
    contacts = data / "sociopatterns/HighSchool2013_proximity_net.csv.gz"
    mdf.ingest(contacts, tmp_path / "study", format="sociopatterns")
    graph = mdf.graph(tmp_path / "study")
    assert (len(graph), graph.number_of_edges()) == (327, 5818)  # Mastrandrea et al., 2015
    assert len(set(dict(graph.nodes(data="group")).values())) == 9

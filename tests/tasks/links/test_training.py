import zipfile
from datetime import date

import networkx as nx
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mdf
from mdf._utils.errors import MdfError

SMALL = {"settings": "trees=30,walks=3,walk_length=15,epochs=2"}


@pytest.mark.parametrize("name", ["lightgbm", "rai", "node2vec", "network"])
def test_a_model_survives_its_file_and_holds_no_code_of_anyone(contact_study, teams, tmp_path, name):
    study = contact_study(teams)
    trained = mdf.train("links", study, tmp_path / "model", model=name, options=SMALL)
    assert_frame_equal(mdf.predict(tmp_path / "model", study).rows, mdf.predict(trained, study).rows)
    with zipfile.ZipFile(tmp_path / "model") as archive:
        assert set(archive.namelist()) <= {"model.json", "settings.json", "trees.txt", "network.keras"}
        assert b"p01" not in archive.read("model.json") + archive.read("settings.json")


def test_the_commands_rank_every_pair_for_the_coming_day(cli, contact_study, teams, tmp_path):
    study, model, out = contact_study(teams).path, tmp_path / "model", tmp_path / "pairs.csv"
    assert cli("train", "links", study, "--out", model).code == 0
    assert cli("predict", model, study, "--out", out).code == 0
    rows = pl.read_csv(out, try_parse_dates=True)
    assert rows.columns == ["day", "participant", "other", "met_before", "score", "rank"]
    assert rows.height == 276 and rows["day"].unique().to_list() == [date(2024, 3, 9)]
    assert rows["score"].is_sorted(descending=True) and rows["rank"][0] == 1
    assert all(int(a[1:]) % 4 == int(b[1:]) % 4 for a, b in rows["participant", "other"].head(20).rows())
    new = mdf.predict(model, study, options={"new_only": True, "top": 5}).rows
    assert new["score"].to_list() == pytest.approx(
        rows.filter(~pl.col("met_before"))["score"].head(5).to_list()
    )


def test_a_model_of_the_earlier_days_gives_the_benchmarks_predictions(contact_study, teams):
    whole = contact_study(teams)
    model = mdf.train("links", contact_study([row for row in teams if row[2] < 96]), options=SMALL)
    ranked = mdf.predict(model, whole, options={"day": "2024-03-08"}).rows.sort("other", "participant")
    tested = mdf.bench("links", whole, models="lightgbm", options=SMALL | {"test_days": 1}).predictions
    assert ranked["score"].to_list() == pytest.approx(tested["score"].to_list())
    for day, message in {"08/03/2024": "Cannot read the day", "2024-03-04": "no contacts before"}.items():
        with pytest.raises(MdfError, match=message):
            mdf.predict(model, whole, options={"day": day})


def test_a_missing_layer_is_reported(contact_study, teams):
    groups = {"participant": [f"p{n:02}" for n in range(24)], "group": list("abcd" * 6)}
    model = mdf.train("links", contact_study(teams, participants=groups), options=SMALL)
    assert "lacks: groups" in mdf.predict(model, contact_study(teams)).notes[-1]


def test_with_no_times_the_missing_links_are_ranked(edge_study):
    graph = nx.ring_of_cliques(6, 7)
    graph.remove_edge(2, 3)
    study = edge_study(graph.edges)
    rows = mdf.predict(mdf.train("links", study), study).rows
    assert rows.height == 42 * 41 // 2 - len(graph.edges)
    assert rows.row(0)[:2] == ("2", "3")

import polars as pl
import pytest

import mdf
from mdf.schema.online import is_outsider

NOON = "2018-03-14T12:00:00Z"


@pytest.fixture
def study(tmp_path):
    return tmp_path / "study"


@pytest.fixture
def load(tmp_path, study):
    def run(table, text, **options):
        (tmp_path / "in.csv").write_text(text.replace("NOON", NOON))
        summary = mdf.import_table(table, tmp_path / "in.csv", study, **options)
        return summary, mdf.open(study).table(table).collect()

    return run


@pytest.fixture
def enrol(tmp_path, study, write_upload):
    def run(roster):
        (tmp_path / "roster.csv").write_text("device,participant,account\n" + roster)
        upload = write_upload({"battery.csv": "1522141200000\t0.5\t0\n"})
        mdf.ingest(upload, study, roster=tmp_path / "roster.csv")

    return run


def test_other_is_a_code_an_account_or_an_outsider(load, enrol, study, decoded):
    enrol("phone,a,ann.lee\ntablet,b,bob.ray\nwatch,c,\n")
    summary, rows = load(
        "friendships", "participant,other\na,c\na,Bob.Ray\nann.lee,eve.fox\na,ann.lee\na,NA\n"
    )
    assert rows["other"][:2].to_list() == ["c", "b"]
    assert rows.select("participant", is_outsider(pl.col("other"))).rows() == [
        *(("a", False), ("a", False), ("a", True))
    ]
    assert set(summary.losses["reason"]) == {"the other party is the participant", "no other"}
    _, reactions = load("reactions", "participant,time,other,post,kind\na,NOON,eve.fox,0,Like\n")
    _, posts = load("posts", "participant,time,post,kind\nb,NOON,0,Photo\nb,NOON,secret-post,my diary\n")
    _, pages = load("page_likes", "participant,page,category\na,secret-page,Music\nb,secret-page,Music\n")
    assert reactions.select("other", "post", "kind").row(0) == (
        rows["other"][2],
        posts["post"][0],
        "reaction",
    )
    assert posts["post"].null_count() == 0 and posts["kind"].to_list() == ["photo", None]
    assert pages["page"].n_unique() == 1
    assert mdf.open(study).participants == ["a", "b"]
    assert not any(text in decoded(study) for text in ("ann.lee", "bob.ray", "eve.fox", "secret", "diary"))


def test_the_order_of_imports_does_not_matter(load, enrol, study):
    text = "participant,other\na,b\na,cat.doe\na,c\n"
    load("friendships", text)
    _, rows = load("friendships", "other\na\n", participant="b")
    assert rows.filter(~is_outsider(pl.col("other"))).select("participant", "other").rows() == [
        *(("a", "b"), ("b", "a"))
    ]
    enrol("phone,c,cat.doe\n")
    summary, rows = load("friendships", text)
    assert summary.kept == 0
    assert rows.select("participant", "other").rows() == [("a", "b"), ("a", "c"), ("b", "a")]


def test_an_account_of_two_people_is_neither(load, enrol):
    enrol("phone,a,\ntablet,b,family\nwatch,c,family\n")
    assert load("friendships", "participant,other\na,family\n")[1]["other"][0].startswith("outsider-")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("participant,other,friends\na,b,1\na,c,0\na,d,maybe\n", "neither true nor false"),
        ("participant,other\na,1.00E+14\n", "rounds long numbers"),
    ],
)
def test_friendships_that_would_be_misread_are_refused(load, text, message):
    with pytest.raises(mdf.MdfError, match=message):
        load("friendships", text)


def test_edges_keep_both_ends_and_an_unreadable_label_is_no_edge(load):
    text = "Source,Target,w,link\n0,1,2.5,1\n0,2,,False\n1,1,1,1\n1,2,1,7\n"
    summary, rows = load("edges", text, columns={"weight": "w", "label": "link"})
    assert rows.rows() == [("0", "1", 2.5, 1), ("0", "2", None, 0)]
    assert summary.set_aside == 2

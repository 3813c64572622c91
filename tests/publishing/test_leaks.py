import json

import polars as pl
import pytest

import mdf
from mdf.publishing.building import masking
from mdf.publishing.leaks.identifiers import look_like_identifiers
from mdf.study.storage.journal import NotWritableError

T = 1521889207000  # 24 March 2018


def released(study, table, folder, **policy):
    return mdf.open(mdf.release(study, folder / "public", policy=policy).path).table(table).collect()


def test_a_pattern_keeps_no_code_or_pseudonym(tmp_path, decoded):
    survey = pl.DataFrame({"participant": ["annalisa"], "diary": "calm", "mail": "a@example.org"})
    mdf.import_table("survey", survey, tmp_path / "study", privacy={"diary": "private", "mail": "identifier"})
    pseudonym = mdf.open(tmp_path / "study").table("survey").collect()["mail"][0]
    assert released(tmp_path / "study", "survey", tmp_path, keep_columns=["survey.*"])["diary"][0] == "calm"
    assert not any(secret in decoded(tmp_path / "public") for secret in ("annalisa", pseudonym))


def test_true_dates_among_the_measures_stay_out_and_fail_the_audit(tmp_path):
    texts = {"iso": "2018-03-24", "dmy": "24/03/2018", "words": "exam on March 24th", "plain": "3 markets"}
    numbers = {"epoch": T // 1000, "compact": 20180324, "steps": 9000}
    survey = pl.DataFrame({"participant": ["a"], "time": T} | texts | numbers)
    mdf.import_table("survey", survey, tmp_path / "study", privacy={"*": "measure"})
    rows = released(tmp_path / "study", "survey", tmp_path).drop("participant", "time")
    assert rows.to_dicts() == [{"iso": None, "dmy": None, "words": None, "plain": "3 markets", "steps": 9000}]
    audit = mdf.audit(tmp_path / "public")
    assert audit.passed and "no time zone" in " ".join(audit.risks)
    assert "local clock" not in (tmp_path / "public" / "DATASHEET.md").read_text()

    file = next((tmp_path / "public").glob("survey/*/*.parquet"))
    pl.read_parquet(file).with_columns(iso=pl.lit(texts["iso"])).write_parquet(file)
    assert [(f.where, f.kind) for f in mdf.audit(tmp_path / "public").findings] == [
        ("survey.iso", "true date")
    ]


def test_rows_of_one_instant_do_not_keep_the_order_of_the_old_codes(make_study, tmp_path):
    study = make_study(contacts={"participant": "a", "time": T, "other": list("bcdefghijklm")})
    assert released(study, "contacts", tmp_path)["other"].is_sorted()


def test_time_zones_can_be_dropped(make_study, tmp_path):
    zones = {"participant": ["a"], "start": T, "zone": "Asia/Tokyo"}
    study = make_study(timezones=zones, battery={"participant": ["a"], "time": T, "level": 0.5})
    assert released(study, "timezones", tmp_path, shift_times=False, drop_tables=["timezones"]).is_empty()


def test_nothing_comes_in_during_a_release(make_study, tmp_path, monkeypatch):
    study = make_study(battery={"participant": ["a"], "time": T, "level": 0.5})
    apply = masking.Masking.apply

    def meanwhile(*arguments):
        with pytest.raises(NotWritableError):
            mdf.withdraw(study.path, "a")
        return apply(*arguments)

    monkeypatch.setattr("mdf.study.storage.journal.LOCK_WAIT_SECONDS", 0)
    monkeypatch.setattr(masking.Masking, "apply", meanwhile)
    assert released(study, "battery", tmp_path).height == 1
    assert list(json.loads((study.path / "manifest.json").read_text())["releases"].values()) == [["a"]]


def test_a_pseudonym_of_the_letters_a_to_f_is_no_address():
    texts = pl.Series(["abcdefabcdef", "abcdef012345"])
    assert look_like_identifiers(texts, dates=True).to_list() == ["abcdef012345"]


def test_sharing_an_app_is_no_tie(make_study):
    events = {"participant": list("abc"), "time": T, "app": "com.whatsapp"}
    calls = {"participant": ["a", "b"], "time": T, "other": ["b", "c"]}
    assert "graph" not in mdf.audit(make_study(app_events=events)).uniqueness
    assert mdf.audit(make_study(app_events=events, calls=calls)).uniqueness["graph"]["degree"] == 1 / 3


def test_rare_apps_that_are_given_by_number_are_hidden_too(tmp_path):
    uses = pl.DataFrame({"participant": list("abca"), "app": [7, 7, 7, 8]})
    mdf.import_table("uses", uses, tmp_path / "study", privacy={"app": "app"})
    assert sorted(released(tmp_path / "study", "uses", tmp_path)["app"]) == [*"777", "category:unknown"]


def test_a_release_holds_no_trace_of_sources_and_no_row_that_is_held_back(tmp_path):
    times = [T + minute * 60_000 for minute in range(200)]
    rollover = T - 1024 * 7 * 86_400_000
    battery = pl.DataFrame({"participant": "a", "time": [rollover, *times], "level": 0.5})
    mdf.import_table("battery", battery, tmp_path / "study")
    kept = mdf.open(tmp_path / "study").table("battery").collect().height
    assert mdf.audit(tmp_path / "study").passed
    assert released(tmp_path / "study", "battery", tmp_path).height == kept
    files = list((tmp_path / "public").rglob("*.parquet"))
    assert sum(pl.read_parquet(file).height for file in files) == kept
    assert not [name for file in files for name in pl.read_parquet_schema(file) if name.startswith("_")]

    pl.read_parquet(files[0]).with_columns(_source=1).write_parquet(files[0])
    assert [finding.where for finding in mdf.audit(tmp_path / "public").findings] == ["battery._source"]

import shutil

import polars as pl
import pytest

import mdf

T = 1522137600000
MACS = {"ann": "00:00:5e:00:53:01", "bea": "00:00:5e:00:53:02", "cyd": "00:00:5e:00:53:03"}
NUMBERS = {"ann": "+393330000001", "bea": "+393330000002", "cyd": "+393330000003"}


@pytest.fixture
def build(write_upload, tmp_path, monkeypatch):
    """Load a study of these people, who all saw, called and befriended each other."""
    monkeypatch.setenv("MDF_KEY", str(tmp_path / "shared.key"))

    def load(name, people):
        uploads = tmp_path / f"{name}-uploads"
        shutil.rmtree(uploads, ignore_errors=True)
        for me in people:
            others = [other for other in people if other != me]
            item = "phone,{},512,-60".format
            only_bea = item(MACS["bea"]) if "bea" in others else ""
            logs = {
                "hardware_info.csv": f"{T}\tid-{me}\t\t\t{MACS[me]}\tacme\tA1\t\t{NUMBERS[me]}\n",
                "bt_scan.csv": f"{T}\t"
                + "\t".join(item(MACS[o]) for o in others)
                + f"\n{T + 60000}\t{only_bea}\n",
                "calls.csv": "".join(f"{T + int(NUMBERS[o][-1])}\ttrue\t{NUMBERS[o]}\tx\n" for o in others),
                "running_apps.csv": f"{T}\tcom.example\n",
                "location.csv": "".join(f"{T + n * 300000}\t43.7\t10.4\t0\t9\t0\t0\t0\n" for n in range(12)),
            }
            write_upload(logs, f"phone{me[0]}")
        (tmp_path / "uploads").rename(uploads)
        (roster := tmp_path / "roster.csv").write_text(
            "device,participant,account\n" + "".join(f"phone{me[0]},{me},fb.{me[::-1]}\n" for me in people)
        )
        mdf.ingest(uploads, tmp_path / name, roster=roster, timezone="Europe/Rome")
        pairs = pl.DataFrame(
            [(a, b) for a in people for b in people if a != b], ["participant", "other"], orient="row"
        )
        mdf.import_table("friendships", pairs, tmp_path / name)
        mdf.import_table("edges", pairs, tmp_path / name)
        by_account = pairs.with_columns(
            other="fb." + pl.col("other").str.reverse(), time=T, kind=pl.lit("comment")
        )
        mdf.import_table("reactions", by_account, tmp_path / name)
        mdf.find_places(tmp_path / name)
        return tmp_path / name

    return load


def test_the_study_equals_one_that_never_held_them_and_stays_so(build, contents, decoded):
    study, without = build("study", ["ann", "bea", "cyd"]), build("without", ["ann", "cyd"])
    address = mdf.open(study).table("hardware", ["bea"]).collect()["bluetooth_address"][0]
    result = mdf.withdraw(study, "bea")
    assert result.others_rows == {
        **dict.fromkeys(["bluetooth_scans", "contacts"], 4),
        **dict.fromkeys(["calls", "edges", "friendships", "reactions"], 2),
    }
    assert [path.rpartition("/")[2] for path in result.uploads] == ["phoneb_1522141200.zip"]
    assert mdf.info(study)["out_of_date"] == []
    for _ in range(2):
        assert contents(study) == contents(without)
        assert [trace for trace in ('"bea"', "/bea/", "phoneb_", address) if trace in decoded(study)] == []
        build("study", ["ann", "bea", "cyd"])


def test_later_sightings_are_kept_out_too(build, write_upload, tmp_path):
    study = build("study", ["ann", "bea"])
    mdf.withdraw(study, "bea")
    logs = {
        "bt_scan.csv": f"{T + 120000}\tx,{MACS['bea']},512,-60\n",
        "calls.csv": f"{T + 9}\ttrue\t3330000002\tx\n",
    }
    summary = mdf.ingest(write_upload(logs, "phonea", 1522150000), study)
    assert summary.losses["reason"].to_list() == ["concerns a withdrawn participant"]
    assert mdf.open(study).table("bluetooth_scans").collect()["address"].to_list() == [None] * 3
    assert "withdrew" in str(mdf.ingest(write_upload(logs, "phoneb", 1522150000), study))


def test_it_asks_first_and_names_what_still_holds_the_data(build, cli, contents, tmp_path, monkeypatch):
    study = build("study", ["ann", "bea", "cyd"])
    mdf.release(study, tmp_path / "public")
    before = contents(study)
    monkeypatch.setattr("typer.confirm", lambda *_, **__: False)
    declined = cli("withdraw", study, "bea")
    assert declined.code == 1 and "location: 12" in declined.out and str(tmp_path / "public") in declined.out
    assert contents(study) == before
    assert cli("withdraw", study, "bea", "--yes").code == 0
    assert mdf.open(study).participants == ["ann", "cyd"]
    assert "Did you mean 'ann'" in cli("withdraw", study, "anne", "--yes").err


@pytest.mark.parametrize("renames", [0, 4])
def test_a_kill_leaves_all_or_nothing(renames, build, contents, killed):
    study, without = build("study", ["ann", "bea", "cyd"]), build("without", ["ann", "cyd"])
    before = contents(study)
    assert killed("mdf.withdraw(study, 'bea')", study, renames)
    assert contents(study) == (contents(without) if renames else before)
    mdf.withdraw(study, "bea")
    assert contents(study) == contents(without)
    assert not list(study.glob("*/bea"))


def test_someone_who_is_only_the_other_end_of_a_tie_can_withdraw(make_study):
    study = make_study(edges={"participant": ["ann", "ann"], "other": ["bea", "cyd"]})
    mdf.withdraw(study, "bea")
    assert study.table("edges").collect()["other"].to_list() == ["cyd"]


def test_a_file_named_after_them_leaves_no_trace(tmp_path, decoded):
    for name in ("annalisa", "bea"):
        (file := tmp_path / f"battery_{name.title()}.csv").write_text(f"time,level\n{T},0.5\n")
        mdf.import_table("battery", file, tmp_path / "study", participant=name)
    assert mdf.withdraw(tmp_path / "study", "annalisa").imported == [str(tmp_path / "battery_Annalisa.csv")]
    assert "annalisa" not in decoded(tmp_path / "study") and "battery_bea" in decoded(tmp_path / "study")

    (file := tmp_path / "annalisa and bea.csv").write_text(f"participant,time,level\nbea,{T + 1},0.4\n")
    assert mdf.import_table("battery", file, tmp_path / "study").kept == 1
    assert "annalisa" not in decoded(tmp_path / "study")


def test_an_address_learnt_after_the_withdrawal_is_erased_too(write_upload, tmp_path):
    write_upload({"bt_scan.csv": f"{T}\tx,{MACS['bea']},512,-60\n"}, "phonea")
    roster, study = tmp_path / "roster.csv", tmp_path / "study"
    listing = "device,participant,bluetooth_address\nphonea,ann,\nphoneb,bea,{}\n".format
    roster.write_text(listing(""))
    mdf.ingest(tmp_path / "uploads", study, roster=roster)
    mdf.withdraw(study, "bea")
    roster.write_text(listing(MACS["bea"]))
    mdf.ingest(tmp_path / "uploads", study, roster=roster)
    assert mdf.open(study).table("bluetooth_scans").collect()["address"].to_list() == [None]


@pytest.mark.parametrize(("leaver", "seen"), [("ann", ["bea"]), ("bea", ["ann"])])
def test_a_phone_that_changed_hands_keeps_only_its_other_owners_sightings(
    leaver, seen, write_upload, tmp_path
):
    days = (T, T + 86_400_000)
    write_upload(
        {"hardware_info.csv": "".join(f"{t}\tid\t\t\t{MACS['ann']}\ta\tb\t\t\n" for t in days)}, "used"
    )
    write_upload({"bt_scan.csv": "".join(f"{t + 5}\tx,{MACS['ann']},512,-60\n" for t in days)}, "phonec")
    (roster := tmp_path / "roster.csv").write_text(
        "device,participant,start,end\nused,ann,,2018-03-27\nused,bea,2018-03-28,\nphonec,cyd,,\n"
    )
    mdf.ingest(tmp_path / "uploads", tmp_path / "study", roster=roster, timezone="UTC")
    mdf.withdraw(tmp_path / "study", leaver)
    assert mdf.open(tmp_path / "study").table("contacts").collect()["other"].to_list() == seen

import json
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import mdf
from mdf.publishing.leaks.identifiers import look_like_identifiers

TIMES = [datetime(2024, 2, 12, 10, tzinfo=UTC) + timedelta(days=day) for day in range(40)] * 3
PEOPLE = np.repeat(["ann", "bob", "cem"], 40).tolist()
RANDOM = np.random.default_rng(0)


def spelled(pattern, kind=int):
    return [kind(time.strftime(pattern)) for time in TIMES]


def days_since(*origin):
    return [(time.date() - date(*origin)).days for time in TIMES]


SERIALS = days_since(1899, 12, 30)
DATES = {
    "serial": SERIALS,
    "x1": [day + 0.42 for day in SERIALS],
    "x2": days_since(1904, 1, 1),
    "x3": days_since(1970, 1, 1),
    "x4": days_since(1960, 1, 1),
    "x5": [time.timestamp() * 1e6 for time in TIMES],
    "x6": spelled("%Y%m%d"),
    "x7": spelled("%d%m%Y"),
    "x8": spelled("%G%V"),
    "x9": spelled("%j"),
    "x10": spelled("%V"),
    "x11": spelled("%B", str),
    "x12": [*map(str, SERIALS[:-1]), "none"],
    "x13": [0, *SERIALS[1:]],
    "x14": spelled("Week %V", str),
    "month": spelled("%m"),
    "day": spelled("%d"),
    "year": spelled("%Y"),
    "enrolled": [45330] * 120,
    "dob": np.repeat([33000, 35500, 36012], 40),
}
ONLY_BESIDE_TRUE_TIMES = {
    "y1": spelled("%m"),
    "y2": spelled("%d"),
    "y3": spelled("%y%m%d"),
    "y4": [f"{time.day}/{time.month}" for time in TIMES],
    "y5": [day + int(RANDOM.integers(60)) for day in SERIALS],
}
HONEST = {
    "steps": RANDOM.integers(45300, 45400, 120),
    "walked": RANDOM.integers(44000, 46000, 120),
    "calories": RANDOM.integers(2020, 2030, 120),
    "mood": RANDOM.integers(1, 6, 120),
    "speaker_on": [1] * 120,
    "screen_on": RANDOM.integers(17000, 22000, 120),
    "stress": [3] * 120,
    "week": [1 + day // 7 for day in range(40)] * 3,
    "study_day": [*range(1, 41)] * 3,
    "hours_per_week": [10] * 120,
    "age": np.repeat([24, 31, 45], 40),
    "agrees": ["Strongly agree", "Neither agree nor disagree", *["Agree"] * 118],
    "wohl": ["gut", "sehr schlecht"] * 59 + ["sehr gut", "schlecht"],
}


def survey(folder, columns):
    rows = pl.DataFrame({"participant": PEOPLE, "time": TIMES} | columns)
    types = {name: "string" for name, dtype in rows.schema.items() if dtype == pl.String and name in columns}
    mdf.import_table(
        "ema", rows, folder / "study", privacy={"*": "measure"}, types=types, timezone="Asia/Tokyo"
    )
    return folder / "study"


def plant(release, columns):
    for number, file in enumerate(sorted(release.glob("ema/*"))):
        parts = sorted(file.glob("*.parquet"))
        rows = pl.read_parquet(parts).hstack(pl.DataFrame(columns).slice(40 * number, 40))
        for part in parts:
            rows.join(pl.read_parquet(part), on="time", how="semi").write_parquet(part)


def test_dates_in_any_spelling_are_left_out_and_named_and_honest_measures_stay(tmp_path):
    dated = DATES | ONLY_BESIDE_TRUE_TIMES
    made = mdf.release(survey(tmp_path, dated | HONEST), tmp_path / "public")
    rows = mdf.open(made.path).table("ema").collect().drop("participant", "time")
    assert {name: sorted(rows[name]) for name in rows.columns} == {n: sorted(v) for n, v in HONEST.items()}
    sheet = (made.path / "DATASHEET.md").read_text()
    assert all(f"ema.{name}" in str(made) and f"`ema.{name}`" in sheet for name in dated)
    assert mdf.audit(made.path).passed


def test_the_audit_finds_them_beside_shifted_times(tmp_path):
    made = mdf.release(survey(tmp_path, HONEST), tmp_path / "public")
    plant(made.path, DATES | {"note": ["fine"] * 119 + ["argued with Karen"]})
    found = {finding.where: finding.kind for finding in mdf.audit(made.path).findings}
    assert found.keys() == {f"ema.{name}" for name in [*DATES, "note"]}
    assert found["ema.note"] == "rare free text" and found["ema.x10"] == "true date"


def test_a_table_with_no_times_holds_no_dates_either(tmp_path):
    people = {
        "participant": ["ann", "bob"],
        "x": [45335, 45337],
        "start_week": [7, 8],
        "income": [45335, 45400],
    }
    study = survey(tmp_path, {"mood": [3] * 120})
    mdf.import_table("intake", pl.DataFrame(people), study, privacy={"*": "measure"})
    assert mdf.open(mdf.release(study, tmp_path / "public").path).schema("intake").names[1:] == ["income"]


def test_small_numbers_are_no_dates_in_a_study_close_to_an_origin(tmp_path):
    times = [time.replace(year=2004) - timedelta(days=800) for time in TIMES]  # Apple counts from 2001
    elapsed = [(time - times[0]).total_seconds() for time in times]
    made = mdf.release(
        survey(tmp_path, {"time": times, "elapsed": elapsed, "mood": [1] * 120}), tmp_path / "out"
    )
    assert not any(name.startswith("ema.") for name in made.left_out) and mdf.audit(made.path).passed


def test_an_answer_that_a_spreadsheet_made_a_date_is_null(tmp_path):
    made = mdf.release(survey(tmp_path, {"drinks": [2] * 119 + [45355]}), tmp_path / "public")
    assert made.emptied == {"ema.drinks": 1}
    assert mdf.open(made.path).table("ema").collect()["drinks"].max() == 2


def test_rare_free_text_stays_out_unless_the_policy_keeps_it(tmp_path, decoded):
    notes = ["Karen's flat"] * 40 + ["my divorce"] + ["Not at all"] * 79
    study = survey(tmp_path, {"note": notes, "company": ["with Bob", "colleagues"] * 60})
    made = mdf.release(study, tmp_path / "public")
    assert made.emptied == {"ema.note": 41, "ema.company": 60} and "ema.note 41" in str(made)
    assert not any(word in decoded(made.path) for word in ("karen", "divorce", "with bob"))
    kept = mdf.release(study, tmp_path / "kept", policy={"keep_columns": ["ema.note"]})
    assert "divorce" in decoded(kept.path) and mdf.audit(kept.path).passed


def test_every_column_that_is_left_out_is_named_unless_its_name_is_a_date(tmp_path, decoded):
    rows = pl.DataFrame({"participant": ["a"], "diary": "x", "town": "y", "mood": 1, "steps 2024-03-04": 9})
    mdf.import_table(
        "ema", rows, tmp_path / "study", privacy={"*": "measure", "diary": "private", "town": "location"}
    )
    mdf.import_table(
        "wave_march_2024", rows.select("participant", "mood"), tmp_path / "study", privacy={"*": "measure"}
    )
    made = mdf.release(tmp_path / "study", tmp_path / "public")
    assert {"ema.diary", "ema.town", "ema.steps_2024_03_04", "wave_march_2024"} <= set(made.left_out)
    account = json.loads((made.path / "manifest.json").read_text())["release"]["left_out"]
    assert account["class private"] == ["ema.diary"] and account["class location"] == ["ema.town"]
    assert "2024_03" not in decoded(made.path) and "march" not in decoded(made.path)


def test_shapes():
    telling = [
        *("a4:b:5:7c:0:1e", "joined 0:1:2:3:4:5 today", "ap=A4-B-5-7C-0-1E;", "bssid_a4.b.5.7c.0.1e"),
        *("a4 b 5 7c 0 1e", "seen a40b057c001e twice", "40b057c001e"),
        *("2024-W10", "2024W10", "week 10, 2024", "KW10/2024", "2024-03", "03/2024", "2024Q1", "Mar-24"),
        *("March 2024", "04MAR2024", "4. März", "4 de marzo", "img_20240304.jpg", "04.03.24", "2024年3月"),
    ]
    honest = [
        "1-2-3-4-5-6",
        "a-b-c-d-e-f",
        "10:30:15",
        "3 markets",
        "may be",
        "week 3",
        "1.2.10",
        "3/4",
        "5-10",
    ]
    found = look_like_identifiers(pl.Series(telling + honest), dates=True)
    assert sorted(found) == sorted(telling)


@pytest.mark.parametrize("name", [".DS_Store", "ema/._part.parquet", "Thumbs.db", "ema/desktop.ini"])
def test_what_finder_and_explorer_leave_fails_no_audit_unless_it_is_data(name, tmp_path):
    made = mdf.release(survey(tmp_path, {"mood": [3] * 120}), tmp_path / "public")
    (made.path / name).write_bytes(b"\0\5\x16\7\xff {645FF040-5081-101B-9F08-00AA002F954E}")
    assert (audit := mdf.audit(made.path)).passed and not audit.changed
    pl.DataFrame({"mail": ["a@example.org"]}).write_parquet(made.path / name)
    assert "e-mail address" in {finding.kind for finding in mdf.audit(made.path).findings}


@pytest.mark.parametrize("damage", ["emptied", "cut", "overwritten", "deleted"])
def test_the_audit_names_a_damaged_file(damage, tmp_path, cli):
    made = mdf.release(survey(tmp_path, HONEST), tmp_path / "public")
    for folder in (made.path, tmp_path / "study"):
        file = next(folder.glob("ema/*/*.parquet"))
        whole = file.read_bytes()
        file.write_bytes(
            {"cut": whole[:-40], "overwritten": whole[:4] + bytes(300) + whole[304:]}.get(damage, b"")
        )
        if damage == "deleted":
            file.unlink()
        result = cli("audit", folder)
        assert result.code == 1 and f"{file.relative_to(folder).as_posix()}: damaged" in result.out

import shutil

import polars as pl
import pytest

import mdf


@pytest.fixture(scope="module")
def released(simulated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    study = shutil.copytree(simulated.study.path, folder / "study")
    mdf.find_places(study, pois=simulated.raw.pois, zones=simulated.raw.zones)
    return mdf.open(study), mdf.open(mdf.release(study, folder / "public").path)


def frozen(release, name):
    return pl.read_csv(release.path / "splits" / f"{name}.csv", try_parse_dates=True)


def test_the_frozen_splits_are_those_of_the_benchmarks(released):
    release = released[1]
    links = mdf.bench("links", release, models="cn").predictions
    assert frozen(release, "links_next-day")["test_day"].to_list() == sorted(set(links["day"]))
    context = mdf.bench("context", release, models="majority").predictions
    assert set(frozen(release, "context_participants").rows()) == set(
        context.select("participant", "split").rows()
    )
    uses = mdf.bench("pcars", release, models="frequent").predictions
    first_days = uses.group_by("participant").agg(pl.min("time").dt.date()).sort("participant").rows()
    assert frozen(release, "pcars_future").rows() == frozen(release, "apps_slots").rows() == first_days


def test_the_audit_scores_all_four_tasks_before_and_after(released):
    audit = mdf.audit(released[1], study=released[0])
    assert [row["task"] for row in audit.scores if row["before"] and row["after"]] == [
        "links",
        "context",
        "pcars",
        "apps",
    ]
    assert audit.passed and not audit.changed_files  # reading a release changes nothing in it


def test_features_and_the_report_work_on_a_release(released, tmp_path):
    before, after = (mdf.compute_features(study, "all") for study in released)
    assert sorted(after["battery_level_mean"]) == pytest.approx(sorted(before["battery_level_mean"]))
    mdf.write_report(released[1], tmp_path / "report.html")
    assert released[1].participants[0] in (tmp_path / "report.html").read_text()

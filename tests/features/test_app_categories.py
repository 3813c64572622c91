from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import mdf
from mdf.features.app_categories import _built_in, app_categories, categorise, task_events

NOON = datetime(2018, 3, 14, 12, tzinfo=UTC)


@pytest.fixture
def load(tmp_path):
    def run(text):
        (tmp_path / "apps.tsv").write_text(text)
        summary = mdf.import_table("app_categories", tmp_path / "apps.tsv", tmp_path / "study")
        return summary, {app: (kind, mark) for app, kind, mark in app_categories(tmp_path / "study").rows()}

    return run


def test_the_built_in_table_lists_each_package_once():
    assert _built_in()["app"].str.to_lowercase().is_unique().all()
    assert app_categories().filter(app="com.whatsapp").row(0) == ("com.whatsapp", "communication", False)


def test_unlisted_packages_are_marked_by_their_names():
    expected = {
        "com.acme.launcher3": ("launcher", True),
        "com.acme.systemui": ("system", True),
        "com.aware.plugin.noise": ("sensing", True),
        "com.acme.rocketlauncher.game": (None, False),
        "com.awareness.yoga": (None, False),
    }
    assert {app: (kind, mark) for app, kind, mark in categorise([*expected, None]).rows()} == expected


@pytest.mark.parametrize("top", ["", "My apps\n\n", "Package Name\tGenre\n"])
def test_a_file_needs_no_header(load, top):
    summary, known = load(f"{top}org.a\tTravel & Local\norg.b\tFood, drink\ncom.whatsapp\tSOCIAL\n")
    assert (summary.kept, summary.set_aside) == (3, 0)
    assert [known[app][0] for app in ("org.a", "org.b", "com.whatsapp")] == [
        *("travel_and_local", "food_drink", "social")
    ]


def test_a_later_import_overrides(load):
    load("org.a,Tools\norg.b,Tools\n")
    assert load("org.a,Game\n")[1]["org.a"] == ("game", False)
    summary, known = load("org.a,Sports\norg.a,Tools\norg.b,Tools\n")
    assert (summary.kept, summary.duplicate, summary.set_aside) == (1, 1, 1)
    assert known["org.a"] == known["org.b"] == ("tools", False)


def test_only_is_system_takes_a_mark_away(load):
    _, known = load(
        "app,category,is_system\ncom.miui.home,Personalization,\ncom.android.phone,,no\norg.ours,Sensing,\n"
    )
    assert known["com.miui.home"] == ("personalization", True)
    assert known["com.android.phone"] == ("system", False)
    assert known["org.ours"] == ("sensing", True)


def test_swapped_columns_are_refused(load):
    with pytest.raises(mdf.MdfError, match="categories first"):
        load("Tools,org.a\nGame,org.b\n")


def test_marked_apps_leave_derived_events_and_stay_in_imported_ones(make_study):
    apps = ["com.whatsapp", "com.acme.launcher", "org.ours"]
    study = make_study(
        running_apps={"participant": "a", "time": [NOON + timedelta(hours=n) for n in range(3)], "app": apps},
        app_events={"participant": ["b"], "time": [NOON], "app": ["com.acme.launcher"]},
        app_categories={"app": ["org.ours"], "is_system": [True]},
    )
    chosen = task_events(study).select("participant", "app").collect()
    assert chosen.rows() == [("a", "com.whatsapp"), ("b", "com.acme.launcher")]
    assert task_events(study, ["b"]).select(pl.len()).collect().item() == 1


def test_a_real_file_with_no_header(data, tmp_path):
    source = data / "contextkit" / "app_categories.tsv"
    summary = mdf.import_table("app_categories", source, tmp_path / "study")
    assert summary.kept + summary.duplicate == len(source.read_text().splitlines())


def test_packages_may_be_one_name_or_have_gaps():
    assert categorise("com.whatsapp")["app"].to_list() == ["com.whatsapp"]
    assert categorise(pl.Series(["com.whatsapp", None]).to_pandas())["app"].to_list() == ["com.whatsapp"]

import json

import geopandas
import polars as pl
import pytest

import mdf

DAY = 1440


@pytest.fixture
def study(world, make_study):
    """Five working days, then Saturday: two hours each at 1 km, 20 km and 200 km, with silences between."""
    outings = [
        (range(5 * DAY + 240 * n, 5 * DAY + 240 * n + 120, 10), km * 1000)
        for n, km in enumerate((1, 20, 200), 1)
    ]
    return make_study(location=pl.concat([world.days(range(5)), world.fixes(*outings)]))


@pytest.fixture
def zones(world, tmp_path):
    return world.geojson(
        tmp_path / "zones.geojson",
        (world.square(0, 10_000), {"Name": "Home region"}),
        (world.square(3000, 2500), {"Name": "Liceo", "Label": "School"}),
        (world.point(1000), {"Name": "CNR meeting"}),
    )


def week(world, study):
    return [world.label(study, minute) for minute in (120, 720, *(5 * DAY + m for m in (300, 420, 540, 780)))]


def test_labels_with_no_zones(world, study):
    mdf.find_places(study)
    assert week(world, study) == ["home", "workplace", "free_time", None, "free_time", "holiday"]
    assert world.spans(study.table("labels"), "label", "inferred")[:2] == [
        (0, 535, "home", True),
        (535, 1015, "workplace", True),
    ]


@pytest.mark.parametrize("form", ["geojson", "gpkg", "shp", "parquet"])
def test_zones_in_any_format_and_crs(world, study, zones, form):
    if form != "geojson":
        shapes, zones = geopandas.read_file(zones).to_crs(32632), zones.with_suffix(f".{form}")
        shapes.geometry = shapes.buffer(30)
        shapes.to_parquet(zones) if form == "parquet" else shapes.to_file(zones)
    mdf.find_places(study, zones=zones)
    assert week(world, study) == ["home", "school", "CNR meeting", None, "holiday", "holiday"]
    places = study.table("places").select("label", "zone").collect().rows()
    assert places[:3] == [("home", None), ("school", "Liceo"), ("other", "CNR meeting")]


def test_work_at_a_university_is_school(world, study, tmp_path):
    pois = world.geojson(tmp_path / "pois.geojson", (world.square(3000, 200), {"amenity": "university"}))
    summary = mdf.find_places(study, pois=pois)
    assert world.label(study, 720) == "school"
    assert "do not cover the study's area" in str(summary)


def test_nights_are_not_free_time_where_the_home_is_unknown(world, make_study, zones):
    study = make_study(location=world.days(range(2)))
    summary = mdf.find_places(study, zones=zones)
    assert list(summary.no_home) == ["ann"]
    assert [world.label(study, minute) for minute in (120, 720, DAY + 120)] == [None, "school", None]
    assert study.table("places").collect()["label"].to_list() == [None, "school"]


def test_driving_past_home_is_not_being_there(world, make_study):
    drive = [([4 * DAY + 720 + n / 6], 100 * (n - 20)) for n in range(40)]
    study = make_study(location=pl.concat([world.days(range(4)), world.fixes(*drive)]))
    mdf.find_places(study)
    assert world.label(study, 4 * DAY + 720 + 20 / 6) == "free_time"


def test_reported_labels_win_even_if_they_come_later(world, study):
    mdf.find_places(study)
    reported = pl.DataFrame(
        {"participant": "ann", "start": [world.at(60), world.at(500)], "end": [world.at(90), world.at(600)]}
    ).with_columns(label=pl.lit("gym"))
    mdf.import_table("labels", reported, study)
    assert world.spans(study.table("labels"), "label", "inferred")[:5] == [
        (0, 60, "home", True),
        (60, 90, "gym", None),
        (90, 500, "home", True),
        (500, 600, "gym", None),
        (600, 1015, "workplace", True),
    ]


def test_new_fixes_rebuild_everything_without_the_files(world, study, zones):
    mdf.find_places(study, zones=zones, min_duration=30)
    zones.unlink()
    mdf.import_table(
        "location", pl.concat([world.days([7]), world.fixes(([8 * DAY, 8 * DAY + 10], 700))]), study
    )
    assert "stays" in mdf.info(study)["out_of_date"]
    assert world.label(study, 7 * DAY + 720) == "school"
    assert world.north(study.table("stays").collect())[-3:] == [0, 3000, 0]
    mdf.find_places(study, forget=["zones", "settings"])
    assert world.label(study, 720) == "workplace"
    assert world.north(study.table("stays").collect())[-1] == 700


def test_the_command_and_its_geopackage(world, study, zones, cli, tmp_path):
    summary = json.loads(cli("places", study.path, "--zones", zones, "--json").out)
    assert (summary["stays"], summary["places"], summary["homes"]) == (14, 5, 1)
    assert summary["hours"]["school"] == 40
    for table in ("stays", "places"):
        assert cli("export", study.path, table, "--out", tmp_path / "out.gpkg").code == 0
        points, rows = geopandas.read_file(tmp_path / "out.gpkg", layer=table), study.table(table).collect()
        assert points.crs == "EPSG:4326"
        assert points.geometry.y.tolist() == rows["latitude"].to_list()
    assert "latitude and longitude" in cli("export", study.path, "labels", "--out", tmp_path / "no.gpkg").err


def test_mistakes_are_named(world, study, cli, make_study, tmp_path):
    line = {"type": "LineString", "coordinates": [[10, 43], [11, 43]]}
    metres = {"type": "Point", "coordinates": [612_000, 4_840_000]}
    (tmp_path / "text.gpkg").write_text("not a map")
    files = {
        "does not exist": tmp_path / "absent.geojson",
        "cannot be read": tmp_path / "text.gpkg",
        "holds no geometry": world.geojson(tmp_path / "0.geojson"),
        "no `label` or `name`": world.geojson(tmp_path / "1.geojson", (world.square(0, 9), {"id": 1})),
        "feature 2": world.geojson(tmp_path / "4.geojson", (world.square(0, 9), {"name": "a"}), (None, {})),
        "encloses nothing": world.geojson(tmp_path / "2.geojson", (line, {"name": "road"})),
        "with its CRS": world.geojson(tmp_path / "3.geojson", (metres, {"name": "lab"})),
    }
    for message, file in files.items():
        result = cli("places", study.path, "--zones", file)
        assert (result.code, message in result.err, file.name in result.err) == (1, True, True)
    assert "no location fixes" in cli("places", make_study().path).err


def test_fixes_that_are_all_useless_give_empty_tables(world, make_study):
    study = make_study(None, location=world.fixes((range(50), 0), accuracy=3000.0))
    assert mdf.find_places(study).no_home == {"ann": "no usable fixes"}
    assert study.table("labels").collect().is_empty()

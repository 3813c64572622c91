import geopandas
import numpy as np
import polars as pl
import pytest

import mdf
from mdf.places import read_pois
from mdf.places.pois.reading import TAGS, read_tags
from mdf.places.pois.surroundings import PoiIndex
from mdf.schema.places import POI_CATEGORIES


@pytest.fixture
def street(world, tmp_path):
    return world.geojson(
        tmp_path / "pois.geojson",
        (world.point(10), {"amenity": "cafe"}),
        (world.point(-8), {"highway": "bus_stop"}),
        (world.point(0, 60), {"shop": "hats"}),
        (world.point(0, 495), {"shop": "shoes"}),
        (world.point(505), {"amenity": "bank"}),
        (world.point(1), {"amenity": "bench"}),
    )


def describe(world, rows, *norths):
    return pl.DataFrame(PoiIndex(rows).describe(*np.array([world.degrees(north) for north in norths]).T))


def test_type_and_shares_within_500_metres(world, street):
    here, nearby, abroad = describe(world, read_pois(street), 0, 200, 900_000).rows(named=True)
    shares = {"poi_cafe": 0.25, "poi_transport": 0.25, "poi_shopping": 0.5}
    assert {name: value for name, value in here.items() if value} == {"type": "cafe", "pois": 4, **shares}
    assert (nearby["type"], nearby["pois"]) == (None, 4)
    assert set(abroad.values()) == {None}


def test_an_outline_counts_from_its_edge_and_yields_to_a_venue_inside(world, tmp_path):
    features = (world.square(0, 900), {"leisure": "park"}), (world.point(400), {"amenity": "cafe"})
    rows = read_pois(world.geojson(tmp_path / "pois.geojson", *features))
    assert describe(world, rows, 850, 410, 1100)["type"].to_list() == ["park", "cafe", None]


@pytest.mark.parametrize(
    "form", ["pois.gpkg", "geo.parquet", "plain.parquet", "plain.csv", "wkt.csv", "frame"]
)
def test_every_format_gives_the_same(street, form):
    shapes, path = geopandas.read_file(street), street.with_name(form)
    plain = shapes.drop(columns="geometry").assign(Lat=shapes.geometry.y, Lon=shapes.geometry.x)
    {
        "pois.gpkg": lambda: shapes.to_crs(3857).to_file(path),
        "geo.parquet": lambda: shapes.to_parquet(path),
        "plain.parquet": lambda: plain.to_parquet(path),
        "plain.csv": lambda: plain.to_csv(path, sep=";", decimal=",", index=False),
        "wkt.csv": lambda: shapes.to_wkt(rounding_precision=-1).to_csv(path, index=False),
        "frame": lambda: None,
    }[form]()
    rows, expected = read_pois(shapes if form == "frame" else path), read_pois(street)
    assert rows["category"].to_list() == ["cafe", "transport", "shopping", "shopping", "finance"]
    assert np.allclose(rows.select("^l.*itude$"), expected.select("^l.*itude$"), rtol=0, atol=1e-8)


def test_own_tags_come_first(street, tmp_path):
    (tmp_path / "tags.csv").write_text("key,value,category\namenity,bench,park\nshop,*,none\n")
    assert read_pois(street, tmp_path / "tags.csv")["category"].to_list() == [
        "cafe",
        "transport",
        "finance",
        "park",
    ]
    (tmp_path / "tags.csv").write_text("key,value,category\namenity,bench,parks\n")
    with pytest.raises(mdf.MdfError, match=r"line 2.*Did you mean 'park'"):
        read_pois(street, tmp_path / "tags.csv")


def test_a_category_column_takes_categories_or_bare_tag_values():
    frame = pl.DataFrame({"lat": 1.0, "lon": 2.0, "Category": ["Park", "fast food", "sundial"]})
    assert read_pois(frame)["category"].to_list() == ["park", "restaurant"]
    with pytest.raises(mdf.MdfError, match="none of its 1 features"):
        read_pois(frame.tail(1))


def test_the_mapping_reaches_every_category():
    assert set(read_tags(TAGS)["category"]) == {*POI_CATEGORIES, "none"}


def test_openstreetmap_xml_with_tags_that_gdal_bundles(tmp_path):
    (tmp_path / "map.osm").write_text(
        '<?xml version="1.0"?><osm version="0.6">'
        '<node id="1" lat="60" lon="25"><tag k="amenity" v="pub"/></node>'
        '<node id="2" lat="61" lon="25"><tag k="disused:shop" v="hats"/></node></osm>'
    )
    assert read_pois(tmp_path / "map.osm").rows() == [("nightlife", 60, 25, None)]


def test_real_extracts(data):
    helsinki = read_pois(data / "osm/Helsinki.osm.pbf")
    assert helsinki["category"].n_unique() >= 20
    assert 0 < helsinki["outline"].count() < helsinki.height
    cathedral = PoiIndex(helsinki).describe(np.array([60.17038]), np.array([24.95218]))
    assert cathedral["type"].item() == "worship"
    assert set(read_pois(data / "osm/beijing_healthcare.parquet")["category"]) >= {"health"}
    assert set(read_pois(data / "osm/beijing_tourism.parquet")["category"]) >= {"lodging", "attraction"}

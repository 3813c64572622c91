"""Every function of places and graphs that takes frames keeps the same rules about them."""

import inspect
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mdf
from mdf.graphs import EmbeddingSettings, embed, encounters, graph, pair_terms
from mdf.places import PlaceModel, clean_fixes, find_stays, read_pois, to_geodataframe

ZONE = "Europe/Rome"
TIMES = [datetime(2024, 5, 1, 9, tzinfo=ZoneInfo(ZONE)) + timedelta(minutes=minute) for minute in range(30)]
# Two people side by side in time and 11 km apart. As text, their ids would sort the other way round.
FIXES = pl.DataFrame(
    {"participant": [2] * 30 + [10] * 30, "time": TIMES * 2, "latitude": [43.7] * 30 + [43.8] * 30},
    schema_overrides={"participant": pl.Int32},
).with_columns(longitude=10.4)
SIGHTINGS = FIXES.select("participant", "time", other=12 - pl.col("participant"))


def fit(data, **options):
    return PlaceModel.fit(data, **options).places


def assign(data, **options):
    return PlaceModel.fit(FIXES).assign(data, **options)


def edges(data, **options):
    return pl.DataFrame(list(graph(data, **options).edges), ["participant", "other"], orient="row")


def vectors(data, **options):
    return embed(data, EmbeddingSettings(dimensions=4, walks=1), **options)


CALLS = dict.fromkeys([clean_fixes, find_stays, fit, assign], FIXES)
CALLS |= dict.fromkeys([encounters, pair_terms, edges, vectors], SIGHTINGS)
each_call = pytest.mark.parametrize(("call", "frame"), CALLS.items(), ids=[call.__name__ for call in CALLS])


@pytest.mark.parametrize(
    "function",
    [
        *(clean_fixes, find_stays, PlaceModel.fit, PlaceModel.empty().assign, read_pois, to_geodataframe),
        *(encounters, pair_terms, graph, embed),
    ],
)
def test_the_first_argument_is_data_and_there_is_one_for_columns(function):
    names = list(inspect.signature(function).parameters)
    assert names[0] == "data"
    assert "columns" in names


@each_call
@pytest.mark.parametrize(
    "form",
    [
        pl.DataFrame.lazy,
        pl.DataFrame.to_pandas,
        lambda frame: frame.to_pandas().set_index("time"),
        lambda frame: frame.to_pandas().set_index("time").rename_axis(None),
        lambda frame: frame.to_pandas().set_index(["participant", "time"]).rename_axis(["participant", "at"]),
    ],
    ids=["lazy", "pandas", "index", "unnamed index", "two levels"],
)
def test_any_kind_of_frame_gives_the_same(call, frame, form):
    assert_frame_equal(call(form(frame)), call(frame))


@each_call
@pytest.mark.parametrize("form", [pl.DataFrame.clone, pl.DataFrame.to_pandas])
def test_columns_are_mapped(call, frame, form):
    columns = {name: f"their {number}" for number, name in enumerate(frame.columns)}
    assert_frame_equal(call(form(frame.rename(columns)), columns=columns), call(frame))
    with pytest.raises(mdf.MdfError, match="No frame has a column 'who'"):
        call(frame, columns={"participant": "who"})


@each_call
@pytest.mark.parametrize("time", [pl.col("time"), pl.col("time").dt.to_string("%+")], ids=["typed", "text"])
@pytest.mark.parametrize("kind", [pl.Int32, pl.Float64, pl.String, pl.Categorical])
def test_ids_keep_their_type(call, frame, time, kind):
    ids = pl.col("^(participant|other)$")
    given = frame.with_columns(time, (ids.cast(pl.String) if kind == pl.Categorical else ids).cast(kind))
    result = call(given)
    if call is assign:  # its rows are those of the fixes, and name nobody
        assert result["place"].to_list() == [0] * 60
        return
    found = pl.concat(result.select(ids).get_columns())
    assert found[0] == 2 or not kind.is_numeric()
    assert set(found) == set(given["participant"])
    assert call is edges or found.dtype == kind  # a networkx graph holds plain values


@each_call
def test_times_with_no_zone_take_the_one_given(call, frame):
    naive = frame.with_columns(pl.col("time").dt.replace_time_zone(None))
    assert_frame_equal(call(naive, **({} if call is assign else {"timezone": ZONE})), call(frame))


def test_a_window_is_in_the_zone_of_the_times():
    assert encounters(SIGHTINGS, start="2024-05-01T09:20")["sightings"].to_list() == [20]


@each_call
@pytest.mark.parametrize("name", ["user_id", "subject", "badge"])
def test_several_people_are_never_taken_for_one(call, frame, name):
    with pytest.raises(mdf.MdfError, match="participant"):
        call(frame.rename({"participant": name}))


def test_a_model_of_one_unnamed_person_needs_no_names():
    own = FIXES.filter(participant=2).drop("participant")
    assert PlaceModel.fit(own).assign(own)["place"].to_list() == [0] * 30
    with pytest.raises(mdf.MdfError, match="knows several"):
        assign(own)


def test_a_model_takes_ids_in_their_own_type(tmp_path):
    cut_offs = pl.DataFrame({"user": [2], "until": [TIMES[-1]]}).to_pandas()
    model = PlaceModel.fit(FIXES.rename({"participant": "user"}), cut_offs, columns={"participant": "user"})
    assert model.places["participant"].to_list() == [2]
    PlaceModel.fit(FIXES, {2: TIMES[-1], 10: TIMES[-1]}, participants=[2, 10]).only([10]).save(tmp_path / "m")
    loaded = PlaceModel.load(tmp_path / "m")
    assert [loaded.assign_one(who, 43.8, 10.4)["place"] for who in (10, 2)] == [0, None]


def test_chosen_pairs_come_back_as_given():
    pairs = pl.DataFrame({"participant": [10, 2], "other": [2, 3]})
    assert pair_terms(SIGHTINGS, pairs=pairs.to_pandas()).rows() == [(10, 2, 1.0), (2, 3, 0.0)]


def test_points_are_mapped_too():
    theirs = pl.DataFrame({"north": [43.7], "east": [10.4], "kind": ["park"]})
    columns = {"latitude": "north", "longitude": "east"}
    points = to_geodataframe(theirs.to_pandas(), columns=columns)
    assert (points.geometry.y[0], points.geometry.x[0]) == (43.7, 10.4)
    for data, mapping in ((theirs.lazy(), columns), (points, {})):
        assert read_pois(data, columns=mapping | {"category": "kind"})["category"].to_list() == ["park"]


@pytest.mark.parametrize("call", [*CALLS, read_pois, to_geodataframe])
@pytest.mark.parametrize("data", [7, None, [FIXES], FIXES["time"]], ids=["number", "None", "list", "series"])
def test_a_wrong_type_is_named(call, data):
    with pytest.raises(mdf.MdfError, match="The argument data takes") as refusal:
        call(data)
    assert isinstance(refusal.value, TypeError)


def test_encounters_is_a_function_even_once_its_module_is_imported():
    from mdf.graphs.encounters import encounters as from_module

    assert mdf.graphs.encounters is from_module

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import mdf
from mdf._utils.errors import MdfError
from mdf.features.context.encoder import ELSEWHERE, HOME, ContextEncoder
from mdf.places.model import PlaceModel
from mdf.schema import TABLES, TIME

NOON = datetime(2024, 3, 4, 12, tzinfo=UTC)


def test_the_context_is_strictly_earlier_and_the_same_live(make_study):
    later, spot = NOON + timedelta(minutes=10), {"participant": "p", "latitude": 45.0, "longitude": 9.0}
    study = make_study(
        location={"participant": "p", "time": [NOON, later], "latitude": [45.0, 45.01], "longitude": 9.0},
        battery={"participant": "p", "time": [NOON], "level": 0.5, "plugged": True},
    )
    places = PlaceModel(
        pl.DataFrame([spot | {"place": 7}]), pl.DataFrame([spot | {"kind": "home"}]), TABLES["pois"].empty()
    )
    encoder = ContextEncoder(places, pois=True, sensors=("battery",))
    times = [NOON, later, later + timedelta(minutes=1), later + timedelta(hours=2)]
    moments = pl.DataFrame({"participant": "p", "time": times}).cast({"time": TIME})
    codes, vectors = encoder.at(study, moments)
    assert codes.tolist() == [[-1, -1, 0], [7, HOME, 1], [-1, ELSEWHERE, 1], [-1, -1, 0]]
    assert vectors[1, encoder.names.index("battery_level")] == pytest.approx(np.log(1.5), abs=1e-3)
    assert not vectors[[0, 3]].any()

    live = encoder.now(places.assign_one("p", 45.0, 9.0) | {"battery_level": 0.5, "plugged": True})
    assert (live.codes.tolist(), live.vector.tolist()) == (codes[1].tolist(), vectors[1].tolist())
    assert encoder.now({"poi_cafe": 1.0}).vector.nonzero()[0].tolist() == [encoder.names.index("poi_cafe")]
    assert ContextEncoder(places.only([])).at(study, moments).codes.max() == -1
    with pytest.raises(MdfError, match="plugged"):
        encoder.now({"pluged": True})


def test_a_base_station_is_the_place_and_gives_its_pois(tmp_path, make_study):
    (tmp_path / "App_usage_trace.txt").write_text("0 20240304120000 7 1 1\n0 20240304121000 8 1 1\n")
    (tmp_path / "base_poi.txt").write_text("BaseID\tMedical care\tHotel\n7\t1\t3\n8\t2\t0\n")
    mdf.ingest(tmp_path / "App_usage_trace.txt", tmp_path / "s", format="tsinghua", timezone="UTC")
    study = mdf.open(tmp_path / "s")
    encoder = ContextEncoder.fit(study, None)
    times = [NOON + timedelta(minutes=minutes) for minutes in (0, 10, 11)]
    moments = pl.DataFrame({"participant": "0", "time": times}).cast({"time": TIME})
    codes, vectors = encoder.at(study, moments)
    assert encoder.names == ["station", "poi_medical_care", "poi_hotel"]
    assert np.expm1(vectors) == pytest.approx(np.array([[0, 0, 0], [1, 0.25, 0.75], [1, 1, 0]]), abs=2e-3)
    assert codes[0, 0] == -1
    assert len(set(codes[:, 0])) == 3

    last = study.table("stations").collect().sort("time").drop("participant", "time").row(-1, named=True)
    live = encoder.now(last)
    assert (live.codes.tolist(), live.vector.tolist()) == (codes[2].tolist(), vectors[2].tolist())
    assert ContextEncoder.fit(study, None, pois=False).names == ["station"]
    other = make_study(battery={"participant": "0", "time": [NOON], "level": 0.5})
    assert not encoder.at(other, moments).vector.any()

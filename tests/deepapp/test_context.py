from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from mdf.deepapp.context import ELSEWHERE, HOME, Senses
from mdf.errors import MdfError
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
    senses = Senses(places, pois=True, sensors=("battery",))
    times = [NOON, later, later + timedelta(minutes=1), later + timedelta(hours=2)]
    moments = pl.DataFrame({"participant": "p", "time": times}).cast({"time": TIME})
    codes, vectors = senses.at(study, moments)
    assert codes.tolist() == [[-1, -1, 0], [7, HOME, 1], [-1, ELSEWHERE, 1], [-1, -1, 0]]
    assert vectors[1, senses.names.index("battery_level")] == pytest.approx(np.log(1.5), abs=1e-3)
    assert not vectors[[0, 3]].any()

    live = senses.now(places.assign_one("p", 45.0, 9.0) | {"battery_level": 0.5, "plugged": True})
    assert (live.codes.tolist(), live.vector.tolist()) == (codes[1].tolist(), vectors[1].tolist())
    assert senses.now({"poi_cafe": 1.0}).vector.nonzero()[0].tolist() == [senses.names.index("poi_cafe")]
    assert Senses(places.only([])).at(study, moments).codes.max() == -1
    with pytest.raises(MdfError, match="plugged"):
        senses.now({"pluged": True})

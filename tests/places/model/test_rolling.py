from datetime import UTC, datetime, timedelta

import polars as pl

from mdf.places.model.rolling import RollingPlaces

START = datetime(2024, 3, 4, tzinfo=UTC)
T0, DAY = int(START.timestamp() * 1000), 86_400_000
HOME, OFFICE, GYM = 45.0, 45.1, 45.2


def test_a_place_is_known_only_from_the_next_fit_and_keeps_its_number(make_study):
    def latitude(hour):  # from the third day on, the gym takes more time than the office ever did
        return HOME if not 9 <= hour % 24 < 17 else OFFICE if hour < 48 else GYM

    fixes = [
        {"participant": "ann", "time": START + timedelta(hours=step / 6), "latitude": latitude(step // 6)}
        for step in range(10 * 144)
    ]
    places = RollingPlaces(make_study(location=pl.DataFrame(fixes).with_columns(longitude=9.0)))

    def known(day, spot, column="place", who="ann"):
        return places.at(who, T0 + round(day * DAY)).assign_one(who, spot, 9.0)[column]

    assert known(-5, HOME) is known(0.99, HOME) is known(3.99, GYM) is known(9, HOME, who="bob") is None
    assert known(3.99, HOME, "at_home") is None and known(4, HOME, "at_home") is True
    for spot, days in ((HOME, (1, 2, 4, 8, 5000)), (OFFICE, (1, 2, 4, 8, 5000)), (GYM, (4, 8, 5000))):
        assert len({known(day, spot) for day in days}) == 1
    assert len({known(8, spot) for spot in (HOME, OFFICE, GYM)} - {None}) == 3

    moments = pl.DataFrame({"participant": "ann", "time": [START + timedelta(d / 2) for d in range(-1, 99)]})
    groups = list(places.split(moments))
    assert [rows.height for _, rows in groups] == [3, 2, 4, 8, 16, 67]
    for model, rows in groups:
        assert all(places.at("ann", time) is model for time in rows["time"].dt.epoch("ms"))


def test_naming_the_moments_beforehand_changes_no_place(make_study):
    fixes = [
        {"participant": who, "time": START + timedelta(hours=step / 6), "latitude": 45 + step // 100 / 10}
        for who in ("ann", "bob", "cat")
        for step in range(6 * 144)
    ]
    study = make_study(location=pl.DataFrame(fixes).with_columns(longitude=9.0))
    days = {"ann": 2, "bob": 5, "stranger": 9}
    moments = pl.DataFrame({"participant": list(days), "time": [START + timedelta(d) for d in days.values()]})
    whole, quick = RollingPlaces(study), RollingPlaces(study, moments)
    for who in ("ann", "bob"):
        full, found = (each.at(who, T0 + days[who] * DAY).only([who]).places for each in (whole, quick))
        assert full.height and found.equals(full)
    assert set(quick.at("bob", T0 + 5 * DAY).places["participant"]) == {"bob"}
    assert RollingPlaces(study, moments[2:]).at("stranger", T0).places.is_empty()

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from mdf import MdfError
from mdf.graphs.encounters import encounters
from mdf.study.study import Study

NINE = datetime(2024, 3, 4, 9, tzinfo=UTC)


def seen(participant, other, seconds, rssi=None, source="bluetooth"):
    times = [NINE + timedelta(seconds=second) for second in seconds]
    return pl.DataFrame({"time": times}).with_columns(
        participant=pl.lit(participant),
        other=pl.lit(other, pl.String),
        rssi=pl.Series(rssi, dtype=pl.Int64) if rssi else pl.lit(None, pl.Int64),
        source=pl.lit(source),
    )


def spans(frame):
    return [
        (a, b, (start - NINE).total_seconds(), duration)
        for a, b, start, duration in frame.select("participant", "other", "start", "duration").rows()
    ]


@pytest.mark.parametrize("period", [20, 60, 300])
def test_three_missed_scans_are_bridged_and_four_are_not_whatever_the_period(period):
    found = encounters(seen("ann", "bob", [period * scan for scan in (0, 1, 2, 6, 7, 12, 500)]))
    assert spans(found) == [
        ("ann", "bob", 0, 8 * period),
        ("ann", "bob", 12 * period, period),
        ("ann", "bob", 500 * period, period),
    ]
    assert found["sightings"].to_list() == [5, 1, 1]


def test_both_directions_and_radios_make_one_encounter_and_oneself_makes_none():
    rows = pl.concat(
        [
            seen("bob", "ann", [0, 60, 120], [-60, -70, -80]),
            seen("ann", "bob", [200, 320, 440], source="wifi_p2p"),
            seen("ann", "ann", [0, 60]),
            seen("ann", None, [0, 60]),
        ]
    )
    found = encounters(rows)
    assert spans(found) == [("ann", "bob", 0, 440 + 120)]
    assert found.select("sightings", "rssi").row(0) == (6, -70)


def test_each_phone_has_its_own_period():
    rows = pl.concat([seen("ann", "bob", range(0, 1200, 60)), seen("cat", "dan", range(0, 12_000, 600))])
    assert spans(encounters(rows)) == [("ann", "bob", 0, 1200), ("cat", "dan", 0, 12_000)]


def test_meetings_a_day_apart_are_not_taken_for_successive_scans():
    assert encounters(seen("ann", "bob", [0, 86_400, 172_800]))["duration"].to_list() == [60, 60, 60]


def test_a_threshold_drops_weak_and_unmeasured_sightings_but_keeps_the_period():
    rows = seen("ann", "bob", range(0, 480, 60), [-80, -81, -90, None, -90, -90, -60, -95])
    assert spans(encounters(rows, min_rssi=-80)) == [("ann", "bob", 0, 60), ("ann", "bob", 360, 60)]


def test_a_given_period_and_gap_replace_the_observed_ones():
    rows = seen("ann", "bob", [0, 20, 60])
    assert spans(encounters(rows, max_gap=20)) == [("ann", "bob", 0, 40), ("ann", "bob", 60, 20)]
    assert spans(encounters(rows, period=100)) == [("ann", "bob", 0, 160)]
    assert encounters(rows, period=100, max_gap=30)["duration"].to_list() == [60, 100]


def test_a_window_cuts_an_encounter():
    rows = seen("ann", "bob", range(0, 600, 60))
    found = encounters(rows, start="2024-03-04T10:02", end="2024-03-04T10:04:30", timezone="Europe/Rome")
    assert spans(found) == [("ann", "bob", 120, 150)]
    assert encounters(rows, start="2025-01-01T00:00Z").schema == found.schema


def test_studies_batches_pandas_and_shuffled_rows_agree(make_study, monkeypatch):
    rows = pl.concat([seen("ann", "bob", [0, 60, 600, 660]), seen("bob", "ann", [250, 310, 500, 5000])])
    expected, study = encounters(rows), make_study(contacts=rows)
    assert spans(expected) == [("ann", "bob", 0, 720), ("ann", "bob", 5000, 60)]
    assert_frame_equal(encounters(study), expected)
    assert_frame_equal(encounters(rows.sample(fraction=1, shuffle=True, seed=0).to_pandas()), expected)
    monkeypatch.setattr(Study, "batches", lambda self, table: [["ann"], ["bob"]])
    assert_frame_equal(encounters(study), expected)
    assert encounters(make_study()).schema == expected.schema


def test_simulated_encounters_are_recovered(simulated):
    truth = pl.read_csv(simulated.raw.uploads.parent / "truth/encounters.csv", try_parse_dates=True)

    def minutes(spells):
        every = pl.int_ranges(pl.col("start").dt.epoch("s") // 60, pl.col("end").dt.epoch("s") // 60)
        rows = spells.filter(pl.col("participant") < pl.col("other")).select("participant", "other", every)
        return {(a, b, minute) for a, b, run in rows.rows() for minute in run}

    true, found = minutes(truth), minutes(encounters(simulated.study))
    assert len(true & found) / len(true | found) > 0.9


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows.drop("other"), {}, "no column `other`"),
        (lambda rows: rows.drop("time"), {}, "no column `time`"),
        (lambda rows: rows.with_columns(pl.col("time").dt.replace_time_zone(None)), {}, "no time zone"),
        (lambda rows: rows, {"min_rssi": -80}, "no contact with a signal strength"),
        (lambda rows: rows, {"min_rssi": 80}, "such as -80"),
        (lambda rows: rows, {"period": 0}, "positive number of seconds"),
        (
            lambda rows: rows.with_columns(pl.col("time").dt.epoch("ms")),
            {"start": "2024-03-04"},
            "no known time zone",
        ),
    ],
)
def test_mistakes_are_explained(change, options, message):
    with pytest.raises(MdfError, match=message):
        encounters(change(seen("ann", "bob", [0, 60])), **options)

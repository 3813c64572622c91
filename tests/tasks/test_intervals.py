import numpy as np
import pytest
from scipy import stats

from mdf.tasks.intervals import averaged, pooled

VALUES = np.array([0.5, 0.55, 0.4, 0.62, 0.47])
STUDENTS = stats.t.interval(0.95, 4, VALUES.mean(), stats.sem(VALUES))


def mean_of(values):
    return lambda rows: {"m": values[rows].mean()}


def test_averaged_is_students_interval_over_the_defined_runs():
    estimate = averaged([{"m": value, "never": np.nan} for value in [*VALUES, np.nan]])
    assert estimate.metrics["m"] == pytest.approx(VALUES.mean())
    assert np.isnan(estimate.metrics["never"])
    assert estimate.intervals == {"m": pytest.approx(STUDENTS)}


def test_more_rows_of_the_same_people_do_not_narrow_the_interval():
    estimate = pooled(mean_of(VALUES.repeat(100)), np.arange(5).repeat(100))
    assert estimate.intervals["m"] == pytest.approx(STUDENTS)


def test_one_unit_gives_no_interval():
    assert pooled(mean_of(VALUES), np.full(5, 7)).intervals == {}


def test_blocks_of_many_units_cover_the_truth_95_times_in_100():
    draws = np.random.default_rng(0).random((300, 200))
    intervals = [pooled(mean_of(values), np.arange(200)).intervals["m"] for values in draws]
    assert np.mean([low < 0.5 < high for low, high in intervals]) == pytest.approx(0.95, abs=0.035)

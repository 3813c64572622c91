import numpy as np

from mdf.features.app_history import moments
from mdf.features.app_log import AppLog

DAY = 86_400_000


def at(*times):
    return moments(times, times)


LOG = AppLog(
    "p",
    apps=np.array([4, 2, 4, 7, 2]),
    uses=at(1, 3, 5, 10, 2 * DAY),
    slots=at(0, 10, 20, DAY, 2 * DAY),
    closes=at(2, 10, 12),
    changes=np.array([0, 10]),
    vectors=np.array([[1.0], [2.0]]),
)


def test_the_apps_of_half_open_intervals_are_sets():
    used = LOG.apps_between(np.array([0, 10, 20]), np.array([10, 20, 30]))
    assert (used.rows.tolist(), used.apps.tolist(), used.sizes.tolist()) == ([0, 0, 1], [2, 4, 7], [2, 1, 0])
    found = used.contains(np.array([[4, 7], [7, -1], [2, -1]]))
    assert found.tolist() == [[True, False], [True, False], [False, False]]


def test_a_moment_knows_its_own_slot_and_context_but_not_its_own_use():
    known = LOG.known_at(10)
    assert known.apps.tolist() == [4, 2, 4] and known.closes[:, 0].tolist() == [2]
    assert known.slots[:, 0].tolist() == [0, 10]
    assert known.context_vectors(at(9, 10)).tolist() == [[1], [2]]


def test_a_close_at_the_start_of_a_slot_adds_no_moment():
    assert LOG.with_closes(LOG.slots[1:3], start=10)[:, 0].tolist() == [10, 12, 20]


def test_the_share_of_earlier_days_is_rounded_down():
    assert [LOG.split_time(share) for share in (0.3, 0.5, 2 / 3)] == [0, DAY, 2 * DAY]

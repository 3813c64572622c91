from itertools import product

import numpy as np
import pytest

from mdf._utils.errors import MdfError
from mdf.deepapp.kernels import nearest_actions
from mdf.deepapp.policy import reward
from mdf.deepapp.settings import Goal, Settings, changed, from_stored


@pytest.mark.parametrize("apps", [1, 2, 5, 8])
@pytest.mark.parametrize("count", [1, 3, 20, 300])
def test_the_discretiser_equals_brute_force(apps, count):
    random = np.random.default_rng(apps)
    for trial in range(10):
        proto = random.uniform(-0.2, 1.4, apps).round(1 + trial % 2 * 5).astype(np.float32)  # with ties
        allowed = random.random(apps) < 0.8
        every = np.array([row for row in product((0, 1), repeat=apps) if not (row * ~allowed).any()])
        found = nearest_actions(proto, allowed, count)
        nearest = np.sort(((every - proto) ** 2).sum(axis=1))[:count]
        assert ((found - proto) ** 2).sum(axis=1) == pytest.approx(nearest, abs=1e-5)
        assert len(np.unique(found, axis=0)) == len(found)
        assert not found[:, ~allowed].any()


def test_rewards_by_hand():
    actions = np.array([[0, 0, 0], [0, 0, 0], [1, 1, 0], [0, 1, 0], [0, 1, 0]], float)
    used = np.array([[0, 0, 0], [1, 0, 0], [1, 0, 1], [1, 0, 0], [0, 0, 0]], float)
    size = np.array([0, 1, 4, 1, 0], float)
    assert reward("paper", actions, used, size, False, 0.2).tolist() == [1, -5, 0.5, -5, -5]
    assert reward("score", actions, used, size, False, 0.2) == pytest.approx([0, 0, 0.6, -0.2, -0.2])
    assert reward("score", actions, used, size, True, 0.2) == pytest.approx([0, 0, (1 / 2 + 1 / 4) / 2, 0, 0])


@pytest.mark.parametrize(
    "given",
    [{"neighbours": 0}, {"eta": 2.0}, {"architecture": "wide"}, {"discount": 0.9}, {"reward": "paper"}],
)
def test_impossible_settings_are_refused(given):
    with pytest.raises(MdfError, match=next(iter(given))):
        changed(Settings(), given)


@pytest.mark.parametrize(
    "stored", [{"slot_minutes": "5"}, {"slot_minutes": 0}, {"protocol": "days"}, {"x": 1}]
)
def test_a_stored_goal_must_have_its_types_and_limits(stored):
    assert from_stored(Goal, {"slot_minutes": 7}) == Goal("slots", 7)
    with pytest.raises(ValueError):
        from_stored(Goal, stored)

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.special import expit

from mdf.deepapp.buffer import Transitions
from mdf.deepapp.policy import Heads, Policy, Transition
from mdf.deepapp.preconditioning import preconditioners
from mdf.deepapp.rewards import Goal, paper_reward, score_reward
from mdf.deepapp.settings import PAPER, Settings

APPS, FEATURES, UNITS = 4, 3, 6
USED, ACTION = np.float32([1, 0, 1, 0]), np.float32([1, 1, 0, 0])
ALLOWED, SIZE = np.array([True, True, True, False]), np.array(3, np.float32)


def random_weights(random, is_shared):
    weights = {}
    for network, outputs in (("actor", 1 if is_shared else APPS), ("critic", 2 if is_shared else 1)):
        shapes = {"from_rows.kernel": (FEATURES, UNITS), "from_moment.kernel": (FEATURES, UNITS)}
        shapes |= {"from_moment.bias": UNITS, "from_actions.kernel": (APPS, UNITS)}
        shapes |= {"second.kernel": (UNITS, UNITS), "second.bias": UNITS}
        shapes |= {"head.kernel": (UNITS, outputs), "head.bias": outputs}
        weights |= {
            f"{network}.{n}": random.normal(0.1, 0.4, s).astype(np.float32) for n, s in shapes.items()
        }
        weights[f"{network}.preconditioner"] = np.eye(UNITS + 1, dtype=np.float32)
    return weights


def view_of(policy, random, scale=1):
    rows = random.random((APPS if policy.settings.is_shared else 1, FEATURES), np.float32)
    return policy.view(ALLOWED, rows * scale, random.random(FEATURES, np.float32))


@pytest.mark.parametrize(
    ("preset", "protocol"), [(Settings(), "slots"), (Settings(), "active-slots"), (PAPER, "slots")]
)
def test_an_online_step_follows_the_gradients_of_the_losses(preset, protocol):
    import jax

    random, settings, goal = np.random.default_rng(1), replace(preset, policy=1.0), Goal(protocol)
    policy = Policy.of(random_weights(random, settings.is_shared), settings, goal)
    view = view_of(policy, random)
    start = Heads(policy.actor.head, policy.critic.head)
    following, heads = policy.following(start, view), start.copy()
    policy.learn(heads, start, Transition(*view, ACTION, USED, SIZE, following), 0.01)

    def entropy(logits, truth):
        return ((jax.nn.softplus(logits) - truth * logits) * ALLOWED).sum()

    def value(head, action):
        if settings.is_shared:
            terms = jax.nn.sigmoid(view.critic @ head).T
            return score_reward(action, *terms, goal.assumes_use, goal.threshold)
        first = jax.nn.relu(view.critic + action @ policy.critic.actions)
        return (jax.nn.relu(first @ policy.critic.second + policy.critic.second_bias) @ head).sum()

    def loss(main):
        logits = (view.actor @ main.actor).ravel()
        if settings.is_shared:
            used, recalled = (view.critic @ main.critic).T
            critic = entropy(used, USED) + goal.assumes_use * entropy(recalled, USED / SIZE)
        else:
            aim = paper_reward(ACTION, USED, SIZE) + settings.discount * (following @ start.critic)[0]
            critic = (aim - value(main.critic, ACTION)) ** 2 / 2
        judge = start.critic if settings.is_shared else heads.critic
        return (
            critic
            + settings.imitation * entropy(logits, USED)
            - value(judge, jax.nn.sigmoid(logits) * ALLOWED)
        )

    for before, after, gradient in zip(start, heads, jax.jit(jax.grad(loss))(start), strict=True):
        step, gradient = before - after, np.array(gradient)
        assert step / np.linalg.norm(step) == pytest.approx(gradient / np.linalg.norm(gradient), abs=2e-3)


def test_a_preconditioned_step_moves_no_logit_by_more_than_one():
    random = np.random.default_rng(0)
    weights, ones = random_weights(random, True), np.ones(50)
    rows, moment = random.random((50, APPS, FEATURES)), random.random((50, FEATURES))
    sample = Transitions(
        rows, moment, np.tile(ALLOWED, (50, 1)), np.tile(USED, (50, 1)), ones, ones, ones < 0
    )
    policy = Policy.of(weights | preconditioners(weights, sample), Settings(), Goal())
    start, view = Heads(policy.actor.head, policy.critic.head), view_of(policy, random, 30)
    heads, wrong = start.copy(), np.float32((view.actor @ start.actor).ravel() < 0)
    policy.learn(heads, start, Transition(*view, ACTION, wrong, SIZE, np.empty(0)), 1.0)
    assert 0.9 < np.abs(view.actor @ (heads.actor - start.actor)).max() <= 1.001


@pytest.mark.parametrize("protocol", ["slots", "active-slots"])
def test_the_critic_picks_the_set_with_the_highest_expected_reward(protocol):
    random, goal = np.random.default_rng(2), Goal(protocol, threshold=0.5)
    policy = Policy.of(random_weights(random, True), Settings(), goal)
    every, chosen = np.array([[*row, 0] for row in product((0, 1), repeat=3)]), set()
    for _ in range(30):
        hidden, critic = (random.normal(size=shape).astype(np.float32) for shape in ((APPS, 5), (5, 2)))
        view = view_of(policy, random)._replace(critic=hidden)
        action, scores = policy.choose(Heads(policy.actor.head, critic), view, None)
        terms = expit(view.critic @ critic).T
        assert scores == pytest.approx(terms[0], abs=1e-6)
        assert action.tolist() == every[score_reward(every, *terms, goal.assumes_use, 0.5).argmax()].tolist()
        chosen.add(tuple(action))
    assert len(chosen) > 2

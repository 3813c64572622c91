"""The trained networks in numpy: how an action is chosen, and how the last layers learn from its outcome.

The hidden layers are shared by everyone and stay as trained. The last layers, the heads, are what a general
or personal agent owns, so a transition can keep the hidden layers' outputs in place of its state.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from mdf.deepapp.discretiser import nearest_actions
from mdf.deepapp.rewards import Goal, earned, score_reward
from mdf.deepapp.settings import Settings


class Heads(NamedTuple):
    """The last layers, each with its bias as a last row."""

    actor: np.ndarray
    critic: np.ndarray

    def copy(self) -> "Heads":
        return Heads(self.actor.copy(), self.critic.copy())

    def towards(self, other: "Heads", share: float) -> "Heads":
        return Heads(*(mine + share * (theirs - mine) for mine, theirs in zip(self, other, strict=True)))


class View(NamedTuple):
    """A state as the shared layers see it. A critic that takes actions stops before its first ReLU."""

    allowed: np.ndarray
    actor: np.ndarray
    critic: np.ndarray


class Transition(NamedTuple):
    allowed: np.ndarray
    actor: np.ndarray
    critic: np.ndarray
    action: np.ndarray
    used: np.ndarray
    size: np.ndarray  # how many apps were used, candidates or not
    following: np.ndarray  # with a discount, the critic's last hidden layer at the next state and action


class Trunk:
    """A network's hidden layers. The last has an extra unit that is always 1, for the head's bias."""

    def __init__(self, weights: Mapping[str, np.ndarray], network: str) -> None:
        def part(name: str) -> np.ndarray:
            return weights[f"{network}.{name}"]

        self.rows, self.moment = part("from_rows.kernel"), part("from_moment.kernel")
        self.actions = weights.get(f"{network}.from_actions.kernel", np.empty(0))
        self.bias = part("from_moment.bias")
        self.second = np.pad(part("second.kernel"), ((0, 0), (0, 1)))
        self.second_bias = np.pad(part("second.bias"), (0, 1), constant_values=1)
        self.head = np.vstack([part("head.kernel"), part("head.bias")])
        self.preconditioner = weights.get(f"{network}.preconditioner")

    def first(self, rows: np.ndarray, moment: np.ndarray) -> np.ndarray:
        return rows.dot(self.rows) + (moment.dot(self.moment) + self.bias)

    def last(self, first: np.ndarray) -> np.ndarray:
        return np.maximum(np.maximum(first, 0).dot(self.second) + self.second_bias, 0)

    def descend(self, head: np.ndarray, hidden: np.ndarray, errors: np.ndarray, rate: float) -> None:
        """One step on `head`, in place. It shrinks for an unusually strong input, and so cannot overshoot."""
        step = hidden.T.dot(errors)
        if self.preconditioner is None:
            strength = float(np.vdot(hidden, hidden)) / len(hidden)
        else:
            step = self.preconditioner.dot(step)
            strength = float(np.abs(hidden.dot(step)).max())  # so no logit moves by more than 1
        head += step * (rate / (1 + rate * strength))


@dataclass(frozen=True, eq=False)
class Policy:
    settings: Settings
    goal: Goal
    actor: Trunk
    critic: Trunk

    @classmethod
    def of(cls, weights: Mapping[str, np.ndarray], settings: Settings, goal: Goal) -> "Policy":
        return cls(settings, goal, Trunk(weights, "actor"), Trunk(weights, "critic"))

    def view(self, allowed: np.ndarray, rows: np.ndarray, moment: np.ndarray) -> View:
        critic = self.critic.first(rows, moment)
        hidden = self.actor.last(self.actor.first(rows, moment))
        return View(allowed, hidden, self.critic.last(critic) if self.settings.is_shared else critic)

    def choose(self, heads: Heads, view: View, noise: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The action, as 0 or 1 for each candidate, and scores from 0 to 1 that rank the candidates."""
        settings, goal = self.settings, self.goal
        logits = view.actor.dot(heads.actor).ravel()
        proto = expit(logits - self._centre(logits, view.allowed))
        if noise is not None:
            proto += noise
        actions = nearest_actions(proto, view.allowed, settings.neighbours if settings.critic else 1)
        if not settings.critic:
            return actions[0], expit(logits)
        if settings.is_shared:
            scores, recalled = expit(view.critic.dot(heads.critic)).T
            values = score_reward(actions, scores, recalled, goal.assumes_use, goal.threshold)
        else:
            scores, values = expit(logits), self._with_actions(view.critic, actions).dot(heads.critic)
        return actions[values.argmax()], scores  # equation 4

    def following(self, target: Heads, view: View) -> np.ndarray:
        """What equation 6 needs of the next state."""
        if not self.settings.discount:
            return np.empty(0, np.float32)
        return self._with_actions(view.critic, expit(view.actor.dot(target.actor)) * view.allowed)[0]

    def learn(self, heads: Heads, target: Heads, step: Transition, rate: float) -> None:
        """One step down the losses of offline training (equations 5 and 7), changing `heads` in place."""
        settings, goal = self.settings, self.goal
        proto = expit(step.actor.dot(heads.actor).ravel()) * step.allowed
        if settings.is_shared:
            expected = expit(step.critic.dot(heads.critic))
            truth = step.used[:, None] / np.array([1, max(step.size, 1)], np.float32)
            errors = (truth - expected) * step.allowed[:, None]
            if not goal.assumes_use:
                errors[:, 1] = 0
            self.critic.descend(heads.critic, step.critic, errors, rate)
            slope = self._reward_slope(proto, *expected.T)
        else:
            aim = earned(settings.reward, step.action, step.used, step.size, goal.assumes_use, goal.threshold)
            if settings.discount:
                aim += settings.discount * step.following.dot(target.critic)[0]
            hidden = self._with_actions(step.critic, step.action)
            self.critic.descend(heads.critic, hidden, np.float32(aim) - hidden.dot(heads.critic), rate)
            slope = self._critic_slope(heads, step.critic, proto)
        pull = settings.imitation * (step.used - proto) + settings.policy * slope * proto * (1 - proto)
        rate *= settings.actor_rate / (settings.critic_rate or 1)
        self.actor.descend(heads.actor, step.actor, pull.reshape(len(step.actor), -1), rate)

    def _centre(self, logits: np.ndarray, allowed: np.ndarray) -> float:
        """The logit above which the actor would name an app."""
        threshold, gives_chances = self.goal.threshold, self.settings.gives_chances
        if not self.goal.assumes_use:
            return float(logit(threshold)) if gives_chances else 0.0
        best = float(logits.max(where=allowed, initial=-30))  # worth naming, however unlikely
        return float(logit(threshold * expit(best))) if gives_chances else min(0.0, best - 0.01)

    def _with_actions(self, first: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return self.critic.last(first + actions.dot(self.critic.actions))

    def _reward_slope(self, proto: np.ndarray, used: np.ndarray, recalled: np.ndarray) -> np.ndarray:
        """The gradient of `score_reward` in the action."""
        if not self.goal.assumes_use:
            return used - self.goal.threshold
        named = proto.sum()
        return ((used if named <= 1 else (used - proto.dot(used) / named) / named) + recalled) / 2

    def _critic_slope(self, heads: Heads, first: np.ndarray, proto: np.ndarray) -> np.ndarray:
        """The gradient of the paper's critic in the action."""
        first = first[0] + proto.dot(self.critic.actions)
        back = self.critic.second.dot(heads.critic[:, 0] * (self.critic.last(first) > 0))
        return self.critic.actions.dot(back * (first > 0))

"""The trained networks in numpy: how an action is chosen, and how the last layers learn from its outcome.

The hidden layers are shared by everyone and stay as trained. The last layers, the heads, are what a general
or personal agent owns, so a transition can keep the hidden layers' outputs in place of its state.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from mdf.deepapp import kernels
from mdf.deepapp.discretiser import nearest_actions
from mdf.deepapp.rewards import Goal, earned
from mdf.deepapp.settings import Settings

_NOTHING = np.empty(0, np.float32)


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
    size: np.float32  # how many apps were used, candidates or not
    following: np.ndarray  # with a discount, the critic's last hidden layer at the next state and action


class Trunk:
    """A network's hidden layers. The last has an extra unit that is always 1, for the head's bias."""

    def __init__(self, weights: Mapping[str, np.ndarray], network: str) -> None:
        def part(name: str) -> np.ndarray:
            return weights[f"{network}.{name}"]

        self.rows, self.moment = part("from_rows.kernel"), part("from_moment.kernel")
        self.actions = weights.get(f"{network}.from_actions.kernel", _NOTHING)
        self.bias = part("from_moment.bias")
        self.second = np.pad(part("second.kernel"), ((0, 0), (0, 1)))
        self.second_bias = np.pad(part("second.bias"), (0, 1), constant_values=1)
        self.head = np.vstack([part("head.kernel"), part("head.bias")])
        self.preconditioner: Any = weights.get(f"{network}.preconditioner")  # in the shared architecture

    def first(self, rows: np.ndarray, moment: np.ndarray) -> np.ndarray:
        return rows.dot(self.rows) + (moment.dot(self.moment) + self.bias)

    def last(self, first: np.ndarray) -> np.ndarray:
        return np.maximum(np.maximum(first, 0).dot(self.second) + self.second_bias, 0)

    def hidden(self, rows: np.ndarray, moment: np.ndarray) -> np.ndarray:
        """The last hidden layer of a network that takes no actions."""
        layers = self.rows, self.moment, self.bias, self.second, self.second_bias
        return kernels.last_hidden(rows, moment, *layers)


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
        if self.settings.is_shared:
            return View(allowed, self.actor.hidden(rows, moment), self.critic.hidden(rows, moment))
        return View(allowed, self.actor.last(self.actor.first(rows, moment)), self.critic.first(rows, moment))

    def choose(self, heads: Heads, view: View, noise: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The action, as 0 or 1 for each candidate, and scores from 0 to 1 that rank the candidates."""
        settings = self.settings
        logits = view.actor.dot(heads.actor).ravel()
        proto = expit(logits - self._centre(logits, view.allowed))
        if noise is not None:
            proto += noise
        actions = nearest_actions(proto, view.allowed, settings.neighbours if settings.critic else 1)
        if not settings.critic:
            best, scores = 0, expit(logits)
        elif settings.is_shared:
            best, scores = kernels.best_action(actions, heads.critic, view.critic, *self._reward)
        else:  # equation 4
            best, scores = self._with_actions(view.critic, actions).dot(heads.critic).argmax(), expit(logits)
        return actions[best].copy(), scores

    def following(self, target: Heads, view: View) -> np.ndarray:
        """What equation 6 needs of the next state."""
        if not self.settings.discount:
            return _NOTHING
        return self._with_actions(view.critic, expit(view.actor.dot(target.actor)) * view.allowed)[0]

    def learn(self, heads: Heads, target: Heads, step: Transition, rate: float) -> None:
        """One step down the losses of offline training (equations 5 and 7), changing `heads` in place."""
        settings, goal = self.settings, self.goal
        actor_rate = rate * (settings.actor_rate / (settings.critic_rate or 1))
        if settings.is_shared:
            kernels.learn(
                (heads.actor, heads.critic),
                (step.actor, step.critic),
                (self.actor.preconditioner, self.critic.preconditioner),
                (actor_rate, rate),
                step.allowed,
                step.used,
                float(step.size),
                *self._reward,
                settings.imitation,
                settings.policy,
            )
            return
        proto = expit(step.actor.dot(heads.actor).ravel()) * step.allowed
        aim = earned(settings.reward, step.action, step.used, step.size, goal.assumes_use, goal.threshold)
        if settings.discount:
            aim += settings.discount * step.following.dot(target.critic)[0]
        hidden = self._with_actions(step.critic, step.action)
        _descend(heads.critic, hidden, np.float32(aim) - hidden.dot(heads.critic), rate)
        slope = self._critic_slope(heads, step.critic, proto)
        pull = settings.imitation * (step.used - proto) + settings.policy * slope * proto * (1 - proto)
        _descend(heads.actor, step.actor, pull[None], actor_rate)

    @cached_property
    def _reward(self) -> tuple[bool, float]:
        return self.goal.assumes_use, float(self.goal.threshold)

    def _centre(self, logits: np.ndarray, allowed: np.ndarray) -> float:
        """The logit above which the actor would name an app."""
        (assumes_use, threshold), gives_chances = self._reward, self.settings.gives_chances
        if not assumes_use:
            return math.log(threshold / (1 - threshold)) if gives_chances else 0.0
        best = float(logits.max(where=allowed, initial=-30))  # worth naming, however unlikely
        return float(logit(threshold * expit(best))) if gives_chances else min(0.0, best - 0.01)

    def _with_actions(self, first: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return self.critic.last(first + actions.dot(self.critic.actions))

    def _critic_slope(self, heads: Heads, first: np.ndarray, proto: np.ndarray) -> np.ndarray:
        """The gradient of the paper's critic in the action."""
        first = first[0] + proto.dot(self.critic.actions)
        back = self.critic.second.dot(heads.critic[:, 0] * (self.critic.last(first) > 0))
        return self.critic.actions.dot(back * (first > 0))


def _descend(head: np.ndarray, hidden: np.ndarray, errors: np.ndarray, rate: float) -> None:
    """One step on `head`, in place. It shrinks for an unusually strong input, and so cannot overshoot."""
    head += hidden.T.dot(errors) * (rate / (1 + rate * float(np.vdot(hidden, hidden))))

"""One person's agent, which decides, learns online (3.4.3) and is combined with the general agent (3.4.4)."""

import json
from collections import deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from mdf._utils.errors import MdfError
from mdf.deepapp.policy import ActorCritic, Heads, HiddenState, Transition
from mdf.deepapp.state import states
from mdf.features.app_history import NEVER, AppHistory
from mdf.features.app_log import times_of

MOST_PENDING = 32
MOST_RECENT_USES = 1024
REMEMBERED_SHARE = 0.125  # of the transitions enter a full buffer, so that a small one spans about a day


class Choice(NamedTuple):
    """What was decided at one prediction epoch. Each array has an entry per candidate."""

    apps: np.ndarray  # padded with -1
    named: np.ndarray  # 0 or 1
    scores: np.ndarray


class PendingDecision(NamedTuple):
    """A decision whose slot is not over, so that its reward is not known yet."""

    time: int
    apps: np.ndarray
    action: np.ndarray
    allowed: np.ndarray
    actor: np.ndarray
    critic: np.ndarray


class PersonalAgent:
    """One person's app history, heads and replay buffer."""

    def __init__(self, networks: ActorCritic, general: Heads, period: int, seed: list[int]) -> None:
        self.networks = networks
        self.heads, self.target = general.copy(), general
        self.random = np.random.default_rng(seed)
        self.history = AppHistory()
        self.names: dict[int, str] = {}  # of the apps, by their identifiers
        self.memory: list[Transition] = []  # the personal replay buffer
        self.pending: deque[PendingDecision] = deque()
        self.recent_uses: deque[tuple[int, int]] = deque(maxlen=MOST_RECENT_USES)  # as (time, app)
        self.decisions = 0
        self.combinations = 0
        self.period = period  # the last cycle in which the person asked for a prediction
        self.last_decision_time = NEVER

    def observe(self, apps: np.ndarray, uses: np.ndarray) -> None:
        self.history.replay(apps, uses)
        self.recent_uses.extend(zip(times_of(uses).tolist(), apps.tolist(), strict=True))

    def combine(self, general: Heads, period: int) -> None:
        """Equation 8, as a weighted mean, once in each cycle in which the person asks for a prediction."""
        settings = self.networks.settings
        if not self.decisions:
            self.heads, self.target = general.copy(), general
        elif period != self.period and settings.general:
            floor = min(settings.eta_floor, settings.eta)
            eta = max(settings.eta - settings.eta_decrease * self.combinations, floor)
            self.heads = self.heads.towards(general, eta)
            self.combinations += 1
        self.period = period

    def run(
        self,
        apps: np.ndarray,
        uses: np.ndarray,
        moments: np.ndarray,
        context: np.ndarray,
        current: np.ndarray,
    ) -> list[Choice]:
        """Observe `apps` at `uses`, and decide at each of `moments`, all in order of time.

        Live calls and replays both come here, and the results do not depend on how the events are grouped.
        """
        networks, settings, goal = self.networks, self.networks.settings, self.networks.goal
        times, window, minutes = times_of(moments).tolist(), goal.window, goal.slot_minutes
        if times[0] < self.last_decision_time:
            raise MdfError(
                "An agent only moves forwards. Ask for each person's predictions in order of time."
            )
        described = self.history.replay(apps, uses, moments, limit=settings.candidates, horizon=minutes * 60)
        candidates, allowed, rows, moment = states(settings, minutes, described, moments, context, current)
        later_uses = deque(zip(times_of(uses).tolist(), apps.tolist(), strict=True))

        choices = []
        for epoch, time in enumerate(times):
            while later_uses and later_uses[0][0] < time:
                self.recent_uses.append(later_uses.popleft())
            state = networks.hidden_state(allowed[epoch], rows[epoch], moment[epoch])

            # Learn from the decisions whose slots have ended. This state is the one that follows them.
            while self.pending and self.pending[0].time + window <= time:
                self._learn(self.pending.popleft(), state)

            # Decide, and keep the decision until its reward is known.
            named, scores = networks.choose(self.heads, state, self._exploration_noise())
            choices.append(Choice(candidates[epoch], named, scores))
            if settings.online and time > self.last_decision_time and len(self.pending) < MOST_PENDING:
                self.pending.append(PendingDecision(time, candidates[epoch], named, *state))
            self.decisions += 1
            self.last_decision_time = time

            if settings.discount and self.decisions % settings.target_every == 0:
                self.target = self.target.towards(self.heads, settings.tau)  # equation 9
        self.recent_uses.extend(later_uses)
        return choices

    def _exploration_noise(self) -> np.ndarray | None:
        settings = self.networks.settings
        epsilon = settings.exploration * 0.5 ** (self.decisions / settings.exploration_half_life)
        return epsilon * self.random.random(settings.candidates, np.float32) if epsilon else None

    def _learn(self, decision: PendingDecision, next_state: HiddenState) -> None:
        networks, settings = self.networks, self.networks.settings

        # The person's feedback is the apps that they opened in the decision's slot.
        while self.recent_uses and self.recent_uses[0][0] < decision.time:
            self.recent_uses.popleft()
        end = decision.time + networks.goal.window
        opened = {app for time, app in self.recent_uses if time < end}
        if networks.goal.assumes_use and not opened:
            return
        used = np.zeros(len(decision.apps), np.float32)
        if opened:
            for candidate, app in enumerate(decision.apps.tolist()):
                if app in opened and decision.allowed[candidate]:
                    used[candidate] = 1
        transition = Transition(
            decision.allowed,
            decision.actor,
            decision.critic,
            decision.action,
            used,
            np.float32(len(opened)),
            networks.following(self.target, next_state),
        )

        # Learn from it, and perhaps from some earlier transitions.
        admission, place, *draws = self.random.random(2 + settings.replayed).tolist()
        networks.learn(self.heads, self.target, transition, settings.personal_rate)
        if self.memory:
            for draw in draws:
                earlier = self.memory[int(draw * len(self.memory))]
                networks.learn(self.heads, self.target, earlier, settings.personal_rate)

        if len(self.memory) < settings.memory:
            self.memory.append(transition)
        elif admission < REMEMBERED_SHARE:
            self.memory[int(place * settings.memory)] = transition

    def arrays(self) -> dict[str, np.ndarray]:
        """A copy of all that this agent holds, which `numpy.savez` stores without pickle."""
        facts = {
            "names": list(self.names.items()),
            "random": self.random.bit_generator.state,
            "recent": list(self.recent_uses),
            "counts": [self.decisions, self.combinations, self.period, self.last_decision_time],
        }
        return {
            **{f"history.{name}": array for name, array in self.history.arrays().items()},
            **_as_columns("memory", self.memory),
            **_as_columns("pending", self.pending),
            **_as_columns("heads", [self.heads, self.target]),
            "facts": np.frombuffer(json.dumps(facts).encode(), np.uint8),
        }

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Go on from what `arrays` returned."""
        self.history = AppHistory.from_arrays(
            {name: arrays[f"history.{name}"] for name in ("head", "apps", "cues")}
        )
        self.heads, self.target = (
            Heads(*pair).copy() for pair in _as_records(arrays, "heads", Heads._fields)
        )
        self.memory = [Transition(*fields) for fields in _as_records(arrays, "memory", Transition._fields)]
        pending = _as_records(arrays, "pending", PendingDecision._fields)
        self.pending = deque(PendingDecision(int(time), *rest) for time, *rest in pending)

        facts = json.loads(arrays["facts"].tobytes())
        self.names = dict(facts["names"])
        self.random.bit_generator.state = facts["random"]
        self.recent_uses = deque(map(tuple, facts["recent"]), MOST_RECENT_USES)
        self.decisions, self.combinations, self.period, self.last_decision_time = facts["counts"]


def _as_columns(group: str, records: Iterable[tuple]) -> dict[str, np.ndarray]:
    """An array for each field of the `records`, named by the group and the field's position."""
    return {f"{group}.{place}": np.array(field) for place, field in enumerate(zip(*records, strict=True))}


def _as_records(arrays: Mapping[str, np.ndarray], group: str, fields: tuple[str, ...]) -> list[tuple]:
    if f"{group}.0" not in arrays:  # there were no records
        return []
    return list(zip(*(arrays[f"{group}.{place}"] for place in range(len(fields))), strict=True))

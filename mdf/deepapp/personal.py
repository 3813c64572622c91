"""One person's agent: their app history, heads and replay buffer (sections 3.4.3 and 3.4.4)."""

import json
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from mdf._utils.errors import MdfError
from mdf.deepapp.policy import Heads, Policy, Transition, View
from mdf.deepapp.state import states
from mdf.features.app_history import AppHistory
from mdf.features.app_history_state import NEVER

MOST_PENDING = 32
MOST_RECENT = 1024
REMEMBERED_SHARE = 0.125  # of transitions enter a full buffer, so that a small one spans about a day


class Choice(NamedTuple):
    """A decision over the candidates, which are padded with -1."""

    apps: np.ndarray
    action: np.ndarray
    scores: np.ndarray


class Pending(NamedTuple):
    """A decision whose slot is not over yet."""

    time: int
    apps: np.ndarray
    action: np.ndarray
    allowed: np.ndarray
    actor: np.ndarray
    critic: np.ndarray


class Personal:
    """Live calls and replays both go through `run`, whose results do not depend on how events are grouped."""

    def __init__(self, policy: Policy, general: Heads, cycle: int, seed: list[int]) -> None:
        self.policy, self.history, self.random = policy, AppHistory(), np.random.default_rng(seed)
        self.heads = general.copy()
        self.target = general
        self.names: dict[int, str] = {}
        self.memory: list[Transition] = []
        self.pending: deque[Pending] = deque()
        self.recent: deque[tuple[int, int]] = deque(maxlen=MOST_RECENT)  # time and app
        self.decisions, self.blends, self.cycle, self.decided = 0, 0, cycle, NEVER

    def blend(self, general: Heads, cycle: int) -> None:
        """Equation 8, as a weighted mean, once for each cycle in which the person asks for a prediction."""
        settings = self.policy.settings
        if not self.decisions:
            self.heads, self.target = general.copy(), general
        elif cycle != self.cycle and settings.general:
            eta = max(
                settings.eta - settings.eta_decrease * self.blends, min(settings.eta_floor, settings.eta)
            )
            self.heads, self.blends = self.heads.towards(general, eta), self.blends + 1
        self.cycle = cycle

    def observe(self, apps: np.ndarray, uses: np.ndarray) -> None:
        self.history.replay(apps, uses)
        self.recent.extend(zip(uses[:, 0].tolist(), apps.tolist(), strict=True))

    def run(
        self,
        apps: np.ndarray,
        uses: np.ndarray,
        moments: np.ndarray,
        context: np.ndarray,
        current: np.ndarray,
    ) -> Iterator[Choice]:
        """Observe `apps` at `uses` and decide at each of `moments`, in order of time. Exhaust the result."""
        policy, settings, minutes = self.policy, self.policy.settings, self.policy.goal.slot_minutes
        if moments[0, 0] < self.decided:
            raise MdfError(
                "An agent only moves forwards. Ask for each person's predictions in order of time."
            )
        described = self.history.replay(apps, uses, moments, limit=settings.candidates, horizon=minutes * 60)
        state = states(settings, minutes, described, moments, context, current)
        unseen = deque(zip(uses[:, 0].tolist(), apps.tolist(), strict=True))
        window = policy.goal.window
        for row, time in enumerate(moments[:, 0].tolist()):
            while unseen and unseen[0][0] < time:
                self.recent.append(unseen.popleft())
            view = policy.view(state.allowed[row], state.rows[row], state.moment[row])
            while self.pending and self.pending[0].time + window <= time:
                self._learn(self.pending.popleft(), view)
            action, scores = policy.choose(self.heads, view, self._noise())
            candidates = state.apps[row]
            if settings.online and time > self.decided and len(self.pending) < MOST_PENDING:
                self.pending.append(Pending(time, candidates, action, *view))
            self.decisions, self.decided = self.decisions + 1, time
            if settings.discount and self.decisions % settings.target_every == 0:
                self.target = self.target.towards(self.heads, settings.tau)
            yield Choice(candidates, action, scores)
        self.recent.extend(unseen)

    def _noise(self) -> np.ndarray | None:
        settings = self.policy.settings
        epsilon = settings.exploration * 0.5 ** (self.decisions / settings.exploration_half_life)
        return epsilon * self.random.random(settings.candidates, np.float32) if epsilon else None

    def _learn(self, made: Pending, following: View) -> None:
        policy, settings = self.policy, self.policy.settings
        while self.recent and self.recent[0][0] < made.time:
            self.recent.popleft()
        end = made.time + policy.goal.window
        opened = {app for time, app in self.recent if time < end}
        if policy.goal.assumes_use and not opened:
            return
        used = np.zeros(len(made.apps), np.float32)
        for column, app in enumerate(made.apps.tolist() if opened else ()):
            if app in opened and made.allowed[column]:
                used[column] = 1
        outcome = used, np.float32(len(opened)), policy.following(self.target, following)
        step = Transition(made.allowed, made.actor, made.critic, made.action, *outcome)
        chance, place, *draws = self.random.random(2 + settings.replayed).tolist()
        policy.learn(self.heads, self.target, step, settings.personal_rate)
        for draw in draws if self.memory else ():
            replayed = self.memory[int(draw * len(self.memory))]
            policy.learn(self.heads, self.target, replayed, settings.personal_rate)
        if len(self.memory) < settings.memory:
            self.memory.append(step)
        elif chance < REMEMBERED_SHARE:
            self.memory[int(place * settings.memory)] = step

    def arrays(self) -> dict[str, np.ndarray]:
        """A copy of the state, which `numpy.savez` stores without pickle."""
        facts: dict[str, Any] = {"names": list(self.names.items()), "random": self.random.bit_generator.state}
        facts |= {
            "recent": list(self.recent),
            "counts": [self.decisions, self.blends, self.cycle, self.decided],
        }
        arrays = {f"history.{name}": array for name, array in self.history.arrays().items()}
        groups: dict[str, Any] = {
            "memory": self.memory,
            "pending": self.pending,
            "heads": [self.heads, self.target],
        }
        for group, records in groups.items():
            arrays |= {
                f"{group}.{at}": np.array(field) for at, field in enumerate(zip(*records, strict=True))
            }
        return arrays | {"facts": np.frombuffer(json.dumps(facts).encode(), np.uint8)}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        def records(group: str, fields: int) -> Iterator[tuple]:
            columns = (arrays[f"{group}.{at}"] for at in range(fields) if f"{group}.0" in arrays)
            return zip(*columns, strict=True)

        facts = json.loads(arrays["facts"].tobytes())
        self.history = AppHistory.from_arrays(
            {name: arrays[f"history.{name}"] for name in ("head", "apps", "cues")}
        )
        self.heads, self.target = (Heads(*pair).copy() for pair in records("heads", 2))
        self.memory = [Transition(*fields) for fields in records("memory", len(Transition._fields))]
        self.pending = deque(
            Pending(int(time), *rest) for time, *rest in records("pending", len(Pending._fields))
        )
        self.names, self.random.bit_generator.state = dict(facts["names"]), facts["random"]
        self.recent = deque(map(tuple, facts["recent"]), MOST_RECENT)
        self.decisions, self.blends, self.cycle, self.decided = facts["counts"]

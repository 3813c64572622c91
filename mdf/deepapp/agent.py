"""The running agent: the general one, and a personal one for everyone it has met. It needs no Keras."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdf._utils.errors import MdfError
from mdf._utils.files import PathLike, replacing
from mdf._utils.units import HOUR_MS
from mdf.deepapp.context import Context
from mdf.deepapp.personal import Personal
from mdf.deepapp.policy import Heads, Policy
from mdf.deepapp.rewards import Goal
from mdf.deepapp.settings import Settings
from mdf.deepapp.state import state_sizes
from mdf.features.app_history import CONTEXTS
from mdf.features.app_history_state import NEVER

FORMAT_VERSION = 1
_NO_APPS, _NO_USES, _NO_CURRENT = np.empty(0, np.int64), np.empty((0, 2 + CONTEXTS), np.int64), np.array([-1])


class Decision(NamedTuple):
    apps: list[str]  # the set to expect, likeliest first
    scores: dict[str, float]  # of every candidate, from 0 to 1, likeliest first


def identifier(name: str) -> int:
    """A number for any name, so that a new app or person needs no place in a vocabulary."""
    return int.from_bytes(hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=7).digest(), "big")


class Agent:
    """Times are epoch milliseconds, and `local` is the same on the person's wall clock.

    Give each person's uses, and ask for their predictions, in order of time. Calls for one person must not
    overlap. `cycle` may run in another thread.
    """

    def __init__(
        self,
        weights: Mapping[str, np.ndarray],
        settings: Settings,
        goal: Goal,
        context_size: int,
        seed: int = 0,
    ) -> None:
        self.weights, self.settings, self.goal, self.seed = weights, settings, goal, seed
        self.policy = Policy.of(weights, settings, goal)
        self.general = self.target = Heads(self.policy.actor.head, self.policy.critic.head)
        self.people: dict[str, Personal] = {}
        self.period = NEVER  # the number of the current cycle since 1970
        self._unknown = Context(np.full(CONTEXTS, -1), np.zeros(context_size, np.float16))

    def observe(
        self, participant: str, app: str, time: int, local: int, context: Context | None = None
    ) -> None:
        """Note that an app was opened. `context` comes from `Senses.now`."""
        person, number = self.person(participant), identifier(app)
        person.observe(np.array([number]), np.array([[time, local, *(context or self._unknown).codes]]))
        person.names[number] = app

    def decide(self, participant: str, time: int, local: int, context: Context | None = None) -> Decision:
        """The apps of the slot that starts at `time`. First it learns from the slots that have ended."""
        person, (codes, vector) = self.person(participant), context or self._unknown
        person.blend(self.general, self.period)
        (choice,) = person.run(
            _NO_APPS, _NO_USES, np.array([[time, local, *codes]]), vector[None], _NO_CURRENT
        )
        apps, is_named, scores = choice.apps.tolist(), choice.action.tolist(), choice.scores.tolist()
        names, order = person.names, sorted(range(len(apps)), key=scores.__getitem__, reverse=True)
        return Decision(
            [names[apps[at]] for at in order if is_named[at]],
            {names[apps[at]]: scores[at] for at in order if apps[at] >= 0},
        )

    def cycle(self, time: int) -> bool:
        """If `time` lies in a new cycle, update the general agent from the buffers of the last one's users.

        Each personal agent blends with it at its next decision. Returns whether a cycle began.
        """
        settings, period = self.settings, time // self.cycle_length
        if period <= self.period:
            return False
        if settings.online and settings.general:
            people = (
                person for _, person in sorted(self.people.copy().items()) if person.cycle == self.period
            )
            steps = [step for person in people for step in person.memory.copy()]
            general = self.general.copy()
            for at in np.random.default_rng([self.seed, abs(self.period)]).permutation(len(steps)):
                self.policy.learn(general, self.target, steps[at], settings.general_rate)
            self.general = general
            if steps:
                self.target = self.target.towards(general, settings.tau)
        self.period = period
        return True

    @property
    def cycle_length(self) -> int:
        return self.settings.cycle_hours * HOUR_MS

    def person(self, participant: str) -> Personal:
        """Someone's personal agent, which for a newcomer starts as the general one."""
        if participant not in self.people:
            seed = [self.seed, identifier(participant)]
            self.people[participant] = Personal(self.policy, self.general, self.period, seed)
        return self.people[participant]

    def forget(self, participant: str) -> None:
        self.people.pop(participant, None)

    def rehearse(self) -> None:
        """Decide and learn for nobody, which loads the compiled kernels and shows that they run."""
        self.observe("", "", 0, 0)
        for time in (1, self.goal.window + 1):
            self.decide("", time, time)
        self.forget("")

    def fits(self, context_size: int) -> bool:
        """Whether every weight is finite, and of the shape that the settings imply. No kernel checks that."""
        settings, (rows, moment) = self.settings, state_sizes(self.settings, self.goal.slot_minutes)
        shapes: dict[str, tuple[int, ...]] = {}
        for network, first, second, outputs in (
            ("actor", settings.actor_first, settings.actor_second, 1 if settings.is_shared else rows),
            ("critic", settings.critic_first, settings.critic_second, 2 if settings.is_shared else 1),
        ):
            own = {
                "from_rows.kernel": (rows, first),
                "from_moment.kernel": (moment + context_size, first),
                "from_moment.bias": (first,),
                "second.kernel": (first, second),
                "second.bias": (second,),
                "head.kernel": (second, outputs),
                "head.bias": (outputs,),
            }
            if settings.is_shared:
                own["preconditioner"] = (second + 1, second + 1)
            elif network == "critic":
                own["from_actions.kernel"] = (settings.candidates, first)
            shapes |= {f"{network}.{name}": shape for name, shape in own.items()}
        arrays = {name: self.weights[name] for name in shapes}
        return all(
            array.shape == shapes[name] and array.dtype == np.float32 and np.isfinite(array).all()
            for name, array in arrays.items()
        )

    def save(self, path: PathLike) -> None:
        """Write everything to one .npz file, whole or not at all. It holds each person's app history."""
        facts = {
            "format_version": FORMAT_VERSION,
            "settings": asdict(self.settings),
            "goal": asdict(self.goal),
        }
        facts |= {"context_size": len(self._unknown.vector), "seed": self.seed, "period": self.period}
        arrays = {
            "facts": np.frombuffer(json.dumps(facts | {"people": list(self.people)}).encode(), np.uint8)
        }
        groups = {"weights": self.weights, "general": self.general._asdict(), "target": self.target._asdict()}
        groups |= {str(number): person.arrays() for number, person in enumerate(self.people.values())}
        arrays |= {f"{group}/{name}": array for group, own in groups.items() for name, array in own.items()}
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: PathLike) -> "Agent":
        """Go on exactly where `save` stopped."""
        try:
            # Opened here, since numpy leaves a damaged file open, and Windows could then not replace it.
            with Path(path).open("rb") as file, np.load(file) as saved:
                facts = json.loads(saved["facts"].tobytes())
                if facts["format_version"] > FORMAT_VERSION:
                    raise MdfError(f"{path} holds an agent of a newer format. Upgrade mdf.")
                groups: dict[str, dict[str, np.ndarray]] = {}
                for key in saved.files:
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = saved[key]
            made = Settings(**facts["settings"]), Goal(**facts["goal"]), facts["context_size"], facts["seed"]
            agent = cls(groups["weights"], *made)
            agent.general, agent.target = Heads(**groups["general"]), Heads(**groups["target"])
            agent.period = facts["period"]
            for number, participant in enumerate(facts["people"]):
                agent.person(participant).restore(groups[str(number)])
        except (MdfError, FileNotFoundError, PermissionError):
            raise
        except Exception as error:  # zip, JSON and numpy share no narrower base
            raise MdfError(
                f"{path} is not a saved agent, or is damaged. Start again from the model."
            ) from error
        return agent

"""DeepAPP's hyperparameters, their two presets, and the goal that an agent is trained for."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from mdf._utils.errors import MdfError
from mdf._utils.options import parse_options
from mdf._utils.units import MINUTE_MS

Size = Annotated[int, Field(ge=1, le=4096)]
Count = Annotated[int, Field(ge=0, le=4096)]
Steps = Annotated[int, Field(ge=1, le=10**8)]
Fraction = Annotated[float, Field(ge=0, le=1)]
SlotMinutes = Annotated[int, Field(ge=1, le=1440)]


@dataclass(frozen=True)
class Settings:
    """DeepAPP's hyperparameters. The defaults are the preset `deepapp`, and symbols are those of Shen et al.

    Attributes:
        architecture: `shared` scores every app with the same weights. `paper` has one output per candidate.
        candidates: How many of a person's likeliest apps an action ranges over.
        actor_first: The units in the actor's first hidden layer.
        actor_second: The units in its second.
        critic_first: The units in the critic's first hidden layer.
        critic_second: The units in its second.
        critic: False takes the action nearest to the proto-action, without asking the critic.
        neighbours: K, the number of actions that the critic chooses among.
        exploration: The first value of epsilon. A log shows every action's reward, so none is needed.
        exploration_half_life: In decisions, or in training steps.
        reward: `score` is the slot's part in the protocol's F1, and `paper` is equation 2.
        discount: Lambda. It is 0 because a prediction does not change what the person does next.
        imitation: The weight, in the actor's loss, of the cross-entropy with the apps really used.
        policy: The weight, in the actor's loss, of the critic's value of its action (equation 7).
        general: False trains each person's agent on their own days alone.
        steps: The steps of offline training.
        passes: Fewer steps are taken if they would go over the buffer more often than this. 0 is no limit.
        batch: N, the transitions in one step.
        buffer: B, the transitions in the replay buffer of offline training.
        idle_share: The share of idle slots that enter the buffer. They are weighted to make up for the rest.
        actions: How many actions are tried on each state, to train a critic of the paper's architecture.
        actor_rate: The actor's learning rate offline.
        critic_rate: The critic's learning rate offline.
        anneal: Whether those rates fall to 0 along a cosine.
        l2: The weight of the penalty on large weights.
        tau: How far a target network moves towards its main network.
        online: False freezes all weights after offline training.
        personal_rate: A personal agent's learning rate. Steps follow the natural gradient or, in the paper's
            architecture, the plain one.
        general_rate: The general agent's learning rate in each cycle.
        memory: The transitions in each person's replay buffer, from which the general agent learns.
        replayed: How many are drawn from it with each new one. Repeats overfit a shared head.
        target_every: The decisions between moves of the personal target networks.
        cycle_hours: T, the length of a cycle.
        eta: The general agent's share when a personal agent is first combined with it.
        eta_decrease: p, by which that share falls in each cycle.
        eta_floor: The share below which it does not fall.
        rehearsal_days: How many of a person's earlier days are replayed with updates before their test days.

    Example:
        >>> mdf.deepapp.Settings(neighbours=16).candidates
        16
    """

    # The networks
    architecture: Literal["shared", "paper"] = "shared"
    candidates: Annotated[int, Field(ge=1, le=256)] = 16
    actor_first: Size = 64
    actor_second: Size = 32
    critic_first: Size = 160
    critic_second: Size = 48

    # A decision
    critic: bool = True
    neighbours: Size = 64
    exploration: Fraction = 0.0
    exploration_half_life: Steps = 288

    # What is learnt
    reward: Literal["score", "paper"] = "score"
    discount: Annotated[float, Field(ge=0, le=0.99)] = 0.0
    imitation: Fraction = 1.0
    policy: Fraction = 0.1

    # Offline training of the general agent
    general: bool = True
    steps: Steps = 4000
    passes: Count = 12
    batch: Size = 256
    buffer: Annotated[int, Field(ge=1, le=10**6)] = 250_000
    idle_share: Annotated[float, Field(ge=0.01, le=1)] = 0.5
    actions: Size = 8
    actor_rate: Fraction = 0.003
    critic_rate: Fraction = 0.003
    anneal: bool = True
    l2: Fraction = 5e-5
    tau: Fraction = 0.01

    # Online learning
    online: bool = True
    personal_rate: Fraction = 0.002
    general_rate: Fraction = 0.00005
    memory: Size = 32
    replayed: Count = 0
    target_every: Steps = 100
    cycle_hours: Size = 24
    eta: Fraction = 0.3
    eta_decrease: Fraction = 0.09
    eta_floor: Fraction = 0.02
    rehearsal_days: Count = 7

    def __post_init__(self) -> None:
        if self.is_shared and (self.discount or self.reward == "paper"):
            raise MdfError("A discount, and the paper's reward, need its critic. Add architecture=paper.")

    @cached_property
    def is_shared(self) -> bool:
        """Whether every app is scored with the same weights."""
        return self.architecture == "shared"

    @cached_property
    def gives_probabilities(self) -> bool:
        """Whether the actor's outputs are probabilities of use, which need a threshold, or plain actions."""
        return self.imitation > 0 and self.reward == "score"


PAPER = Settings(
    architecture="paper",
    candidates=32,
    actor_first=1000,
    actor_second=1000,
    critic_first=400,
    critic_second=200,
    neighbours=51,  # 5% of the sets of ten apps
    exploration=0.5,
    reward="paper",
    discount=0.9,
    imitation=0.0,
    policy=1.0,
    steps=10_000,  # table 3 has 500,000, which take hours on a CPU
    passes=160,  # as many as those make over its buffer
    batch=32,
    buffer=100_000,
    idle_share=1.0,
    actor_rate=0.0001,
    critic_rate=0.001,
    anneal=False,
    l2=1e-5,
    personal_rate=0.001,
    general_rate=0.001,
    replayed=3,
    eta=1.0,
    eta_floor=0.0,
    rehearsal_days=0,
)
PRESETS = {"deepapp": Settings(), "deepapp-paper": PAPER}


@dataclass(frozen=True)
class Goal:
    """What an agent is trained for.

    `threshold` is the probability of use above which an app is worth naming. Where some use is assumed, it is
    a share of the likeliest app's probability.
    """

    protocol: Literal["slots", "active-slots", "next-app"] = "slots"
    slot_minutes: SlotMinutes = 5
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.25

    @cached_property
    def assumes_use(self) -> bool:
        """Whether the agent is asked only when some app is about to be used."""
        return self.protocol != "slots"

    @cached_property
    def window(self) -> int:
        """The milliseconds from a decision within which a use counts."""
        return 1 if self.protocol == "next-app" else self.slot_minutes * MINUTE_MS


Stored = TypeVar("Stored", Settings, Goal)


def changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """The settings with some `changes`, which may be text. All values are checked against their limits."""
    return parse_options("agent option", Settings, {**asdict(settings), **changes})


def from_stored(kind: type[Stored], values: Mapping[str, Any]) -> Stored:
    """Settings or a goal from a file. Raises ValueError unless each value has its type and is in range."""
    try:
        parsed = parse_options("stored value", kind, values)
    except MdfError as error:
        raise ValueError(str(error)) from None
    if any(getattr(parsed, name) != value for name, value in values.items()):  # such as a number in quotes
        raise ValueError("A stored value has the wrong type.")
    return parsed

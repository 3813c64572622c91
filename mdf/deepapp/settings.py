"""Everything that can be set about the agent, and its two presets."""

from dataclasses import dataclass, fields

from mdf._utils.errors import MdfError, unknown


@dataclass(frozen=True)
class Settings:
    """The defaults are the preset `deepapp`. Symbols and tables are those of Shen et al."""

    # The networks
    architecture: str = "shared"  # one scorer for every app, or "paper": one output per app
    candidates: int = 16  # how many of a user's likeliest apps an action ranges over
    actor_first: int = 64  # units in each hidden layer
    actor_second: int = 32
    critic_first: int = 160
    critic_second: int = 48

    # A decision
    critic: bool = True  # false takes the action nearest to the actor's, with no second opinion
    neighbours: int = 64  # K, the actions that the critic chooses among
    exploration: float = 0.0  # epsilon at first. A log shows every action's reward, so none is needed
    exploration_half_life: int = 288  # in decisions, or in training steps

    # What is learnt
    reward: str = "score"  # the slot's part in the protocol's F1, or "paper": equation 2
    discount: float = 0.0  # lambda. A prediction does not change what the user does next
    imitation: float = 1.0  # the weight, in the actor's loss, of the apps really used
    policy: float = 0.1  # and that of the critic's value of its action (equation 7)

    # Offline training of the general agent
    general: bool = True  # false trains each person's agent on their own days alone
    steps: int = 4000
    passes: int = 12  # fewer steps are taken if they would go over the buffer more often; 0 is no limit
    batch: int = 256  # N
    buffer: int = 250_000  # B, in transitions
    idle_share: float = 0.5  # of the idle slots that enter the buffer, weighted to make up for the rest
    actions: int = 8  # tried on each state, to train a critic of the paper's architecture
    actor_rate: float = 0.003
    critic_rate: float = 0.003
    anneal: bool = True  # the rates fall to 0 along a cosine
    l2: float = 5e-5
    tau: float = 0.01  # how far a target network moves towards its main network

    # Online
    online: bool = True  # false freezes all weights after offline training
    personal_rate: float = 0.002  # of natural-gradient steps or, in the paper's architecture, plain ones
    general_rate: float = 0.00005
    memory: int = 32  # transitions in each person's replay buffer, from which the general agent learns
    replayed: int = 0  # drawn from it with each new one. Repeats overfit a shared head
    target_every: int = 100  # decisions between moves of the personal target networks
    cycle_hours: int = 24  # T
    eta: float = 0.3  # the general agent's share in a person's first blend
    eta_decrease: float = 0.09  # p
    eta_floor: float = 0.02
    rehearsal_days: int = 7  # of a person's past, replayed with updates before a benchmark's first question

    def __post_init__(self) -> None:
        for name, choices in (("architecture", ("shared", "paper")), ("reward", ("score", "paper"))):
            if getattr(self, name) not in choices:
                raise unknown(name, getattr(self, name), choices)
        for field in fields(self):
            if type(field.default) in (int, float):
                low, high = _RANGES.get(field.name, (0, 1) if field.type is float else (1, 4096))
                if not low <= (value := getattr(self, field.name)) <= high:
                    raise MdfError(f"The setting {field.name} takes {low:,} to {high:,}, not {value}.")
        if self.is_shared and (self.discount or self.reward == "paper"):
            raise MdfError("A discount, and the paper's reward, need its critic. Add architecture=paper.")

    @property
    def is_shared(self) -> bool:
        return self.architecture == "shared"

    @property
    def gives_chances(self) -> bool:
        """Whether the actor's outputs are chances of use, which need a threshold, or plain actions."""
        return self.imitation > 0 and self.reward == "score"


_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("passes", "replayed", "rehearsal_days"), (0, 4096)),
    **dict.fromkeys(("steps", "exploration_half_life", "target_every"), (1, 10**8)),
    "buffer": (1, 10**6),
    "candidates": (1, 256),
    "idle_share": (0.01, 1),
    "discount": (0, 0.99),
}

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

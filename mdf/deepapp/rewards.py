"""What a set of apps earns. These take numpy or JAX arrays, with apps along the last axis."""

from dataclasses import dataclass
from typing import Any

from mdf._utils.units import MINUTE_MS
from mdf.deepapp.questions import NEXT_APP, PROTOCOLS, SLOTS

MISS = -5.0


@dataclass(frozen=True)
class Goal:
    """What an agent is trained for. `threshold` is the chance of use above which an app is worth naming.

    Where some use is assumed, it is a share of the likeliest app's chance.
    """

    protocol: str = SLOTS
    slot_minutes: int = 5
    threshold: float = 0.25

    def __post_init__(self) -> None:
        if self.protocol not in PROTOCOLS or not 1 <= self.slot_minutes <= 1440 or not 0 < self.threshold < 1:
            raise ValueError(f"No agent can have the goal {self}.")

    @property
    def assumes_use(self) -> bool:
        return self.protocol != SLOTS

    @property
    def window(self) -> int:
        """The milliseconds from a decision within which a use counts."""
        return 1 if self.protocol == NEXT_APP else self.slot_minutes * MINUTE_MS


def paper_reward(actions: Any, used: Any, size: Any) -> Any:
    """Equation 2: precision if some app was right, 1 for rightly naming none, and otherwise -5.

    `size` counts the apps used, candidates or not.
    """
    named, hits = actions.sum(-1), (actions * used).sum(-1)
    is_quiet = (named == 0) & (size == 0)
    return hits / named.clip(1) + is_quiet + MISS * ((hits == 0) & ~is_quiet)


def score_reward(actions: Any, used: Any, recalled: Any, assumes_use: bool, threshold: Any) -> Any:
    """A slot's part in F1. `recalled` is `used` over the number of apps used.

    Pooled F1 is greatest when a hit earns 1 and each app named costs a fixed price. F1 of means over active
    slots follows the mean of precision and recall. Both are linear in `used` and `recalled`, so their
    expectations give the expected reward.
    """
    named, hits = actions.sum(-1), (actions * used).sum(-1)
    if assumes_use:
        return (hits / named.clip(1) + (actions * recalled).sum(-1)) / 2
    return hits - threshold * named


def earned(kind: str, actions: Any, used: Any, size: Any, assumes_use: bool, threshold: Any) -> Any:
    """The reward of either `kind`."""
    if kind == "paper":
        return paper_reward(actions, used, size)
    return score_reward(actions, used, used / size.clip(1)[..., None], assumes_use, threshold)

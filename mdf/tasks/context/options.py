"""The options of `mdf bench context` and `mdf train context`."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, Field

from mdf._utils.options import NameList

FOLDS = 5
LEAST_MINUTES = 100


def _enough_minutes(count: int) -> int:
    if count and count < LEAST_MINUTES:
        raise ValueError(f"It should be at least {LEAST_MINUTES}")
    return count


@dataclass(frozen=True)
class Options:
    """The options of `mdf train context`. docs/context.md explains each."""

    labels: NameList = ()  # those to recognise, or "all"
    leave_out: NameList = ()  # sensors, or features by name or by a pattern such as weather_*
    keep_label_sources: bool = False
    search: Annotated[int, Field(ge=0)] = 0  # points of the paper's grid to try, for `tree` and `network`
    # Beyond this many, the minutes of a study's own sensors are thinned evenly. 0 stands for the default.
    most_minutes: Annotated[int, AfterValidator(_enough_minutes)] = 0


@dataclass(frozen=True)
class BenchOptions(Options):
    """The further options of `mdf bench context`."""

    splits: Annotated[int, Field(ge=2, le=100)] = FOLDS  # folds or, under `paper`, random splits
    ablation: bool = False

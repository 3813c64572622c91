"""The context task's own options."""

from dataclasses import dataclass

from mdf._utils.errors import MdfError
from mdf._utils.options import NameList

FOLDS = 5
MOST_SPLITS = 100
CLOSE = 8  # minutes apart
MOST_CLOSE_MINUTES, MOST_MINUTES = 30_000, 200_000


@dataclass(frozen=True)
class Options:
    labels: NameList = ()  # those to recognise, or "all"
    leave_out: NameList = ()  # sensors, or features by name or by a pattern such as weather_*
    keep_label_sources: bool = False
    search: int = 0  # points of the paper's grid to try, for `tree` and `network`
    most_minutes: int = 0  # of a study's own sensors; beyond it they are thinned evenly. 0: see `room`

    def __post_init__(self) -> None:
        if self.search < 0:
            raise MdfError(f"The option search counts trials, and cannot be {self.search}.")
        if self.most_minutes and self.most_minutes < 100:
            raise MdfError(f"The option most_minutes must be at least 100, not {self.most_minutes}.")

    def room(self, stride: int) -> int:
        """How many minutes may be kept at one in `stride`. Close ones nearly repeat, so they go sooner."""
        return self.most_minutes or (MOST_CLOSE_MINUTES if stride < CLOSE else MOST_MINUTES)


@dataclass(frozen=True)
class BenchOptions(Options):
    splits: int = FOLDS  # or random splits, under `paper`
    ablation: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 2 <= self.splits <= MOST_SPLITS:
            raise MdfError(f"The option splits must be from 2 to {MOST_SPLITS}, not {self.splits}.")

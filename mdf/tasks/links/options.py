"""The options of `mdf bench links`, `mdf train links` and `mdf predict`."""

from dataclasses import dataclass

from mdf._utils.errors import MdfError
from mdf._utils.options import NameList, known

MOST_SPLITS = 100
GRAPHS = ("physical", "combined")
# The settings of all models, so that a misspelt one is refused whichever models run.
COUNTS = (
    *("trees", "leaves", "leaf_size", "dimensions", "walk_length", "walks", "window"),
    *("layers", "hidden_units", "batch_size", "epochs"),
)
RATES = ("p", "q", "learning_rate", "dropout_rate")


@dataclass(frozen=True)
class Options:
    links: str = "auto"  # what is predicted: contacts, edges, calls or friendships
    leave_out: NameList = ()  # layers
    graph: str = "physical"  # or combined: the weights that node2vec walks on
    alpha: float = 0.5  # of equation 3
    search: int = 0  # points of a model's grid to try
    settings: NameList = ()  # such as epochs=50, for the models that have that setting

    def __post_init__(self) -> None:
        if not 0 <= self.alpha <= 1:
            raise MdfError(f"The option alpha must be from 0 to 1, not {self.alpha}.")
        if self.search < 0:
            raise MdfError(f"The option search counts the settings to try, and cannot be {self.search}.")
        object.__setattr__(self, "graph", known("graph", self.graph, GRAPHS))
        self.named_settings()

    def named_settings(self) -> dict[str, float]:
        named = {}
        for spelling, _, text in (entry.partition("=") for entry in self.settings):
            name = known("links setting", spelling.replace("-", "_"), [*COUNTS, *RATES])
            try:
                value = int(text) if name in COUNTS else float(text)
            except ValueError:
                value = -1
            if not (0 <= value < 1 if name == "dropout_rate" else (name == "leaves") < value < 10**6):
                raise MdfError(
                    f"The setting {name} cannot be {text!r}. Write it as in settings=epochs=50,p=0.5."
                )
            named[name] = value
        return named


@dataclass(frozen=True)
class BenchOptions(Options):
    splits: int = 5  # under `holdout` and `paper`
    test_days: int = 0  # under `next-day`; 0 stands for 40% of the days

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.splits <= MOST_SPLITS:
            raise MdfError(f"The option splits must be from 1 to {MOST_SPLITS}, not {self.splits}.")
        if self.test_days < 0:
            raise MdfError(f"The option test_days cannot be {self.test_days}. Give a number of days.")


@dataclass(frozen=True)
class PredictOptions:
    day: str = ""  # YYYY-MM-DD; by default the day after the last contact
    top: int = 0  # 0 keeps every pair
    new_only: bool = False

    def __post_init__(self) -> None:
        if self.top < 0:
            raise MdfError(f"The option top counts the pairs to keep, and cannot be {self.top}.")

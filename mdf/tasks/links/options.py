"""The options of `mdf bench links`, `mdf train links` and `mdf predict`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from mdf._utils.options import ANY_CASE, NameList, parse_options

Count = Annotated[int, Field(gt=0, lt=10**6)]
Positive = Annotated[float, Field(gt=0, lt=10**6)]
Relation = Literal["auto", "contacts", "edges", "calls", "friendships", "messages", "reactions", "dgb"]


@dataclass(frozen=True)
class ModelSettings:
    """The settings of all the models, so that a misspelt one is refused whichever models run."""

    # lightgbm
    trees: Count | None = None
    leaves: Annotated[int, Field(gt=1, lt=10**6)] | None = None
    leaf_size: Count | None = None
    historical_weight: Annotated[float, Field(ge=0, le=1)] | None = None  # under `events`
    # deepwalk and node2vec
    dimensions: Count | None = None
    walk_length: Count | None = None
    walks: Count | None = None
    window: Count | None = None
    p: Positive | None = None
    q: Positive | None = None
    # network
    layers: Count | None = None
    hidden_units: Count | None = None
    learning_rate: Positive | None = None
    dropout_rate: Annotated[float, Field(ge=0, lt=1)] | None = None
    batch_size: Count | None = None
    epochs: Count | None = None


def checked_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """The `given` settings as numbers, if each is known and in range."""
    settings = parse_options("links setting", ModelSettings, given)
    return {name: value for name, value in asdict(settings).items() if value is not None}


def _as_assignments(given: Any) -> Any:
    return [f"{name}={value}" for name, value in given.items()] if isinstance(given, Mapping) else given


@dataclass(frozen=True)
class Options:
    """The options that `mdf bench links` and `mdf train links` share. docs/links.md explains each."""

    links: Annotated[Relation, ANY_CASE] = "auto"
    leave_out: NameList = ()  # layers
    graph: Annotated[Literal["physical", "combined"], ANY_CASE] = "physical"  # that node2vec walks on
    alpha: Annotated[float, Field(ge=0, le=1)] = 0.5  # of equation 3
    search: Annotated[int, Field(ge=0)] = 0  # points of a model's grid to try
    settings: Annotated[NameList, BeforeValidator(_as_assignments)] = ()  # such as epochs=50, or a dict

    def __post_init__(self) -> None:
        self.named_settings()  # so that a mistake shows before any model runs

    def named_settings(self) -> dict[str, Any]:
        """The option `settings` by name. Each applies to the models that have it."""
        assignments = (entry.partition("=") for entry in self.settings)
        return checked_settings({name.strip(): value for name, _, value in assignments})


@dataclass(frozen=True)
class BenchOptions(Options):
    """The further options of `mdf bench links`."""

    splits: Annotated[int, Field(ge=1, le=100)] = 5  # under `holdout` and `paper`
    test_days: Annotated[int, Field(ge=0)] = 0  # under `next-day`; 0 stands for 40% of the days


@dataclass(frozen=True)
class TrainOptions(Options):
    """The further option of `mdf train links`."""

    protocol: Annotated[Literal["auto", "events"], ANY_CASE] = "auto"  # `events` scores pairs at any moment


@dataclass(frozen=True)
class PredictOptions:
    """The options of `mdf predict` with a links model."""

    day: str = ""  # YYYY-MM-DD; by default the day after the last contact
    top: Annotated[int, Field(ge=0)] = 0  # how many pairs to keep; 0 keeps all
    new_only: bool = False

"""The options of the apps task."""

from dataclasses import dataclass

from mdf._utils.errors import MdfError
from mdf._utils.options import NameList


@dataclass(frozen=True)
class ModelOptions:
    """What `mdf bench` and `mdf train` share."""

    slot_minutes: int = 5
    context: bool = True  # false leaves out location and every sensor
    pois: bool = True  # false leaves out the mix of POIs, and keeps home, work and places
    steps: int = 0  # offline training steps of a neural model; 0 is the model's own number
    agent: NameList = ()  # NAME=VALUE, for any of DeepAPP's `Settings`

    def __post_init__(self) -> None:
        if not 1 <= self.slot_minutes <= 1440:
            raise MdfError(f"The option slot_minutes takes 1 to 1440, not {self.slot_minutes}.")
        if self.steps < 0:
            raise MdfError("The option steps takes a positive number, or 0 for each model's own.")


@dataclass(frozen=True)
class Options(ModelOptions):
    train_share: float = 2 / 3  # of each participant's active days
    dominant_apps: int = 0  # each participant's most used apps on their training days are removed
    validate: bool = False  # drop the test days and score the last training days, to compare settings

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0.01 <= self.train_share <= 0.99:
            raise MdfError(f"The option train_share takes 0.01 to 0.99, not {self.train_share}.")
        if self.dominant_apps < 0:
            raise MdfError(f"The option dominant_apps takes 0 or more, not {self.dominant_apps}.")

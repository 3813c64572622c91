"""Which features and labels some data covers, and notes on how new data differs from the training data."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf.tasks.context.data.sensors import TIME, sensor_of

MOST_LISTED = 8


@dataclass
class FeatureCoverage:
    """What has been met so far, over any number of batches."""

    features: list[str]
    known: set[str] = field(default_factory=set)  # the features that have had a value
    nonzero: set[str] = field(default_factory=set)  # and those that have had one other than 0
    labels: set[str] = field(default_factory=set)

    def add(self, matrix: np.ndarray, labels: pl.Series | None = None) -> None:
        """Take in a batch of inputs, whose first columns are the `features`."""
        # fmax passes over NaN, so a column with no values keeps the initial -1.
        largest = np.fmax.reduce(np.abs(matrix[:, : len(self.features)]), initial=-1)
        names = np.array(self.features)
        self.known.update(names[largest >= 0].tolist())
        self.nonzero.update(names[largest > 0].tolist())
        if labels is not None:
            self.labels.update(labels.drop_nulls().unique().cast(pl.String))

    @property
    def never_known(self) -> list[str]:
        return [name for name in self.features if name not in self.known]

    @property
    def never_set(self) -> list[str]:
        """The features that were never other than 0, such as categories that did not occur."""
        return [name for name in self.features if name not in self.nonzero]

    def differences_from(self, training: "FeatureCoverage") -> list[str]:
        """Notes on what this data lacks, and on what it has that training did not prepare for."""
        if not self.known:
            raise MdfError(
                f"The data has none of the model's features ({first_few(self.features)}). "
                "Bring those, or train a model on data like this."
            )
        missing = [name for name in self.never_known if name in training.known]
        present_sensors = set(map(sensor_of, self.known))
        missing_sensors = sorted(set(map(sensor_of, missing)) - present_sensors)
        findings = {
            "Missing sensors, which cost accuracy": missing_sensors,
            "Missing features": [name for name in missing if sensor_of(name) in present_sensors],
            "Unseen in training, and so ignored": [
                name for name in training.never_set if name in self.nonzero
            ],
            "Labels that the model never learnt, and cannot predict": sorted(self.labels - training.labels),
        }
        notes = [f"{what}: {first_few(names)}." for what, names in findings.items() if names]
        if missing_sensors and present_sensors == {TIME}:
            notes.append("These predictions rest on the clock alone.")
        return notes


def first_few(names: Sequence[str]) -> str:
    """The names with commas between them, or the first of them and how many more there are."""
    more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return ", ".join(names[:MOST_LISTED]) + more

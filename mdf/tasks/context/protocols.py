"""The context task's protocols: how samples are parted into training, validation and test."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf.readers.extrasensory import FOLDS as OWN_FOLDS
from mdf.readers.mdf_context import TABLE
from mdf.study.clock import Clock
from mdf.study.study import Study
from mdf.tasks.context.classifier import Classifier, Examples
from mdf.tasks.context.inputs import Inputs, clock_of
from mdf.tasks.context.options import FOLDS
from mdf.tasks.context.samples import Samples
from mdf.tasks.splits import Split, codes, future_split, participant_folds, random_splits, stratified_folds

LEAKS = {
    "participants": "No participant is on both sides of a split: these are scores for a new person.",
    "future": "These are scores for later days of the same people, not for a new person. A model is fitted "
    "on everyone's training days, whatever their dates.",
    "distinct": "Leak: the same people, and near-repeats of their rows, are on both sides of a split. Expect "
    "lower scores on a new person or a new week.",
    "paper": "Leak: rows are split at random, so the same people, their neighbouring minutes and exact "
    "repeats are on both sides. Use these scores only to compare with the paper.",
}
NEEDS = {"participants": ("participant",), "future": ("participant", "time")}


def least_leaky(keys: pl.DataFrame) -> str:
    if "participant" not in keys:
        return "distinct"
    if keys["participant"].n_unique() > 1:
        return "participants"
    return "future" if "time" in keys else "distinct"


def arranged(study: Study, samples: Samples, protocol: str) -> Samples:
    """The samples as the protocol takes them: with a local `day`, without repeats, or in a fixed order."""
    keys = samples.keys
    if lacking := [name for name in NEEDS.get(protocol, ()) if name not in keys]:
        raise MdfError(
            f"The protocol {protocol!r} needs each sample's {' and '.join(lacking)}, which the table "
            f"{TABLE!r} of {study.path} lacks. Use the protocol {least_leaky(keys)!r}."
        )
    if protocol == "future":
        clock = clock_of(study, keys) or Clock()  # which names the remedy
        return replace(samples, keys=keys.with_columns(day=clock.local(keys).dt.date()))
    if protocol == "participants":
        return samples
    values = pl.DataFrame(
        np.column_stack([samples.targets, samples.matrix[:, : len(samples.inputs.features)]])
    )
    rows = values.with_row_index()
    if protocol == "distinct":
        rows = rows.unique(values.columns, keep="first", maintain_order=True)
        note = f"Repeated rows dropped: {values.height - rows.height:,}."
        samples = replace(samples, notes=[*samples.notes, note])
    # Sorted, so that the order in which the rows were loaded does not move them between splits.
    return samples.take(rows.sort(*values.columns, "index")["index"].to_numpy())


def split(
    study: Study, samples: Samples, protocol: str, count: int, seed: int
) -> tuple[list[Split], list[str]]:
    """The splits of `arranged` samples, and notes on them."""
    if protocol == "future":
        return [future_split(samples.keys)], []
    if protocol == "paper":
        return random_splits(samples.keys.height, count, seed), []
    if protocol == "distinct":
        kinds = np.unique(samples.targets, axis=0, return_inverse=True)[1].ravel()
        return stratified_folds(kinds, count, seed), []
    people, notes = samples.keys["participant"], []
    if OWN_FOLDS.name in study.tables and count == FOLDS:
        own = study.table(OWN_FOLDS.name).collect().unique("participant", keep="none")
        fold = people.replace_strict(own["participant"], own["fold"], default=None)
        if not fold.has_nulls() and fold.n_unique() > 1:
            splits = [Split.testing((fold == number).to_numpy()) for number in fold.unique().sort()]
            return splits, ["The folds are the data set's own."]
        notes = ["The data set's own folds do not part these participants, so folds were drawn at random."]
    return participant_folds(people, count, seed), notes


def examples(
    samples: Samples, protocol: str, train: np.ndarray, seed: int, trials: int, threads: int
) -> Examples:
    """All the samples, of which some of `train` are marked for validation as the protocol would test them."""
    keys, is_validation = samples.keys, np.zeros(samples.keys.height, dtype=bool)
    with suppress(MdfError):  # too few people or days to hold any out
        if protocol == "participants":
            is_validation[train[participant_folds(keys["participant"][train], 3, seed)[0].test]] = True
        elif protocol == "future":
            is_validation[train[future_split(keys[train]).test]] = True
    people = codes(keys["participant"]) if "participant" in keys else np.zeros(keys.height, np.int64)
    return Examples(
        samples.matrix, samples.targets, people, is_validation, samples.inputs.is_clock, seed, trials, threads
    )


def columns_for(kind: type[Classifier], inputs: Inputs) -> np.ndarray:
    """The positions of the inputs that a kind of model is given."""
    return np.arange(len(inputs.column_sensors) if kind.sees_past else len(inputs.features))

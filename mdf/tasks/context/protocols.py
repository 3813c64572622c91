"""The protocols of `mdf bench context`: how samples are split into training, validation and test."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf.readers.formats.extrasensory import FOLDS as OWN_FOLDS
from mdf.readers.formats.mdf_context import TABLE
from mdf.study.clock import Clock
from mdf.study.study import Study
from mdf.tasks.context.data.inputs import clock_of
from mdf.tasks.context.data.samples import LabelledSamples, labelled_samples, sensors_of_study
from mdf.tasks.context.data.sensors import TIME
from mdf.tasks.context.options import FOLDS, BenchOptions
from mdf.tasks.splits import Split, future_split, participant_folds, random_splits, stratified_folds

# Each protocol, with the note that says what its scores mean.
PROTOCOLS = {
    "participants": "No participant is on both sides of a split: these are scores for a new person.",
    "future": "These are scores for later days of the same people, not for a new person. A model is fitted "
    "on everyone's training days, whatever their dates.",
    "distinct": "Leak: the same people, and near-repeats of their rows, are on both sides of a split. Expect "
    "lower scores on a new person or a new week.",
    "paper": "Leak: rows are split at random, so the same people, their neighbouring minutes and exact "
    "repeats are on both sides. Use these scores only to compare with the paper.",
}
NEEDED_KEYS = {"participants": ("participant",), "future": ("participant", "time")}
VALIDATION_FOLDS = 3  # a third of the training participants is held out


def least_leaky(keys: pl.DataFrame) -> str:
    """The default protocol for samples with these keys."""
    if "participant" not in keys:
        return "distinct"
    if keys["participant"].n_unique() > 1:
        return "participants"
    return "future" if "time" in keys else "distinct"


def arranged(study: Study, samples: LabelledSamples, protocol: str) -> LabelledSamples:
    """The samples as the protocol takes them: with a local `day`, without repeats, or in a fixed order."""
    keys = samples.keys
    if lacking := [name for name in NEEDED_KEYS.get(protocol, ()) if name not in keys]:
        raise MdfError(
            f"The protocol {protocol!r} needs each sample's {' and '.join(lacking)}, which the table "
            f"{TABLE!r} of {study.path} lacks. Use the protocol {least_leaky(keys)!r}."
        )
    if protocol == "future":
        clock = clock_of(study, keys) or Clock()  # one with no zone raises an error that names the remedy
        return replace(samples, keys=keys.with_columns(day=clock.local(keys).dt.date()))
    if protocol == "participants":
        return samples
    own_features = samples.matrix[:, : len(samples.layout.features)]
    values = pl.DataFrame(np.column_stack([samples.targets, own_features]))
    rows = values.with_row_index()
    if protocol == "distinct":
        rows = rows.unique(values.columns, keep="first", maintain_order=True)
        note = f"Repeated rows dropped: {values.height - rows.height:,}."
        samples = replace(samples, notes=[*samples.notes, note])
    # Sorted, so that the order in which the rows were loaded does not move them between splits.
    return samples.take(rows.sort(*values.columns, "index")["index"].to_numpy())


def make_splits(
    study: Study, samples: LabelledSamples, protocol: str, count: int, seed: int
) -> tuple[list[Split], list[str]]:
    """The splits of `arranged` samples, and notes on them."""
    if protocol == "future":
        return [future_split(samples.keys)], []
    if protocol == "paper":
        return random_splits(samples.keys.height, count, seed), []
    if protocol == "distinct":
        strata = np.unique(samples.targets, axis=0, return_inverse=True)[1].ravel()
        return stratified_folds(strata, count, seed), []
    people, notes = samples.keys["participant"], []
    if OWN_FOLDS.name in study.tables and count == FOLDS:
        own = study.table(OWN_FOLDS.name).collect().unique("participant", keep="none")
        fold = people.replace_strict(own["participant"], own["fold"], default=None)
        if not fold.has_nulls() and fold.n_unique() > 1:
            splits = [Split.testing((fold == number).to_numpy()) for number in fold.unique().sort()]
            return splits, ["The folds are the data set's own."]
        notes = ["The data set's own folds do not part these participants, so folds were drawn at random."]
    return participant_folds(people, count, seed), notes


def tested_keys(samples: LabelledSamples, splits: list[Split]) -> pl.DataFrame:
    """The keys of each split's test rows in turn, with the number of the `split`."""
    return pl.concat(
        samples.keys[split.test].with_columns(split=number) for number, split in enumerate(splits)
    )


def validation_mask(keys: pl.DataFrame, protocol: str, train: np.ndarray, seed: int) -> np.ndarray:
    """Which samples serve for validation: those among `train` that the protocol would test in turn."""
    is_validation = np.zeros(keys.height, dtype=bool)
    with suppress(MdfError):  # there are too few people or days to hold any out
        if protocol == "participants":
            inner_split = participant_folds(keys["participant"][train], VALIDATION_FOLDS, seed)[0]
            is_validation[train[inner_split.test]] = True
        elif protocol == "future":
            is_validation[train[future_split(keys[train]).test]] = True
    return is_validation


def held_out(study: Study, seed: int) -> tuple[str, pl.DataFrame]:
    """The default protocol, and the split that tests each ready-made sample or each participant.

    For one participant, the table gives the first test day.
    """
    is_table = TABLE in study.tables
    # Which minutes are samples does not depend on their features, and those are most of the work.
    unread = () if is_table else tuple(sensor for sensor in sensors_of_study(study) if sensor != TIME)
    samples = labelled_samples(study, BenchOptions(leave_out=unread))
    protocol = least_leaky(samples.keys)
    samples = arranged(study, samples, protocol)
    splits, _ = make_splits(study, samples, protocol, FOLDS, seed)
    tested = tested_keys(samples, splits)
    if is_table:
        return protocol, tested.select(pl.col("^(participant|row|split)$")).sort("split", "row")
    if protocol == "future":
        return protocol, tested.group_by("participant").agg(first_test_day=pl.min("day"))
    return protocol, tested.select("participant", "split").unique().sort("split", "participant")

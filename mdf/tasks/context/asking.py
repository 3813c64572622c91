"""The order in which a context model is asked, which must show it neither the labels nor later minutes."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.batching import batch_slices
from mdf.tasks.context.data.samples import LabelledSamples
from mdf.tasks.context.pipeline import ContextPipeline
from mdf.tasks.splits import Split, codes, fingerprint_of
from mdf.tasks.task import ModelFactory

ROWS_PER_DIGEST = 1024  # few enough to stay in the processor's cache
TRIAL_ROWS = 16


@dataclass(frozen=True, eq=False)
class ModelsInTimeOrder:
    """Makes a user's models, and marks them as ones that are asked minute by minute."""

    make: ModelFactory

    def __call__(self) -> Any:
        return self.make()


def shuffled_places(samples: LabelledSamples, splits: list[Split], protocol: str) -> tuple[np.ndarray, str]:
    """A place in the order of asking for each split's test rows in turn, and the data's fingerprint.

    Samples are often in order of label, and so they have to be shuffled. The shuffle is seeded by a digest
    of all the answers, since a model could undo one that came from its own seed. Neither result depends on
    the order in which the samples were loaded.
    """
    digests = _row_digests(samples)
    tested = np.concatenate([digests[split.test] for split in splits])
    split_numbers = np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])
    order = np.lexsort((tested, split_numbers))
    names = "\n".join(["context", protocol, *samples.layout.names, *samples.classes])
    parts = (names, np.sort(digests), tested[order], split_numbers)
    draws = np.random.PCG64(int(fingerprint_of("queries", *parts), 16)).random_raw(len(order))
    places = np.empty(len(order), np.int64)
    places[order] = np.argsort(draws, kind="stable")
    return places, fingerprint_of(*parts)


def predict_in_time_order(pipeline: ContextPipeline, matrix: np.ndarray, keys: pl.DataFrame) -> np.ndarray:
    """Ask for every `participant`'s first `time`, then for everyone's second, and so on."""
    turn = keys.select(pl.col("time").rank("dense").over("participant")).to_series().to_numpy()
    by_turn = np.argsort(turn, kind="stable")
    turns = np.split(by_turn, np.flatnonzero(np.diff(turn[by_turn])) + 1)
    return np.vstack([pipeline.predict(matrix[rows]) for rows in turns])[np.argsort(by_turn)]


def predict_if_row_wise(pipeline: ContextPipeline, matrix: np.ndarray) -> np.ndarray | None:
    """The answers for all rows at once, unless a trial shows that one row's answer depends on the others.

    A call costs a scikit-learn classifier milliseconds, so asking it minute by minute would take hours. The
    trial is made on a copy, so that the pipeline itself has seen nothing if it fails.
    """
    copy, tried = deepcopy(pipeline), np.arange(len(matrix))[:TRIAL_ROWS]  # the rows are in random order
    alone = np.vstack([copy.predict(matrix[[row]]) for row in tried])
    together = copy.predict(matrix)
    return together if np.allclose(alone, together[tried], rtol=0, atol=1e-4) else None


def _row_digests(samples: LabelledSamples) -> np.ndarray:
    """A 64-bit number for each sample, from its inputs, answers, person and time."""
    keys, wholes = samples.keys, [samples.targets]
    if "participant" in keys:
        wholes.append(codes(keys["participant"]))
    wholes += [keys[name].to_physical().to_numpy() for name in ("time", "day") if name in keys]
    width = samples.matrix.shape[1]
    others = np.column_stack(wholes).astype(np.int64).view(np.uint64)
    factors = np.random.PCG64(0).random_raw(width + others.shape[1]) | np.uint64(1)
    digests = others @ factors[width:]
    for batch in batch_slices(keys.height, ROWS_PER_DIGEST):
        values = samples.matrix[batch] + np.float32(0)  # a copy, in which -0 has become 0
        values[np.isnan(values)] = np.inf  # NaN has many bit patterns
        digests[batch] += values.view(np.uint32) @ factors[:width]
    return digests.view(np.int64)

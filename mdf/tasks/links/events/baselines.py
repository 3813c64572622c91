"""The two baselines of the protocol `events`, which only remember pairs."""

from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from mdf.models.storage import load_arrays, save_arrays
from mdf.tasks.links.events.negatives import EVENTS_IN_BATCH
from mdf.tasks.links.events.types import EventQueries, Events, EventTrainingSet, count_until

NEVER = 1e15  # ms since something that has not happened


class EdgeBank:
    """Scores 1 if the directed pair is remembered, and otherwise 0 (Poursafaei et al., 2022).

    As published, it remembers the training set and the validation events, and takes in the test events a
    batch at a time. It would score higher if it took in each event at once.
    """

    FILE = "edgebank.npz"

    def fit(self, training: EventTrainingSet) -> Self:
        self.pairs = np.union1d(training.events.pair, training.validation.pair)
        return self

    def predict(self, queries: EventQueries) -> np.ndarray:
        asked = queries.pairs
        later = queries.history[count_until(queries.history, asked.time[0] - 1) :]
        updates = np.r_[asked.time[0], later.time[::EVENTS_IN_BATCH]]
        last_update = updates[updates.searchsorted(asked.time, "right") - 1]
        since_last = _time_since_last(later, Events(asked.source, asked.destination, last_update))
        return ((since_last < NEVER) | np.isin(asked.pair, self.pairs)).astype(np.float64)

    def save(self, folder: Path) -> None:
        save_arrays(folder / self.FILE, {"pairs": self.pairs})

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = cls()
        model.pairs = load_arrays(folder / cls.FILE)["pairs"]
        return model


class Recency:
    """Scores a pair by minus the time since its last event, in either direction."""

    def fit(self, training: EventTrainingSet) -> Self:
        return self

    def predict(self, queries: EventQueries) -> np.ndarray:
        return -_time_since_last(queries.history.unordered, queries.pairs.unordered)

    def save(self, folder: Path) -> None:
        pass

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls()


def _time_since_last(history: Events, asked: Events) -> np.ndarray:
    """For each of `asked`, the ms since the same pair's last event that is strictly earlier, or NEVER."""
    # Sorted by pair and time, a query comes before the events of its own moment, and after earlier ones.
    rows = pl.concat(
        [
            pl.DataFrame({"pair": asked.pair, "time": asked.time, "query": np.arange(len(asked))}),
            pl.DataFrame({"pair": history.pair, "time": history.time}),
        ],
        how="diagonal",
    ).sort("pair", "time", "query", nulls_last=True)
    last = pl.when(pl.col("query").is_null()).then(pl.col("pair", "time")).forward_fill().name.prefix("last_")
    since = pl.when(pl.col("last_pair") == pl.col("pair")).then(pl.col("time") - pl.col("last_time"))
    answered = rows.lazy().with_columns(last).drop_nulls("query").sort("query")
    return answered.select(since.cast(pl.Float64).fill_null(NEVER)).collect().to_series().to_numpy()

"""A study's uses as named rows: the frames for models that run outside mdf, and their fingerprint."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from mdf.tasks.pcars.data.inputs import TrainingSet, Uses
from mdf.tasks.pcars.data.vocabulary import Vocabulary
from mdf.tasks.splits import Split, fingerprint_of
from mdf.tasks.task import SplitFrames

# These mean something in the frames or the predictions, so a context column cannot keep such a name.
RESERVED = ("model", "seed", "query", "rank", "score", "score_base")


@dataclass(frozen=True, eq=False)
class NamedUses:
    """A study's uses before they are split: as named `rows`, and in the same order as a training set."""

    rows: pl.DataFrame
    data: TrainingSet
    vocabulary: Vocabulary

    @property
    def shown(self) -> list[pl.Expr]:
        """The columns that describe a row in the predictions."""
        situation = [pl.col("time")] if self.vocabulary.timed else self._context
        return [pl.col("participant"), *situation, pl.col("app")]

    def ranking_frames(self, train: pl.DataFrame, tested: pl.DataFrame) -> SplitFrames:
        """A query has a use's time and context, and its answer is the app."""
        times = [pl.col("time"), pl.col("_local").alias("local_time")] if self.vocabulary.timed else []
        use = [pl.col("participant"), *times, pl.col("app"), self._category, *self._context]
        answers = tested.sort("query").select("query", *use)
        return SplitFrames("0", train.select(use), answers.drop("app", "category"), self._candidates, answers)

    def sample_frames(self, train: pl.DataFrame, tested: pl.DataFrame) -> SplitFrames:
        """A query is a sample. It has no time, which a negative shares with the use that it came from."""
        sample, tested = [pl.col("participant", "app"), self._category, *self._context], tested.sort("query")
        return SplitFrames(
            "0",
            train.select(*sample, "used"),
            tested.select("query", *sample),
            self._candidates,
            tested.select("query", "participant", "app", "used"),
        )

    def fingerprint(self, protocol: str, uses: Uses, split: Split, *more: np.ndarray) -> str:
        names = [self.vocabulary.apps, self.vocabulary.values, self.vocabulary.columns]
        # A network's code comes from a pseudonym, which depends on the study's key.
        distinct = (np.unique(codes, return_index=True, return_inverse=True) for codes in uses.whereabouts.T)
        whereabouts = [firsts[which] for _, firsts, which in distinct]
        arrays = [uses.participant, uses.time, uses.local_time, uses.app, uses.context, uses.readings]
        return fingerprint_of(
            "pcars", protocol, *map("\0".join, names), *arrays, *whereabouts, uses.category, split.test, *more
        )

    @property
    def _context(self) -> list[pl.Expr]:
        return [pl.col(name) for name in self.vocabulary.columns]

    @property
    def _candidates(self) -> pl.DataFrame:
        names = [*self.vocabulary.categories, None]  # the last is for the unknown, -1
        categories = [names[number] for number in self.vocabulary.app_categories]
        return pl.DataFrame({"app": self.vocabulary.apps, "category": pl.Series(categories, dtype=pl.String)})

    @property
    def _category(self) -> pl.Expr:
        """The category of each row's own app, which in a negative sample is not that of the use behind it."""
        apps, categories = self._candidates
        return pl.col("app").replace_strict(apps, categories, return_dtype=pl.String).alias("category")


def without_reserved_names(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.rename({name: f"context_{name}" for name in RESERVED if name in rows.columns})


def with_query_numbers(tested: pl.DataFrame, by: list[str], seed: int) -> pl.DataFrame:
    """With the column `query`, which numbers the rows in the order of the columns `by`.

    Ties are broken at random, since the rows that share those columns are stored in the order of their apps.
    """
    rows = tested.select(by).with_row_index("_row").sort(by, maintain_order=True)
    rows = rows.with_columns(_draw=np.random.default_rng([seed, 1]).random(rows.height)).sort(*by, "_draw")
    return tested.with_columns(query=np.argsort(rows["_row"].to_numpy()))

"""Our recommender: boosted trees that reorder a shortlist, above a rough order of every other app."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np

from mdf.models import boosting as boosters
from mdf.models.storage import expect
from mdf.models.threads import threads_for
from mdf.tasks.pcars.choices import Choices, linear_scores
from mdf.tasks.pcars.recommender import Scores, Uses
from mdf.tasks.pcars.samples import lists_once
from mdf.tasks.pcars.shortlists import Shortlist, shortlists
from mdf.tasks.pcars.tally import Crowd, Others, Tally

SUMMARY = "lists_once"  # an empty file. The weights suit only the features that they were fitted to
MOST_QUERIES = 100_000
FOLDS = 5  # with no times, a fifth of a participant's rows at a time is predicted from the rest
BLIND_SHARE = 0.1  # of training queries have their readings hidden, so that a missing sensor is familiar
MOST_TREES, CHOICES_PER_TREE = 50, 500  # a small study gets few trees, or it would be learnt by heart
SETTINGS = {
    "learning_rate": 0.3,
    "num_leaves": 31,
    "min_data_in_leaf": 20,
    "min_sum_hessian_in_leaf": 20.0,
    "lambda_l2": 100.0,
    "feature_fraction": 0.3,
    "max_bin": 63,
    "bin_construct_sample_cnt": 20_000,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,  # each feature is summed by one thread, so their number changes nothing
    "verbosity": -1,
}


class Ranker:
    """A linear model, then trees, on each shortlist's softmax loss. No feature names a user or an app."""

    def __init__(
        self,
        tally: Tally,
        weights: np.ndarray | None = None,
        booster: lightgbm.Booster | None = None,
        is_summary: bool = False,
    ) -> None:
        self.tally, self.weights, self.booster = tally, weights, booster
        self._crowd = Crowd(tally, 0, 0, is_summary)

    @classmethod
    def fit(cls, train: Uses, seed: int) -> "Ranker":
        tally, random = Tally.of(train), np.random.default_rng(seed)
        ranker = cls(tally, is_summary=tally.context.shape[1] > 0 and lists_once(tally.count))
        choices = Choices.joined(
            [Choices.drawn(*lesson, random) for lesson in ranker._lessons(train, random)]
        )
        if not len(choices.sizes):  # no use had a rival
            return ranker
        if readings := train.readings.shape[1]:
            is_blind = random.random(len(choices.sizes)) < BLIND_SHARE
            choices.features[np.repeat(is_blind, choices.sizes), -readings:] = np.nan
        ranker.weights = choices.linear_weights(random)
        if trees := min(len(choices.sizes) // CHOICES_PER_TREE, MOST_TREES):
            choices = replace(
                choices, logits=choices.logits + linear_scores(choices.features, ranker.weights)
            )
            # LightGBM does the same, but its threads then print a warning into the JSON on standard output.
            choices.features[choices.features[:, 0] < 0, 0] = np.nan
            rows = lightgbm.Dataset(choices.features, choices.is_used, categorical_feature=[0])
            # LightGBM deep-copies its settings, which for a bound method would copy all the features.
            settings = SETTINGS | {"seed": seed, "objective": lambda raw, _: choices.derivatives(raw)}
            ranker.booster = lightgbm.train(
                settings | {"num_threads": threads_for(len(choices.features))}, rows, trees
            )
        return ranker

    def scores(self, history: Uses, asked: np.ndarray) -> Iterator[Scores]:
        """A listed app scores its chance among the listed ones, and every other app less than 0."""
        for shortlist in shortlists(self._others(history), history, asked):
            logits = np.log(shortlist.guess, dtype=np.float64)
            rows = shortlist.rows(*np.indices(logits.shape).reshape(2, -1))
            if self.weights is not None:
                logits += linear_scores(rows, self.weights).reshape(logits.shape)
            if self.booster is not None:
                boosts = self.booster.predict(rows, raw_score=True, num_threads=threads_for(len(rows)))
                logits += np.reshape(boosts, logits.shape)
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            values = -1 / shortlist.rough.astype(np.float64)
            np.put_along_axis(values, shortlist.apps, odds / odds.sum(axis=1, keepdims=True), 1)
            yield Scores(len(values), np.arange(history.app_count), values)

    def check(self, participants: int, apps: int, contexts: int) -> None:
        self.tally.check(participants, apps)
        expect(self.tally.context.shape[1] == contexts)

    def save(self, folder: Path) -> None:
        self.tally.save(folder)
        if self._crowd.lists_once:
            (folder / SUMMARY).touch()
        if self.weights is not None:
            np.save(folder / "weights.npy", self.weights)
        if self.booster is not None:
            boosters.save_booster(self.booster, folder)

    @classmethod
    def load(cls, folder: Path) -> "Ranker":
        booster = boosters.load_booster(folder) if (folder / boosters.FILE).exists() else None
        has_weights = booster is not None or (folder / "weights.npy").exists()  # trees only correct them
        weights = np.load(folder / "weights.npy", allow_pickle=False) if has_weights else None
        return cls(Tally.load(folder), weights, booster, (folder / SUMMARY).exists())

    def _others(self, history: Uses) -> Others:
        crowd = self._crowd
        if (crowd.app_count, crowd.value_count) != (history.app_count, history.value_count):
            crowd = self._crowd = replace(crowd, app_count=history.app_count, value_count=history.value_count)
        return Others(crowd, history.participant[0])

    def _folds(self, whole: Uses, rows: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        """One participant's `rows` with no times, in parts that are each predicted from the others."""
        if not self._crowd.lists_once:
            return np.array_split(random.permutation(rows), min(FOLDS, len(rows)))
        # An app that is listed for a context is never its missing row, and a model must not learn that.
        context = np.unique(whole.context[rows], axis=0, return_inverse=True)[1]
        fold = random.permutation(context.max() + 1)[context] % FOLDS
        return [rows[fold == number] for number in np.unique(fold)]

    def _lessons(self, train: Uses, random: np.random.Generator) -> Iterator[tuple[Shortlist, np.ndarray]]:
        """Shortlists for training uses, made without sight of them, and the apps that were used."""
        chosen = np.sort(random.permutation(len(train))[:MOST_QUERIES])
        for whole, rows in train.by_participant(chosen):
            others = self._others(whole)
            others.own = others.own.own(-1)  # these counts include the answers
            folds = [rows] if train.timed else self._folds(whole, rows, random)
            for asked in folds:
                history = whole if train.timed else replace(whole, time=np.isin(np.arange(len(whole)), asked))
                used = history.app[asked]
                for shortlist in shortlists(others, history, asked):
                    yield shortlist, used[: len(shortlist.apps)]
                    used = used[len(shortlist.apps) :]

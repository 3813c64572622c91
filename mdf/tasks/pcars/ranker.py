"""Our recommender: gradient-boosted trees that reorder a shortlist, above a rough order of every other app."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np

from mdf.tasks.pcars.recommender import Scores, Uses
from mdf.tasks.pcars.shortlists import Shortlist, shortlists
from mdf.tasks.pcars.tally import Crowd, Others, Tally

MOST_QUERIES = 100_000
FOLDS = 5  # with no times, a fifth of a participant's rows at a time is predicted from the rest
RIVALS = 5.0  # about how many unused apps of a shortlist are trained on
BLIND_SHARE = 0.1  # of training queries have their readings hidden, so that a missing sensor is familiar
ROUNDS = 80
SETTINGS = {
    "learning_rate": 0.15,
    "num_leaves": 31,
    "min_data_in_leaf": 20,
    "min_sum_hessian_in_leaf": 20.0,
    "lambda_l2": 100.0,
    "feature_fraction": 0.4,
    "max_bin": 63,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,  # each feature is summed by one thread, so their number changes nothing
    "verbosity": -1,
}


class Ranker:
    """Trees trained on the softmax loss of each shortlist. No feature names a participant or an app."""

    def __init__(self, tally: Tally, booster: lightgbm.Booster | None) -> None:
        self.tally, self.booster = tally, booster
        self._crowd = Crowd(tally, 0, 0)

    @classmethod
    def fit(cls, train: Uses, seed: int) -> "Ranker":
        ranker, random = cls(Tally.of(train), None), np.random.default_rng(seed)
        sampled = [_sampled(shortlist, used, random) for shortlist, used in ranker._lessons(train, random)]
        features, is_used, offsets, sizes = map(np.concatenate, zip(*sampled, strict=True))
        del sampled
        if len(sizes):  # else no use had a rival, and the first stage stands alone
            if readings := train.readings.shape[1]:
                features[np.repeat(random.random(len(sizes)) < BLIND_SHARE, sizes), -readings:] = np.nan
            settings = SETTINGS | {"seed": seed, "objective": _softmax_loss(is_used, offsets, sizes)}
            rows = lightgbm.Dataset(
                features, is_used, categorical_feature=[0], params=SETTINGS | {"seed": seed}
            )
            if np.ptp(np.nan_to_num(features[:, 4])):
                ranker.booster = lightgbm.train(settings, rows, ROUNDS)
        return ranker

    def scores(self, history: Uses, asked: np.ndarray) -> Iterator[Scores]:
        """A listed app scores its chance among the listed ones, and every other app less than 0."""
        for shortlist in shortlists(self._others(history), history, asked):
            logits = np.log(shortlist.guess, dtype=np.float64)
            if self.booster is not None:
                rows = shortlist.rows(*np.indices(logits.shape).reshape(2, -1))
                logits += np.reshape(self.booster.predict(rows, raw_score=True), logits.shape)
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            values = -1 / shortlist.rough.astype(np.float64)
            np.put_along_axis(values, shortlist.apps, odds / odds.sum(axis=1, keepdims=True), 1)
            yield Scores(len(values), np.arange(history.app_count), values)

    def save(self, folder: Path) -> None:
        self.tally.save(folder)
        if self.booster is not None:
            (folder / "trees.txt").write_text(self.booster.model_to_string(), "utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Ranker":
        trees = folder / "trees.txt"
        booster = lightgbm.Booster(model_str=trees.read_text("utf-8")) if trees.exists() else None
        return cls(Tally.load(folder), booster)

    def _others(self, history: Uses) -> Others:
        crowd = self._crowd
        if (crowd.app_count, crowd.value_count) != (history.app_count, history.value_count):
            crowd = self._crowd = Crowd(self.tally, history.app_count, history.value_count)
        return Others(crowd, history.participant[0])

    def _lessons(self, train: Uses, random: np.random.Generator) -> Iterator[tuple[Shortlist, np.ndarray]]:
        """Shortlists for training uses, made without sight of them, and the apps that were used."""
        chosen = np.sort(random.permutation(len(train))[:MOST_QUERIES])
        for whole, rows in train.by_participant(chosen):
            others = self._others(whole)
            others.own = others.own.own(-1)  # these counts include the answers
            folds = [rows] if train.timed else np.array_split(random.permutation(rows), min(FOLDS, len(rows)))
            for asked in folds:
                history = whole if train.timed else replace(whole, time=np.isin(np.arange(len(whole)), asked))
                used = history.app[asked]
                for shortlist in shortlists(others, history, asked):
                    yield shortlist, used[: len(shortlist.apps)]
                    used = used[len(shortlist.apps) :]


def _sampled(shortlist: Shortlist, used: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Each used app and a draw of its rivals, the likelier the more often.

    Taking the log of the chance of being drawn from every logit leaves the softmax unbiased.
    """
    is_used = shortlist.apps == used[:, None]
    weight = np.sqrt(shortlist.guess)
    chance = np.minimum(RIVALS * weight / weight.sum(axis=1, keepdims=True), 1)
    kept = is_used | (random.random(chance.shape) < chance)
    kept &= (is_used.any(axis=1) & (kept.sum(axis=1) > 1))[:, None]
    sizes = kept.sum(axis=1)
    return (
        shortlist.rows(*np.nonzero(kept)),
        is_used[kept],
        np.log(shortlist.guess / chance)[kept],
        sizes[sizes > 0],
    )


def _softmax_loss(is_used: np.ndarray, offsets: np.ndarray, sizes: np.ndarray) -> Callable[..., Any]:
    starts = np.cumsum(sizes) - sizes

    def derivatives(raw: np.ndarray, rows: lightgbm.Dataset) -> tuple[np.ndarray, np.ndarray]:
        odds = np.exp((raw + offsets).astype(np.float32))
        chance = odds / np.repeat(np.add.reduceat(odds, starts), sizes)
        return chance - is_used, chance * (1 - chance)

    return derivatives

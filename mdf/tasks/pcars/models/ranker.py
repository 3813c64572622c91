"""The default recommender, `lightgbm`: it shortlists the likeliest apps, and learns to reorder them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from mdf.models.boosting import BoostedTrees, BoostingRows
from mdf.models.storage import expect
from mdf.tasks.pcars.data.inputs import Queries, TrainingSet, Uses, by_participant, queries_at
from mdf.tasks.pcars.models.counts import OtherPeople, Population, UseCounts
from mdf.tasks.pcars.models.listwise import SampledLists, fit_linear, linear_scores
from mdf.tasks.pcars.models.shortlists import Shortlist, shortlists

WEIGHTS_FILE = "weights.npy"
SUMMARY_FILE = "lists_once"  # an empty file, which says that the model learnt from a summary of uses
MOST_QUERIES = 100_000
FOLDS = 5  # with no times, a fifth of a participant's rows at a time is predicted from the rest
HIDDEN_SHARE = 0.1  # of training queries have their readings hidden, so that a missing sensor is familiar
MOST_TREES, LISTS_PER_TREE = 50, 500  # a small study gets few trees, or it would be learnt by heart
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
}


class Ranker:
    """A linear model, then trees, on each shortlist's softmax loss. No feature names a user or an app."""

    population: Population
    weights: np.ndarray | None = None
    trees: BoostedTrees | None = None

    def fit(self, data: TrainingSet) -> Self:
        uses, random = data.uses, np.random.default_rng(data.seed)
        self.weights = self.trees = None
        lists = self._fit_shortlists(uses, random)
        if not len(lists.sizes):  # no use had a negative to be told from
            return self
        if readings := uses.readings.shape[1]:  # which are the last features
            is_hidden = random.random(len(lists.sizes)) < HIDDEN_SHARE
            lists.features[np.repeat(is_hidden, lists.sizes), -readings:] = np.nan
        self.weights = fit_linear(lists, random)
        if tree_count := min(len(lists.sizes) // LISTS_PER_TREE, MOST_TREES):
            corrected = lists.logits + linear_scores(lists.features, self.weights)
            self.trees = _fit_trees(replace(lists, logits=corrected), tree_count, data.seed)
        return self

    def predict(self, queries: Queries) -> np.ndarray:
        """A listed app scores its probability among the listed ones, and every other app less than 0."""
        population = self._population_for(queries.history)
        others = OtherPeople(population, queries.participant)
        scores, done = np.empty((len(queries), queries.app_count)), 0
        for shortlist in shortlists(others, queries, population.counts.own(queries.participant)):
            batch = scores[done : done + len(shortlist.apps)]
            np.divide(-1, shortlist.rough_scores, out=batch, dtype=np.float64)
            np.put_along_axis(batch, shortlist.apps, self._probabilities(shortlist), 1)
            done += len(batch)
        return scores

    def check(self, participants: int, apps: int, contexts: int) -> None:
        self.population.counts.check(participants, apps)
        expect(self.population.counts.context.shape[1] == contexts)

    def save(self, folder: Path) -> None:
        self.population.counts.save(folder)
        if self.population.is_summary:
            (folder / SUMMARY_FILE).touch()
        if self.weights is not None:
            np.save(folder / WEIGHTS_FILE, self.weights)
        if self.trees is not None:
            self.trees.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = cls()
        model.population = Population(UseCounts.load(folder), 0, 0, (folder / SUMMARY_FILE).exists())
        if BoostedTrees.is_saved_in(folder):
            model.trees = BoostedTrees.load(folder)
        if model.trees is not None or (folder / WEIGHTS_FILE).exists():  # trees only correct the weights
            model.weights = np.load(folder / WEIGHTS_FILE, allow_pickle=False)
        return model

    def _fit_shortlists(self, uses: Uses, random: np.random.Generator) -> SampledLists:
        """Count everyone's uses for the first stage, and return the lists from which the second learns."""
        counts = UseCounts.of(uses)
        is_summary = uses.context.shape[1] > 0 and counts.is_summary
        self.population = Population(counts, uses.app_count, uses.value_count, is_summary)
        return SampledLists.joined(list(self._training_lists(uses, random)))

    def _probabilities(self, shortlist: Shortlist) -> np.ndarray:
        logits = np.log(shortlist.prior, dtype=np.float64)
        rows = shortlist.feature_rows(*np.indices(logits.shape).reshape(2, -1))
        if self.weights is not None:
            logits += linear_scores(rows, self.weights).reshape(logits.shape)
        if self.trees is not None:
            logits += self.trees.predict(rows, raw=True).reshape(logits.shape)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def _population_for(self, uses: Uses) -> Population:
        """The population with room for new apps and context values. Its matrices serve the next call too."""
        population = self.population
        if (population.app_count, population.value_count) != (uses.app_count, uses.value_count):
            population = replace(population, app_count=uses.app_count, value_count=uses.value_count)
            self.population = population
        return population

    def _training_lists(self, uses: Uses, random: np.random.Generator) -> Iterator[SampledLists]:
        """Lists for a sample of the uses, each shortlisted without sight of its answer."""
        chosen = np.sort(random.permutation(len(uses))[:MOST_QUERIES])
        no_counts = self.population.counts.own(-1)  # the participant's own would include the answers
        for own, rows in by_participant(uses, chosen):
            others = OtherPeople(self.population, own.participant[0])
            for asked in [rows] if uses.timed else self._folds(own, rows, random):
                queries = queries_at(own, asked) if uses.timed else _queries_from_the_rest(own, asked)
                answers = own.app[asked]
                for shortlist in shortlists(others, queries, no_counts):
                    used, answers = np.split(answers, [len(shortlist.apps)])
                    yield SampledLists.drawn(shortlist, used, random)

    def _folds(self, own: Uses, rows: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        """One participant's `rows` with no times, in parts that are each predicted from the others."""
        if not self.population.is_summary:
            return np.array_split(random.permutation(rows), min(FOLDS, len(rows)))
        # An app that is listed for a context is never its missing row, and a model must not learn that.
        context = np.unique(own.context[rows], axis=0, return_inverse=True)[1]
        fold = random.permutation(context.max() + 1)[context] % FOLDS
        return [rows[fold == number] for number in np.unique(fold)]


def _queries_from_the_rest(own: Uses, rows: np.ndarray) -> Queries:
    """Ask about some rows of a table with no times, with all the participant's other rows as history."""
    is_known = ~np.isin(np.arange(len(own)), rows)
    return replace(queries_at(own, rows), history=own[is_known])


def _fit_trees(lists: SampledLists, tree_count: int, seed: int) -> BoostedTrees:
    # An unknown category becomes NaN. LightGBM would do the same, but print a warning on standard output.
    lists.features[lists.features[:, 0] < 0, 0] = np.nan
    rows = BoostingRows.of(lists.features, lists.is_used, categorical=[0])
    return BoostedTrees.fit(rows, SETTINGS | {"objective": lists.derivatives}, rounds=tree_count, seed=seed)

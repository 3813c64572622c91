"""A factorisation machine (Rendle, ICDM 2010) that is trained to rank items."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numba import njit

FACTORS = 32
NEGATIVES = 20  # items drawn for each training row
EPOCHS, FEWEST_STEPS = 10, 5_000
BATCH_SIZE = 2**18 // NEGATIVES  # training rows whose random numbers are drawn together
LEARNING_RATE = 0.1
DECAY = 0.02
DROPOUT = 0.1  # of a query's features, so that the rest can rank without a missing one


@dataclass(frozen=True, eq=False)
class FactorisationMachine:
    """Crosses each feature of a query with an item and with the item's category.

    Pairs within either side add the same to every item, or are part of its bias, and so are left out.
    Features, items and categories are row numbers in their tables of embeddings. Each table ends with a row
    of zeros, so -1 stands for whatever is unknown.
    """

    query_embeddings: np.ndarray
    item_embeddings: np.ndarray
    category_embeddings: np.ndarray

    @classmethod
    def fit(
        cls, features: np.ndarray, feature_count: int, items: np.ndarray, category: np.ndarray, seed: int
    ) -> Self:
        """Minimise a sampled softmax loss with AdaGrad.

        `features` has a row per query, whose first column is 0 and serves as a bias. `items` are the items
        that were chosen, and `category` has an entry for every item that could have been.
        """
        random = np.random.default_rng(seed)
        tables = (
            _initial_embeddings(feature_count, features, random),
            _initial_embeddings(len(category), items, random),
            _initial_embeddings(category.max() + 1, category, random),
        )
        squares = tuple(np.full(len(table), 0.1, np.float32) for table in tables)
        draw_probability = np.sqrt(np.bincount(items, minlength=len(category)) + 0.1)
        draw_probability /= draw_probability.sum()
        for _ in range(max(EPOCHS, FEWEST_STEPS // len(items))):
            shuffled = random.permutation(len(items))
            for rows in np.split(shuffled, range(BATCH_SIZE, len(items), BATCH_SIZE)):
                kept = np.where(random.random(features[rows].shape) < DROPOUT, -1, features[rows])
                kept[:, 0] = 0
                negatives = random.choice(len(category), (len(rows), NEGATIVES), p=draw_probability)
                candidates = np.column_stack([items[rows], negatives])
                _descend(tables, squares, kept, candidates, category, np.log(draw_probability))
        return cls(*tables)

    def scores(self, features: np.ndarray, items: np.ndarray, categories: np.ndarray) -> np.ndarray:
        """A row for each row of `features`, and a column for each of `items`, which have `categories`."""
        queries = self.query_embeddings[features].sum(axis=1)
        candidates = self.item_embeddings[items] + self.category_embeddings[categories]
        # Not a matrix product, whose rounding varies with the number of threads and rows.
        return np.einsum("qf,if->qi", queries, candidates)


def _initial_embeddings(count: int, seen: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Small random vectors for the rows that training has `seen`. The others stay 0."""
    table = np.zeros((count + 1, FACTORS), np.float32)
    rows = np.unique(seen[seen >= 0])
    table[rows] = random.normal(0, 0.1, (len(rows), FACTORS))
    return table


@njit(cache=True, fastmath=True, inline="always")
def _step(table: np.ndarray, squares: np.ndarray, row: int, direction: np.ndarray, scale: Any) -> None:
    """One step of AdaGrad against the gradient `scale * direction`, with one rate for a whole vector."""
    if row >= 0:
        size = np.float32(0)
        for factor in range(FACTORS):
            size += direction[factor] ** 2
        squares[row] += scale**2 * size / FACTORS
        rate = np.float32(LEARNING_RATE / np.sqrt(squares[row]))
        step, shrinkage = np.float32(rate * scale), np.float32(1 - rate * DECAY * abs(scale))
        for factor in range(FACTORS):
            table[row, factor] = shrinkage * table[row, factor] - step * direction[factor]


@njit(cache=True, fastmath=True)
def _descend(
    tables: tuple[np.ndarray, ...],
    squares: tuple[np.ndarray, ...],
    features: np.ndarray,
    candidates: np.ndarray,
    category: np.ndarray,
    log_draw_probability: np.ndarray,
) -> None:
    """Take a step for each row of `candidates`, which holds the chosen item and then its negatives."""
    queries, items, categories = tables
    query, gradient = np.zeros(FACTORS, np.float32), np.zeros(FACTORS, np.float32)
    logits = np.zeros(candidates.shape[1])
    for row in range(len(candidates)):
        query[:], gradient[:] = 0, 0
        for feature in features[row]:
            query += queries[feature]
        for position, item in enumerate(candidates[row]):
            score = np.float32(0)
            for factor in range(FACTORS):
                score += query[factor] * (items[item, factor] + categories[category[item], factor])
            logits[position] = score - log_draw_probability[item]
        odds = np.exp(logits - logits.max())
        total = odds.sum()
        for position, item in enumerate(candidates[row]):
            error = np.float32(odds[position] / total - (position == 0))
            for factor in range(FACTORS):
                gradient[factor] += error * (items[item, factor] + categories[category[item], factor])
            _step(items, squares[1], item, query, error)
            _step(categories, squares[2], category[item], query, error)
        for feature in features[row]:
            _step(queries, squares[0], feature, gradient, 1.0)

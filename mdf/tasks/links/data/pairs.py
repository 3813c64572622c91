"""Numbering and sampling pairs of people. (0, 1), (0, 2), (1, 2), (0, 3) and so on count from 0."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree

NO_PAIRS = np.zeros(0, np.int64)


def pair_count(people: int) -> int:
    """How many pairs so many people form."""
    return people * (people - 1) // 2


def pair_numbers(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The number of each pair, whichever of its two people comes first."""
    higher = np.maximum(first, second).astype(np.int64)
    return higher * (higher - 1) // 2 + np.minimum(first, second)


def ends(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower and the higher end of each pair."""
    higher = ((1 + np.sqrt(1 + 8 * pairs)) / 2).astype(np.int64)
    return pairs - higher * (higher - 1) // 2, higher


def sample(pairs: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Draw `count` of these pairs at random, or all if there are fewer."""
    return pairs[random.choice(len(pairs), min(count, len(pairs)), replace=False)]


def sample_outside(taken: np.ndarray, people: int, count: int, random: np.random.Generator) -> np.ndarray:
    """Draw `count` distinct pairs that are not in the sorted `taken`, or all if there are fewer.

    The free pairs are drawn by their rank, so neither a huge graph nor a nearly complete one takes longer.
    """
    free = pair_count(people) - len(taken)
    ranks = np.sort(random.choice(free, min(count, free), replace=False))
    free_before_taken = taken - np.arange(len(taken))
    return ranks + np.searchsorted(free_before_taken, ranks, "right")


def people_in(pairs: np.ndarray) -> np.ndarray:
    """Everyone who is in one of these pairs, sorted."""
    return np.unique(ends(pairs))


def sample_between(taken: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """`sample_outside` among the people of `taken`, so that someone who joins later changes no draw."""
    people = people_in(taken)
    lower, higher = (np.searchsorted(people, end) for end in ends(taken))
    lower, higher = ends(sample_outside(pair_numbers(lower, higher), len(people), count, random))
    return pair_numbers(people[lower], people[higher])


def removable(edges: np.ndarray, people: int, random: np.random.Generator) -> np.ndarray:
    """The edges outside a random spanning forest: without them, whoever was connected still is."""
    # Each edge gets a distinct random weight, by which it is recognised in the forest.
    order = random.permutation(len(edges)) + 1.0
    lower, higher = (end.astype(np.int32) for end in ends(edges))
    forest = minimum_spanning_tree(csr_array((order, (lower, higher)), shape=(people, people)))
    return edges[~np.isin(order.astype(np.int64), forest.data.astype(np.int64))]

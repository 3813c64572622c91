import subprocess
import sys
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import save_npz

from mdf.graphs.adjacency import from_pairs
from mdf.graphs.walks import Walker


def weighted_graph(heaviest=None):
    cells = np.triu(nx.to_numpy_array(nx.gnp_random_graph(12, 0.5, seed=3)))
    left, right = cells.nonzero()
    weights = np.random.default_rng(0).uniform(0.2, 5, len(left))
    weights[0] = heaviest or weights[0]
    return from_pairs(12, left, right, weights)


def definition(cells, p, q):
    """Section 3.2.2 of Grover and Leskovec: chances by previous, current and next node."""
    bias = np.where(np.eye(len(cells), dtype=bool), 1 / p, np.where(cells > 0, 1, 1 / q))
    chances = bias[:, None, :] * cells[None, :, :]
    return chances / chances.sum(axis=2, keepdims=True)


def assert_drawn_from(counts, chances):
    expected = counts.sum(axis=-1, keepdims=True) * chances
    assert not counts[chances == 0].any()
    assert (np.abs(counts - expected) <= 4.5 * np.sqrt(expected * (1 - chances)) + 2).all()


@pytest.mark.parametrize(
    ("p", "q", "weighted", "heaviest"),
    [
        (1, 1, True, None),
        (1, 1, False, None),
        (2, 0.5, True, None),
        (0.25, 4, False, None),
        (1, 50, True, None),
        (50, 50, True, None),
        (0.02, 0.02, True, None),
        (1e9, 1e9, True, None),
        (1e9, 2, True, 1e9),
    ],
)
def test_transition_frequencies_match_the_definition(p, q, weighted, heaviest):
    graph = weighted_graph(heaviest)
    walks, counts = Walker(graph, 40_000, p, q, weighted).round(0), np.zeros((12, 12, 12))
    np.add.at(counts, (walks[:, :-2], walks[:, 1:-1], walks[:, 2:]), 1)
    assert_drawn_from(counts, definition(graph.toarray() if weighted else 1.0 * (graph.toarray() > 0), p, q))


def test_the_first_step_follows_the_weights_alone():
    leaves, weights = np.arange(3, 9003), [1, 2, 7]
    graph = from_pairs(9003, np.tile([0, 1, 2], 9000), np.repeat(leaves, 3), np.tile(weights, 9000))
    walks = Walker(graph, 2, p=50, q=0.1).round(0)
    assert_drawn_from(np.bincount(walks[walks[:, 0] > 2, 1]), np.array([0.1, 0.2, 0.7]))


def test_each_linked_node_starts_one_walk_a_round():
    walks = Walker(from_pairs(5, [0, 1, 4], [1, 3, 4]), 6, 2, 3).round(0)
    assert sorted(walks[:, 0]) == [0, 1, 3]
    assert set(walks.ravel()) == {0, 1, 3}


def test_one_seed_gives_the_same_walks_on_any_threads_and_in_a_new_process(tmp_path):
    graph = nx.to_scipy_sparse_array(nx.barabasi_albert_graph(2000, 3, seed=0))
    walker = Walker(graph, 10, 0.5, 2)
    walks = walker.round(1, seed=7, threads=1)
    assert np.array_equal(walks, walker.round(1, seed=7, threads=4))
    assert not np.array_equal(walks, walker.round(1, seed=8))
    assert not np.array_equal(walks, walker.round(2, seed=7))
    save_npz(tmp_path / "graph.npz", graph)
    script = (
        "import numpy, scipy.sparse; from mdf.graphs.walks import Walker;"
        "numpy.save('walks', Walker(scipy.sparse.load_npz('graph.npz'), 10, 0.5, 2).round(1, seed=7))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert np.array_equal(walks, np.load(tmp_path / "walks.npy"))


def test_a_hub_needs_memory_in_proportion_to_its_edges():
    star = from_pairs(20_001, np.zeros(20_000, int), np.arange(1, 20_001))
    Walker(weighted_graph(), 3, 2, 2).round(0)  # compiling takes memory too
    tracemalloc.start()
    walks = Walker(star, 10, p=1, q=50).round(0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * 20_000
    from_leaves = walks[walks[:, 0] > 0]
    returns = np.mean(from_leaves[:, :-2:2] == from_leaves[:, 2::2])
    assert returns == pytest.approx(1 / (1 + 19_999 / 50), rel=0.3)

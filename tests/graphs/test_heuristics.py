import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csr_array, csr_matrix
from sklearn.metrics import roc_auc_score

from mdf import MdfError
from mdf.graphs.adjacency import from_pairs
from mdf.graphs.heuristics import HEURISTICS, heuristic_features

NETWORKX = {
    "cn": lambda graph, pairs: [(a, b, len(nx.common_neighbors(graph, a, b))) for a, b in pairs],
    "rai": nx.resource_allocation_index,
    "ji": nx.jaccard_coefficient,
    "aai": nx.adamic_adar_index,
    "pa": nx.preferential_attachment,
}


def dense():
    graph = nx.gnp_random_graph(130, 0.2, seed=1)
    graph.add_nodes_from([130, 131])
    return graph, np.triu_indices(132, 1)


def sparse_with_hubs():
    graph = nx.barabasi_albert_graph(2000, 2, seed=1)
    left, right = np.random.default_rng(0).integers([[2000], [40]], size=(2, 4000))
    return graph, (left[left != right], right[left != right])


@pytest.mark.parametrize("case", [dense, sparse_with_hubs])
@pytest.mark.parametrize("name", NETWORKX)
def test_scores_equal_networkx_either_way_round(name, case):
    graph, (left, right) = case()
    expected = [score for *_, score in NETWORKX[name](graph, np.column_stack([left, right]).tolist())]
    adjacency = nx.to_scipy_sparse_array(graph)
    scores = HEURISTICS[name](adjacency, left, right)
    assert np.count_nonzero(scores) > 100
    np.testing.assert_allclose(scores, expected, rtol=1e-12)
    np.testing.assert_array_equal(scores, HEURISTICS[name](adjacency, right, left))


@pytest.mark.parametrize("name", HEURISTICS)
def test_weights_self_loops_and_stored_zeros_change_nothing(name):
    graph, pairs = dense()
    plain = nx.to_scipy_sparse_array(graph)
    cells = plain.toarray() * 2.5 + np.eye(132)
    cells[130, 131] = cells[131, 130] = -1
    untidy = csr_matrix(cells)
    untidy.data[untidy.data == -1] = 0
    stored = untidy.nnz
    np.testing.assert_array_equal(HEURISTICS[name](untidy, *pairs), HEURISTICS[name](plain, *pairs))
    assert untidy.nnz == stored
    assert HEURISTICS[name](plain, [], []).shape == (0,)


def test_features_of_an_edge_are_its_scores_with_that_edge_removed():
    graph, _ = dense()
    edge = next(iter(graph.edges))
    features = heuristic_features(nx.to_scipy_sparse_array(graph), edge[:1], edge[1:])
    graph.remove_edge(*edge)
    assert features[0] == pytest.approx([next(iter(score(graph, [edge])))[2] for score in NETWORKX.values()])


@pytest.mark.parametrize(("inside", "low", "high"), [(0.6, 0.75, 1), (0.05, 0.42, 0.58)])
def test_neh_finds_hidden_links_in_communities_and_none_at_random(inside, low, high):
    cells = nx.to_numpy_array(nx.planted_partition_graph(5, 40, inside, 0.05, seed=0))
    left, right = np.triu_indices(200, 1)
    hidden = np.random.default_rng(0).random(len(left)) < 0.2
    truth = cells[left, right]
    scores = HEURISTICS["neh"](from_pairs(200, left, right, truth * ~hidden), left[hidden], right[hidden])
    assert low < roc_auc_score(truth[hidden], scores) < high


@pytest.mark.parametrize("cells", [np.ones((4, 4)), np.zeros((4, 4))])
def test_neh_has_no_opinion_on_a_complete_or_empty_graph(cells):
    assert HEURISTICS["neh"](csr_array(cells), [0, 1], [2, 3]).tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("cells", "left", "message"),
    [
        ([[0, 1], [0, 0]], [0], "not symmetric"),
        ([[0, 1, 0], [1, 0, 0]], [0], "square"),
        ([[0, -1], [-1, 0]], [0], "negative"),
        ([[0, np.nan], [np.nan, 0]], [0], "missing"),
        ([[0, 1], [1, 0]], [2], "from 0 to 1"),
        ([[0, 1], [1, 0]], [-1], "from 0 to 1"),
        ([[0, 1], [1, 0]], ["ann"], "row numbers"),
        ([[0, 1], [1, 0]], [0, 1], "one length"),
    ],
)
def test_bad_graphs_and_pairs_are_refused(cells, left, message):
    with pytest.raises(MdfError, match=message):
        HEURISTICS["cn"](csr_array(np.array(cells)), left, [1])

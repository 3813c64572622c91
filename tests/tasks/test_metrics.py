import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn import metrics as peer
from sklearn.metrics import average_precision_score

from mdf.tasks.metrics import auroc, average_precision, classification_metrics, mean_ranks, ranking_metrics


def test_classification_metrics_equal_scikit_learns():
    random = np.random.default_rng(0)
    labels = random.choice(3, 300, p=[0.7, 0.2, 0.1])
    votes = random.integers(1, 4, (300, 3)) + np.eye(3)[labels]  # many ties
    shares = votes / votes.sum(axis=1, keepdims=True)
    assert classification_metrics(labels, shares) == pytest.approx(
        {
            "auroc": peer.roc_auc_score(labels, shares, multi_class="ovr"),
            "balanced_accuracy": peer.balanced_accuracy_score(labels, shares.argmax(axis=1)),
            "macro_f1": peer.f1_score(labels, shares.argmax(axis=1), average="macro"),
        }
    )


def test_auroc_of_one_class_is_undefined():
    assert np.isnan(auroc(np.array([True, True]), np.array([0.1, 0.2])))


@pytest.mark.parametrize("shape", [(6,), (50, 6)])
def test_mean_ranks_equal_scipys_with_the_unscored_at_zero(shape):
    random = np.random.default_rng(0)
    scores = random.integers(-2, 3, shape)
    full = np.hstack([np.broadcast_to(scores, (50, 6)), np.zeros((50, 4))])
    at = np.arange(50), random.integers(10, size=50)
    assert mean_ranks(scores, full[at], unscored=4).tolist() == rankdata(-full, axis=1)[at].tolist()


def test_ranking_metrics_by_hand():
    assert ranking_metrics(np.array([1, 1.5, 3, 10])) == pytest.approx(
        {
            "hit_at_1": 1 / 4,
            "hit_at_5": 3 / 4,
            "mrr": (1 + 2 / 3 + 1 / 3 + 1 / 10) / 4,
            "ndcg_at_5": (1 + 1 / np.log2(2.5) + 1 / 2) / 4,
        }
    )


def test_average_precision_matches_scikit_learn_with_ties():
    random = np.random.default_rng(0)
    truth, scores = random.random(500) < 0.2, random.integers(10, size=500)
    assert average_precision(truth, scores) == pytest.approx(average_precision_score(truth, scores))
    assert np.isnan(average_precision(np.zeros(3), np.arange(3)))

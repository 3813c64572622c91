"""The scores of the three protocols."""

import numpy as np

from mdf.deepapp.questions import NEXT_APP, SLOTS, Questions
from mdf.tasks.apps.interface import Scores
from mdf.tasks.metrics import Metrics

METRICS = ("precision", "recall", "f1")
RANK_METRICS = ("hit_at_1", "hit_at_5", "mrr")


def set_terms(protocol: str, hits: np.ndarray, named: np.ndarray, used: np.ndarray) -> np.ndarray:
    """From counts of apps per slot: the numerators and denominators of precision and recall."""
    if protocol == SLOTS:
        return np.column_stack([hits, named, hits, used]).astype(np.float64)
    ones = np.ones(len(hits))
    return np.column_stack([hits / np.maximum(named, 1), ones, hits / np.maximum(used, 1), ones])


def rank_terms(ranks: np.ndarray) -> np.ndarray:
    return np.column_stack([ranks <= 1, ranks <= 5, 1 / ranks, np.ones(len(ranks))])


def metrics_of(protocol: str, totals: np.ndarray) -> Metrics:
    """The scores from the column sums of `set_terms` or `rank_terms`."""
    if not totals[3]:
        return dict.fromkeys(RANK_METRICS if protocol == NEXT_APP else METRICS, np.nan)
    if protocol == NEXT_APP:
        return dict(zip(RANK_METRICS, (totals[:3] / totals[3]).tolist(), strict=True))
    precision, recall = float(totals[0] / max(totals[1], 1)), float(totals[2] / totals[3])
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    return dict(zip(METRICS, (precision, recall, f1), strict=True))


def ranks_of(scores: Scores, questions: Questions, apps: int) -> np.ndarray:
    """Each answer's rank among all `apps` but the current one. Ties share their mean rank.

    Apps that are no candidate tie below all that are.
    """
    is_candidate = (scores.apps >= 0) & (scores.apps != questions.current[:, None])
    values = np.where(is_candidate, scores.values, -np.inf)
    is_answer = is_candidate & (scores.apps == questions.answer_apps[:, None])
    own = np.where(is_answer, values, -np.inf).max(axis=1, keepdims=True, initial=-np.inf)
    above = (values > own).sum(axis=1)
    at_least = np.where(is_answer.any(axis=1), ((values >= own) & is_candidate).sum(axis=1), apps - 1)
    return (above + 1 + at_least) / 2

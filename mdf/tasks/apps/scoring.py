"""The metrics of the three protocols, and the choice of the cutoff that scores best on validation days."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mdf.features.app_log import AppSets
from mdf.tasks.apps.options import ACTIVE_SLOTS, NEXT_APP, SLOTS
from mdf.tasks.apps.queries import AppScores, Queries
from mdf.tasks.metrics import Metrics

SET_METRICS = ("precision", "recall", "f1")
RANK_METRICS = ("hit_at_1", "hit_at_5", "mrr")
RATIOS = (0.0, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
THRESHOLDS_TRIED = 200


def set_terms(protocol: str, named_apps: np.ndarray, right: AppSets) -> np.ndarray:
    """For each slot, the numerator and the denominator of precision, and then those of recall."""
    hits, named, used = right.contains(named_apps).sum(axis=1), (named_apps >= 0).sum(axis=1), right.sizes
    if protocol == SLOTS:  # pooled over all slots
        return np.column_stack([hits, named, hits, used]).astype(np.float64)
    ones = np.ones(len(hits))  # averaged per slot
    return np.column_stack([hits / np.maximum(named, 1), ones, hits / np.maximum(used, 1), ones])


def ranks_of(scores: AppScores, current: np.ndarray, right: AppSets, app_count: int) -> np.ndarray:
    """The rank of each launched app among all apps but the `current` one. Ties share their mean rank.

    The apps that the model did not score tie below all that it did.
    """
    is_candidate = (scores.apps >= 0) & (scores.apps != current[:, None])
    values = np.where(is_candidate, scores.values, -np.inf)
    is_right = is_candidate & (scores.apps == right.apps[:, None])
    right_value = np.where(is_right, values, -np.inf).max(axis=1, keepdims=True, initial=-np.inf)
    best_rank = (values > right_value).sum(axis=1) + 1
    at_least_as_high = ((values >= right_value) & is_candidate).sum(axis=1)
    worst_rank = np.where(is_right.any(axis=1), at_least_as_high, app_count - 1)
    return (best_rank + worst_rank) / 2


def rank_terms(ranks: np.ndarray) -> np.ndarray:
    """For each launch, the numerators of the `RANK_METRICS`, and then their denominator."""
    return np.column_stack([ranks <= 1, ranks <= 5, 1 / ranks, np.ones(len(ranks))])


def metrics_of(protocol: str, totals: np.ndarray) -> Metrics:
    """The metrics, from the column sums of `set_terms` or `rank_terms`."""
    if not totals[3]:
        return dict.fromkeys(RANK_METRICS if protocol == NEXT_APP else SET_METRICS, np.nan)
    if protocol == NEXT_APP:
        return dict(zip(RANK_METRICS, (totals[:3] / totals[3]).tolist(), strict=True))
    precision, recall = float(totals[0] / max(totals[1], 1)), float(totals[2] / totals[3])
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    return dict(zip(SET_METRICS, (precision, recall, f1), strict=True))


@dataclass(frozen=True)
class Cutoff:
    """Which of a slot's candidates are named. The default names every one with a positive score."""

    threshold: float = 0.0  # a score must be above this
    ratio: float = 0.0  # if set, it must also reach this share of the slot's best score
    always_best: bool = False  # the best is named whatever its score, as suits `active-slots`

    def apply(self, scores: AppScores) -> AppScores:
        """The scores, with padding in place of the apps that are not named."""
        values = np.where(scores.apps >= 0, scores.values, -np.inf)
        is_named = values > self.threshold
        if self.ratio:
            is_named &= values >= self.ratio * values.max(axis=1, keepdims=True, initial=0)
        if self.always_best and values.size:
            is_named[np.arange(len(values)), values.argmax(axis=1)] = True
        return AppScores(np.where(is_named, scores.apps, -1), scores.values)


def validation_score(queries: Queries, answers: Sequence[AppSets], scores: Iterable[AppScores]) -> float:
    """The F1 of naming every candidate with a positive score or, for `next-app`, the MRR."""
    protocol, totals = queries.protocol, np.zeros(4)
    for asked, right, theirs in zip(queries.participants, answers, scores, strict=True):
        if protocol == NEXT_APP:
            terms = rank_terms(ranks_of(theirs, asked.current, right, len(queries.apps)))
        else:
            terms = set_terms(protocol, Cutoff().apply(theirs).apps, right)
        totals += terms.sum(axis=0)
    return float(np.nan_to_num(metrics_of(protocol, totals)["mrr" if protocol == NEXT_APP else "f1"]))


def best_cutoff(
    queries: Queries,
    answers: Sequence[AppSets],
    scores: Iterable[AppScores],
    ratios: Sequence[float] = RATIOS,
) -> tuple[Cutoff, float]:
    """The cutoff with the best F1, and that F1. `next-app` needs no cutoff, and gives the MRR."""
    protocol = queries.protocol
    if protocol == NEXT_APP:
        return Cutoff(), validation_score(queries, answers, scores)
    gains = (_gains(protocol, theirs, right) for theirs, right in zip(scores, answers, strict=True))
    values, shares, is_best, precision_gain, recall_gain = map(np.concatenate, zip(*gains, strict=True))
    slots, uses = sum(right.count for right in answers), sum(len(right.apps) for right in answers)
    always_best = protocol == ACTIVE_SLOTS
    is_always_named = is_best & always_best
    optional = np.flatnonzero(~is_always_named)
    ranked = optional[np.argsort(-values[optional], kind="stable")]

    cutoff, best_f1 = Cutoff(always_best=always_best), -1.0
    for ratio in sorted(ratios):
        ranked = ranked[shares[ranked] >= ratio]
        descending = np.append(values[ranked], 0.0)
        # A threshold between two distinct scores names the first so many of the ranked candidates.
        counts = np.append(0, np.flatnonzero(descending[:-1] > descending[1:]) + 1)
        tried = np.unique(np.geomspace(1, len(counts), THRESHOLDS_TRIED).round().astype(int)) - 1
        counts = counts[tried]
        precision_sums, recall_sums = (
            np.append(0, gain[ranked].cumsum())[counts] + gain[is_always_named].sum()
            for gain in (precision_gain, recall_gain)
        )
        for count, precise, recalled in zip(counts.tolist(), precision_sums, recall_sums, strict=True):
            totals = (precise, slots, recalled, slots) if always_best else (precise, count, recalled, uses)
            f1 = metrics_of(protocol, np.array(totals))["f1"]
            if f1 > best_f1:
                threshold = (descending[count] + descending[max(count - 1, 0)]) / 2
                cutoff, best_f1 = Cutoff(float(threshold), ratio, always_best), f1
    return cutoff, max(best_f1, 0.0)


def _gains(protocol: str, scores: AppScores, right: AppSets) -> tuple[np.ndarray, ...]:
    """Per candidate: its score, its share of the best score, whether it is the best, and what naming it adds.

    Candidates are named best first, so each adds a fixed amount to the two numerators of `set_terms`.
    """
    values = np.where(scores.apps >= 0, scores.values, -np.inf)
    order = np.argsort(-values, axis=1, kind="stable")
    values = np.take_along_axis(values, order, axis=1)
    is_hit = np.take_along_axis(right.contains(scores.apps), order, axis=1)
    rank = np.arange(values.shape[1])
    slots, ranks = np.nonzero((values > 0) | ((rank == 0) & np.isfinite(values)))
    precision_gain = recall_gain = is_hit[slots, ranks]
    if protocol != SLOTS:
        precision_so_far = is_hit.cumsum(axis=1) / (rank + 1)
        precision_gain = np.diff(precision_so_far, axis=1, prepend=0)[slots, ranks]
        recall_gain = recall_gain / right.sizes[slots]
    kept, best = values[slots, ranks], values[slots, np.zeros_like(ranks)]
    return kept, kept / np.maximum(best, 1e-30), ranks == 0, precision_gain, recall_gain

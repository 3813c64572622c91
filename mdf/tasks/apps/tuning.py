"""Choosing a cutoff on validation days."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from mdf.deepapp.questions import ACTIVE_SLOTS, NEXT_APP, SLOTS, Questions
from mdf.tasks.apps.interface import Cutoff, Fitted, Past, Replay, Scores
from mdf.tasks.apps.scoring import metrics_of, rank_terms, ranks_of

RATIOS = (0.0, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
THRESHOLDS = 200


def tuned(learn: Callable[[Past], Replay], past: Past, *, refit: bool = True) -> Fitted:
    """Learn on the earlier training days, choose a cutoff on the rest, and if `refit` learn on them all."""
    if past.protocol == NEXT_APP:
        return Fitted(learn(past))
    earlier, questions = past.validation()
    replay = learn(earlier)
    cutoff, score = best_cutoff(past, replay(past.logs, questions), questions)
    return Fitted(learn(past) if refit else replay, cutoff, {"validation_f1": score})


def best_cutoff(
    past: Past, scores: Iterable[Scores], questions: Sequence[Questions], ratios: Sequence[float] = RATIOS
) -> tuple[Cutoff, float]:
    """The cutoff with the best F1, and that F1, by which to compare settings. For `next-app`, the MRR."""
    pairs = zip(scores, questions, strict=True)
    if past.protocol == NEXT_APP:
        totals = sum(rank_terms(ranks_of(*pair, len(past.apps))).sum(axis=0) for pair in pairs)
        return Cutoff(), float(np.nan_to_num(metrics_of(NEXT_APP, np.asarray(totals))["mrr"]))
    always_best, slots = past.protocol == ACTIVE_SLOTS, sum(map(len, questions))
    values, shares, is_best, *gains = map(
        np.concatenate, zip(*(_gains(past.protocol, *pair) for pair in pairs), strict=True)
    )
    is_fixed = is_best & always_best
    fixed = [gain[is_fixed].sum() for gain in gains]
    used = sum(len(asked.answer_apps) for asked in questions)
    rows = np.flatnonzero(~is_fixed)[np.argsort(-values[~is_fixed], kind="stable")]
    best = Cutoff(always_best=always_best), -1.0
    for ratio in sorted(ratios):
        rows = rows[shares[rows] >= ratio]
        ordered = np.append(values[rows], 0.0)
        # Naming the first `count` is what a threshold between two distinct scores does.
        counts = np.append(0, np.flatnonzero(ordered[:-1] > ordered[1:]) + 1)
        counts = counts[np.unique(np.geomspace(1, len(counts), THRESHOLDS).round().astype(int)) - 1]
        sums = [
            np.append(0, gain[rows].cumsum())[counts] + base for gain, base in zip(gains, fixed, strict=True)
        ]
        for count, precise, recalled in zip(counts.tolist(), *sums, strict=True):
            totals = (precise, slots, recalled, slots) if always_best else (precise, count, recalled, used)
            if (f1 := metrics_of(past.protocol, np.array(totals))["f1"]) > best[1]:
                threshold = (ordered[count] + ordered[max(count - 1, 0)]) / 2
                best = Cutoff(float(threshold), ratio, always_best), f1
    return best[0], max(best[1], 0.0)


def _gains(protocol: str, scores: Scores, questions: Questions) -> tuple[np.ndarray, ...]:
    """Per candidate: its score, its share of the best, whether it is the best, and what naming it adds.

    Candidates are named best first, so each adds a fixed amount to the numerators of `set_terms`.
    """
    values = np.where(scores.apps >= 0, scores.values, -np.inf)
    order = np.argsort(-values, axis=1, kind="stable")
    values = np.take_along_axis(values, order, axis=1)
    is_hit = np.take_along_axis(questions.used(scores.apps), order, axis=1)
    rank = np.arange(values.shape[1])
    rows, columns = np.nonzero((values > 0) | ((rank == 0) & np.isfinite(values)))
    precise = recalled = is_hit[rows, columns]
    if protocol != SLOTS:
        precise = np.diff(is_hit.cumsum(axis=1) / (rank + 1), axis=1, prepend=0)[rows, columns]
        recalled = recalled / questions.sizes[rows]
    kept = values[rows, columns]
    return kept, kept / np.maximum(values[rows, columns * 0], 1e-30), columns == 0, precise, recalled

"""The participant's most frequently used apps."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from mdf.deepapp.log import Log
from mdf.deepapp.questions import NEXT_APP, Questions, ask
from mdf.tasks.apps.baselines.counts import Counter, always, best_of, searched
from mdf.tasks.apps.interface import Cutoff, Fitted, Past, Scores
from mdf.tasks.apps.scoring import metrics_of, set_terms


def fit(past: Past) -> Fitted:
    """The M apps used most so far. The paper counts uses and fixes M at 5; here both are tuned."""
    score, counted = partial(scores, protocol=past.protocol), {"counted": ("uses", "answers")}
    if past.protocol == NEXT_APP:
        return searched(past, score, counted)
    return searched(past, score, counted | {"size": (5, 1, 2, 3, 4, 7, 10)}, all_named)


def scores(log: Log, questions: Questions, protocol: str, counted: str, size: int | None = None) -> Scores:
    """`counted` is `uses`, or `answers` for the slots or launches in which an app was the answer."""
    rows, apps = np.arange(len(log.apps)), np.unique(log.apps)
    history = Questions(log.uses, rows, rows, log.apps) if counted == "uses" else ask(log, protocol)
    return best_of(apps, Counter(history, questions.moments, apps).counts(always)[0], size)


def all_named(past: Past, answers: Iterable[Scores], questions: Sequence[Questions]) -> tuple[Cutoff, float]:
    """The F1 of naming every candidate with a positive score."""
    totals = np.zeros(4)
    for answer, asked in zip(answers, questions, strict=True):
        named = Cutoff().named(answer)
        hits = (named & asked.used(answer.apps)).sum(axis=1)
        totals += set_terms(past.protocol, hits, named.sum(axis=1), asked.sizes).sum(axis=0)
    return Cutoff(), float(np.nan_to_num(metrics_of(past.protocol, totals)["f1"]))

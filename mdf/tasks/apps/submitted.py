"""Reading a file of predictions that names apps, for the tasks apps and pcars."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf._utils.names import counted
from mdf.tasks.submissions import QUERY_ROW, Submission

OWN_WORD = (
    "The ranks are the submitter's own word, which mdf cannot check. Give a `score` for each candidate app "
    "to have them worked out."
)
_USE_SCORES = "To score a model's candidates, give a row for each, with its `app` and a `score`."


class SubmittedRanks(NamedTuple):
    """The rank of each query's right app, and what the result should say about them."""

    ranks: np.ndarray
    details: dict[str, Any]


def named_apps(
    submission: Submission, queries: pl.DataFrame, app_names: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of the file: the position of its query among `queries`, ascending, and its app."""
    if "app" in submission.cells.spellings and not submission.has("app"):  # the model names nothing at all
        submission.any_for_each(queries, {}, items=())
        return np.empty(0, np.int64), np.empty(0, np.int64)
    rows = submission.any_for_each(queries, {"app": pl.String}, items=["app"])
    return rows[QUERY_ROW].cast(pl.Int64).to_numpy(), _app_numbers(submission, rows["app"], app_names)


def submitted_ranks(
    submission: Submission,
    queries: pl.DataFrame,
    right: np.ndarray,
    app_names: Sequence[str],
    excluded: np.ndarray | None = None,
) -> SubmittedRanks:
    """From candidates with a `score` or, failing that, from the `rank` that `mdf bench` writes.

    For each of the `queries`, `right` is the number of the app that was used, and `excluded` that of an app
    which is no candidate.
    """
    candidate_count = len(app_names) - (excluded is not None)
    if not submission.has("score"):
        if not submission.has("rank"):
            raise MdfError(f"{submission} has no value in a column `score` or `rank`. {_USE_SCORES}")
        ranks = _stated_ranks(submission, queries, right, app_names, candidate_count)
        return SubmittedRanks(ranks, {"notes": [OWN_WORD]})

    rows = submission.any_for_each(queries, {"app": pl.String, "score": pl.Float64}, items=["app"])
    query, scores = rows[QUERY_ROW].to_numpy(), rows["score"].to_numpy()
    apps = _app_numbers(submission, rows["app"], app_names)
    unanswered = queries.height - rows[QUERY_ROW].n_unique()
    if excluded is not None:
        is_candidate = apps != excluded[query]
        query, apps, scores = query[is_candidate], apps[is_candidate], scores[is_candidate]
    right_score, is_right = np.full(queries.height, -np.inf), apps == right[query]
    right_score[query[is_right]] = scores[is_right]
    above = np.bincount(query[scores > right_score[query]], minlength=queries.height)
    at_least = np.bincount(query[scores >= right_score[query]], minlength=queries.height)
    worst_rank = np.where(np.isfinite(right_score), at_least, candidate_count)
    note = f"No app is listed for {unanswered:,} of {queries.height:,} queries, so all apps tie there."
    return SubmittedRanks((above + 1 + worst_rank) / 2, {"notes": [note]} if unanswered else {})


def _stated_ranks(
    submission: Submission, queries: pl.DataFrame, right: np.ndarray, app_names: Sequence[str], worst: int
) -> np.ndarray:
    rows = submission.one_for_each(queries, {"app": pl.String, "rank": pl.Float64})
    if wrong := int((_app_numbers(submission, rows["app"], app_names) != right).sum()):
        raise MdfError(
            f"{submission} has {counted(wrong, 'row')} with the `rank` of an app other than the one that was "
            f"used. {_USE_SCORES}"
        )
    ranks = rows["rank"].to_numpy()
    if len(impossible := ranks[(ranks < 1) | (ranks > worst) | (ranks % 0.5 != 0)]):
        raise MdfError(
            f"{submission} has the impossible rank {impossible[0]:g}. Give ranks from 1 to {worst}, which "
            "are whole numbers or, for ties, halves."
        )
    return ranks


def _app_numbers(submission: Submission, names: pl.Series, app_names: Sequence[str]) -> np.ndarray:
    numbers = names.cast(pl.Enum(app_names), strict=False).to_physical()
    if numbers.has_nulls():
        others = names.filter(numbers.is_null()).unique(maintain_order=True)
        raise MdfError(
            f"{submission} names {counted(len(others), 'app')} that the study does not have, such as "
            f"{others[0]!r}. Keep to the split's candidates."
        )
    return numbers.cast(pl.Int64).to_numpy()

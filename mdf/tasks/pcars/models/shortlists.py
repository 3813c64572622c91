"""The ranker's first stage: a rough score for every app, and features of the likeliest few."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdf.features.app_history import APP_FEATURES, MOMENT_FEATURES, AppHistory, moments
from mdf.tasks.pcars.data.inputs import Queries, Uses, cached_batches
from mdf.tasks.pcars.models.counts import PRIOR_USES, OtherPeople, UseCounts

TIMED_LENGTH, UNTIMED_LENGTH = 24, 40  # apps on a shortlist
FEATURE_CELLS = 256  # a query's features take about as much room as the scores of so many apps
LIFT_WEIGHT = 0.5  # contexts overlap, so their summed evidence overstates
DIFFERENCE_WEIGHT = 0.3  # a known row counts so many times less for each context in which it differs
_HABIT_COLUMNS = [
    APP_FEATURES.index(name) for name in ("share_last_16", "share_last_256", "slow_share_previous")
]
_MOMENT_COLUMNS = [
    column
    for column, name in enumerate(MOMENT_FEATURES)
    if name.startswith(("log_seen", "hour"))
    or name in ("any_log_since_last", "any_log_count_30m", "any_log_instants")
]


class Shortlist(NamedTuple):
    """The likeliest apps for a batch of queries."""

    rough_scores: np.ndarray  # (queries, all apps). They are positive, and order the apps that are not listed
    apps: np.ndarray  # (queries, length)
    prior: np.ndarray  # (queries, length): roughly the probability of each, which the second stage corrects
    features: list[np.ndarray]  # each (queries, length, some), or (queries, 1, some) if alike for all apps

    def feature_rows(self, query: np.ndarray, position: np.ndarray) -> np.ndarray:
        """A row for each pair of a query and a position on its list. The app's category comes first."""
        parts = [part[query, position if part.shape[1] > 1 else 0] for part in self.features]
        return np.concatenate(parts, axis=-1, dtype=np.float32)


def shortlists(others: OtherPeople, queries: Queries, trained_on: UseCounts) -> Iterator[Shortlist]:
    """The shortlists of `queries`, in batches. `trained_on` has the participant's own training uses."""
    return (_from_history if queries.history.timed else _from_counts)(others, queries, trained_on)


def _from_history(others: OtherPeople, queries: Queries, trained_on: UseCounts) -> Iterator[Shortlist]:
    """List the participant's likeliest apps so far and, where those are too few, other people's."""
    history = queries.history
    parts = cached_batches(len(queries), max(queries.app_count, FEATURE_CELLS))
    descriptions = AppHistory().replay_in_batches(
        history.app,
        _moments(history),
        _moments(queries),
        parts[0].stop,
        limit=min(TIMED_LENGTH, queries.app_count),
    )
    own_counts = trained_on.by_app(queries.app_count)
    for rows, (apps, of_history, of_moment) in zip(parts, descriptions, strict=True):
        # Queries that follow each other mostly share their context, so each run of them is worked out once.
        context = queries.context[rows]
        is_new = np.append(True, (context[1:] != context[:-1]).any(axis=1))
        lift_of_run, run = others.log_lift(context[is_new]), is_new.cumsum() - 1
        log_lift, popularity = lift_of_run[run], _in_context(others.share, lift_of_run)[run]
        if (too_short := np.flatnonzero(apps[:, -1] < 0)).size:
            apps[too_short] = _filled_up(apps[too_short], popularity[too_short])
        habit = of_history[:, :, _HABIT_COLUMNS].mean(axis=2)
        prior = habit + 0.01 * np.take_along_axis(popularity, apps, 1) + 1e-3
        of_apps = _app_features(others, history.category, apps, log_lift, prior)
        of_query = np.column_stack([of_moment[:, _MOMENT_COLUMNS], queries.readings[rows]])[:, None]
        yield Shortlist(popularity + own_counts, apps, prior, [of_apps, of_history, of_query])


def _from_counts(others: OtherPeople, queries: Queries, trained_on: UseCounts) -> Iterator[Shortlist]:
    """With no times, list the likeliest apps by the participant's known rows and those of similar people."""
    own = UseCounts.of(queries.history) if len(queries.history) else trained_on
    among_similar = others.share_among_similar(own.by_app(queries.app_count))
    length = min(UNTIMED_LENGTH, queries.app_count)
    # Sums are kept for the participant's own apps only. A last column of zeros serves every other app.
    own_apps, column_of_row = np.unique(own.app, return_inverse=True)
    width = len(own_apps) + 1
    column_of_app = np.full(queries.app_count, width - 1)
    column_of_app[own_apps] = np.arange(len(own_apps))

    def summed_by_app(weights: np.ndarray) -> np.ndarray:
        """From weights by query and known row to their sums by query and own app."""
        cells = np.arange(len(weights))[:, None] * width + column_of_row
        return np.bincount(cells.ravel(), weights.ravel(), len(weights) * width).reshape(-1, width)

    for rows in cached_batches(len(queries), max(queries.app_count, len(own.app), FEATURE_CELLS)):
        context = queries.context[rows]
        row_counts = np.broadcast_to(own.count, (len(context), len(own.count)))
        if others.population.is_summary:  # rows in the very context asked about only say what is not used
            row_counts = row_counts * (context[:, None] != own.context).any(axis=2)
        counts, total = summed_by_app(row_counts)[:, column_of_app], row_counts.sum(axis=1, keepdims=True)
        log_lift = others.log_lift(context)
        rough_scores = (counts + PRIOR_USES * _in_context(among_similar, log_lift)) / (total + PRIOR_USES)
        apps = np.argpartition(-rough_scores, length - 1, axis=1)[:, :length]
        counts = np.take_along_axis(counts, apps, 1)
        share = (counts + PRIOR_USES * among_similar[apps]) / (total + PRIOR_USES)

        shares, totals = [], []
        for similarity in _context_similarities(context, own.context):
            sums = summed_by_app(similarity * row_counts)
            totals.append(sums.sum(axis=1, keepdims=True))
            shares.append((np.take_along_axis(sums, column_of_app[apps], 1) + share) / (totals[-1] + 1))
        log_ratios = np.log(np.stack(shares, axis=2) / share[:, :, None])
        prior = (np.take_along_axis(rough_scores, apps, 1) + shares[0]) / 2

        of_apps = _app_features(others, queries.history.category, apps, log_lift, prior)
        habits = np.stack([counts, share, among_similar[apps], log_ratios[:, :, 3:].sum(axis=2)], axis=2)
        of_query = np.column_stack([total, *totals[:3], queries.readings[rows]])[:, None]
        yield Shortlist(rough_scores, apps, prior, [of_apps, habits, log_ratios, of_query])


def _context_similarities(asked: np.ndarray, known: np.ndarray) -> list[np.ndarray]:
    """Ways to weigh each `known` context for each one `asked` about.

    The first three compare whole contexts: by how many kinds differ, where none does, and where one does.
    Each of the others says whether one kind of context agrees.
    """
    agreements = [
        (asked[:, [kind]] == known[:, kind]) & (asked[:, [kind]] >= 0) for kind in range(asked.shape[1])
    ]
    differences = (asked >= 0).sum(axis=1, keepdims=True) - sum(agreements, np.zeros(len(known)))
    return [DIFFERENCE_WEIGHT**differences, differences == 0, differences == 1, *agreements]


def _moments(rows: Uses | Queries) -> np.ndarray:
    return moments(rows.time, rows.local_time, list(rows.whereabouts.T))


def _in_context(share: np.ndarray, log_lift: np.ndarray) -> np.ndarray:
    """The apps' shares in each query's context, in the manner of naive Bayes."""
    weighted = share.astype(np.float32) * np.exp((LIFT_WEIGHT * log_lift).clip(-20, 20))
    return weighted / weighted.sum(axis=1, keepdims=True)


def _filled_up(apps: np.ndarray, popularity: np.ndarray) -> np.ndarray:
    """`apps` with its padding replaced by the most popular apps that it lacks."""
    priority = popularity.astype(np.float64)
    query, position = np.nonzero(apps >= 0)
    priority[query, apps[query, position]] = 2 + apps.shape[1] - position  # above every share, and in order
    return np.argsort(-priority, axis=1, kind="stable")[:, : apps.shape[1]]


def _app_features(
    others: OtherPeople, category: np.ndarray, apps: np.ndarray, log_lift: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    listed_lift = np.take_along_axis(log_lift, apps, 1)
    columns = (category[apps], others.share[apps], others.reach[apps], listed_lift, prior)
    return np.stack(columns, axis=2, dtype=np.float32)

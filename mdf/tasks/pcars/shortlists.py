"""The ranker's first stage: a rough score for every app, and features of the likeliest few."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdf.features.app_history import APP_FEATURES, MOMENT_FEATURES, AppHistory, moments
from mdf.tasks.pcars.recommender import Uses, blocks
from mdf.tasks.pcars.tally import PRIOR_USES, Others, Tally

TIMED_LENGTH, UNTIMED_LENGTH = 24, 40
BLOCK_WIDTH = 256  # a query's features weigh about as much as the scores of so many apps
LIFT_WEIGHT = 0.5  # contexts overlap, so their summed evidence overstates
_HABIT = [APP_FEATURES.index(name) for name in ("share_last_16", "share_last_256", "slow_share_previous")]
_MOMENT = [
    MOMENT_FEATURES.index(name)
    for name in MOMENT_FEATURES
    if name.startswith(("log_seen", "hour"))
    or name in ("any_log_since_last", "any_log_count_30m", "any_log_instants")
]


class Shortlist(NamedTuple):
    """For a block of queries."""

    rough: np.ndarray  # (queries, all apps): positive, and the order of the apps that are not listed
    apps: np.ndarray  # (queries, length)
    guess: np.ndarray  # (queries, length): about the chance of each, which the trees then correct
    features: list[np.ndarray]  # each (queries, length, some), or (queries, 1, some) if alike for all apps

    def rows(self, query: np.ndarray, place: np.ndarray) -> np.ndarray:
        """The feature rows of some of the listed apps."""
        parts = [part[query, place if part.shape[1] > 1 else 0] for part in self.features]
        return np.concatenate(parts, axis=-1, dtype=np.float32)


def shortlists(others: Others, history: Uses, asked: np.ndarray) -> Iterator[Shortlist]:
    return (_from_history if history.timed else _from_counts)(others, history, asked)


def _from_history(others: Others, history: Uses, asked: np.ndarray) -> Iterator[Shortlist]:
    """The participant's likeliest apps so far, and where those are too few, other people's."""
    length = min(TIMED_LENGTH, history.app_count)
    when = moments(history.time, history.local, list(history.whereabouts.T))
    pieces = blocks(asked, max(history.app_count, BLOCK_WIDTH))
    described = AppHistory().replay_in_blocks(history.app, when, when[asked], len(pieces[0]), limit=length)
    own = others.own.by_app(history.app_count)
    for rows, (apps, features, moment) in zip(pieces, described, strict=True):
        lift = others.lift(history.context[rows])
        liked = _in_context(others.share, lift)
        if (short := np.flatnonzero(apps[:, -1] < 0)).size:
            apps[short] = _filled(apps[short], liked[short])
        listed = np.take_along_axis(liked, apps, 1)
        guess = features[:, :, _HABIT].mean(axis=2) + 0.01 * listed + 1e-3
        shared = np.column_stack([moment[:, _MOMENT], history.readings[rows]])[:, None]
        yield Shortlist(
            liked + own, apps, guess, [_of_apps(others, history, apps, lift, guess), features, shared]
        )


def _from_counts(others: Others, history: Uses, asked: np.ndarray) -> Iterator[Shortlist]:
    """The likeliest apps by the participant's known rows, and by those of people like them."""
    known = history[history.time < history.time[asked[0]]]
    own = Tally.of(known) if len(known) else others.own
    taste = others.taste(own.by_app(history.app_count))
    length = min(UNTIMED_LENGTH, history.app_count)
    owned, column = np.unique(own.app, return_inverse=True)
    slot = np.full(history.app_count, len(owned))  # a last column of zeros serves every other app
    slot[owned] = np.arange(len(owned))
    kinds = history.context.shape[1]

    def by_slot(weights: np.ndarray) -> np.ndarray:
        """For each query, the sums over each app's known rows."""
        cells = (np.arange(len(weights))[:, None] * (len(owned) + 1) + column).ravel()
        return np.bincount(cells, weights.ravel(), len(weights) * (len(owned) + 1)).reshape(len(weights), -1)

    for rows in blocks(asked, max(history.app_count, len(own.app), BLOCK_WIDTH)):
        context = history.context[rows]
        counted = np.broadcast_to(own.count, (len(rows), len(own.count)))
        if others.crowd.lists_once:  # rows in the very context asked about only tell what is not the answer
            counted = counted * (context[:, None] != own.context).any(axis=2)
        counts, total = by_slot(counted)[:, slot], counted.sum(axis=1, keepdims=True)
        lift = others.lift(context)
        rough = (counts + PRIOR_USES * _in_context(taste, lift)) / (total + PRIOR_USES)
        apps = np.argpartition(-rough, length - 1, axis=1)[:, :length]
        counts = np.take_along_axis(counts, apps, 1)
        share = (counts + PRIOR_USES * taste[apps]) / (total + PRIOR_USES)
        agrees = [
            (context[:, [kind]] == own.context[:, kind]) & (context[:, [kind]] >= 0) for kind in range(kinds)
        ]
        differing = (context >= 0).sum(axis=1, keepdims=True) - sum(agrees, np.zeros(len(own.app)))
        shares, evidence = [], []
        for weights in (0.3**differing, differing == 0, differing == 1, *agrees):
            seen = by_slot(weights * counted)
            evidence.append(seen.sum(axis=1, keepdims=True))
            shares.append((np.take_along_axis(seen, slot[apps], 1) + share) / (evidence[-1] + 1))
        ratios = np.log(np.stack(shares, axis=2) / share[:, :, None])
        guess = (np.take_along_axis(rough, apps, 1) + shares[0]) / 2
        habits = np.stack([counts, share, taste[apps], ratios[:, :, 3:].sum(axis=2)], axis=2)
        shared = np.column_stack([total, *evidence[:3], history.readings[rows]])[:, None]
        yield Shortlist(
            rough, apps, guess, [_of_apps(others, history, apps, lift, guess), habits, ratios, shared]
        )


def _in_context(share: np.ndarray, lift: np.ndarray) -> np.ndarray:
    weighted = share.astype(np.float32) * np.exp((LIFT_WEIGHT * lift).clip(-20, 20))
    return weighted / weighted.sum(axis=1, keepdims=True)


def _filled(apps: np.ndarray, liked: np.ndarray) -> np.ndarray:
    """`apps` with its padding replaced by the most `liked` apps that it lacks."""
    priority = liked.astype(np.float64)
    query, place = np.nonzero(apps >= 0)
    priority[query, apps[query, place]] = 2 + apps.shape[1] - place
    return np.argsort(-priority, axis=1, kind="stable")[:, : apps.shape[1]]


def _of_apps(
    others: Others, history: Uses, apps: np.ndarray, lift: np.ndarray, guess: np.ndarray
) -> np.ndarray:
    """The category comes first, where the ranker expects it."""
    columns = (
        history.category[apps],
        others.share[apps],
        others.reach[apps],
        np.take_along_axis(lift, apps, 1),
        guess,
    )
    return np.stack(columns, axis=2, dtype=np.float32)

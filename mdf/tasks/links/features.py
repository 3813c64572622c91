"""The features of a pair. Each is the same whichever end comes first, and rests on `Known` alone."""

import numpy as np
from scipy.sparse import csr_array

from mdf.graphs.heuristics import HEURISTICS
from mdf.tasks.links.folds import Columns
from mdf.tasks.links.known import MOST_PEOPLE, TICK_SECONDS, Known
from mdf.tasks.links.pairs import ends, pair_count
from mdf.tasks.links.together import together

Ends = tuple[np.ndarray, np.ndarray]
SPANS = {"20s": 20, "5m": 300, "1h": 3600, "day": 86_400}
HALF_LIVES = (1, 3, 10)  # in days with contacts
FADING = 0.8  # what is left of a meeting after each later day with contacts
DENSE = 1 / 8  # the share of linked pairs from which a dense product is the quicker
RECENT_DAYS = 14  # that a next-day prediction searches for shared moments


def describe(known: Known, pairs: np.ndarray) -> Columns:
    at = ends(pairs)
    for name in ("cn", "rai", "ji", "aai", "pa"):
        yield name, HEURISTICS[name](known.graph, *at)
    days = len(known.days) if known.coming is not None else 1
    yield from _both("degree", np.diff(known.graph.indptr), at)
    yield from _both("strength", known.graph.sum(axis=1) / max(days, 1), at)
    yield from known.layers.features(pairs, known.coming)
    if known.size > MOST_PEOPLE:
        return
    yield from _paths("", known.graph, at)
    if known.is_dated:
        yield from _moments(known, at)
    if known.coming is not None:
        yield from _history(known, known.coming, pairs, at)


def _both(name: str, of_person: np.ndarray, at: Ends) -> Columns:
    first, second = of_person[at[0]], of_person[at[1]]
    yield f"{name}_low", np.minimum(first, second)
    yield f"{name}_high", np.maximum(first, second)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)


def _cosine(products: np.ndarray, at: Ends) -> np.ndarray:
    norms = np.sqrt(products.diagonal())
    return _ratio(products[at], norms[at[0]] * norms[at[1]])


def _paths(prefix: str, graph: csr_array, at: Ends) -> Columns:
    """Weighted paths of two to four steps, each step divided by the root of its ends' strengths."""
    people = graph.shape[0]
    rows = np.repeat(np.arange(people), np.diff(graph.indptr))
    for name, weights in (("", np.sqrt(graph.data)), ("strong_", graph.data)):
        scale = _ratio(np.ones(people), np.sqrt(np.bincount(rows, weights, people)))
        scaled = scale[rows] * weights * scale[graph.indices]
        sparse = csr_array((scaled, graph.indices, graph.indptr), graph.shape)
        one = sparse.toarray()
        step = one if graph.nnz > DENSE * people**2 else sparse
        two = step @ one
        three = step @ two
        yield f"{prefix}{name}paths_2", two[at]
        yield f"{prefix}{name}paths_3", three[at]
        yield f"{prefix}{name}likeness_2", _cosine(two, at)
        yield f"{prefix}{name}likeness_4", _cosine(step @ three, at)


def _moments(known: Known, at: Ends) -> Columns:
    """Being busy at the same times, and with the same third person."""
    recent = known.days[-RECENT_DAYS:] if known.coming is not None else known.days
    pair, day, tick = known.ticks.between(recent[0], recent[-1]) if len(recent) else known.ticks
    lower, higher = ends(pair)
    for name, seconds in SPANS.items():
        moment = day if name == "day" else tick // (seconds // TICK_SECONDS)
        active, company = together(moment, lower, higher, known.size)
        yield f"same_time_{name}", _cosine(active, at)
        yield f"same_company_{name}", company[at] / max(len(recent), 1)
        yield f"same_company_share_{name}", _cosine(company, at)


def _history(known: Known, coming: int, pairs: np.ndarray, at: Ends) -> Columns:
    """The pair's own past. Most are rates, so that what a short history taught holds for a longer one."""
    days, (pair, day, amount) = known.days, known.amounts
    column, age = np.searchsorted(days, day), np.arange(len(days))[::-1]
    amounts = csr_array((amount, (pair, column)), shape=(pair_count(known.size), len(days)))[pairs]
    met, logged = amounts.sign(), amounts.log1p()

    is_weekend = (np.append(days, coming) + 3) % 7 >= 5  # 1970 began on a Thursday
    views = {f"half_life_{life}": 0.5 ** (age / life) for life in HALF_LIVES} | {
        "last_day": age == 0,
        "same_weekday": (coming - days) % 7 == 0,
        "same_part_of_week": is_weekend[:-1] == is_weekend[-1],
    }
    cells = np.concatenate([end * len(days) + column for end in ends(pair)])
    partners = np.bincount(cells, minlength=known.size * len(days)).reshape(known.size, -1)
    for name, view in views.items():
        share = view / view.sum() if view.any() else np.full(len(days), np.nan)
        unknown = 0 if view.any() else np.nan
        yield f"met_{name}", met @ share + unknown
        yield f"amount_{name}", logged @ share + unknown
        if name in ("half_life_3", "last_day", "same_weekday"):
            yield from _both(f"partners_{name}", partners @ share, at)
    yield from _both("days_present", (partners > 0).mean(axis=1), at)
    yield "weekend", np.full(len(pairs), is_weekend[-1])

    total, strength = amounts.sum(axis=1), known.graph.sum(axis=1)
    yield "daily_amount", total / len(days)
    yield "share_of_busier", _ratio(total, np.maximum(strength[at[0]], strength[at[1]]))
    yield "share_of_quieter", _ratio(total, np.minimum(strength[at[0]], strength[at[1]]))
    # Six short meetings say more about tomorrow than one long one.
    fading = (FADING ** np.minimum(age, 100) / (FADING**age).sum())[column]
    for name, counts in (("10m", known.meetings.value), ("day", 1)):
        meetings = known.weighted(fading * counts)
        yield f"meetings_{name}", meetings[at]
        yield from _paths(f"meetings_{name}_", meetings, at)
    last_day = np.full(pair_count(known.size), -1)
    np.maximum.at(last_day, pair, column)
    yield "days_since_met", np.where(total > 0, age[last_day[pairs]], np.nan)
    yield from _paths("recent_", known.weighted(amount * (0.5 ** np.minimum(age, 100))[column]), at)

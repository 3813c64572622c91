"""The features of a pair for boosted trees. Each is the same whichever of the two people comes first."""

import numpy as np
from scipy.sparse import csr_array

from mdf.graphs.heuristics import HEURISTICS
from mdf.tasks.links.data.graph import MOST_PEOPLE, TICK_SECONDS, ObservedGraph
from mdf.tasks.links.data.pairs import ends, pair_count
from mdf.tasks.links.data.types import Columns, Queries
from mdf.tasks.links.models.copresence import copresence

Ends = tuple[np.ndarray, np.ndarray]  # each pair's two people
SPAN_SECONDS = {"20s": 20, "5m": 300, "1h": 3600, "day": 86_400}
HALF_LIVES = (1, 3, 10)  # in days with contacts
FADING = 0.8  # what is left of a meeting after each later day with contacts
OLDEST_AGE = 100  # older days fade no further, so that no edge's weight rounds to 0
DENSE = 1 / 8  # the share of linked pairs from which a dense product is the quicker
RECENT_DAYS = 14  # that a next-day prediction searches for shared moments


def pair_features(queries: Queries) -> Columns:
    """Each feature's name and values. docs/links.md lists them."""
    graph, people = queries.graph, queries.ends
    is_forecast = graph.forecast_day is not None
    for name in ("cn", "rai", "ji", "aai", "pa"):
        yield name, HEURISTICS[name](graph.adjacency, *people)
    day_count = max(len(graph.days), 1) if is_forecast else 1
    yield from _low_and_high("degree", np.diff(graph.adjacency.indptr), people)
    yield from _low_and_high("strength", graph.adjacency.sum(axis=1) / day_count, people)
    yield from graph.layer_features(queries.pairs).items()
    if graph.size > MOST_PEOPLE:  # the rest need a matrix of all pairs
        return
    yield from _paths("", graph.adjacency, people)
    if graph.is_dated:
        yield from _shared_moments(graph, people)
    if graph.forecast_day is not None:
        yield from _history(graph, graph.forecast_day, queries.pairs, people)


def _low_and_high(name: str, by_person: np.ndarray, people: Ends) -> Columns:
    first, second = by_person[people[0]], by_person[people[1]]
    yield f"{name}_low", np.minimum(first, second)
    yield f"{name}_high", np.maximum(first, second)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)


def _cosine(products: np.ndarray, people: Ends) -> np.ndarray:
    """The cosine of two people's vectors, from the matrix of everyone's dot products."""
    norms = np.sqrt(products.diagonal())
    return _ratio(products[people], norms[people[0]] * norms[people[1]])


def _paths(prefix: str, adjacency: csr_array, people: Ends) -> Columns:
    """Weighted paths of two to four steps, each step divided by the root of its ends' strengths."""
    size = adjacency.shape[0]
    rows = np.repeat(np.arange(size), np.diff(adjacency.indptr))
    for name, weights in (("", np.sqrt(adjacency.data)), ("strong_", adjacency.data)):
        scale = _ratio(np.ones(size), np.sqrt(np.bincount(rows, weights, size)))
        scaled = scale[rows] * weights * scale[adjacency.indices]
        sparse_step = csr_array((scaled, adjacency.indices, adjacency.indptr), adjacency.shape)
        dense_step = sparse_step.toarray()
        step = dense_step if adjacency.nnz > DENSE * size**2 else sparse_step
        two_steps = step @ dense_step
        three_steps = step @ two_steps
        yield f"{prefix}{name}paths_2", two_steps[people]
        yield f"{prefix}{name}paths_3", three_steps[people]
        yield f"{prefix}{name}likeness_2", _cosine(two_steps, people)
        yield f"{prefix}{name}likeness_4", _cosine(step @ three_steps, people)


def _shared_moments(graph: ObservedGraph, people: Ends) -> Columns:
    """Being in contacts at the same times, and with the same third person."""
    days = graph.days if graph.forecast_day is None else graph.days[-RECENT_DAYS:]
    pair, day, tick = graph.ticks(days)
    lower, higher = ends(pair)
    for name, seconds in SPAN_SECONDS.items():
        moment = day if name == "day" else tick // (seconds // TICK_SECONDS)
        active, company = copresence(moment, lower, higher, graph.size)
        yield f"same_time_{name}", _cosine(active, people)
        yield f"same_company_{name}", company[people] / max(len(days), 1)
        yield f"same_company_share_{name}", _cosine(company, people)


def _history(graph: ObservedGraph, forecast_day: int, pairs: np.ndarray, people: Ends) -> Columns:
    """The pair's own past. Most are rates, so that what a short history taught holds for a longer one."""
    days, records = graph.days, graph.amounts
    day_index = np.searchsorted(days, records.day)  # by record
    age = np.arange(len(days))[::-1]  # by day: how many days with contacts came after it

    # These have a column per day, and a row per pair or per person.
    shape = (pair_count(graph.size), len(days))
    amounts = csr_array((records.value, (records.pair, day_index)), shape=shape)[pairs]
    met, log_amounts = amounts.sign(), amounts.log1p()
    cells = np.concatenate([person * len(days) + day_index for person in ends(records.pair)])
    partners = np.bincount(cells, minlength=graph.size * len(days)).reshape(graph.size, -1)

    day_weights = {f"half_life_{life}": 0.5 ** (age / life) for life in HALF_LIVES} | {
        "last_day": age == 0,
        "same_weekday": (forecast_day - days) % 7 == 0,
        "same_part_of_week": _is_weekend(days) == _is_weekend(forecast_day),
    }
    for name, weights in day_weights.items():
        # With no such day yet, the feature is unknown. A sparse product would still give 0 for empty rows.
        shares = weights / weights.sum() if weights.any() else np.full(len(days), np.nan)
        unknown = 0 if weights.any() else np.nan
        yield f"met_{name}", met @ shares + unknown
        yield f"amount_{name}", log_amounts @ shares + unknown
        if name in ("half_life_3", "last_day", "same_weekday"):
            yield from _low_and_high(f"partners_{name}", partners @ shares, people)
    yield from _low_and_high("days_present", (partners > 0).mean(axis=1), people)
    yield "weekend", np.full(len(pairs), _is_weekend(forecast_day))

    total, strength = amounts.sum(axis=1), graph.adjacency.sum(axis=1)
    yield "daily_amount", total / len(days)
    yield "share_of_busier", _ratio(total, np.maximum(strength[people[0]], strength[people[1]]))
    yield "share_of_quieter", _ratio(total, np.minimum(strength[people[0]], strength[people[1]]))

    # Six short meetings say more about tomorrow than one long one.
    capped_age = np.minimum(age, OLDEST_AGE)
    fading = (FADING**capped_age / (FADING**age).sum())[day_index]
    for name, counts in (("10m", graph.meetings.value), ("day", 1)):
        meetings = graph.weighted(fading * counts)
        yield f"meetings_{name}", meetings[people]
        yield from _paths(f"meetings_{name}_", meetings, people)

    last_met = np.full(pair_count(graph.size), -1)
    np.maximum.at(last_met, records.pair, day_index)
    yield "days_since_met", np.where(total > 0, age[last_met[pairs]], np.nan)
    recent = graph.weighted(records.value * (0.5**capped_age)[day_index])
    yield from _paths("recent_", recent, people)


def _is_weekend(days: np.ndarray | int) -> np.ndarray:
    weekday = (np.asarray(days) + 3) % 7  # Monday is 0, and 1970 began on a Thursday
    return weekday >= 5

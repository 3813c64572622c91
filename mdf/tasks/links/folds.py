"""The three ways to part a study's links into what is known, what teaches and what is tested."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import numpy as np

from mdf._utils.errors import MdfError
from mdf.tasks.links.known import Known
from mdf.tasks.links.pairs import NO_PAIRS, drawn, drawn_between, pair_count, people_in, removable

HIDDEN_SHARE = 0.2
MASKS = 10  # a lesson hides one in this many edges, so that its graph is nearly the one that is scored
MOST_MASKED = 50_000  # positives over all lessons
NEGATIVES_PER_MASKED = 3
LESSON_DAYS = 28
LESSON_ROWS = 10_000  # of each class, per day

Columns = Iterator[tuple[str, np.ndarray]]
Describe = Callable[[Known, np.ndarray], Columns]


@dataclass(frozen=True, eq=False)
class Examples:
    """Labelled pairs, and what was known when they were asked about. That is made anew, to save memory."""

    known: Callable[[], Known]
    pairs: np.ndarray
    linked: np.ndarray
    weight: np.ndarray | None = None  # how many pairs each stands for, if they are a sample
    _described: dict[Describe, dict[str, np.ndarray]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, known: Callable[[], Known], positives: np.ndarray, negatives: np.ndarray) -> "Examples":
        pairs = np.concatenate([positives, negatives])
        order = np.argsort(pairs)  # a pair's position must not tell its label
        return cls(known, pairs[order], order < len(positives))

    def described(self, describe: Describe) -> dict[str, np.ndarray]:
        if describe not in self._described:
            columns = describe(self.known(), self.pairs)
            self._described[describe] = {name: values.astype(np.float32) for name, values in columns}
        return self._described[describe]


@dataclass(frozen=True, eq=False)
class Course:
    """What a model may learn from."""

    lessons: Callable[[], list[Examples]]  # no lesson shows its own answers
    validation: Callable[[], "Fold"]  # the same protocol again, inside the training part
    published: Examples | None = None  # the paper's training set, whose positives are in plain view


@dataclass(frozen=True, eq=False)
class Fold:
    course: Course
    test: Callable[[], Examples]


class Diary:
    """Next-day folds. Each day's lesson is made once, and serves the later days that learn from it."""

    def __init__(self, whole: Known, seed: int) -> None:
        self.whole, self.seed = whole, seed
        self._lesson = lru_cache(LESSON_DAYS + 1)(self._sampled)

    def fold(self, day: int) -> Fold:
        return Fold(self.course(day), partial(self._all_pairs, day))

    def course(self, day: int) -> Course:
        taught = self.whole.days[self.whole.days < day][1:][-LESSON_DAYS:].tolist()

        def validation() -> Fold:
            if len(taught) < 2:
                raise MdfError("A search needs three days of contacts to train on. Drop the option search.")
            return self.fold(taught[-1])

        return Course(lambda: [self._lesson(earlier) for earlier in taught], validation)

    def _all_pairs(self, day: int) -> Examples:
        pairs = np.arange(pair_count(self.whole.size))
        return Examples(partial(self.whole.before, day), pairs, np.isin(pairs, self.whole.meeting_on(day)))

    def _sampled(self, day: int) -> Examples:
        """Pairs that had met are drawn apart from the rest, which in a sparse graph would swamp them."""
        random, known = np.random.default_rng([self.seed, day]), partial(self.whole.before, day)
        met = self.whole.meeting_on(day)
        apart = np.setdiff1d(known().edges, met)
        taken = np.union1d(met, apart)
        strata = [
            (drawn(met, LESSON_ROWS, random), len(met)),
            (drawn(apart, LESSON_ROWS, random), len(apart)),
            (
                drawn_between(taken, min(LESSON_ROWS, 4 * len(taken)), random),
                pair_count(len(people_in(taken))) - len(taken),
            ),
        ]
        pairs = np.concatenate([sample for sample, _ in strata])
        weight = np.concatenate([np.full(len(sample), of / max(len(sample), 1)) for sample, of in strata])
        return Examples(known, pairs, np.isin(pairs, met), weight)


def holdout(whole: Known, seed: tuple[int, ...], avoid: np.ndarray = NO_PAIRS) -> Fold:
    """Hide a fifth of the edges, against as many non-edges. The pairs in `avoid` take no part."""
    random = np.random.default_rng(seed)
    hidden = _hidden(whole, random)
    negatives = whole.non_edges(len(hidden) + 1, avoid, random)
    _need_non_edges(whole, len(negatives), len(hidden) + 1)  # one at least is left to learn from
    test = Examples.of(partial(whole.without, hidden), hidden, drawn(negatives, len(hidden), random))
    return Fold(masked(test.known, seed, np.union1d(avoid, test.pairs)), lambda: test)


def masked(known: Callable[[], Known], seed: tuple[int, ...], avoid: np.ndarray = NO_PAIRS) -> Course:
    """Lessons that each hide some of the known edges, exactly as the test edges were hidden."""

    def lessons() -> list[Examples]:
        seen, random = known(), np.random.default_rng([*seed, 1])
        count = min(max(len(seen.edges) // MASKS, 1), MOST_MASKED)
        made, unused = [], seen.edges
        for _ in range(min(MASKS, MOST_MASKED // count)):
            spare = removable(seen.edges, seen.size, random)
            # A graph with no cycle left has to be split to teach anything.
            hidden = drawn(np.intersect1d(spare, unused) if len(spare) else unused, count, random)
            if len(hidden):
                negatives = seen.non_edges(NEGATIVES_PER_MASKED * len(hidden), avoid, random)
                made.append(Examples.of(partial(seen.without, hidden), hidden, negatives))
                unused = np.setdiff1d(unused, hidden)
        return made

    return Course(lessons, lambda: holdout(known(), (*seed, 2), avoid))


def paper(whole: Known, seed: tuple[int, ...], avoid: np.ndarray = NO_PAIRS) -> Fold:
    """Section 5.1.2: a training non-edge may be a test edge, and contact frequencies cover all edges."""
    random = np.random.default_rng(seed)
    hidden = _hidden(whole, random)
    shown = np.setdiff1d(whole.edges, hidden)
    strangers = None if whole.strangers is None else np.union1d(whole.strangers, hidden)

    def known() -> Known:
        return replace(whole.without(hidden), leaked=whole)

    taught = replace(known(), strangers=strangers).non_edges(len(shown), avoid, random)
    tested = whole.non_edges(len(hidden), np.union1d(avoid, taught), random)
    _need_non_edges(whole, len(taught) + len(tested), len(whole.edges))
    test = Examples.of(known, hidden, tested)
    unseen = np.union1d(avoid, test.pairs)
    course = replace(
        masked(partial(whole.without, hidden), seed, unseen),
        validation=lambda: paper(whole.without(hidden), (*seed, 2), unseen),
        published=Examples.of(known, shown, taught),
    )
    return Fold(course, lambda: test)


def _hidden(whole: Known, random: np.random.Generator) -> np.ndarray:
    hidden = drawn(removable(whole.edges, whole.size, random), round(HIDDEN_SHARE * len(whole.edges)), random)
    if not len(hidden):
        raise MdfError(
            f"None of the graph's {len(whole.edges):,} edges can be hidden while the rest stay connected. "
            "Add data to the study."
        )
    return hidden


def _need_non_edges(whole: Known, found: int, needed: int) -> None:
    if found < needed:
        remedy = "Use the protocol `next-day`" if whole.is_dated else "Keep only the stronger ties"
        if whole.strangers is not None:
            remedy = "List more pairs that have no link, or none, so that all unlisted pairs count"
        raise MdfError(
            f"The non-edges run out: {len(whole.edges):,} of {pair_count(whole.size):,} pairs are linked, "
            f"and this protocol needs {needed:,} others but finds {found:,}. {remedy}."
        )

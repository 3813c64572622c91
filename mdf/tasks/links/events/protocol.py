"""The split of the protocol `events`, its queries, and how a model is run and scored on them."""

import importlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.batching import batch_slices
from mdf._utils.errors import MdfError
from mdf._utils.names import counted
from mdf.models.estimator import Estimator
from mdf.schema import TIME
from mdf.study.study import Study
from mdf.tasks.intervals import pooled
from mdf.tasks.links.events import MODELS, PROTOCOL
from mdf.tasks.links.events.negatives import EVENTS_IN_BATCH, NegativeSampler
from mdf.tasks.links.events.sources import EventLog, check_applicable, read_events
from mdf.tasks.links.events.time_order import MomentByMoment, checked_scores
from mdf.tasks.links.events.types import EventQueries, Events, EventTrainingSet, count_until, joined
from mdf.tasks.links.options import Options
from mdf.tasks.metrics import Metrics, average_precision
from mdf.tasks.splits import fingerprint_of
from mdf.tasks.submissions import Submission
from mdf.tasks.task import Evaluation, Experiment, ModelFactory, SplitFrames

TRAINING_END, VALIDATION_END = 0.7, 0.85  # quantiles of the events' times
HIDDEN_SHARE = 0.1  # of the people
LEAST_EVENTS, LEAST_TRAINING_EVENTS, LEAST_PEOPLE = 20, 10, 3
LEAST_DAYS, BLOCKS = 5, 10  # with fewer test days, intervals are over this many blocks of batches
NOTABLE_SHARE = 0.01  # of negatives that are real events as well
NEGATIVES = ("random", "historical", "inductive")
NOTE = (
    "Each of the last 15% of events is told from one negative of each kind, given all that happened strictly "
    "earlier. Unless its historical_weight is 0, lightgbm sees historical negatives in training."
)


@dataclass(frozen=True, eq=False)
class EventSplit:
    """A log's three parts, and the pairs on which every model is tested."""

    log: EventLog
    validation_start: int
    test_start: int
    is_trained_on: np.ndarray  # for each event before validation; False for those of hidden people
    hidden_count: int
    queries: Events  # each once, in order of time and codes, which says nothing of the answer
    real: np.ndarray  # for each test event, its position among the queries
    negatives: dict[str, np.ndarray]  # likewise, for its negative of each kind

    @cached_property
    def is_real(self) -> np.ndarray:
        """For each query, whether that pair has an event at that moment."""
        return np.bincount(self.real, minlength=len(self.queries)) > 0

    def training(self, seed: int, options: Options) -> EventTrainingSet:
        events = self.log.events
        known = events[: self.validation_start][self.is_trained_on]
        validation = events[self.validation_start : self.test_start]
        return EventTrainingSet(known, validation, self.log.is_directed, seed, options)

    def answers(self) -> pl.DataFrame:
        """A row per test event, with its batch and its three negatives."""
        rows = self.log.named(self.queries[self.real])
        for kind, positions in self.negatives.items():
            negatives = self.log.named(self.queries[positions]).drop("time")
            rows = rows.hstack(negatives.select(pl.all().name.prefix(f"{kind}_")))
        return rows.with_columns(batch=pl.int_range(pl.len()) // EVENTS_IN_BATCH)

    def frames(self) -> Iterator[SplitFrames]:
        parts = pl.Series("part", ["hidden", "train", "validation"])
        part = np.concatenate([self.is_trained_on, np.full(self.test_start - self.validation_start, 2)])
        train = self.log.named(self.log.events[: self.test_start]).with_columns(parts.gather(part))
        candidates = self.log.people.to_frame("participant")
        yield SplitFrames("0", train, self.log.named(self.queries), candidates, self.answers())


def split_events(log: EventLog, seed: int) -> EventSplit:
    """Cut a log at quantiles of time, hide some people from training, and draw the negatives."""
    check_size(log)
    events, random = log.events, np.random.default_rng(seed)
    ends = np.floor(np.quantile(events.time, [TRAINING_END, VALIDATION_END]))
    validation_start, test_start = (count_until(events, int(end)) for end in ends)
    if test_start == len(events):
        raise MdfError(
            f"No event is left to test on, since the last {1 - VALIDATION_END:.0%} or more all have the same "
            "time. The protocol `events` needs finer times, or a longer study."
        )
    earlier, later = events[:validation_start], events[validation_start:]
    active = np.union1d(later.source, later.destination)
    hidden = random.permutation(active)[: int(HIDDEN_SHARE * len(log.people))]
    is_trained_on = ~(np.isin(earlier.source, hidden) | np.isin(earlier.destination, hidden))
    if is_trained_on.sum() < LEAST_TRAINING_EVENTS:  # as when the centre of a star was drawn
        hidden, is_trained_on = hidden[:0], np.ones_like(is_trained_on)

    sampler = NegativeSampler(events, log.is_directed, random)
    negatives = [sampler.random(test_start), sampler.historical(test_start), sampler.inductive(test_start)]
    # A real event shares its source with its random negative, which would give it away among the queries of
    # its moment. So each of the other two gets such a companion too, which is asked about and never scored.
    decoys = map(sampler.with_random_destinations, negatives[1:])
    queries, positions = _distinct(joined([events[test_start:], *negatives, *decoys]))
    real, *others = positions.reshape(-1, len(events) - test_start)
    by_kind = dict(zip(NEGATIVES, others, strict=False))
    return EventSplit(log, validation_start, test_start, is_trained_on, len(hidden), queries, real, by_kind)


def check_size(log: EventLog) -> None:
    if len(log.events) < LEAST_EVENTS or len(log.people) < LEAST_PEOPLE:
        raise MdfError(
            f"The protocol `events` needs {LEAST_EVENTS} events among {LEAST_PEOPLE} people, and the study's "
            f"{log.relation} give {counted(len(log.events), 'event')} among {len(log.people):,}. "
            "Add data, or choose other events with the option links."
        )


def _distinct(pairs: Events) -> tuple[Events, np.ndarray]:
    """The distinct rows in order, and the position of each given row among them."""
    numbers = pairs.pair
    order = np.lexsort([numbers, pairs.time])
    is_first = np.r_[True, (np.diff(pairs.time[order]) != 0) | (np.diff(numbers[order]) != 0)]
    positions = np.empty(len(pairs), np.int64)
    positions[order] = np.cumsum(is_first) - 1
    return pairs[order[is_first]], positions


@dataclass(frozen=True, eq=False)
class EventEvaluator:
    """Runs a model on a split, and judges anyone's scores."""

    split: EventSplit
    options: Options
    units: np.ndarray  # for each batch, the day or block that an interval leaves out

    def evaluate(self, make_model: ModelFactory, seed: int) -> Evaluation:
        model = make_model()
        model = model.fit(self.split.training(seed, self.options)) or model
        queries = EventQueries(self.split.queries, self.split.log.events)
        return self._judged(checked_scores(model, queries), _details(model))

    def score(self, submission: Submission) -> Evaluation:
        scores = submission.one_for_each(self._rows.drop("linked"), {"score": pl.Float64})["score"]
        if not scores.is_finite().all():
            raise MdfError(f"{submission} has an infinite score. Give finite numbers.")
        return self._judged(scores.to_numpy(), {})

    @cached_property
    def _rows(self) -> pl.DataFrame:
        """The queries with their answers. All models share them, as there can be millions."""
        return self.split.log.named(self.split.queries).with_columns(linked=self.split.is_real)

    def _judged(self, scores: np.ndarray, details: dict[str, Any]) -> Evaluation:
        real = scores[self.split.real]
        by_batch = {
            f"ap_{kind}": precision_by_batch(real, scores[positions])
            for kind, positions in self.split.negatives.items()
        }

        def mean_over(is_kept: np.ndarray) -> Metrics:
            return {name: float(values[is_kept].mean()) for name, values in by_batch.items()}

        return Evaluation(pooled(mean_over, self.units), self._rows.with_columns(score=scores), details)


def precision_by_batch(real: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """The average precision within each batch, from the scores of the events and of their negatives."""
    batches = (np.r_[real[rows], negative[rows]] for rows in batch_slices(len(real), EVENTS_IN_BATCH))
    return np.array([average_precision(np.arange(len(both)) < len(both) / 2, both) for both in batches])


def prepare(study: Study, seed: int, options: Options) -> Experiment:
    """Read the study's events, and fix the split and the negatives on which every model is scored."""
    check_applicable(options)
    log = read_events(study, options.links)
    split, events = split_events(log, seed), log.events
    unit_name, units = _interval_units(events.time[split.test_start :: EVENTS_IN_BATCH], study.timezone)
    evaluator = EventEvaluator(split, options, units)
    sizes = {
        "participants": len(log.people),
        "hidden_participants": split.hidden_count,
        "events": len(events),
        "training_events": int(split.is_trained_on.sum()),
        "test_events": len(events) - split.test_start,
    }
    fingerprint = fingerprint_of(
        *(PROTOCOL, str(log.is_directed), events.pair, events.time, split.is_trained_on),
        *(split.queries.pair, split.real, *split.negatives.values()),
    )
    return Experiment(
        PROTOCOL,
        evaluator.evaluate,
        unit_name,
        sizes,
        [NOTE, *log.notes, *_notes_on(split)],
        score=evaluator.score,
        splits=split.frames,
        fingerprint=fingerprint,
        in_time_order=_in_time_order,
        from_estimator=_EstimatorFactory,
        models=MODELS,
    )


def held_out(study: Study, seed: int) -> tuple[str, pl.DataFrame]:
    """The test events with their negatives."""
    return PROTOCOL, split_events(read_events(study, "auto"), seed).answers()


@dataclass(frozen=True)
class _EstimatorFactory:
    estimator: Estimator

    def __call__(self) -> Any:
        boosting = importlib.import_module("mdf.tasks.links.events.boosting")
        return boosting.EventClassifier(self.estimator)


def _in_time_order(make_model: ModelFactory) -> ModelFactory:
    if isinstance(make_model, _EstimatorFactory):  # which is handed each moment's features, and no events
        return make_model
    return lambda: MomentByMoment(make_model())  # type: ignore[return-value]


def _interval_units(batch_starts: np.ndarray, zone: str | None) -> tuple[str, np.ndarray]:
    """The day on which each batch starts or, with too few days, a block of consecutive batches."""
    days = pl.Series(batch_starts).cast(TIME).dt.convert_time_zone(zone or "UTC").dt.date().to_physical()
    if days.n_unique() >= LEAST_DAYS:
        return "days", days.to_numpy()
    return "blocks of batches", np.arange(len(days)) * BLOCKS // len(days)


def _notes_on(split: EventSplit) -> Iterator[str]:
    if not split.hidden_count:
        yield "Nobody is hidden from training, since there are too few people or events."
    if len(split.real) <= EVENTS_IN_BATCH:
        yield f"The test events fill one batch of {EVENTS_IN_BATCH} at most, so there are no intervals."
    for kind, positions in split.negatives.items():
        if (share := split.is_real[positions].mean()) >= NOTABLE_SHARE:
            yield f"{share:.0%} of the {kind} negatives are real events too, so no model can reach 1."


def _details(model: Any) -> dict[str, Any]:
    """What a model with the optional attributes `settings` (a dataclass) and `importances` reports."""
    details: dict[str, Any] = {}
    if is_dataclass(getattr(model, "settings", None)):
        details["settings"] = [asdict(model.settings)]
    if importances := getattr(model, "importances", None):
        details["importances"] = dict(sorted(importances.items(), key=lambda entry: -entry[1]))
    return details

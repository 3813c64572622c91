"""Replaying each participant's later days under one protocol."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf._utils.units import DAY_MS
from mdf.deepapp.context import Senses
from mdf.deepapp.log import Log
from mdf.deepapp.questions import ACTIVE_SLOTS, NEXT_APP, SLOTS, Questions, ask
from mdf.study.study import Study
from mdf.tasks.apps.data import read_usage, timed, with_context, without_dominant
from mdf.tasks.apps.interface import FITTING_SHARE, Fitted, Past, Scores
from mdf.tasks.apps.options import Options
from mdf.tasks.apps.scoring import metrics_of, rank_terms, ranks_of, set_terms
from mdf.tasks.intervals import pooled
from mdf.tasks.task import Evaluation, Experiment

GENERAL_LEAK = (
    "Models are fitted on everyone's training days, some of which are later than others' test days."
)
LEAKS = {
    SLOTS: [],
    ACTIVE_SLOTS: ["Only slots with some use are scored, which a phone cannot know beforehand."],
    NEXT_APP: ["The time of the next launch is given. Uses that share a timestamp are not asked about."],
}


@dataclass(frozen=True, eq=False)
class Replayed:
    """A study split for one protocol: the `past` to fit on, the whole `logs`, and their test `questions`."""

    past: Past
    logs: list[Log]
    questions: list[Questions]
    notes: list[str]

    @property
    def units(self) -> str:
        return "participants" if sum(len(asked) > 0 for asked in self.questions) > 1 else "days"

    def evaluate(self, fit: Callable[[Past], Fitted]) -> Evaluation:
        fitted, protocol = fit(self.past), self.past.protocol
        names, frames, totals = pl.Series("app", self.past.apps), [], []
        answers = fitted.replay(self.logs, self.questions)
        for log, questions, scores in zip(self.logs, self.questions, answers, strict=True):
            terms, predictions = self._scored(fitted, log, questions, scores, names)
            days, day = np.unique(questions.moments[:, 1] // DAY_MS, return_inverse=True)
            totals.append(np.column_stack([np.bincount(day, column, len(days)) for column in terms.T]))
            frames.append(predictions)
        daily = np.concatenate(totals)
        day = np.concatenate([np.arange(len(rows)) for rows in totals])
        owner = np.repeat(np.arange(len(totals)), [len(rows) for rows in totals])
        estimate = pooled(
            lambda kept: metrics_of(protocol, daily[kept].sum(axis=0)), day if self.units == "days" else owner
        )
        by_day = [
            {"day": number + 1, "participants": int(count)}
            | metrics_of(protocol, daily[day == number].sum(axis=0))
            for number, count in enumerate(np.bincount(day))
        ]
        cutoff = {} if protocol == NEXT_APP else {"cutoff": asdict(fitted.cutoff)}
        return Evaluation(estimate, pl.concat(frames), fitted.details | cutoff | {"by_day": by_day})

    def _scored(
        self, fitted: Fitted, log: Log, questions: Questions, scores: Scores, names: pl.Series
    ) -> tuple[np.ndarray, pl.DataFrame]:
        """Each question's terms of the scores, and the rows for `--predictions`."""

        def rows_at(rows: np.ndarray, apps: np.ndarray) -> pl.DataFrame:
            owner = pl.repeat(log.participant, len(rows), dtype=pl.String, eager=True)
            return timed(owner, questions.moments[rows, 0]).with_columns(names.gather(apps))

        if self.past.protocol == NEXT_APP:
            ranks = ranks_of(scores, questions, len(names))
            answers = rows_at(questions.answer_rows, questions.answer_apps)
            return rank_terms(ranks), answers.with_columns(rank=pl.Series(ranks, dtype=pl.Float64))
        named = fitted.cutoff.named(scores)
        hits = (named & questions.used(scores.apps)).sum(axis=1)
        predictions = rows_at(np.nonzero(named)[0], scores.apps[named]).sort("time", "app")
        terms = set_terms(self.past.protocol, hits, named.sum(axis=1), questions.sizes)
        return terms, predictions.rename({"time": "slot"})


def split(study: Study, protocol: str, seed: int, options: Options) -> Replayed:
    usage = read_usage(study, options.slot_minutes)
    logs, notes = usage.logs, [*LEAKS[protocol], *([GENERAL_LEAK] * (len(usage.logs) > 1)), *usage.notes]
    starts = [log.start_of_rest(options.train_share) for log in logs]
    if options.validate:
        logs = [log for log in map(Log.before, logs, starts) if len(log.apps)]
        starts = [log.start_of_rest(FITTING_SHARE) for log in logs]
        notes.append("These are scores on the last training days. The test days were left out.")
    if options.dominant_apps:
        logs = [
            without_dominant(log, options.dominant_apps, at) for log, at in zip(logs, starts, strict=True)
        ]
        notes.append(f"Each participant's {options.dominant_apps} most used apps were removed.")
    if not any(len(log.apps) for log in map(Log.before, logs, starts)):
        raise MdfError(
            f"{study.path} has no app uses to train on. The apps task needs someone with uses on two days "
            "or more: add days, raise train_share or lower dominant_apps."
        )
    cuts = timed([log.participant for log in logs], starts)
    senses = Senses.fit(study, cuts, pois=options.pois, context=options.context)
    logs = with_context(logs, study, senses)
    questions = [ask(log, protocol, start) for log, start in zip(logs, starts, strict=True)]
    if not any(len(asked.answer_apps) for asked in questions):
        raise MdfError(f"The test days of {study.path} leave {protocol} nothing to predict. Add app uses.")
    trained = [log for log in map(Log.before, logs, starts) if len(log.apps)]
    return Replayed(Past(trained, protocol, seed, options, usage.apps, senses), logs, questions, notes)


def prepare(study: Study, protocol: str | None, seed: int, options: Options) -> Experiment:
    replayed = split(study, protocol or SLOTS, seed, options)
    past = replayed.past
    sizes = {
        "participants": len(replayed.logs),
        "apps": len(past.apps),
        "training_uses": sum(len(log.apps) for log in past.logs),
        "test_launches" if past.protocol == NEXT_APP else "test_slots": sum(map(len, replayed.questions)),
    }
    return Experiment(past.protocol, replayed.evaluate, replayed.units, sizes, replayed.notes)

"""The baselines that count each participant's own uses: MFU, FALCON and APPM."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from mdf.features.app_log import AppSets
from mdf.tasks.apps.baselines.base import Baseline
from mdf.tasks.apps.baselines.counts import (
    AppCounter,
    Condition,
    Launches,
    always,
    both,
    home_or_work,
    hour,
    place,
)
from mdf.tasks.apps.options import ACTIVE_SLOTS, NEXT_APP, SLOTS
from mdf.tasks.apps.queries import AppScores, ParticipantQueries, Queries, TrainingSet, history_of
from mdf.tasks.apps.scoring import Cutoff, best_cutoff, validation_score

LARGEST_SET = 15


class CountingBaseline(Baseline):
    """A baseline with no weights. Its settings are tuned one at a time, starting from the first of each."""

    choices: Mapping[str, Sequence[Any]]

    def learn(self, data: TrainingSet) -> None:
        queries, answers = data.validation()
        best = self.settings = {name: values[0] for name, values in self.choices.items()}
        self.cutoff, best_score = self.validate(queries, answers)
        for name, values in self.choices.items():
            for value in values[1:]:
                self.settings = best | {name: value}
                cutoff, score = self.validate(queries, answers)
                if score > best_score:
                    best, self.cutoff, best_score = self.settings, cutoff, score
        self.settings, self.validation_score = best, best_score

    def validate(self, queries: Queries, answers: list[AppSets]) -> tuple[Cutoff, float]:
        """The cutoff for the present settings, and their score with it."""
        return best_cutoff(queries, answers, map(self.scores, queries.participants))

    @property
    def most_candidates(self) -> int | None:
        return None if self.protocol == NEXT_APP else LARGEST_SET


class MostFrequentlyUsed(CountingBaseline):
    """The M apps used most so far. The paper counts uses and fixes M at 5. Here both are tuned."""

    def learn(self, data: TrainingSet) -> None:
        # With "answers", an app counts once for each slot or launch in which it was the right answer.
        counted = {"counted": ("uses", "answers")}
        self.choices = counted if self.protocol == NEXT_APP else {**counted, "size": (5, 1, 2, 3, 4, 7, 10)}
        super().learn(data)

    def validate(self, queries: Queries, answers: list[AppSets]) -> tuple[Cutoff, float]:
        return Cutoff(), validation_score(queries, answers, map(self.scores, queries.participants))

    def scores(self, asked: ParticipantQueries) -> AppScores:
        log, apps = asked.log, np.unique(asked.log.apps)
        if self.settings["counted"] == "uses":
            history = log.uses, AppSets(len(log.apps), np.arange(len(log.apps)), log.apps)
        else:
            history = history_of(log, self.protocol)
        counts, _ = AppCounter(history, asked.moments, apps).counts(always)
        return _highest(apps, counts, self.settings.get("size"))


class Falcon(CountingBaseline):
    """FALCON (Yan et al., 2012): what follows a session's trigger, times the lifts of place, hour and bursts.

    A tuned threshold stands in for its cost-benefit learner, since logs hold no launch costs.
    """

    choices = {  # noqa: RUF012
        "session_gap": (300, 60, 1200, 3600),  # the seconds of idleness that end a session
        "context_weight": (0.3, 0.0, 0.7),
        "burst_weight": (0.3, 0.0, 0.7),
        "memory": (300, 50, 3000),
        "strength": (5, 20, 60),
    }
    BURST_MEMORY = 10
    RARE = 1e-3  # is added to both rates of a lift, so that the ratio of two tiny rates stays near 1

    def scores(self, asked: ParticipantQueries) -> AppScores:
        log, settings = asked.log, self.settings
        if not len(log.apps):
            return _no_candidates(asked)
        gap, memory, strength = settings["session_gap"], settings["memory"], settings["strength"]
        apps, launches = np.unique(log.apps), Launches.of(log)
        triggers = launches.only(np.append(True, np.diff(launches.times) > gap * 1000))

        def in_session(moments: np.ndarray) -> np.ndarray:
            return (launches.idle_seconds(moments) <= gap).astype(np.int64)

        counter = partial(AppCounter, history_of(log, self.protocol), asked.moments, apps)
        usual = counter(10 * memory).rates([always], strength)
        followers = [in_session, both(in_session, triggers.latest), both(in_session, launches.latest)]
        values = counter(memory).rates(followers, strength, usual)
        for rate, weight in (
            (counter(memory).rates([home_or_work, place], strength, usual), settings["context_weight"]),
            (counter(memory).rates([hour], strength, usual), settings["context_weight"]),
            (counter(self.BURST_MEMORY).rates([always], strength, usual), settings["burst_weight"]),
        ):
            values *= ((rate + self.RARE) / (usual + self.RARE)) ** weight
        return _highest(apps, values, self.most_candidates)


class Appm(CountingBaseline):
    """APPM (Parate et al., 2013): prediction by partial match, and the distribution of the time until use.

    The orders are blended by how often their context was seen, where APPM weighs them by past accuracy.
    """

    choices = {  # noqa: RUF012
        "order": (2, 1, 3, 4),  # how many of the latest apps are matched
        "memory": (100, 10, 30, 1000),
        "strength": (10, 3, 30),
        "timed": (True, False),  # whether the length of the present pause is matched too
    }
    TIMING_MEMORY, TIMING_STRENGTH = 500, 20

    def scores(self, asked: ParticipantQueries) -> AppScores:
        log, settings = asked.log, self.settings
        if not len(log.apps):
            return _no_candidates(asked)
        apps, launches = np.unique(log.apps), Launches.of(log)
        switches = launches.only(np.append(True, launches.symbols[1:] != launches.symbols[:-1]))
        after_pause = both(launches.idle_bin, switches.latest)

        # Each app's probability, given that some app is used.
        matches: list[Condition] = [always]
        for back in range(settings["order"]):
            matches.append(both(matches[-1], partial(switches.latest, back=back)))
        if settings["timed"]:
            matches.append(after_pause)
        history = history_of(log, NEXT_APP if self.protocol == NEXT_APP else ACTIVE_SLOTS)
        values = AppCounter(history, asked.moments, apps, settings["memory"]).rates(
            matches, settings["strength"]
        )

        if self.protocol == SLOTS:
            # The probability of any use is found by counting all apps as one.
            slots, used = history_of(log, SLOTS)
            active = np.unique(used.rows)
            any_use = slots, AppSets(used.count, active, np.zeros_like(active))
            counter = AppCounter(any_use, asked.moments, np.zeros(1, np.int64), self.TIMING_MEMORY)
            pauses = [always, launches.idle_bin, both(launches.idle_bin, hour), after_pause]
            values *= counter.rates(pauses, self.TIMING_STRENGTH)
        return _highest(apps, values, self.most_candidates)


def _highest(apps: np.ndarray, values: np.ndarray, limit: int | None) -> AppScores:
    """The `limit` highest positive `values` of each row, whose columns are `apps`."""
    columns = np.argsort(-values, axis=1, kind="stable")[:, :limit]
    values = np.take_along_axis(values, columns, axis=1)
    return AppScores(np.where(values > 0, apps[columns], -1), values)


def _no_candidates(asked: ParticipantQueries) -> AppScores:
    return AppScores(np.empty((len(asked), 0), np.int64), np.empty((len(asked), 0)))

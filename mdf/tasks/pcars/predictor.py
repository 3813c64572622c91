"""A trained recommender at work: on a study, or at one live moment."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError, unknown
from mdf.features.app_history import APP_FEATURES
from mdf.features.context.latest import KEYS
from mdf.inputs import ONLY_PARTICIPANT, FrameInput, open_input
from mdf.models.coordinates import refuse_coordinates
from mdf.models.storage import expect
from mdf.readers.matching import listed
from mdf.schema import TABLES
from mdf.study.study import Study
from mdf.tasks.app_studies import clock_of, key_of
from mdf.tasks.pcars.data.inputs import Recommender, Uses, cached_batches, score_batches
from mdf.tasks.pcars.data.rows import EVENTS, as_text, as_value, samples_in, uses_in, with_categories
from mdf.tasks.pcars.data.situations import SOURCES, situations
from mdf.tasks.pcars.data.vocabulary import Vocabulary
from mdf.tasks.task import Predictions


@dataclass(frozen=True)
class PredictOptions:
    top: int = 5  # apps to name each time
    at: str = ""  # one instant for every participant; default: each use
    table: str = ""  # for a model of samples; default: the table that it learnt from

    def __post_init__(self) -> None:
        if self.top < 1:
            raise MdfError("The option top takes a number of apps from 1.")


@dataclass(frozen=True, eq=False)
class AppRecommender:
    """A model with all that turns names and readings into its inputs."""

    model: Recommender
    vocabulary: Vocabulary
    table: str
    sources: list[str]  # of context, for a model of timed uses
    popularity: list[int]  # by app; settles ties
    study_key: str | None  # a participant's code names the same person in this study only

    @property
    def reads_places(self) -> bool:
        """Whether the model takes the participant's place."""
        return False

    def save(self, folder: Path) -> dict[str, Any]:
        refuse_coordinates(self.vocabulary.coordinates)
        self.model.save(folder)
        plain = {name: getattr(self, name) for name in ("table", "sources", "popularity", "study_key")}
        return plain | {"vocabulary": asdict(self.vocabulary), "history_features": list(APP_FEATURES)}

    def check(self) -> None:
        known, apps = self.vocabulary, len(self.vocabulary.apps)
        expect(len(self.popularity) == len(known.app_categories) == apps and min(self.popularity) >= 0)
        expect(-1 <= min(known.app_categories) <= max(known.app_categories) < len(known.categories))
        expect(set(self.sources) <= SOURCES.keys() and known.timed == (self.table == EVENTS))
        if hasattr(self.model, "check"):
            self.model.check(len(known.participants), apps, len(known.contexts))
        # Someone from training, with a use behind them.
        uses = {"app": known.apps[:1]} | ({"time": [datetime(2024, 1, 1, tzinfo=UTC)]} if known.timed else {})
        readings = {EVENTS if known.timed else "app_samples": pl.DataFrame(uses)}
        found = self.recommend(readings, timezone="UTC", participant=known.participants[0], top=apps)
        expect(found.rows["score"].is_finite().all())

    def predict(self, study: Study, options: PredictOptions) -> Predictions:
        """The top apps just before each use, at one instant, or in each context of a table's participants."""
        notes: list[str] = []
        if self.vocabulary.timed:
            rows, (clock, notes) = uses_in(study).with_columns(_asked=not options.at), clock_of(study)
            if options.at:
                rows = _asking(rows, study.participants, options.at, clock.zone)
            rows = rows.hstack(situations(study, clock, rows, self.sources))
            shown = KEYS if options.at else [*KEYS, "used"]
            rows = rows.with_columns(used="app")
        else:
            if options.at:
                raise MdfError("This model learnt from samples with no times. Drop the option at.")
            rows = samples_in(study, options.table or self.table).filter("used")
            rows = self._typed(rows)
            shown = ["participant", *(name for name in self.vocabulary.columns if name in rows.columns)]
            rows = _after(rows, rows.select(shown).unique(maintain_order=True))
        is_same_study = key_of(study) == self.study_key
        found = self._ranked(with_categories(rows, study), shown, options.top, is_same_study)
        return replace(found, notes=notes + found.notes)

    def recommend(
        self,
        readings: Mapping[str, Any] | None = None,
        at: datetime | str | None = None,
        *,
        timezone: str | None = None,
        participant: str | None = None,
        context: Mapping[str, Any] | None = None,
        apps: Iterable[str] = (),
        top: int = 5,
    ) -> Predictions:
        """One person's `top` apps at the instant `at` (default: now), as `rank`, `app` and `score`.

        `readings` holds their rows by table name, as frames or lists of dicts: `app_events` or `app_samples`
        for their history, and any sensors. `context` sets context columns directly, such as `label`.
        `participant` is their code in the training study, if they have one. `apps` adds candidates.
        """
        PredictOptions(top)
        for name in context or ():
            if name not in self.vocabulary.columns:
                raise unknown("context column", name, self.vocabulary.columns)
        given = open_input(readings or {}, timezone=timezone)
        clock = given.clock
        people = sorted({*given.participants, participant or ONLY_PARTICIPANT} - {ONLY_PARTICIPANT})
        if len(people) > 1:
            raise MdfError(f"A live moment is one person's, and this names several: {listed(people)}.")
        people = people or [ONLY_PARTICIPANT]
        tables = [name for name in given.tables if "participant" in TABLES[name]]
        owner = pl.lit(people[0])
        frames = FrameInput(
            {n: given.table(n, given.participants).with_columns(participant=owner).collect() for n in tables}
        )
        if self.vocabulary.timed:
            if timezone is None:
                raise MdfError("This model reads the time of day. Give a timezone, such as Europe/Rome.")
            rows = frames.table(EVENTS, people).select(*KEYS, "app").collect()
            rows = _asking(rows, people, at or datetime.now(UTC), clock.zone)
            rows = rows.hstack(situations(frames, clock, rows, self.sources))
        else:
            rows = frames.table("app_samples", people).filter(pl.col("used").fill_null(True)).collect()
            rows = _after(self._typed(rows), pl.DataFrame({"participant": people}))
        stated = self._typed(pl.DataFrame({name: [value] for name, value in (context or {}).items()}))
        rows = rows.with_columns(
            pl.when("_asked")
            .then(pl.lit(s[0], s.dtype))
            .otherwise(s.name if s.name in rows else None)
            .alias(s.name)
            for s in stated
        )
        added = [apps] if isinstance(apps, str) else list(apps)
        more = with_categories(pl.DataFrame({"app": added}, {"app": pl.String}), None)
        return self._ranked(with_categories(rows, None), [], top, participant is not None, more)

    def _typed(self, rows: pl.DataFrame) -> pl.DataFrame:
        spelt = as_text if self.vocabulary.timed else as_value
        return rows.with_columns(spelt(s) for s in rows if s.name in self.vocabulary.contexts)

    def _ranked(
        self,
        rows: pl.DataFrame,
        shown: list[str],
        top: int,
        knows_people: bool,
        more: pl.DataFrame | None = None,
    ) -> Predictions:
        trained = self.vocabulary
        if not knows_people:  # their numbers stay taken, under names that no code can have
            trained = replace(trained, participants=[f"\0{code}" for code in trained.participants])
        vocabulary = trained.extended(
            rows if more is None else pl.concat([rows, more], how="diagonal_relaxed")
        )
        rows, uses = vocabulary.encode(rows)
        asked = np.flatnonzero(rows["_asked"].to_numpy())
        apps, scores = self._best(uses, asked, min(top, uses.app_count))
        ranked = {
            "rank": np.tile(np.arange(1, apps.shape[1] + 1), len(asked)),
            "app": pl.Series(vocabulary.apps)[apps.ravel()],
            "score": scores.ravel(),
        }
        keys = rows.select(shown)[np.repeat(asked, apps.shape[1])].get_columns() if shown else []
        return Predictions(
            pl.DataFrame({key.name: key for key in keys} | ranked), _news(trained, vocabulary, rows[asked])
        )

    def _best(self, uses: Uses, asked: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
        popularity = np.pad(self.popularity, (0, uses.app_count - len(self.popularity)))
        by_popularity = np.argsort(-popularity, kind="stable")
        apps, scores = [], []
        for count, answer in score_batches(self.model, uses, asked):
            for rows in cached_batches(count, uses.app_count):
                every = np.broadcast_to(answer, (count, uses.app_count))[rows]
                apps.append(by_popularity[_highest(every.take(by_popularity, axis=1), top)])
                scores.append(np.take_along_axis(every, apps[-1], 1).astype(np.float64))
        return np.concatenate(apps), np.concatenate(scores)


def _highest(values: np.ndarray, count: int) -> np.ndarray:
    """Each row's `count` highest columns, in order, the earlier of a tie first. The rest are not sorted."""
    least = np.partition(values, -count, axis=1)[:, [-count]]
    above, tied = values > least, values == least
    kept = above | (tied & (tied.cumsum(axis=1, dtype=np.int32) <= count - above.sum(axis=1, keepdims=True)))
    columns = np.nonzero(kept)[1].reshape(-1, count)
    order = np.argsort(-np.take_along_axis(values, columns, 1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, 1)


def _asking(uses: pl.DataFrame, people: list[str], at: datetime | str, zone: str | None) -> pl.DataFrame:
    """The uses before an instant, and then a question for each of `people`."""
    try:
        moments = FrameInput({}, zone).read_moments(
            pl.DataFrame({"participant": people, "time": [at] * len(people)})
        )
    except MdfError as error:
        raise MdfError(f"Cannot tell the instant {at!r}. Write it like 2024-03-04T09:30:00+01:00.") from error
    return _after(uses.filter(pl.col("time") < moments["time"].min()), moments.select(KEYS)).sort(KEYS)


def _after(known: pl.DataFrame, asked: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([known.with_columns(_asked=False), asked.with_columns(_asked=True)], how="diagonal")


def _news(trained: Vocabulary, now: Vocabulary, asked: pl.DataFrame) -> list[str]:
    """What training never saw, and what it saw that is missing now."""
    kinds = {
        "participants": "participants",
        "apps": "apps",
        "categories": "app categories",
        "values": "context values",
    }
    notes = []
    for field, words in kinds.items():
        if new := getattr(now, field)[len(getattr(trained, field)) :]:
            notes.append(f"New to the model, {len(new):,} of the {words}: {listed(new, 5)}.")
    if missing := [name for name in trained.columns if not asked[name].count()]:
        notes.append(f"Missing context, taken as unknown: {', '.join(missing)}.")
    return notes

"""One kind of classifier on a whole problem: one label per row, or several that may hold at once."""

import pkgutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mdf.tasks.context.classifier import MODELS, Classifier, Examples, Majority, at_most

UNREPORTED = -1
MOST_PER_ANSWER = 5000  # with several labels, the rows of yes and of no on which each is learnt


@dataclass(frozen=True, eq=False)
class Recogniser:
    """`parts` has one classifier over all classes or, if `is_multiple`, a binary one for each label."""

    parts: list[Classifier]
    seen: list[np.ndarray]  # the classes that each part met
    columns: np.ndarray  # of the features, those that it reads
    typical: np.ndarray  # by column: what stands in for an unknown value, if training had none
    classes: int
    is_multiple: bool

    @classmethod
    def fit(
        cls, kind: type[Classifier], everything: Examples, rows: np.ndarray, columns: np.ndarray
    ) -> "Recogniser":
        """Learn from some `rows` and `columns`. Several labels are a matrix of 1, 0 and UNREPORTED."""
        targets, is_multiple = everything.labels, everything.labels.ndim == 2
        parts: list[Classifier] = []
        seen = []
        for answers in targets.T if is_multiple else [targets]:
            used = rows[answers[rows] != UNREPORTED]
            met, totals = np.unique(answers[used], return_counts=True)
            if len(met) < 2:
                parts.append(Majority(np.ones(1)))
                seen.append(met if len(met) else np.zeros(1, np.int64))
                continue
            if is_multiple:
                used = used[at_most(answers[used], MOST_PER_ANSWER, everything.seed)]
            taken = replace(everything.take(used), labels=met.searchsorted(answers[used]), totals=totals)
            features, is_clock = taken.features.take(columns, axis=1), taken.is_clock[columns]
            parts.append(kind.fit(replace(taken, features=features, is_clock=is_clock)))
            seen.append(met)
        sample = everything.features[rows[:: len(rows) // 2000 + 1]][:, columns]
        classes = targets.shape[1] if is_multiple else int(targets.max()) + 1
        return cls(parts, seen, columns, np.median(sample, axis=0), classes, is_multiple)

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """A column per class, or per label. One that training never met has probability 0."""
        features = features.take(self.columns, axis=1)
        np.copyto(features, self.typical, where=np.isnan(features))
        answers = []
        for part, met in zip(self.parts, self.seen, strict=True):
            answer = np.zeros((len(features), 2 if self.is_multiple else self.classes))
            if len(features):
                answer[:, met] = part.predict_proba(features)
            answers.append(answer[:, 1:] if self.is_multiple else answer)
        return np.hstack(answers)

    def save(self, folder: Path) -> None:
        seen = {f"seen_{number}": met for number, met in enumerate(self.seen)}
        np.savez(
            folder / "inputs.npz", allow_pickle=False, columns=self.columns, typical=self.typical, **seen
        )
        for number, part in enumerate(self.parts):
            (folder / str(number)).mkdir()
            part.save(folder / str(number))

    @classmethod
    def load(cls, folder: Path, model: str, classes: int, is_multiple: bool) -> "Recogniser":
        kind = pkgutil.resolve_name(MODELS[model])
        with np.load(folder / "inputs.npz", allow_pickle=False) as arrays:
            seen = [arrays[f"seen_{number}"] for number in range(classes if is_multiple else 1)]
            parts = [(kind if len(met) > 1 else Majority).load(folder / str(n)) for n, met in enumerate(seen)]
            return cls(parts, seen, arrays["columns"], arrays["typical"], classes, is_multiple)

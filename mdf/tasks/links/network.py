"""The paper's network, on the five terms of equation 3."""

from pathlib import Path
from types import MappingProxyType

import numpy as np

from mdf.models.network import Network, NetworkSettings
from mdf.models.storage import expect
from mdf.tasks.links.folds import Columns, Course
from mdf.tasks.links.known import Known
from mdf.tasks.links.model import LinkModel
from mdf.tasks.links.terms import visible_terms

MOST_EXAMPLES = 10_000  # ample for five inputs


def _inputs(known: Known, pairs: np.ndarray) -> Columns:
    return ((term.name, term.to_numpy()) for term in visible_terms(known, pairs))


class PaperNetwork(LinkModel):
    """Table 1's best shape, with the fewest epochs of its grid. An unknown term enters as 0."""

    defaults = NetworkSettings(
        layers=1, hidden_units=50, learning_rate=0.01, dropout_rate=0.0, batch_size=32, epochs=200
    )
    grid = MappingProxyType(
        {
            "layers": (1, 2, 3),
            "hidden_units": (5, 10, 30, 50, 100),
            "learning_rate": (0.001, 0.01, 0.1),
            "dropout_rate": tuple(tenths / 10 for tenths in range(10)),
            "batch_size": (32, 64, 128),
            "epochs": (200, 500, 1000),
        }
    )

    def fit(self, course: Course) -> None:
        lessons = [course.published] if course.published else course.lessons()
        features, linked, _ = self.examples(lessons, _inputs)
        rows = np.random.default_rng(self.seed).permutation(len(linked))[:MOST_EXAMPLES]
        self.network = Network.fit(
            np.nan_to_num(features[rows]), linked[rows, None], self.settings, self.seed, output="sigmoid"
        )

    def score(self, known: Known, pairs: np.ndarray) -> np.ndarray:
        # Equal inputs must tie, whatever their place in a batch.
        inputs = np.nan_to_num(self.matrix(known, pairs, _inputs))
        distinct, row = np.unique(inputs, axis=0, return_inverse=True)
        return self.network.predict(distinct)[row, 0]

    def save(self, folder: Path) -> None:
        self.network.save(folder)

    def restore(self, folder: Path) -> None:
        self.network = Network.load(folder)

    def check(self) -> None:
        expect(np.isfinite(self.network.predict(np.zeros((1, len(self.features))))).all())

"""Gradient-boosted trees."""

import lightgbm
import numpy as np


class BoostedTrees:
    """LightGBM at its default settings, with every class given the same total weight."""

    def __init__(self, features: np.ndarray, labels: np.ndarray, seed: int) -> None:
        counts = np.bincount(labels)
        settings = {
            "objective": "multiclass",
            "num_class": len(counts),
            "seed": seed,
            "deterministic": True,
            "force_row_wise": True,  # otherwise chosen by a timing
            "num_threads": 1,  # the splits run side by side
            "verbosity": -1,
        }
        weights = (counts.mean() / counts)[labels]
        self.booster = lightgbm.train(settings, lightgbm.Dataset(features, labels, weight=weights))

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(self.booster.predict(features, num_threads=1))

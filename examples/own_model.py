"""Benchmark a model of your own against mdf's, on the same split. Usage: python own_model.py STUDY"""

import sys

import numpy as np

import mdf


class SameHour:
    """Ranks apps by how often the participant has opened them at this hour of the day."""

    def fit(self, data):
        return self

    def predict(self, queries):
        history, hour = queries.history, 3_600_000  # times are in milliseconds
        is_same_hour = history.time // hour % 24 == queries.time[0] // hour % 24
        return np.bincount(history.app, 0.01 + is_same_hour, minlength=queries.app_count)


result = mdf.bench("pcars", sys.argv[1], models=["frequent", "recent", {"same-hour": SameHour()}])
print(result)
result.write("scores.tex")

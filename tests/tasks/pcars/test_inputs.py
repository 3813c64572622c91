"""What the harness gives a recommender, and what it takes back."""

import numpy as np
import pytest

import mdf
from mdf.tasks.pcars.data.inputs import Options
from mdf.tasks.pcars.task import TASK

# On the third day, which is tested, two uses share the hour 50.
USES = [("a", 1, "mail"), ("a", 25, "maps"), ("a", 49, "chat"), ("a", 50, "game"), ("a", 50, "mail")]


class Answering:
    """A model with nothing but `fit` and `predict`."""

    def __init__(self, answer):
        self.predict = answer

    def fit(self, data):
        return self


def evaluate(study, answer, protocol=None):
    return TASK.prepare(study, protocol, 0, Options()).evaluate(lambda: Answering(answer), 0)


def test_queries_hold_no_answer_and_a_selection_holds_nothing_later(app_study):
    seen = []

    def answer(queries):
        seen.append(queries)
        return np.zeros(queries.app_count)

    assert evaluate(app_study(USES), answer).predictions["rank"].to_list() == [2.5] * 3
    [queries] = seen
    assert not hasattr(queries, "app")
    chat, mail, maps = 0, 2, 3
    assert queries.history.app.tolist() == [mail, maps, chat]
    assert [len(queries[row : row + 1].history) for row in range(3)] == [2, 3, 3]
    assert len(queries[:0].history) == 0


@pytest.mark.parametrize("protocol", ["future", "holdout", "paper"])
def test_a_plain_model_is_scored_under_every_protocol(app_study, protocol):
    study = app_study([(who, hour, f"app of {who}") for who in "ab" for hour in range(0, 144, 5)])
    found = evaluate(study, lambda queries: np.arange(2) == queries.participant, protocol).estimate.metrics
    assert found.get("mrr", found.get("auroc")) == 1


@pytest.mark.parametrize(
    ("scores", "message"), [(np.zeros(3), r"\(3, 4\) here"), (np.full(4, np.nan), "NaN")]
)
def test_unusable_scores_are_refused(app_study, scores, message):
    with pytest.raises(mdf.MdfError, match=message):
        evaluate(app_study(USES), lambda queries: scores)

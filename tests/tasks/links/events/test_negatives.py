"""Each kind of negative, against its definition worked out with sets."""

import numpy as np
import pytest

from mdf.tasks.links.events.negatives import NegativeSampler
from mdf.tasks.links.events.types import Events

START = 1000


def pairs_of(events):
    return list(zip(events.source.tolist(), events.destination.tolist(), strict=True))


def log(moments, is_directed=True):
    """Sources 0 to 59 and destinations 60 to 119."""
    random = np.random.default_rng(1)
    source, destination = random.integers(0, 60, (2, 2050), np.int32)
    events = Events(source, destination + 60, np.arange(2050) // (2000 // moments))
    return events, NegativeSampler(events, is_directed, random)


def test_a_random_negative_keeps_the_source_and_takes_any_destination():
    events, sampler = log(2000)
    drawn = sampler.random(START)
    assert (drawn.source == events.source[START:]).all() and (drawn.time == events.time[START:]).all()
    assert set(drawn.destination) == set(range(60, 120))


@pytest.mark.parametrize("moments", [2000, 40, 4])
@pytest.mark.parametrize("kind", ["historical", "inductive"])
def test_earlier_pairs_are_drawn_while_there_are_any(kind, moments):
    events, sampler = log(moments)
    drawn = pairs_of(getattr(sampler, kind)(START))
    assert len(drawn) == 1050
    for first in range(0, 1050, 200):
        times, batch = events.time[START + first :][:200], drawn[first : first + 200]
        during = set(pairs_of(events[(events.time >= times[0]) & (events.time <= times[-1])]))
        allowed = set(pairs_of(events[events.time <= times[0]])) - during
        if kind == "inductive":
            allowed -= set(pairs_of(events[:START]))
        assert not during & set(batch)
        assert len(allowed & set(batch)) == min(len(allowed), len(batch))


def test_with_no_direction_negatives_are_oriented_as_events_are():
    _, sampler = log(2000, is_directed=False)
    for drawn in (sampler.random(START), sampler.historical(START), sampler.inductive(START)):
        assert (drawn.source < drawn.destination).all()

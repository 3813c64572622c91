"""What counts as one event, and in which direction."""

import pytest

from mdf._utils.errors import MdfError
from mdf.tasks.links.events.sources import read_events


def events_of(study, links="auto"):
    log = read_events(study, links)
    rows = log.named(log.events).rows()
    return [(source, other, time.minute * 60 + time.second) for time, source, other in rows]


def test_a_call_runs_from_the_caller_and_counts_once(make_study, columns):
    rows = [("b", "a", 10), ("a", "b", 13), ("a", "c", 20), ("a", "b", 30), ("a", "c", 900)]
    incoming, missed = [False, True, True, False, None], [None, None, None, None, True]
    study = make_study(calls=columns(rows, incoming=incoming, missed=missed))
    assert events_of(study) == [("b", "a", 10), ("c", "a", 20), ("a", "b", 30), ("c", "a", 900)]
    assert "Both phones logged 1 event" in read_events(study, "auto").notes[0]


def test_a_message_is_not_taken_for_the_other_side_of_a_call(make_study, columns):
    calls, sms = columns([("a", "b", 10)], incoming=[False]), columns([("b", "a", 12)], incoming=[True])
    study = make_study(calls=calls, sms=sms)
    assert events_of(study, "calls") == [("a", "b", 10), ("a", "b", 12)]
    assert events_of(study, "messages") == [("a", "b", 12)]


def test_contacts_have_no_direction_and_count_once(make_study, columns):
    rows = [("a", "b", 0), ("a", "b", 0), ("b", "a", 25), ("b", "a", 300), ("c", "a", 300)]
    study = make_study(contacts=columns(rows, source=["wifi_p2p", *["bluetooth"] * 4]))
    assert events_of(study) == [("a", "b", 0), ("a", "b", 300), ("a", "c", 300)]
    assert not read_events(study, "auto").is_directed


def test_reactions_to_outsiders_and_to_oneself_are_no_events(make_study, columns):
    rows = [("b", "a", 1), ("a", "a", 2), ("a", "outsider-abcdefghijkl", 3), ("a", "b", 4)]
    assert events_of(make_study(reactions=columns(rows))) == [("b", "a", 1), ("a", "b", 4)]


@pytest.mark.parametrize(("links", "message"), [("calls", "has no calls"), ("edges", "needs times")])
def test_a_relation_that_cannot_be_read_is_named(study, links, message):
    with pytest.raises(MdfError, match=message):
        read_events(study, links)

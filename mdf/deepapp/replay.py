"""Running an agent over logs, as a server would have: everyone together, in order of time."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdf._utils.progress import track
from mdf.deepapp.agent import Agent, identifier
from mdf.deepapp.log import Log
from mdf.deepapp.questions import epochs


class Decisions(NamedTuple):
    """One person's, with a row per decision and a column per candidate."""

    times: np.ndarray
    apps: np.ndarray  # the log's numbers, padded with -1
    named: np.ndarray
    scores: np.ndarray


def replay(agent: Agent, logs: Sequence[Log], names: Sequence[str], starts: Sequence[int]) -> list[Decisions]:
    """Decide and learn from each log's start time on. Earlier uses only enter the history.

    `names` names the logs' app numbers. The agent ends with every use observed, ready to go on live.
    """
    identifiers = np.array([*map(identifier, names), -1])
    asked = [epochs(log, agent.goal.protocol, start) for log, start in zip(logs, starts, strict=True)]
    turns, results = defaultdict(list), []
    for owner, (moments, _) in enumerate(asked):
        periods, firsts = np.unique(moments[:, 0] // agent.cycle_length, return_index=True)
        for period, first, end in zip(periods.tolist(), firsts, [*firsts[1:], len(moments)], strict=False):
            turns[period].append((owner, slice(first, end)))
        shape = len(moments), agent.settings.candidates
        results.append(
            Decisions(moments[:, 0], *(np.empty(shape, kind) for kind in (np.int32, bool, np.float32)))
        )

    order, seen = np.argsort(identifiers), [0] * len(logs)
    ordered, numbers = identifiers[order], np.where(order < len(names), order, -1)
    for period in track(sorted(turns), "Replaying"):
        agent.cycle(period * agent.cycle_length)
        for owner, part in turns[period]:
            log, result = logs[owner], results[owner]
            moments, current = (rows[part] for rows in asked[owner])
            uses = slice(seen[owner], log.uses[:, 0].searchsorted(moments[-1, 0]))
            person, seen[owner] = agent.person(log.participant), uses.stop
            person.blend(agent.general, agent.period)
            events = identifiers[log.apps[uses]], log.uses[uses]
            choices = person.run(*events, moments, log.context(moments).vector, identifiers[current])
            apps, result.named[part], result.scores[part] = map(np.array, zip(*choices, strict=True))
            result.apps[part] = numbers[ordered.searchsorted(apps)]
    for log, first in zip(logs, seen, strict=True):
        person = agent.person(log.participant)
        person.observe(identifiers[log.apps[first:]], log.uses[first:])
        person.names |= {int(identifiers[app]): names[app] for app in np.unique(log.apps)}
    return results

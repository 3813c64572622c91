"""The front end's loop (section 4 of Shen et al.): sense, predict, preload and unload, in order of time."""

from collections.abc import Sequence

import numpy as np

from mdf._utils.progress import track
from mdf._utils.units import MINUTE_MS
from mdf.deepapp.agent import Agent
from mdf.deepapp.context import Context
from mdf.deepapp.questions import SLOTS, epochs

from ..predictor.client import Client
from .memory import Memory, Tally
from .sensing import Sensed


def run_phone(sensed: Sensed, agent: Agent | Client, memories: Sequence[Memory]) -> None:
    """Play the log to one agent. Every memory follows the same predictions, and keeps its own tally."""
    log, slot = sensed.log, sensed.slot_minutes * MINUTE_MS
    decisions, _ = epochs(log, SLOTS, sensed.start)
    events = np.concatenate([decisions, log.uses])
    order = np.argsort(events[:, 0], kind="stable")  # a decision does not see a use of the same instant
    apps = np.concatenate([np.full(len(decisions), -1), log.apps])[order].tolist()
    events = events[order]
    codes, vectors = log.context(events)
    # Nothing is known of the days without a use, so time stops at the end of an active day's last slot.
    ends = log.slots[log.slots[:, 0].searchsorted(events[:, 0], "right") - 1, 0] + slot
    pauses = (np.minimum(np.append(events[1:, 0], ends[-1]), ends) - events[:, 0]).clip(0).tolist()
    in_use_until, first = 0, events[:, 0].searchsorted(sensed.start)

    for number in track(range(len(events)), "Replaying"):
        (time, local), context = events[number, :2].tolist(), Context(codes[number], vectors[number])
        if number == first:
            for memory in memories:
                memory.tally = Tally()
        if apps[number] < 0:
            if isinstance(agent, Agent):  # a server runs its own cycles
                agent.cycle(time)
            decision = agent.decide(log.participant, time, local, context)
            for memory in memories:
                memory.expect(decision.apps, decision.scores, time, time < in_use_until)
        else:
            app = sensed.apps[apps[number]]
            agent.observe(log.participant, app, time, local, context)
            in_use_until = time + sensed.durations.get((time, app), 0)
            for memory in memories:
                memory.launch(app, time)
        for memory in memories:
            memory.wait(pauses[number])

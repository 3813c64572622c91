"""DeepAPP's back end (Shen et al., section 3.1.2): the agents, kept in step with their store.

All of it runs on the event loop, so calls for one person never overlap. Only the general cycle has a thread.
"""

import asyncio
import copy
import json
import logging
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from fastapi import HTTPException

from mdf.deepapp.context import Context
from mdf.deepapp.policy import Heads
from mdf.tasks.apps.predictor import SlotPredictor

from .following import FollowedStudy
from .messages import AHEAD, MOST_APPS, Decide, Moment, Observe, Use, now
from .sensing import Sensing
from .store import Arrays, Store

SNAPSHOT_EVERY = 256  # uses and decisions of one person, which bounds the replay after a kill
log = logging.getLogger("predictor")


@dataclass
class Memo:
    """What makes a repeated request harmless."""

    used: int = 0  # the time of the latest use
    apps: list[str] = field(default_factory=list)  # opened at that time
    decided: int = 0
    answer: dict[str, Any] = field(default_factory=dict)  # given at that time
    steps: int = 0


class Agents:
    def __init__(self, predictor: SlotPredictor, store: Store, study: FollowedStudy | None = None) -> None:
        self.agent, self.sensing, self.store = predictor.agent(), Sensing(predictor.senses, study), store
        self._memos: dict[str, Memo] = {}
        self._unsaved: set[str] = set()
        self._cycle: asyncio.Task[None] | None = None
        predictor.agent().rehearse()  # so that the first request does not wait for the compiled kernels
        if places := predictor.senses.places:
            places.prepare()
        with store.reading():
            self._recover()

    async def prepare(self, request: Observe | Decide) -> None:
        """Start the general cycle if it is due. Until it ends, decisions go on with the last general agent.

        Only the request that starts it can wait, and only if it replays the past: a replay must be exact.
        """
        if isinstance(request, Decide) and not self._cycle:
            time = min(request.time, now())  # no phone's clock can hurry it
            if time // self.agent.cycle_length > self.agent.period:
                self._cycle = asyncio.create_task(self._run_cycle(time))
                if time < now() - AHEAD or not self.agent.people:
                    await asyncio.shield(self._cycle)

    def answer(self, participant: str, request: Observe | Decide, contexts: list[Context]) -> dict[str, Any]:
        """Apply all of a request or none of it. Send the answer only after `store.commit`.

        `contexts` are those of the request's `moments`.
        """
        if self.store.is_failing:
            self.store.commit()  # so that memory does not run further ahead of the disk
        memo = self._memo(participant)
        uses, moment = self._new_uses(participant, memo, request.uses, contexts), None
        if isinstance(request, Decide) and request.time != memo.decided:
            if request.time < (latest := max(memo.decided, memo.used)):
                raise HTTPException(409, f"This agent has reached the time {latest}. Ask about a later one.")
            moment = [*_row(request, contexts[-1]), contexts[-1].vector.astype("<f2").tobytes().hex()]
        if uses or moment:
            before = memo.steps // SNAPSHOT_EVERY
            self._apply(participant, uses, moment)
            self.store.add_event(participant, self.agent.period, [uses, moment])
            if memo.steps // SNAPSHOT_EVERY > before:
                self._snapshot(participant)
        counts = {"accepted": len(uses), "skipped": len(request.uses) - len(uses)}
        return memo.answer | counts if isinstance(request, Decide) else counts

    def forget(self, participant: str) -> None:
        self.agent.forget(participant)
        self.sensing.forget(participant)
        self._memos.pop(participant, None)
        self._unsaved.discard(participant)
        self.store.erase(participant)

    async def close(self) -> None:
        """Snapshot everyone, so that the next start replays nothing."""
        if self._cycle:
            await self._cycle
        for number, participant in enumerate(sorted(self._unsaved)):
            self._snapshot(participant)
            if number % 32 == 0:
                self.store.commit()
        self.store.commit()
        self.store.close()

    def _memo(self, participant: str) -> Memo:
        if participant not in self._memos:  # counts start apart, so that people take turns at snapshots
            self._memos[participant] = Memo(steps=zlib.crc32(participant.encode()) % SNAPSHOT_EVERY)
        return self._memos[participant]

    def _new_uses(self, participant: str, memo: Memo, uses: list[Use], contexts: list[Context]) -> list[list]:
        """Each one's app and row, in order."""
        distinct = {
            (use.time, use.app): _row(use, context) for use, context in zip(uses, contexts, strict=False)
        }
        new = [
            [app, *row]
            for (time, app), row in sorted(distinct.items())
            if time > memo.used or (time == memo.used and app not in memo.apps)
        ]
        known = person.names.values() if (person := self.agent.people.get(participant)) else ()
        if len(known) + len(new) > MOST_APPS and len({*known, *(app for app, *_ in new)}) > MOST_APPS:
            raise HTTPException(422, f"One person can use up to {MOST_APPS:,} different apps.")
        return new

    def _apply(self, participant: str, uses: list, moment: list | None) -> None:
        """Requests and recovery both come through here, and so agree."""
        memo = self._memo(participant)
        for app, time, local, codes in uses:
            context = Context(np.array(codes), self.sensing.nothing.vector)
            self.agent.observe(participant, app, time, local, context)
            memo.used, memo.apps = time, [*memo.apps, app] if time == memo.used else [app]
        if moment:
            time, local, codes, vector = moment
            context = Context(np.array(codes), np.frombuffer(bytes.fromhex(vector), "<f2"))
            memo.decided, memo.answer = time, self.agent.decide(participant, time, local, context)._asdict()
        memo.steps += len(uses) + bool(moment)
        self._unsaved.add(participant)

    def _snapshot(self, participant: str) -> None:
        memo = np.frombuffer(json.dumps(vars(self._memos[participant])).encode(), np.uint8)
        self.store.put_person(participant, self.agent.person(participant).arrays() | {"memo": memo})
        self._unsaved.discard(participant)

    async def _run_cycle(self, time: int) -> None:
        # The thread works on a copy, so the new general agent arrives between requests, never within one.
        ahead = copy.copy(self.agent)
        ahead.people = {name: copy.copy(person) for name, person in self.agent.people.items()}
        for person in ahead.people.values():
            person.memory = person.memory.copy()
        try:
            await asyncio.to_thread(ahead.cycle, time)
            heads = {str(number): head for number, head in enumerate((*ahead.general, *ahead.target))}
            self._adopt(ahead.period, heads)
            self.store.add_general(ahead.period, heads)
            log.info("A new cycle began. Participants so far: %d", len(ahead.people))
        finally:
            self._cycle = None

    def _adopt(self, period: int, arrays: Arrays) -> None:
        heads = list(arrays.values())
        self.agent.general, self.agent.target, self.agent.period = (
            Heads(*heads[:2]),
            Heads(*heads[2:]),
            period,
        )

    def _recover(self) -> None:
        for participant, arrays in self.store.people():
            self.agent.person(participant).restore(arrays)
            self._memos[participant] = Memo(**json.loads(arrays["memo"].tobytes()))
        generals = self.store.generals()
        for participant, period, event in self.store.events():
            if period != self.agent.period:
                self._adopt(period, generals[period])
            self._apply(participant, *event)
        if generals:
            self._adopt(max(generals), generals[max(generals)])


def _row(moment: Moment, context: Context) -> list:
    """A moment as it is stored, with no coordinates."""
    return [moment.time, moment.local, context.codes.tolist()]

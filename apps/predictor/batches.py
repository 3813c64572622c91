"""Requests that come together go through each stage together, from a warm CPU cache, and share one sync."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from mdf.deepapp.context import Context

from .agents import Agents
from .messages import Decide, Observe


@dataclass
class _Job:
    participant: str
    request: Observe | Decide
    done: asyncio.Future[dict[str, Any]]
    contexts: list[Context] = field(default_factory=list)
    answer: dict[str, Any] = field(default_factory=dict)


class Batches:
    def __init__(self, agents: Agents) -> None:
        self.agents = agents
        self._waiting: list[_Job] = []

    def answer(self, participant: str, request: Observe | Decide) -> asyncio.Future[dict[str, Any]]:
        """The answer, once the request is on disk."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._run)
        self._waiting.append(job := _Job(participant, request, loop.create_future()))
        return job.done

    def forget(self, participant: str) -> None:
        self._run()  # or a request of theirs would bring them back
        self.agents.forget(participant)

    def _run(self) -> None:
        jobs, self._waiting = self._waiting, []
        for stage in (self._sense, self._apply, self._release):
            for job in jobs:
                try:
                    if not job.done.done():
                        stage(job)
                except Exception as error:
                    job.done.set_exception(error)

    def _sense(self, job: _Job) -> None:
        context = self.agents.sensing.context
        job.contexts = [
            context(job.participant, moment.context, moment.time) for moment in job.request.moments
        ]

    def _apply(self, job: _Job) -> None:
        job.answer = self.agents.answer(job.participant, job.request, job.contexts)

    def _release(self, job: _Job) -> None:
        # The first syncs for all. Every answer must wait for that, so a thread would free nothing.
        self.agents.store.commit()
        job.done.set_result(job.answer)

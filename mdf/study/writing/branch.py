"""Writers that work on a copy of the manifest, and stage files without ever committing them.

A `Branch` lets a cluster's worker change some participants' rows under the main writer's lock. An `Overlay`
lets a reader rebuild derived tables that it cannot store.
"""

import atexit
import copy
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from mdf._utils import cluster
from mdf._utils.scratch import scratch_folder
from mdf.study.reader import Selection, StudyReader
from mdf.study.storage.manifest import NOBODY, Manifest, Parts
from mdf.study.writing.writer import Writer

Result = TypeVar("Result")


@dataclass(frozen=True)
class Snapshot:
    """A writer's view of some participants' files: where a worker starts, and what it hands back."""

    path: Path
    manifest: Manifest
    staged: dict[str, str]


class Branch(Writer):
    """A worker's writer. It only stages files, so a worker that dies leaves nothing but leftovers."""

    def __init__(self, start: Snapshot) -> None:
        super().__init__(start.path, copy.deepcopy(start.manifest))
        self._inherited = start.staged

    def commit(self) -> None:
        raise NotImplementedError("Only the writer that holds the lock commits.")

    def _file(self, relative: str) -> Path:
        is_inherited = relative in self._inherited and relative not in self._staged
        return self._staged_file(self._inherited[relative]) if is_inherited else super()._file(relative)

    def _make_current(self, table: str) -> None:
        """The main writer has done this already, since only it sees the whole study."""


def on_cluster(
    writer: Writer, function: Callable[..., Result], jobs: Sequence[tuple[Collection[str], tuple[Any, ...]]]
) -> list[Result]:
    """Run `function(branch, *arguments)` for each (participants, arguments), and take on their changes."""
    calls = [(_snapshot(writer, people), function, arguments) for people, arguments in jobs]
    results = []
    for (people, _), (end, result) in zip(jobs, cluster.run_all(_work, calls), strict=True):
        writer.adopt(people, _parts_owned_by(end.manifest, people), end.staged)
        writer.manifest.shared |= end.manifest.shared
        writer.manifest.numbers |= end.manifest.numbers
        results.append(result)
    return results


def _snapshot(writer: Writer, people: Collection[str]) -> Snapshot:
    parts = _parts_owned_by(writer.manifest, [*people, NOBODY])
    manifest = replace(writer.manifest, parts=parts, held={}, models={}, releases={})
    return Snapshot(writer.path, manifest, writer.staged_for(manifest))


def _parts_owned_by(manifest: Manifest, people: Collection[str]) -> Parts:
    own = {table: {p: owners[p] for p in people if p in owners} for table, owners in manifest.parts.items()}
    return {table: owners for table, owners in own.items() if owners}


def _work(
    start: Snapshot, function: Callable[..., Result], arguments: tuple[Any, ...]
) -> tuple[Snapshot, Result]:
    start.path.stat()  # fails on a worker that cannot see the study's folder
    branch = Branch(start)
    result = function(branch, *arguments)
    return Snapshot(start.path, branch.manifest, branch.staged_for(branch.manifest)), result


class Overlay(Writer):
    """Rebuilds the derived tables of a read-only or busy study, in a private temporary folder."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        super().__init__(path, copy.deepcopy(manifest))

    def commit(self) -> None:
        raise NotImplementedError("The study is read-only.")

    def _scan(self, name: str, select: Selection, schema: pl.Schema | None = None) -> pl.LazyFrame:
        return StudyReader._scan(
            self, name, select, schema
        )  # with no lock, files can be replaced at any time

    def _staged_file(self, name: str) -> Path:
        return _scratch() / name


@cache
def _scratch() -> Path:
    """Kept until the process ends, since a lazy frame can outlive the study that it came from."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(scratch_folder())

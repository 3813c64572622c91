"""The agents' state on disk, in SQLite.

It holds a snapshot of each person's agent, their events since then, and the general agents that were current
at those events. Replaying the events gives the state before a kill.
"""

import io
import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout
from pydantic_core import to_json

from mdf import MdfError
from mdf.support import sync_all

FORMAT_VERSION = 1
FILE = "agents.sqlite"
Arrays = Mapping[str, np.ndarray]
_TABLES = """
create table if not exists facts (model text);
create table if not exists generals (period integer primary key, arrays blob);
create table if not exists people (participant text primary key, arrays blob);
create table if not exists events (number integer primary key, participant text, period integer, event text);
"""


class InUseError(MdfError):
    """Another process holds the state."""


class AgentStore:
    """Changes are queued in order, and `commit` puts those of many requests on disk with one sync."""

    def __init__(self, folder: Path) -> None:
        self.path, self._lock = folder / FILE, FileLock(folder / "agents.lock", timeout=0, mode=0o600)
        try:
            self._lock.acquire()
        except Timeout:
            raise InUseError(f"Another server is using {folder}. Stop it, or name another --state.") from None
        self.path.touch(mode=0o600)  # SQLite gives its journal the same mode
        sync_all([folder])
        with self.reading():
            self._db = sqlite3.connect(self.path)
            if self._db.execute("pragma user_version").fetchone()[0] > FORMAT_VERSION:
                raise MdfError(f"{self.path} is of a newer format. Upgrade mdf.")
            self._db.executescript(
                "pragma locking_mode = exclusive; pragma journal_mode = wal; pragma synchronous = full;"
                f"pragma fullfsync = on; {_TABLES} pragma user_version = {FORMAT_VERSION};"
            )
            # An index on disk would do, but every commit would write a page of it for each person.
            self._numbers: dict[str, list[int]] = defaultdict(list)
            for number, participant in self._db.execute("select number, participant from events"):
                self._numbers[participant].append(number)
        self._latest = max(map(max, self._numbers.values()), default=0)
        self._queue: list[tuple[str, tuple]] = []
        self.is_failing = False

    def bind(self, model: str) -> None:
        """Tie the state to one model, by its digest."""
        with self.reading(), self._db:
            if (row := self._db.execute("select model from facts").fetchone()) is None:
                self._db.execute("insert into facts values (?)", (model,))
            elif row[0] != model:
                raise MdfError(
                    f"{self.path} holds the agents of another model. Serve that one, or delete "
                    f"{FILE}* to start everyone afresh. Their credentials stay valid."
                )

    def generals(self) -> dict[int, Arrays]:
        with self.reading():
            return {period: _unpacked(blob) for period, blob in self._db.execute("select * from generals")}

    def people(self) -> Iterator[tuple[str, Arrays]]:
        with self.reading():
            yield from ((name, _unpacked(blob)) for name, blob in self._db.execute("select * from people"))

    def events(self) -> Iterator[tuple[str, int, Any]]:
        with self.reading():
            for _, participant, period, event in self._db.execute("select * from events order by number"):
                yield participant, period, json.loads(event)

    def add_event(self, participant: str, period: int, event: Any) -> None:
        self._latest += 1
        self._numbers[participant].append(self._latest)
        row = self._latest, participant, period, to_json(event).decode()
        self._enqueue("insert into events values (?, ?, ?, ?)", *row)

    def add_general(self, period: int, arrays: Arrays) -> None:
        self._enqueue("delete from generals where period not in (select period from events)")
        self._enqueue("insert into generals values (?, ?)", period, _packed(arrays))

    def put_person(self, participant: str, arrays: Arrays) -> None:
        """A snapshot, which takes the place of their events so far."""
        self._enqueue("insert or replace into people values (?, ?)", participant, _packed(arrays))
        self._drop_events(participant)

    def erase(self, participant: str) -> None:
        """Leave nothing of someone in the files."""
        self._enqueue("delete from people where participant = ?", participant)
        self._drop_events(participant)
        self.commit()
        # Deleted rows linger in free pages and in the journal.
        self._db.executescript("vacuum; pragma wal_checkpoint(truncate);")

    def commit(self) -> None:
        """Put all that is queued on disk. After an `sqlite3.Error` it stays queued."""
        if self._queue:
            self.is_failing = True
            with self._db:
                for statement, values in self._queue:
                    self._db.execute(statement, values)
            self._queue.clear()
            self.is_failing = False

    def close(self) -> None:
        self._db.close()
        self._lock.release()

    def _enqueue(self, statement: str, *values: object) -> None:
        self._queue.append((statement, values))

    def _drop_events(self, participant: str) -> None:
        numbers = json.dumps(self._numbers.pop(participant, []))
        self._enqueue("delete from events where number in (select value from json_each(?))", numbers)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Blame the file for what goes wrong in reading it."""
        try:
            yield
        except (
            sqlite3.Error,
            BadZipFile,
            EOFError,
            LookupError,
            RecursionError,
            TypeError,
            ValueError,
        ) as error:
            raise MdfError(
                f"{self.path} cannot be opened: {error}. Free some disk space or, if it is damaged, "
                "restore it from a backup."
            ) from error


def _packed(arrays: Arrays) -> bytes:
    np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
    return content.getvalue()


def _unpacked(content: bytes) -> Arrays:
    with np.load(io.BytesIO(content)) as arrays:
        return dict(arrays)

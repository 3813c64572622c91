"""The register of uploads: which are new, which were read, and which must be read again."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from sys import intern

import polars as pl

from mdf.loading.intake import Intake
from mdf.privacy.withdrawn import is_kept_out
from mdf.readers.contextkit.archives import Upload
from mdf.schema.records import UPLOADS


@dataclass(slots=True)
class Entry:
    """A row of the `uploads` table. A new one has no `digest` until its upload is first opened."""

    archive: str
    path: str
    install: str
    size: int
    modified: int
    digest: str
    device: str
    waiting: bool = True
    has_unknown: bool = False
    last_early_call: datetime | None = None

    def __post_init__(self) -> None:
        self.install, self.device = intern(self.install), intern(self.device)  # one copy for all its uploads

    def upload(self) -> Upload:
        return Upload(Path(self.path), self.install, self.size, self.modified, digest=self.digest)

    def inspected(self) -> Upload:
        upload = self.upload()
        upload.inspect()
        self.digest = upload.digest
        return upload

    def is_at_hand(self) -> bool:
        path = Path(self.path)
        # An unpacked log may have grown since.
        return path.is_file() and path.stat().st_size >= self.size


def complete(entries: Iterable[Entry]) -> None:
    """Give a digest to those that have none."""
    for entry in entries:
        if not entry.digest:
            entry.inspected()


class Register:
    def __init__(self, loader: Intake) -> None:
        self._loader = loader
        rows = loader.writer.table("uploads").collect().iter_rows(named=True)
        self.entries = [Entry(**row) for row in rows]

    def meet(self, uploads: Iterable[Upload]) -> list[Entry]:
        """Enter the uploads not met before, and follow those that moved. Returns those met before."""
        by_place = {(e.path, e.size, e.modified): e for e in self.entries}
        by_content = {(e.archive, e.digest): e for e in self.entries}
        archives = {entry.archive for entry in self.entries}
        new: list[Entry] = []
        nameless: list[Entry] = []
        known = []
        for upload in uploads:
            is_nameless = upload.is_zip and not upload.named
            met = by_place.get((str(upload.path), upload.size, upload.modified))
            if not met and upload.archive in archives:
                upload.inspect()
                met = by_content.get((upload.archive, upload.digest))
            if met and (met.install == upload.install or is_nameless):
                met.path, met.size, met.modified = str(upload.path), upload.size, upload.modified
                known.append(met)
                continue
            place = str(upload.path), upload.install, upload.size, upload.modified
            (nameless if is_nameless else new).append(Entry(upload.archive, *place, upload.digest, ""))
        if nameless:  # a copy of a known zip, under a name that gives no install, is not a new participant
            install_of = {entry.digest: entry.install for entry in self.entries}
            complete((*new, *nameless))
            for entry in new:
                install_of.setdefault(entry.digest, entry.install)
            for entry in nameless:
                entry.install = install_of.setdefault(entry.digest, entry.install)
        new += nameless
        installs = pl.Series(list({entry.install for entry in new}), dtype=pl.String)
        devices = self._loader.pseudonyms.of(installs, "install", keep_placeholders=True)
        device_of = dict(zip(installs, devices, strict=True))
        for entry in new:
            entry.device = device_of[entry.install]
        self.entries += new
        self.drop_withdrawn()
        return known

    def drop_withdrawn(self) -> None:
        """Forget the uploads of people who withdrew, unread."""
        manifest = self._loader.writer.manifest
        allowed = [entry for entry in self.entries if not is_kept_out(manifest, entry.device)]
        self._loader.kept_out += len(self.entries) - len(allowed)
        self.entries = allowed

    def owners(self) -> dict[str, str | None]:
        """The first owner of each install; None if the roster does not list it."""
        devices = pl.Series(sorted({entry.device for entry in self.entries}), dtype=pl.String)
        return dict(zip(devices, self._loader.ownership.first_owner(devices), strict=True))

    def reopen(self, devices: Collection[str]) -> list[Entry]:
        """Undo the reading of these installs' uploads, so that they are read afresh.

        If some are no longer at hand, nothing is undone, and those are returned.
        """
        ownership, writer = self._loader.ownership, self._loader.writer
        # A call logged by two installs is stored once, so a person's installs are reopened together.
        people, devices = ownership.circle(set(devices))
        entries = [entry for entry in self.entries if entry.device in devices]
        if missing := [entry for entry in entries if not entry.waiting and not entry.is_at_hand()]:
            return missing
        theirs = sorted({entry.device for entry in entries})
        self._loader.retract(theirs)
        for table in map(writer.schema, writer.tables):
            if "device" in table and not table.internal:
                for person in people:
                    rows = writer.stored(table.name, [person], derived=False)
                    others = rows.filter(~pl.col("device").is_in(theirs).fill_null(False))
                    writer.replace(table.name, others.collect(), [person])
        latest = {entry.path: entry for entry in entries}
        self.entries = [e for e in self.entries if e.device not in devices or latest[e.path] is e]
        for entry in entries:
            entry.waiting, entry.last_early_call = True, None
        return []

    def save(self) -> None:
        opened = [entry for entry in self.entries if entry.digest]  # the next run meets the others anew
        columns = {name: [getattr(entry, name) for entry in opened] for name in UPLOADS.names}
        rows = pl.DataFrame(columns, schema=UPLOADS.polars_schema)
        self._loader.writer.replace("uploads", rows.sort("archive", "path", maintain_order=True))

"""The register of a study's sources: which are new, which were read, and which can be read again."""

import hashlib
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import polars as pl

from mdf.privacy.pseudonyms import Pseudonyms
from mdf.readers import NAMING_PARTS
from mdf.readers.contextkit.archives import UnreadableError, Upload, last_change
from mdf.readers.pieces import files_in
from mdf.study.provenance import new_id
from mdf.study.sources import CONTEXTKIT, Source, from_rows, to_rows, upload_id
from mdf.study.writer import Writer

BYTES_AT_ONCE = 2**20


class Register:
    """A study's sources while a command changes them. `save` stores them."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.sources = from_rows(writer.stored("uploads").collect())
        self._by_id = {source.id: source for source in self.sources}
        self._at_hand: dict[tuple[str | None, str], bool] = {}
        self._by_content = {(s.format, s.digest, s.options.get("known_as")): s for s in self.others}
        in_order = sorted(self.others, key=lambda source: source.order)
        self._by_path = {(s.path, s.options.get("known_as")): s for s in in_order}
        self._last_order = max((source.order for source in self.sources), default=0)

    def __getitem__(self, source_id: str) -> Source:
        return self._by_id[source_id]

    def get(self, source_id: str) -> Source | None:
        return self._by_id.get(source_id)

    def known_at(self, path: Path | None, known_as: Any) -> Source | None:
        """The source that was last read from this file in this way."""
        return self._by_path.get((str(path), new_id(known_as)))

    def by_number(self) -> dict[int, Source]:
        return {source.number: source for source in self.sources if source.id}

    @property
    def uploads(self) -> list[Source]:
        return [source for source in self.sources if source.format == CONTEXTKIT]

    @property
    def others(self) -> list[Source]:
        """The files of other formats, and imports."""
        return [source for source in self.sources if source.format != CONTEXTKIT]

    def add(self, source: Source) -> Source:
        self.sources.append(source)
        self._by_id[source.id] = source
        return source

    def update(self, source: Source, updated: Source) -> None:
        """Take on what a cluster's worker has learnt of a source."""
        for field in fields(Source):
            setattr(source, field.name, getattr(updated, field.name))
        self._by_id[source.id] = source

    def forget(self, sources: Iterable[Source]) -> None:
        gone = set(map(id, sources))
        self.sources = [source for source in self.sources if id(source) not in gone]

    def next_order(self) -> int:
        self._last_order += 1
        return self._last_order

    def save(self) -> None:
        opened = [source for source in self.sources if source.id]  # the next run meets the others anew
        self._writer.replace("uploads", to_rows(opened))
        stated = sorted((source.id, sorted(source.styles.items())) for source in opened if source.styles)
        self._writer.manifest.stated_styles = new_id(stated) if stated else ""

    def meet_uploads(self, uploads: Iterable[Upload], pseudonyms: Pseudonyms) -> list[Source]:
        """Enter the uploads not met before, and follow those that moved or grew. Returns those met before."""
        entered = self.uploads
        by_place = {(source.path, source.size, source.modified): source for source in entered}
        by_content = {(source.archive, source.digest): source for source in entered}
        by_path = {source.path: source for source in sorted(entered, key=lambda source: source.modified)}
        archives = {source.archive for source in entered}
        new: list[Source] = []
        nameless: list[Source] = []
        known = []
        for upload in uploads:
            is_nameless, path = upload.is_zip and not upload.named, str(upload.path)
            met = by_place.get((path, upload.size, upload.modified))
            if not met and upload.archive in archives:
                upload.inspect()
                earlier_version = self.get(upload_id(path, upload.install, upload.digest))
                if earlier_version and earlier_version.digest != upload.digest:
                    known.append(earlier_version)  # a log that is back to what it was before it grew
                    continue
                met = earlier_version or by_content.get((upload.archive, upload.digest))
                if met:
                    met.waiting |= met.has_damage
                elif not upload.is_zip and path in by_path and self.is_at_hand(by_path[path]):
                    met = by_path[path]  # the log has grown
                    met.digest, met.waiting = upload.digest, True
            if met and (met.install == upload.install or is_nameless):
                met.path, met.size, met.modified = path, upload.size, upload.modified
                known.append(met)
                continue
            place = path, upload.install, upload.size, upload.modified, upload.digest
            source = Source("", CONTEXTKIT, upload.archive, *place, waiting=True, dumps_history=True)
            (nameless if is_nameless else new).append(source)
        self.sources += [*new, *nameless]
        if nameless:  # a copy of a known zip, under a name that gives no install, is not a new participant
            install_of = {source.digest: source.install for source in entered}
            for source in (*new, *nameless):
                source.digest = _inspected(source).digest
            for source in new:
                install_of.setdefault(source.digest, source.install)
            for source in nameless:
                source.install = install_of.setdefault(source.digest, source.install)
        installs = pl.Series(list({source.install for source in (*new, *nameless)}), dtype=pl.String)
        device_of = dict(
            zip(installs, pseudonyms.of(installs, "install", keep_placeholders=True), strict=True)
        )
        for source in (*new, *nameless):
            source.device = device_of[source.install]
        return known

    def open_upload(self, source: Source) -> Upload:
        """The upload with its list of logs. This gives a new source its digest and its id."""
        upload = _inspected(source)
        source.digest = upload.digest
        source.id = upload.source = source.id or upload_id(str(upload.path), source.install, source.digest)
        self._by_id[source.id] = source
        return upload

    def meet_file(
        self, format: str, name: str, path: Path | None, digest: str, known_as: Any, may_grow: bool = False
    ) -> Source:
        """The source that has this content and is read in this way, which is entered if it is new.

        `known_as` is whatever else shapes its rows, such as its options. With `may_grow`, a file that has
        only gained lines at its end is the same source as before.
        """
        key, place = new_id(known_as), str(path) if path else None
        source = self._by_content.get((format, digest, key))
        if (
            not source
            and may_grow
            and (earlier := self.known_at(path, known_as))
            and self.is_at_hand(earlier)
        ):
            source = earlier
        if not source:
            source = Source(new_id(format, digest, key), format, name, None, order=self.next_order())
            while source.id in self._by_id:  # an earlier version of a file that has grown
                source.id = new_id(source.id)
            self.add(source).options["known_as"] = key
        source.path, source.digest = place, digest
        if path:
            source.size = path.stat().st_size
        self._by_content[format, digest, key] = self._by_path[place, key] = source
        return source

    def find_moved(self, places: list[Path]) -> None:
        """Look among these files and folders for the sources, other than uploads, that have moved."""
        gone: dict[int, list[Source]] = {}
        for source in self.others:
            if source.path and not Path(source.path).is_file():
                gone.setdefault(source.size, []).append(source)
        for path, _ in files_in(places) if gone else ():
            for source in gone.get(path.stat().st_size, ()):
                # In some formats the name of a file's folder is the participant's code.
                parts = NAMING_PARTS.get(source.format, 0)
                is_named_alike = (
                    not parts or path.resolve().parts[-parts:] == Path(source.path or "").parts[-parts:]
                )
                if is_named_alike and digest_of(path) == source.digest:
                    source.path = str(path.resolve())
                    self._by_path[source.path, source.options.get("known_as")] = source

    def is_as_met(self, upload: Source) -> bool:
        """As `is_at_hand`, for an upload that waits. One that has not been touched is not opened."""
        path = Path(upload.path or "")
        return path.is_file() and (last_change(path.stat()) == upload.modified or self.is_at_hand(upload))

    def is_at_hand(self, source: Source) -> bool:
        """Whether the content that was read can be read again. A file may have grown at its end since."""
        if (key := (source.path, source.digest)) not in self._at_hand:
            try:
                self._at_hand[key] = bool(source.path) and _still_holds(source, Path(source.path or ""))
            except (OSError, UnreadableError):
                self._at_hand[key] = False
        return self._at_hand[key]


def digest_of(path: Path, size: int | None = None) -> str:
    """The checksum of a file, or of its first `size` bytes."""
    digest, left = hashlib.sha256(), path.stat().st_size if size is None else size
    with path.open("rb") as file:
        while left and (content := file.read(min(left, BYTES_AT_ONCE))):
            digest.update(content)
            left -= len(content)
    return digest.hexdigest()[:20]


def _inspected(source: Source) -> Upload:
    upload = Upload(
        Path(source.path or ""), source.install, source.size, source.modified, digest=source.digest
    )
    upload.inspect()
    return upload


def _still_holds(source: Source, path: Path) -> bool:
    status = path.stat()
    if source.format != CONTEXTKIT:
        is_cut_alike = status.st_size == source.size or source.options.get("root")  # an import is read whole
        return bool(is_cut_alike) and digest_of(path, source.size) == source.digest
    upload = Upload(path, source.install, source.size, last_change(status))
    upload.inspect()
    if upload.digest == source.digest and upload.is_zip and not source.has_damage:
        for member in upload.members:
            upload.read(member)  # raises if the zip's list of files is all that is left of it
    return upload.digest == source.digest

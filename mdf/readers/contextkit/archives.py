"""Finding uploads, and getting their files out within limits."""

import hashlib
import os
import re
import struct
import unicodedata
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from isal import igzip_lib, isal_zlib

from mdf._utils.errors import MdfError
from mdf._utils.files import is_clutter
from mdf.readers.batch import Origin
from mdf.readers.contextkit.config import base_name

MAX_UPLOAD_BYTES = 256 * 2**20
MAX_FILES = 1000
TOO_BIG = "over 256 MiB unpacked"
UNREADABLE = "unreadable zip: damaged or cut short"
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_STAMPED = re.compile(r"(.+?)_(\d{9,})")
_LOG_SUFFIXES = (".csv", ".tsv", ".txt", ".log", ".json", ".zip")


class UnreadableError(Exception):
    """An upload or one of its files cannot be read; the message is the ledger's reason."""


@dataclass(frozen=True, slots=True)
class Member:
    """One file of an upload. An unpacked log has no `entry`."""

    name: str
    size: int
    entry: zipfile.ZipInfo | None = None


@dataclass
class Upload:
    """A zip, or one unpacked log. `named` says that its path really names the install."""

    path: Path
    install: str
    size: int
    modified: int
    named: bool = True
    digest: str = ""
    members: list[Member] = field(default_factory=list)
    fault: str | None = None
    source: str | None = None

    @cached_property
    def is_zip(self) -> bool:
        return self.path.suffix.lower() == ".zip"

    @cached_property
    def archive(self) -> str:
        return _printable(self.path.name if self.is_zip else self.path.parent.name)

    def origin(self, member: Member | None = None) -> Origin:
        name = member.name if member else None if self.is_zip else self.path.name
        # A photo's name can be private, and a file that is not named like a log could be one.
        if name and not name.lower().endswith(_LOG_SUFFIXES) and Path(name).suffix:
            name = "*" + Path(name).suffix[:6]
        return Origin(self.archive, name and _printable(name), self.install, source=self.source)

    def inspect(self) -> None:
        """List the files and work out the digest, unpacking nothing. A fault is noted, not raised."""
        try:
            if self.size > MAX_UPLOAD_BYTES:
                raise UnreadableError(TOO_BIG)
            if self.is_zip:
                self.members = _zip_members(self.path)
                state = repr(sorted((m.name, m.size, m.entry and m.entry.CRC) for m in self.members))
            else:
                self.members = [Member(self.path.name, self.size)]
                if self.digest:
                    return
                state = f"{self.path.name} {self.size} {isal_zlib.crc32(self.read(self.members[0]))}"
        except UnreadableError as error:
            self.fault, state = str(error), f"{self.path.name} {self.size}"
        self.digest = self.digest or hashlib.sha256(os.fsencode(state)).hexdigest()[:20]

    def read(self, member: Member) -> bytes:
        with self.path.open("rb") as file:
            if (entry := member.entry) is None:
                return file.read(member.size)
            if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise UnreadableError("encrypted, or packed by a method other than deflate")
            # zipfile's own reader is tied to zlib, and ISA-L inflates twice as fast.
            try:
                file.seek(entry.header_offset + 26)
                file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)
                content = file.read(min(entry.compress_size, self.size))
                if entry.compress_type == zipfile.ZIP_DEFLATED:
                    content = igzip_lib.IgzipDecompressor().decompress(content, member.size + 1)
            except (struct.error, igzip_lib.IsalError, OSError, ValueError) as error:  # type: ignore[misc]
                raise UnreadableError("damaged inside its zip") from error
        if len(content) != member.size or isal_zlib.crc32(content) != entry.CRC:
            raise UnreadableError("damaged inside its zip")
        return content


def find_uploads(sources: list[Path], ignored: Collection[Path]) -> Iterator[Upload]:
    """Every file in `sources` and their subfolders, but for hidden ones and those `ignored`."""
    seen: set[str] = set()
    folders: dict[str, Path] = {}
    for source in map(Path.resolve, sources):
        top = source if source.is_dir() else source.parent
        for path in _walk(source, ignored) if source.is_dir() else [source]:
            status = path.stat()
            upload = Upload(path, "", status.st_size, last_change(status))
            upload.install, upload.named = _install(path.relative_to(top.parent), upload.is_zip)
            if not upload.named and folders.setdefault(upload.install.lower(), path.parent) != path.parent:
                raise MdfError(
                    f"{path.parent} and {folders[upload.install.lower()]} would both be the install "
                    f"{upload.install!r}. Name each folder or zip after its phone."
                )
            if str(path) not in seen:
                seen.add(str(path))
                yield upload


def last_change(status: os.stat_result) -> int:
    """When a file last changed, in nanoseconds. A copy may keep its modification time, but not this."""
    return max(status.st_mtime_ns, status.st_ctime_ns)


def upload_time(archive: str) -> int:
    """The epoch seconds in an upload's name, or 0."""
    return int(stamped[2]) if (stamped := _STAMPED.match(archive)) else 0


def _walk(folder: Path, ignored: Collection[Path]) -> Iterator[Path]:
    for path in map(folder.joinpath, sorted(path.name for path in folder.iterdir())):
        if path.name.startswith(".") or is_clutter(path.name) or path in ignored:
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):  # a link may loop
            yield from _walk(path, ignored)


def _install(relative: Path, is_zip: bool) -> tuple[str, bool]:
    names = relative.parts[::-1] if is_zip else relative.parts[-2::-1] or ("logs",)
    if stamped := _STAMPED.match(names[0]):
        found = _UUID.search(stamped[1])
        return _printable(found[0] if found else stamped[1]), True
    if found := next(filter(None, map(_UUID.search, names)), None):
        return found[0], True
    below_source = [*relative.parts[1:-1], *([relative.stem] if is_zip else [])]
    return _printable("/".join(below_source) or names[0]), False


def _zip_members(path: Path) -> list[Member]:
    try:
        with zipfile.ZipFile(path) as archive:
            entries = [
                e
                for e in archive.infolist()
                if not e.filename.endswith("/") and not any(map(is_clutter, e.filename.split("/")))
            ]
    except (zipfile.BadZipFile, ValueError, NotImplementedError, struct.error) as error:
        raise UnreadableError(UNREADABLE) from error
    if len(entries) > MAX_FILES:
        raise UnreadableError(f"over {MAX_FILES:,} files")
    if sum(entry.file_size for entry in entries) > MAX_UPLOAD_BYTES:
        raise UnreadableError(TOO_BIG)
    members = [Member(base_name(entry.filename), entry.file_size, entry) for entry in entries]
    if len({member.name for member in members}) < len({entry.filename for entry in entries}):
        raise UnreadableError("holds the logs of several uploads; unpack it first")
    return members


def _printable(name: str) -> str:
    # macOS spells é as two characters in a file's name, and a roster spells it as one.
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())

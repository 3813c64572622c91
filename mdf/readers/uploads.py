"""Finding uploads, which are zips or files with one install's logs, and unpacking them within limits."""

import hashlib
import os
import struct
import unicodedata
import zipfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from isal import igzip_lib, isal_zlib

from mdf._utils.errors import MdfError
from mdf._utils.files import is_clutter
from mdf.readers.batch import Origin

MAX_UPLOAD_BYTES = 256 * 2**20
MAX_FILES = 1000
TOO_BIG = "over 256 MiB unpacked"
UNREADABLE = "unreadable zip: damaged or cut short"
_NAME_LENGTH_OFFSET = 26  # in the header that a zip has before each file
_ENCRYPTED = 1  # among that file's flags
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
    """A zip, or one unpacked log. `named` is false if the install is only a guess from its path."""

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
        """Its name in the ledger: that of the zip, or of the folder of an unpacked log."""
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
                contents = repr(
                    sorted(
                        (member.name, member.size, member.entry and member.entry.CRC)
                        for member in self.members
                    )
                )
            else:
                self.members = [Member(self.path.name, self.size)]
                if self.digest:
                    return
                contents = f"{self.path.name} {self.size} {isal_zlib.crc32(self.read(self.members[0]))}"
        except UnreadableError as error:
            self.fault, contents = str(error), f"{self.path.name} {self.size}"
        self.digest = self.digest or hashlib.sha256(os.fsencode(contents)).hexdigest()[:20]

    def read(self, member: Member) -> bytes:
        """A file's unpacked content. Raises UnreadableError if it is damaged."""
        with self.path.open("rb") as file:
            if (entry := member.entry) is None:
                return file.read(member.size)
            if entry.flag_bits & _ENCRYPTED or entry.compress_type not in (
                zipfile.ZIP_STORED,
                zipfile.ZIP_DEFLATED,
            ):
                raise UnreadableError("encrypted, or packed by a method other than deflate")
            # zipfile's own reader is tied to zlib, and ISA-L inflates twice as fast.
            try:
                file.seek(entry.header_offset + _NAME_LENGTH_OFFSET)
                name_length, extra_length = struct.unpack("<HH", file.read(4))
                file.seek(name_length + extra_length, os.SEEK_CUR)
                content = file.read(min(entry.compress_size, self.size))
                if entry.compress_type == zipfile.ZIP_DEFLATED:
                    content = igzip_lib.IgzipDecompressor().decompress(content, member.size + 1)
            except (struct.error, igzip_lib.IsalError, OSError, ValueError) as error:  # type: ignore[misc]
                raise UnreadableError("damaged inside its zip") from error
        if len(content) != member.size or isal_zlib.crc32(content) != entry.CRC:
            raise UnreadableError("damaged inside its zip")
        return content


def find_uploads(
    sources: list[Path], ignored: Collection[Path], install_of: Callable[[Path, bool], tuple[str, bool]]
) -> Iterator[Upload]:
    """Every file in `sources` and their subfolders, except hidden ones and those `ignored`.

    `install_of` is the format's `UploadReader.install_of`.
    """
    seen: set[str] = set()
    folders: dict[str, Path] = {}
    for source in map(Path.resolve, sources):
        top = source if source.is_dir() else source.parent
        for path in _walk(source, ignored) if source.is_dir() else [source]:
            status = path.stat()
            upload = Upload(path, "", status.st_size, last_change(status))
            install, upload.named = install_of(path.relative_to(top.parent), upload.is_zip)
            upload.install = _printable(install)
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


def release_freed_memory() -> None:
    """Give memory back to the system. Allocators keep it in scraps that the next logs seldom fit."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()  # malloc's, which numpy and Python use too


def _walk(folder: Path, ignored: Collection[Path]) -> Iterator[Path]:
    for path in map(folder.joinpath, sorted(path.name for path in folder.iterdir())):
        if path.name.startswith(".") or is_clutter(path.name) or path in ignored:
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):  # a link may loop
            yield from _walk(path, ignored)


def _zip_members(path: Path) -> list[Member]:
    try:
        with zipfile.ZipFile(path) as archive:
            entries = [
                entry
                for entry in archive.infolist()
                if not entry.filename.endswith("/") and not any(map(is_clutter, entry.filename.split("/")))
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


def base_name(path: str) -> str:
    """The last part of a path that was written with either kind of slash."""
    return path.replace("\\", "/").rpartition("/")[2]


def _printable(name: str) -> str:
    """A file's name as valid, composed Unicode."""
    # macOS spells é as two characters in a file's name, and a roster spells it as one.
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())

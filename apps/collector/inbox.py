"""The folder of uploads. A phone deletes its only copy once we answer, so nothing is overwritten."""

import hashlib
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from mdf import MdfError
from mdf.support import delete, is_reserved, make_private_file, make_private_folder, sync_all, write_durably

PARTIAL = ".partial-"  # hidden, so ingest passes it over
_AFTER_INSTALL = re.compile(r"_\d{9,}.*|\.zip$")


@dataclass
class Phone:
    """What one install has uploaded. `size` is in bytes, and `last_report` in epoch seconds."""

    install: str
    uploads: int = 0
    size: int = 0
    last_report: float = 0.0


class Inbox:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        make_private_folder(folder)
        for leftover in folder.glob(f"{PARTIAL}*"):
            delete(leftover)
        self._check_links()

    def store(self, name: str, content: bytes) -> tuple[Path, bool]:
        """Store an upload so that it survives a power cut. Returns its path, and whether it is new."""
        stem = _safe_stem(name)
        with self._partial() as scratch:
            make_private_file(scratch)
            write_durably(scratch, content)
            # If the name is taken by other content, try a digest of the content, and then a random suffix.
            for suffix in ("", f"-{hashlib.sha256(content).hexdigest()[:16]}", f"-{secrets.token_hex(16)}"):
                path = self.folder / f"{stem}{suffix}.zip"
                try:
                    os.link(scratch, path)  # unlike a rename, this never replaces a file
                    is_new = True
                except FileExistsError:
                    is_new = False
                if is_new or path.read_bytes() == content:
                    sync_all([path, self.folder])  # on Windows, only syncing the file saves its new name
                    return path, is_new
        raise FileExistsError(path)

    def phones(self) -> list[Phone]:
        """The installs that have uploaded, the longest silent first."""
        found: dict[str, Phone] = {}
        with os.scandir(self.folder) as entries:
            for entry in (entry for entry in entries if entry.name.endswith(".zip") and entry.name[0] != "."):
                with suppress(FileNotFoundError):  # the researcher may be moving uploads away
                    install, status = _AFTER_INSTALL.sub("", entry.name), entry.stat()
                    if install not in found:
                        found[install] = Phone(install)
                    phone = found[install]
                    phone.uploads += 1
                    phone.size += status.st_size
                    phone.last_report = max(phone.last_report, status.st_mtime)
        return sorted(found.values(), key=lambda phone: phone.last_report)

    @contextmanager
    def _partial(self) -> Iterator[Path]:
        path = self.folder / f"{PARTIAL}{secrets.token_hex(8)}"
        try:
            yield path
        finally:
            delete(path)

    def _check_links(self) -> None:
        """Without hard links every upload would be refused, and only the phones would know."""
        with self._partial() as file, self._partial() as link:
            make_private_file(file)
            try:
                os.link(file, link)
            except OSError as error:
                raise MdfError(
                    f"The drive of {self.folder} cannot make hard links ({error.strerror}), as FAT and exFAT "
                    "cannot. Put the inbox on this computer's own drive."
                ) from error


def _safe_stem(name: str) -> str:
    """The name that a phone gave, without its folders and suffix, made safe for every file system."""
    last = re.split(r"[/\\]", name)[-1]
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", last.removesuffix(".zip")).strip("-")[:120] or "upload"
    return f"upload-{stem}" if is_reserved(stem) else stem

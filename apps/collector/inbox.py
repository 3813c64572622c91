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
from mdf._utils.files import delete, make_private_file, make_private_folder, sync_all, write_durably
from mdf._utils.platforms import is_reserved

PARTIAL = ".partial-"  # hidden, so ingest passes it over
_AFTER_INSTALL = re.compile(r"_\d{9,}.*|\.zip$")


@dataclass
class Phone:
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
        """Put an upload on the drive, beyond a power cut. Returns its path, and whether it is new."""
        stem = _safe_stem(name)
        with self._partial() as scratch:
            make_private_file(scratch)
            write_durably(scratch, content)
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
                    phone = found.get(install) or found.setdefault(install, Phone(install))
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
    last = re.split(r"[/\\]", name)[-1]
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", last.removesuffix(".zip")).strip("-")[:120] or "upload"
    return f"upload-{stem}" if is_reserved(stem) else stem

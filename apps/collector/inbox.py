"""The folder of uploads. A phone deletes its only copy once we answer, so nothing is overwritten."""

import hashlib
import os
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mdf.files import sync_folder, write_durably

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
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        sync_folder(folder.absolute().parent)
        for leftover in folder.glob(f"{PARTIAL}*"):
            leftover.unlink()

    def store(self, name: str, content: bytes) -> tuple[Path, bool]:
        """Put an upload durably on disk. Returns its path, and whether it is new."""
        stem = _safe_stem(name)
        scratch = self.folder / f"{PARTIAL}{secrets.token_hex(8)}"
        try:
            write_durably(scratch, content, mode=0o600)
            for suffix in ("", f"-{hashlib.sha256(content).hexdigest()[:16]}", f"-{secrets.token_hex(16)}"):
                path = self.folder / f"{stem}{suffix}.zip"
                try:
                    os.link(scratch, path)  # unlike a rename, this never replaces a file
                    is_new = True
                except FileExistsError:
                    is_new = False
                if is_new or path.read_bytes() == content:
                    sync_folder(self.folder)
                    return path, is_new
        finally:
            scratch.unlink(missing_ok=True)
        raise FileExistsError(path)

    def phones(self) -> list[Phone]:
        """The installs that have uploaded, the longest silent first."""
        found: dict[str, Phone] = {}
        with os.scandir(self.folder) as entries:
            for entry in (entry for entry in entries if entry.name.endswith(".zip")):
                with suppress(FileNotFoundError):  # the researcher may be moving uploads away
                    install, status = _AFTER_INSTALL.sub("", entry.name), entry.stat()
                    phone = found.get(install) or found.setdefault(install, Phone(install))
                    phone.uploads += 1
                    phone.size += status.st_size
                    phone.last_report = max(phone.last_report, status.st_mtime)
        return sorted(found.values(), key=lambda phone: phone.last_report)


def _safe_stem(name: str) -> str:
    last = re.split(r"[/\\]", name)[-1]
    return re.sub(r"[^A-Za-z0-9_-]+", "-", last.removesuffix(".zip")).strip("-")[:120] or "upload"

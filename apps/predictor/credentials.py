"""Participants' credentials. Each signs a participant's code with the secret and with a salt of their own.

The collector's phones all hold MDF_TOKEN, so the secret alone must not be enough to make a credential.
"""

import hmac
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from mdf import MdfError
from mdf.support import delete, make_private_folder, move, sync_all, write_private

from ..serving import matches

LONGEST_CODE = 100  # bytes; it is spelt in hexadecimal as a file's name
LEAVING = ".leaving"


class Credentials:
    """A file per participant, so that they can be issued and revoked beside a running server."""

    def __init__(self, state: Path, secret: str) -> None:
        self.folder, self._secret = state / "participants", secret.encode(errors="surrogateescape")
        self._checked: dict[str, tuple[str, str, int]] = {}  # credential -> (owner, salt's file, its mtime)
        self.departures = 0  # counts the calls of `left`, so that a request can tell that one came meanwhile
        make_private_folder(state)
        make_private_folder(self.folder)

    def issue(self, participant: str) -> str:
        """Someone's credential, the same each time until it is revoked."""
        if not _is_code(participant):
            raise MdfError(
                f"{participant!r} is not a participant's code. Give 1 to {LONGEST_CODE} bytes of printable "
                "text, with no space at either end."
            )
        if participant in self.leaving():
            raise MdfError(f"{participant} is not forgotten yet. Run --forget again first.")
        if not (path := self._path(participant)).exists():
            write_private(path, secrets.token_bytes(32))
        return self._credential(participant)

    def owner(self, credential: str) -> str | None:
        """Whose credential this is, if it is valid now."""
        with suppress(FileNotFoundError):
            if credential not in self._checked:
                if not _is_code(participant := claimed_by(credential)):
                    return None
                issued = (path := self._path(participant)).stat().st_mtime_ns
                if not matches(credential, self._credential(participant)):
                    return None
                self._checked[credential] = participant, str(path), issued
            participant, file, issued = self._checked.pop(credential)
            if os.stat(file).st_mtime_ns != issued:  # noqa: PTH116 (a Path would cost more than the call)
                return self.owner(credential)
            self._checked[credential] = participant, file, issued
            return participant
        return None

    def revoke(self, participant: str) -> None:
        """Refuse their credential from now on, and list them as `leaving` until they have `left`."""
        if participant in self.leaving():
            return
        if not (_is_code(participant) and (path := self._path(participant)).exists()):
            raise MdfError(f"{participant} has no credential in {self.folder.parent}, and so no state.")
        move(path, path.with_suffix(LEAVING))
        sync_all([self.folder])

    def holders(self) -> list[str]:
        """Everyone who has a valid credential."""
        return self._listed("")

    def leaving(self) -> list[str]:
        """Everyone whose credential is revoked, and whose state may not be erased yet."""
        return self._listed(LEAVING)

    def left(self, participant: str) -> None:
        """Note that the state of someone who was `leaving` is erased."""
        self.departures += 1
        self._checked = {given: known for given, known in self._checked.items() if known[0] != participant}
        delete(self._path(participant).with_suffix(LEAVING))

    def _listed(self, suffix: str) -> list[str]:
        # Finder and Explorer add files of their own.
        paths = (path for path in self.folder.iterdir() if re.fullmatch(r"([0-9a-f]{2})+", path.stem))
        return [bytes.fromhex(path.stem).decode(errors="replace") for path in paths if path.suffix == suffix]

    def _path(self, participant: str) -> Path:
        return self.folder / participant.encode().hex()

    def _credential(self, participant: str) -> str:
        salt = self._path(participant).read_bytes()
        signature = hmac.digest(self._secret, salt + participant.encode(), "sha256")
        return f"{quote(participant, safe='')}.{signature.hex()}"


def claimed_by(credential: str) -> str:
    """The participant whom a credential names, valid or not."""
    return unquote(credential.rpartition(".")[0])


def _is_code(text: str) -> bool:
    return text.isprintable() and text == text.strip() and 0 < len(text.encode()) <= LONGEST_CODE

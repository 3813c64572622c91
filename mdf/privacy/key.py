"""A study's secret key, kept in a file outside the study."""

import hmac
import json
import os
import secrets
from pathlib import Path

from mdf._utils.arguments import spelt
from mdf._utils.errors import MdfError
from mdf._utils.files import PathLike, is_within, write_private
from mdf.study.reader import StudyReader
from mdf.study.writing.writer import Writer

FORMAT_VERSION = 1
KEY_BYTES = 32


def key_path(study: Path, file: PathLike | None = None) -> Path:
    """Where a study's key is: `file` if given, else `MDF_KEY`, else `<study>.key` beside the study."""
    folder = study.resolve()
    return Path(file or os.environ.get("MDF_KEY") or folder.with_name(f"{folder.name}.key"))


def settle_key(writer: Writer, file: PathLike | None = None) -> Path:
    """Return the study's key file. A new study is bound to it, and gets a new key if there is none."""
    path = key_path(writer.path, file).absolute()
    if is_within(path, writer.path):
        raise MdfError(f"The key {path} would travel with the study. Keep it outside {writer.path}.")
    if writer.key_fingerprint is None:
        if not path.exists():
            _save(path, secrets.token_bytes(KEY_BYTES))
            writer.made_with_it.append(path)
        writer.bind_to_key(_fingerprint(_read(path)))
        writer.commit()  # a new study opens from here on, whatever happens next
    return path


def read_key(path: Path, study: StudyReader) -> bytes:
    """The secret in a key file, which must be this study's."""
    option = spelt("--key", "the argument key")
    if not path.exists():
        raise MdfError(
            f"The key of {study.path} is not at {path}. Without it, new data cannot be joined to the old. "
            f"Put it back, or name it with {option} or MDF_KEY."
        )
    key = _read(path)
    if _fingerprint(key) != study.key_fingerprint:
        raise MdfError(f"{path} is not the key of {study.path}. Name the right one with {option} or MDF_KEY.")
    return key


def _fingerprint(key: bytes) -> str:
    return hmac.digest(key, b"fingerprint", "sha256").hex()[:16]


def _read(path: Path) -> bytes:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise MdfError(
                f"{path} has key format {stored['format_version']}, from a newer mdf. Upgrade mdf."
            )
        if len(key := bytes.fromhex(stored["key"])) == KEY_BYTES:
            return key
    except (ValueError, KeyError, TypeError):
        pass  # the error below says enough, and the cause could quote the secret
    raise MdfError(f"{path} is not an mdf key, or is damaged. Restore it from a backup.")


def _save(path: Path, key: bytes) -> None:
    write_private(path, json.dumps({"format_version": FORMAT_VERSION, "key": key.hex()}).encode())

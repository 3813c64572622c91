"""Saving and loading models without pickle: their arrays and settings, and the zip file that holds them."""

import hashlib
import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from types import UnionType
from typing import Any, ClassVar, Self, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from polars.exceptions import PanicException

from mdf._utils.errors import MdfError
from mdf._utils.extras import MissingExtraError
from mdf._utils.files import NO_SPACE, PathLike, checksum, is_clutter
from mdf._utils.scratch import scratch_folder

FORMAT_VERSION = 2  # format 1 had no checksums, and could hold participants' places
DESCRIPTION = "model.json"
SETTINGS = "settings.json"
PLACES = "places.zip"  # in format 1 only
MAX_BYTES = 4 * 2**30
MAX_DESCRIPTION_BYTES = 64 * 2**20
MAX_EXPANSION = 250  # times the file's size. A run of one byte expands 1,000 times, and weights hardly at all
Record = TypeVar("Record")


class DamageError(Exception):
    """What is wrong with a model's file, in words for the user."""


class OtherFeaturesError(MdfError):
    """A model was trained on features that this version no longer computes."""

    def __init__(self, model: PathLike = "This model") -> None:
        super().__init__(
            f"{model} has the features of another version of mdf, or is damaged. Train it again."
        )


def save_arrays(file: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write named arrays as an .npz file."""
    np.savez(file, allow_pickle=False, **arrays)


def load_arrays(file: Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz file, in the order in which they were saved."""
    with np.load(file, allow_pickle=False) as stored:
        return dict(stored)


def save_array(file: Path, array: np.ndarray) -> None:
    """Write one array as an .npy file."""
    np.save(file, array, allow_pickle=False)


def load_array(file: Path) -> np.ndarray:
    return np.load(file, allow_pickle=False)


def save_settings(folder: Path, settings: Mapping[str, Any]) -> None:
    """Write all of a model that is not an array, as JSON."""
    (folder / SETTINGS).write_text(json.dumps(settings, indent=1), "utf-8")


def load_settings(folder: Path) -> dict[str, Any]:
    """What `save_settings` wrote. Pass each value through `typed`."""
    return typed(json.loads((folder / SETTINGS).read_bytes()), dict)


@dataclass(frozen=True, eq=False)
class StoredArrays:
    """Gives `save` and `load` to a frozen dataclass whose fields are all arrays."""

    FILE: ClassVar[str] = "arrays.npz"

    def save(self, folder: Path) -> None:
        save_arrays(folder / self.FILE, {field.name: getattr(self, field.name) for field in fields(self)})

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**load_arrays(folder / cls.FILE))


def pack(folder: Path, description: dict[str, Any], target: Path) -> None:
    """Write the files of `folder` and their `description` as the zip `target`."""
    files = {
        file.relative_to(folder).as_posix(): file for file in sorted(folder.rglob("*")) if file.is_file()
    }
    checksums = {name: checksum(file) for name, file in files.items()}
    # The round trip gives the very values that a reader will checksum, such as lists for tuples.
    whole = json.loads(json.dumps({"format_version": FORMAT_VERSION, **description, "files": checksums}))
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, file in files.items():
            archive.write(file, name)
        archive.writestr(DESCRIPTION, json.dumps(whole | {"checksum": _digest(whole)}, indent=1))


@contextmanager
def unpacked(path: PathLike) -> Iterator[tuple[Path, dict[str, Any]]]:
    """A temporary folder with a model's files, and its description. A failure in the block is damage too."""
    if not Path(path).is_file():
        raise MdfError(f"{path} does not exist, or is a folder. Name a file that `mdf train` wrote.")
    # A small file must not be able to fill the disk. `room` is how many bytes may still be unpacked.
    room = min(max(MAX_EXPANSION * Path(path).stat().st_size, MAX_DESCRIPTION_BYTES), MAX_BYTES)
    with naming_damage(path), zipfile.ZipFile(path) as archive:
        room = _room_left(archive, room)
        if archive.getinfo(DESCRIPTION).file_size > MAX_DESCRIPTION_BYTES:
            raise DamageError(f"{DESCRIPTION} is over 64 MiB")
        description = json.loads(archive.read(DESCRIPTION))
        version = typed(description["format_version"], int)
    if version > FORMAT_VERSION:
        raise MdfError(f"{path} has model format {version}, from a newer mdf. Upgrade mdf.")
    with scratch_folder() as folder, naming_damage(path), zipfile.ZipFile(path) as archive:
        if version == 1:
            archive.extractall(folder)
        else:
            _extract_checked(archive, description, folder)
        for file in folder.rglob("*"):
            if file.suffix in (".npz", ".keras", ".zip") and not is_clutter(file.name):
                with zipfile.ZipFile(file) as inner:
                    room = _room_left(inner, room)
        yield folder, description


@contextmanager
def naming_damage(path: PathLike, what: str = "an mdf model", maker: str = "mdf train") -> Iterator[None]:
    """Report any error in reading a file as damage, since numpy, Keras and others raise any type."""
    try:
        yield
    except OtherFeaturesError:
        raise OtherFeaturesError(path) from None
    except (MissingExtraError, ImportError, PermissionError):
        raise
    except (Exception, PanicException) as error:
        if isinstance(error, OSError) and error.errno in NO_SPACE:
            raise
        cause = f": {error}" if isinstance(error, DamageError) else ""
        raise MdfError(
            f"{path} is not {what}, or is damaged{cause}. Copy it again, or make one with `{maker}`."
        ) from error


def typed(value: Any, kind: Any) -> Any:
    """Return a stored value if it is of a type such as `list[str]` or `str | None`. Else it is damage."""
    if not _is_of(value, kind):
        raise DamageError(f"{DESCRIPTION} has a value of the wrong type")
    return value


def typed_fields(record: Record) -> Record:
    """Return a dataclass that was made from stored values, if each field has its declared type."""
    for name, kind in get_type_hints(type(record)).items():
        typed(getattr(record, name), kind)
    return record


def expect(is_sound: Any) -> None:
    """Call the model damaged unless `is_sound`. For use in a predictor's `check`."""
    if not is_sound:
        raise DamageError("its weights do not fit together")


def _is_of(value: Any, kind: Any) -> bool:
    if isinstance(kind, UnionType):
        return any(_is_of(value, choice) for choice in get_args(kind))
    if get_origin(kind) is list:
        return type(value) is list and all(_is_of(item, *get_args(kind)) for item in value)
    return type(value) is kind or (kind is float and type(value) is int)


def _room_left(archive: zipfile.ZipFile, room: int) -> int:
    if (size := sum(entry.file_size for entry in archive.infolist())) > room:
        raise DamageError(f"it unpacks to over 4 GiB, or over {MAX_EXPANSION} times its size")
    return room - size


def _extract_checked(archive: zipfile.ZipFile, description: dict[str, Any], folder: Path) -> None:
    if description.pop("checksum") != _digest(description):
        raise DamageError(f"{DESCRIPTION} has been altered")
    for name, expected in description["files"].items():
        if name not in archive.namelist():
            raise DamageError(f"{name} is missing")
        if checksum(Path(archive.extract(name, folder))) != expected:
            raise DamageError(f"{name} has been cut or altered")


def _digest(description: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()

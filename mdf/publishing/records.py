"""Where a study's releases are, so that a withdrawal can name each and remove what a killed one left.

The study's manifest lists them. A read-only study's releases are known by the mapping files beside it.
"""

import itertools
import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mdf._utils.arguments import spelt
from mdf._utils.errors import MdfError
from mdf._utils.files import PathLike, is_within, move, write_private
from mdf._utils.platforms import delete
from mdf._utils.scratch import clear_leftovers, scratch_folder
from mdf.publishing.checksums import CHECKSUMS
from mdf.study.output import check_destination
from mdf.study.reader import StudyReader
from mdf.study.storage.journal import STAGING
from mdf.study.storage.manifest import MANIFEST, Manifest
from mdf.study.writing.writer import Writer

_REPEAT = re.compile(r" \(release \d+ to this folder\)$")


def releases_holding(study: StudyReader, codes: Collection[str]) -> list[str]:
    """The folders of the releases that hold any of these participants.

    A later release to the same folder is listed as `/data/public (release 2 to this folder)`.
    """
    listed = [*study.releases.items()]
    listed += [(name, mapping["participants"]) for name, mapping in _mappings_beside(study).values()]
    return sorted({name for name, people in listed if not set(codes).isdisjoint(people)})


def remove_unfinished(study: StudyReader, *folders: Path) -> list[Path]:
    """Remove what killed releases left, wherever they were going. Returns the folders that would not go.

    It also looks in `folders`. Call it under the study's lock, unless the study is read-only.
    """
    mappings = _mappings_beside(study)
    names = [*study.releases, *(name for name, _ in mappings.values())]
    parents = {study.path.parent, *folders, *(Path(_REPEAT.sub("", name)).parent for name in names)}
    stuck = clear_leftovers(*parents) + [
        folder for parent in parents for folder in _clear_older_leftovers(parent)
    ]
    for path, (_, mapping) in mappings.items():
        parent = Path(mapping["release"]).parent
        # An unplugged disk may still hold a leftover, and this file may be all that points there.
        if mapping.get("unfinished") and parent.exists() and not stuck:
            with suppress(OSError):
                delete(path)
    return stuck


def mapping_path(study: StudyReader, target: Path, asked: PathLike | None) -> Path:
    """Where a release's mapping goes. It replaces nothing."""
    if asked is None:
        return next(path for path in _usual_mappings(_mapping_stem(study), target) if _is_free(path))
    path = Path(asked).absolute()
    if not _is_free(path) or is_within(path, target):
        raise MdfError(f"{path} exists, or lies in the release. Name a new file for the mapping.")
    return check_destination(path, (path.suffix.lower(),))


@contextmanager
def recorded(study: StudyReader, target: Path, mapping_file: Path, mapping: dict[str, Any]) -> Iterator[Path]:
    """Yield a hidden folder to build a release in. It becomes `target` if the block succeeds.

    Wherever the command is killed, the study knows of every folder that holds its data.
    """
    is_writable, option = isinstance(study, Writer), spelt("--mapping", "the argument mapping")
    if not (is_writable or _is_usual(_mapping_stem(study), mapping_file, target)):
        raise MdfError(
            f"{study.path} is read-only, so only a mapping beside it can tell a withdrawal of this release. "
            f"Leave out {option}, or make the study writable."
        )
    taken = {name for name, people in study.releases.items() if people}
    taken |= {name for name, other in _mappings_beside(study).values() if other["participants"]}
    name = _new_name(str(target), taken)

    def record(details: dict[str, Any]) -> None:
        stored = {"format_version": 1, "release": str(target), "listed_as": name} | details
        write_private(mapping_file, json.dumps(stored, indent=1).encode())
        if isinstance(study, Writer):
            study.record_release(name, details["participants"])
            study.commit()

    unfinished = {"participants": {}, "unfinished": True}
    try:
        record(unfinished)
    except OSError as error:
        remedy = f"Name another file with {option}." if is_writable else "Make the study writable."
        raise MdfError(
            f"Cannot write the mapping {mapping_file}: {error.strerror or error}. {remedy}"
        ) from error
    is_built = False
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(target.parent) as folder:
            yield (built := folder / "release")
            record(mapping)
            try:
                _put_in_place(built, target)
            finally:
                is_built = not built.exists()
    finally:
        if not is_built:
            delete(mapping_file)
            if isinstance(study, Writer):
                study.record_release(name, [])
                study.commit()


def _put_in_place(built: Path, target: Path) -> None:
    if target.is_file():  # Windows would replace it
        raise MdfError(f"{target} is a file. Name a new folder for the release.")
    try:
        move(built, target)
    except OSError as error:
        raise MdfError(
            f"Cannot make the folder {target}: {error.strerror or error}. Name a new folder for the release."
        ) from error


def _new_name(folder: str, taken: Collection[str]) -> str:
    later = (f"{folder} (release {n} to this folder)" for n in itertools.count(2))
    return next(name for name in itertools.chain([folder], later) if name not in taken)


def _mapping_stem(study: StudyReader) -> Path:
    """The path that mappings are named after. A read-only study's must not depend on the link to it."""
    return study.path if isinstance(study, Writer) else study.path.resolve()


def _usual_mappings(study: Path, target: Path) -> Iterator[Path]:
    for n in itertools.count(1):
        yield Path(f"{study}.{target.name}{f'-{n}' if n > 1 else ''}.mapping.json")


def _is_usual(study: Path, mapping: Path, target: Path) -> bool:
    name = re.escape(f"{study.name}.{target.name}") + r"(-\d+)?\.mapping\.json"
    return mapping.parent.resolve() == study.parent.resolve() and bool(re.fullmatch(name, mapping.name))


def _is_free(path: Path) -> bool:
    """Whether nothing is there, or only the mapping of a release that was never finished."""
    return not os.path.lexists(path) or bool(_read_mapping(path).get("unfinished"))


def _read_mapping(path: Path) -> dict[str, Any]:
    """A mapping file's content. Empty for any other file."""
    with suppress(OSError, ValueError):
        match json.loads(path.read_bytes()):
            case {"release": str(), "participants": dict()} as mapping:
                return dict(mapping)
    return {}


def _mappings_beside(study: StudyReader) -> dict[Path, tuple[str, dict[str, Any]]]:
    """The study's mapping files that lie where mdf put them, each with the name of its release."""
    found: dict[Path, tuple[str, dict[str, Any]]] = {}
    for folder in dict.fromkeys([study.path, study.path.resolve()]):
        for path in sorted(folder.parent.glob("*.mapping.json"), key=lambda p: (len(p.name), p.name)):
            mapping = _read_mapping(path) if path.name.startswith(f"{folder.name}.") else {}
            if mapping and path.resolve() not in found and _is_usual(folder, path, Path(mapping["release"])):
                name = mapping.get("listed_as") or _new_name(
                    mapping["release"], [n for n, _ in found.values()]
                )
                found[path.resolve()] = name, mapping
    return found


def _clear_older_leftovers(parent: Path) -> list[Path]:
    """With study format 1, a release was built in a folder such as `.public-1a2b3c4d`."""
    stuck = []
    for folder in parent.glob(".*-" + "[0-9a-f]" * 8):
        try:
            if (folder / MANIFEST).exists():
                is_leftover = bool(Manifest.read(folder).release) and not (folder / CHECKSUMS).exists()
            else:
                is_leftover = (folder / STAGING).is_dir()
            if is_leftover:
                delete(folder)
        except MdfError:
            continue  # not ours
        except OSError:
            stuck.append(folder)
    return stuck

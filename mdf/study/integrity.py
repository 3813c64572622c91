"""`mdf check`: finding a study's missing, damaged and stray files."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mdf._utils.arguments import checks_types
from mdf._utils.files import is_clutter
from mdf._utils.names import counted
from mdf.study.reader import StudyReader
from mdf.study.storage.journal import LOCK, STAGING, committed
from mdf.study.storage.manifest import MANIFEST, Manifest, Part, part_path, table_of
from mdf.study.storage.part_files import is_intact, restoring_command
from mdf.study.study import StudyLike, open_study

THREADS = 4
ATTEMPTS = 5  # to look at all files between two commits

Listed = tuple[str, str, str, Part]  # table, owner, name, description


@dataclass(frozen=True)
class Check:
    """A study's faulty files, by their path within it. Printing it gives them with their remedies."""

    study: str
    files: int
    missing: list[str]
    damaged: list[str]
    stray: list[str]

    @property
    def passed(self) -> bool:
        """Whether no file is faulty."""
        return not (self.missing or self.damaged or self.stray)

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, for JSON."""
        return asdict(self) | {"passed": self.passed}

    def __str__(self) -> str:
        faults = {"Missing": self.missing, "Damaged": self.damaged, "Stray": self.stray}
        lines = [f"{fault}: {path}" for fault, paths in faults.items() for path in paths]
        if self.missing or self.damaged:
            lines.append(
                "Put the missing and damaged files back from a backup, or restore them from their sources "
                f"with: {restoring_command(self.study)}"
            )
        if self.stray:
            lines.append("mdf does not read stray files, but other tools may. Move them out of the study.")
        return "\n".join(lines or [f"{self.study} is whole: {counted(self.files, 'file')} checked."])


@checks_types
def check(study: StudyLike) -> Check:
    """Compare every file of a study with the checksum in its manifest. It changes nothing and needs no key.

    Args:
        study: The study's folder, or an open study.

    Returns:
        The `missing`, `damaged` and `stray` files, and whether the study `passed`.

    Example:
        >>> result = mdf.check("study")
        >>> result.passed, result.damaged
        (True, [])
    """
    folder = open_study(study).path
    for _ in range(ATTEMPTS):
        manifest, staged = committed(folder)
        faulty = set()
        for table, owner, name, part in faulty_files(folder, list(manifest.files())):
            relative = part_path(table, owner, name)
            # During a commit, a file is either still staged or already in its place.
            if not any(is_intact(path, part) for path in (staged.get(relative), folder / relative) if path):
                faulty.add(relative)
        stray = [] if staged else stray_files(folder, manifest)
        if committed(folder).manifest == manifest:
            break
    missing = sorted(relative for relative in faulty if not (folder / relative).exists())
    files = sum(1 for _ in manifest.files())
    return Check(str(folder), files, missing, sorted(faulty - set(missing)), stray)


def verify_parts(study: StudyReader) -> dict[str, bool]:
    """The path of each file of a table within the study, and whether that file is as mdf wrote it."""
    listed = [
        (part_path(table, owner, name), part)
        for table, owner, name, part in study.manifest.files()
        if table == table_of(table)  # not held rows
    ]
    return {relative: is_intact(study.path / relative, part) for relative, part in listed}


def faulty_files(folder: Path, files: list[Listed]) -> list[Listed]:
    """Those of the manifest's `files` that are missing or damaged."""
    with ThreadPoolExecutor(THREADS) as pool:
        verdicts = pool.map(lambda file: is_intact(folder / part_path(*file[:3]), file[3]), files)
        return [file for file, is_sound in zip(files, verdicts, strict=True) if not is_sound]


def stray_files(folder: Path, manifest: Manifest) -> list[str]:
    """The files that the manifest does not list. In a release, the documents and splits are not stray."""
    known = {MANIFEST, LOCK, *(part_path(table, owner, name) for table, owner, name, _ in manifest.files())}
    stray = []
    for path in folder.rglob("*"):
        relative = path.relative_to(folder)
        is_document = manifest.release and relative.parts[0] not in manifest.parts
        is_known = relative.as_posix() in known or relative.parts[0] == STAGING
        if not (is_known or is_document or is_clutter(path.name) or path.is_dir()):
            stray.append(relative.as_posix())
    return sorted(stray)

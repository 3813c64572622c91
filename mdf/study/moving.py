"""Finding a study's sources again after it was moved together with them, as in a project's folder."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mdf.study.part_files import DamagedError
from mdf.study.sources import from_rows, to_rows

if TYPE_CHECKING:
    from mdf.study.study import Study
    from mdf.study.writer import Writer


def moved_along(study: "Study", path: str) -> str:
    """Where a file would be if it had moved as the study has since it was last changed."""
    earlier = study.manifest.folder
    with suppress(ValueError):  # Windows relates no paths on different drives
        if earlier and earlier != str(study.path.resolve()):
            return os.path.normpath(study.path.resolve() / os.path.relpath(path, earlier))
    return path


def follow_move(writer: "Writer") -> None:
    """Point a study that has moved at the files that came with it."""
    manifest = writer.manifest

    def present(path: str) -> str:
        moved = moved_along(writer, path)
        return moved if Path(moved).exists() and not Path(path).exists() else path

    if manifest.folder and manifest.folder != str(writer.path.resolve()):
        moved = (moved_along(writer, path) for path in manifest.setting_files)
        manifest.setting_files = sorted({*manifest.setting_files, *(p for p in moved if Path(p).is_file())})
        if manifest.roster_file:
            manifest.roster_file["path"] = present(manifest.roster_file["path"])
        manifest.models = {present(path): people for path, people in manifest.models.items()}
        manifest.releases = {present(path): people for path, people in manifest.releases.items()}
        with suppress(DamagedError):
            sources = from_rows(writer.stored("uploads").collect())
            for source in sources:
                source.path = source.path and present(source.path)
                if root := source.options.get("root"):
                    source.options["root"] = present(root)
            writer.replace("uploads", to_rows(sources))
    if manifest.key_fingerprint:  # a release, which has no key, tells nothing of where it was made
        manifest.folder = str(writer.path.resolve())

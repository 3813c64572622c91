"""Two guards for commands that read a study: they see one commit, and overwrite none of its sources."""

import inspect
import os
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from mdf._utils.errors import MdfError
from mdf._utils.files import PathLike
from mdf.study.reader import StudyReader
from mdf.study.sources import IMPORT
from mdf.study.storage.journal import without_other_writers
from mdf.study.storage.manifest import MANIFEST
from mdf.study.storage.part_files import ChangedError, DamagedError
from mdf.study.study import Study
from mdf.study.writing.migration import imports_of_format_1
from mdf.study.writing.transaction import moved_along

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def reads_study(
    argument: str = "study", outputs: tuple[str, ...] = ("out",)
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Mark a public function whose `argument` may be a study, and whose `outputs` name files to write.

    If another command changes the study halfway, the function runs again while writers wait.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        signature = inspect.signature(function)

        @wraps(function)
        def command(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            call = signature.bind(*args, **kwargs)
            if (study := _as_study(call.arguments.get(argument))) is None:
                return function(*args, **kwargs)
            for name in outputs:
                given = call.arguments.get(name) or ()
                paths = [given] if isinstance(given, str | os.PathLike) else list(given)
                for path in paths:
                    refuse_source(path, study)
                if isinstance(given, Iterator):  # which has now been used up
                    call.arguments[name] = paths
            if study.is_pinned:  # another command called this one
                return function(*args, **kwargs)

            def run() -> Result:
                call.arguments[argument] = study.pinned()
                return function(*call.args, **call.kwargs)

            try:
                return run()
            except ChangedError:
                with without_other_writers(study.path):
                    return run()

        return command

    return decorate


def refuse_source(out: PathLike, study: StudyReader | PathLike) -> None:
    """Raise MdfError if writing `out` would replace a file that the study was loaded from."""
    path, opened = Path(out), _as_study(study)
    if opened is None or not path.is_file():
        return
    # Two names can be one file: through a link, or in another letter case.
    files = [Path(place) for file in _source_files(opened) for place in {file, moved_along(opened, file)}]
    is_source = any(file.is_file() and path.samefile(file) for file in files)
    if is_source or path.name in _untraced_names(opened):
        raise MdfError(f"{out} is a file that {opened.path} was loaded from. Write to another name.")


def _source_files(study: Study) -> list[str]:
    try:
        loaded = study.stored("uploads").select("path").drop_nulls().collect()["path"].to_list()
    except DamagedError:
        loaded = []
    return [*study.manifest.setting_files, *loaded]


def _untraced_names(study: Study) -> set[str]:
    """The names of the files imported under study format 1, which did not record their paths."""
    if study.manifest.format_version > 1 and IMPORT not in study.manifest.untraced:
        return set()
    return {name.rpartition("/")[2] for name in imports_of_format_1(study)}


def _as_study(given: object) -> Study | None:
    if isinstance(given, Study):
        return given
    is_folder = isinstance(given, str | os.PathLike) and (Path(given) / MANIFEST).is_file()
    return Study(given) if is_folder else None  # type: ignore[arg-type]

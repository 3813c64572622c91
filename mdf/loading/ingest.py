"""`mdf ingest`: raw sources in, a study out."""

import pkgutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from mdf.errors import MdfError, unknown
from mdf.files import PathLike
from mdf.loading.intake import Intake, intake
from mdf.loading.ledger import Summary
from mdf.readers import FORMATS, READERS
from mdf.readers.batch import Reader, ReadOptions, Skipped
from mdf.study.study import StudyLike


def ingest(
    sources: PathLike | Iterable[PathLike],
    study: StudyLike,
    *,
    format: str = "contextkit",
    timezone: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> Summary:
    paths = [Path(sources)] if isinstance(sources, str | Path) else [Path(s) for s in sources]
    with intake(study, timezone=timezone) as loader:
        _load_with(pkgutil.resolve_name(READERS[format]), paths, loader, columns or {})
        return loader.finish(repeatable=True)


def _load_with(read: Reader, paths: list[Path], loader: Intake, columns: Mapping[str, str]) -> None:
    for result in read(paths, ReadOptions(loader.writer.manifest.timezone, columns)):
        if isinstance(result, Skipped):
            loader.skip([result])
        else:
            loader.load(result)

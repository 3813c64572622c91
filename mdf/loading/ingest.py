"""`mdf ingest`: raw sources in, a study out."""

import os
import pkgutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from mdf import cluster
from mdf.errors import MdfError, unknown
from mdf.files import PathLike
from mdf.loading.enrolment import apply_roster, reopen_for_earlier_enrolment
from mdf.loading.intake import Intake, intake
from mdf.loading.ledger import Summary
from mdf.loading.register import Register
from mdf.loading.roster import read_roster
from mdf.loading.uploads import hold_unlisted, read_waiting
from mdf.names import counted
from mdf.readers import FORMATS, READERS
from mdf.readers.batch import Reader, ReadOptions, Skipped
from mdf.readers.contextkit.archives import find_uploads
from mdf.readers.contextkit.config import read_config
from mdf.readers.tabular import Conventions
from mdf.study.study import StudyLike


def ingest(
    sources: PathLike | Iterable[PathLike],
    study: StudyLike,
    *,
    format: str = "contextkit",
    roster: PathLike | None = None,
    timezone: str | None = None,
    config: PathLike | None = None,
    phone_region: str | None = None,
    columns: Mapping[str, str] | None = None,
    key: PathLike | None = None,
    scheduler: str | None = None,
) -> Summary:
    """Add `sources` (zips, folders or unpacked logs) to a study, which is made if new.

    The `roster`, `timezone`, `phone_region` and the app's `config` are stored, so later runs need not repeat
    them. `columns` maps our column names to the source's, for formats that have a header. `key` names the key
    file. `scheduler` is the address of a Dask cluster that reads ContextKit uploads.
    Uploads read before are passed over. Raises MdfError if nothing could be read.
    """
    paths = (
        [Path(sources)] if isinstance(sources, str | os.PathLike) else [Path(source) for source in sources]
    )
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    for path in [*paths, *(Path(file) for file in (roster, config) if isinstance(file, str | os.PathLike))]:
        if not path.exists():
            raise MdfError(f"{path} does not exist.")
    if columns and format == "contextkit":
        raise MdfError("ContextKit's logs have no header, so --column does not apply. See --config.")
    if config and format != "contextkit":
        raise MdfError("--config applies to the contextkit format alone.")

    with (
        cluster.connected(scheduler),
        intake(study, timezone=timezone, phone_region=phone_region, key=key) as loader,
    ):
        register = Register(loader)
        known = []
        if format == "contextkit":
            own_files = [loader.writer.path, loader.key_file, roster, config]
            ignored = {Path(file).resolve() for file in own_files if isinstance(file, str | os.PathLike)}
            known = register.meet(find_uploads(paths, ignored))
        if roster is not None:
            apply_roster(
                loader, register, read_roster(roster, loader.writer.manifest.timezone, notes=loader.notes)
            )
        if config:
            _apply_config(loader, register, Path(config))
        loader.already_read = sum(not entry.waiting for entry in known)

        read_waiting(loader, register)
        if format != "contextkit":
            _load_with(pkgutil.resolve_name(READERS[format]), paths, loader, columns or {})
        if reopen_for_earlier_enrolment(loader, register):
            read_waiting(loader, register)
        hold_unlisted(loader, register)
        if loader.kept_out:
            loader.notes.append(
                f"Not read: {counted(loader.kept_out, 'upload')} of people who withdrew. Delete them."
            )
        register.save()
        return loader.finish(repeatable=format != "contextkit")


def _apply_config(loader: Intake, register: Register, path: Path) -> None:
    log_files = loader.writer.manifest.log_files
    if (configured := read_config(path)).items() <= log_files.items():
        return
    log_files.update(configured)
    unclaimed = {entry.device for entry in register.entries if entry.has_unknown}
    if unclaimed and (missing := register.reopen(unclaimed)):
        loader.notes.append(
            f"{path.name} applies to new uploads only, as {missing[0].archive} cannot be found."
        )


def _load_with(read: Reader, paths: list[Path], loader: Intake, columns: Mapping[str, str]) -> None:
    for result in read(
        paths, ReadOptions(Conventions(loader.writer.manifest.timezone, options=("--column",)), columns)
    ):
        if isinstance(result, Skipped):
            loader.skip([result])
        else:
            loader.load(result)

"""`mdf ingest`: raw sources in, a study out."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from mdf._utils import cluster
from mdf._utils.errors import MdfError, unknown
from mdf._utils.files import PathLike
from mdf.loading.corrections import correct
from mdf.loading.formats import load_files
from mdf.loading.intake import Confirm, Intake
from mdf.loading.ledger import Summary
from mdf.loading.restoring import Restoration
from mdf.loading.settling import finish
from mdf.privacy.key import settle_key
from mdf.readers import FORMATS
from mdf.readers.contextkit.archives import find_uploads
from mdf.readers.contextkit.config import read_config
from mdf.study.sources import CONTEXTKIT
from mdf.study.study import StudyLike
from mdf.study.writer import writing


def ingest(
    sources: PathLike | Iterable[PathLike],
    study: StudyLike,
    *,
    format: str = CONTEXTKIT,
    roster: PathLike | None = None,
    timezone: str | None = None,
    config: PathLike | None = None,
    phone_region: str | None = None,
    columns: Mapping[str, str] | None = None,
    key: PathLike | None = None,
    scheduler: str | None = None,
    confirm: Confirm | None = None,
) -> Summary:
    """Add raw sources to a study, correct its settings, and restore its damaged files.

    The roster, zone, configuration and region are stored, so later runs need not repeat them. Giving another
    roster, zone or region corrects the stored rows to match. Uploads that were read before are passed over.

    Args:
        sources: Zips, folders or unpacked logs. With an empty list, it only corrects and restores.
        study: The study's folder, which is made if new.
        format: `contextkit`, `aware`, or another of the formats that mdf reads.
        roster: A CSV file that gives every install's participant.
        timezone: The IANA zone of local time, such as `Europe/Rome`.
        config: The ContextKit app's configuration, if it gives the logs other names.
        phone_region: The country of numbers with no code, such as `IT`. Default: the zone's.
        columns: The source's name for each column that it calls otherwise, in formats that have a header.
        key: The key file. Default: `MDF_KEY`, or `<study>.key`.
        scheduler: The address of a Dask cluster that reads ContextKit uploads.
        confirm: Is shown the cost if stored rows would go that cannot be read again, and says whether to
            go on. With None, such a change is refused.

    Returns:
        What became of each line. Raises MdfError if nothing could be read.

    Example:
        >>> mdf.ingest("uploads", "study", roster="roster.csv", timezone="Europe/Rome").set_aside
        0
    """
    paths = (
        [Path(sources)] if isinstance(sources, str | os.PathLike) else [Path(source) for source in sources]
    )
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    for path in [*paths, *(Path(file) for file in (roster, config) if isinstance(file, str | os.PathLike))]:
        if not path.exists():
            raise MdfError(f"{path} does not exist.")
    if columns and format == CONTEXTKIT:
        raise MdfError("ContextKit's logs have no header, so --column does not apply. See --config.")
    if config and format != CONTEXTKIT:
        raise MdfError("--config applies to the contextkit format alone.")

    with cluster.connected(scheduler), writing(study, create=bool(paths)) as writer:
        restoration = Restoration(writer, is_thorough=not paths)
        loader = Intake(writer, settle_key(writer, key), confirm)
        loader.register.find_moved(paths)
        if format == CONTEXTKIT:
            own_files = [writer.path, loader.key_file, roster, config, *writer.manifest.setting_files]
            ignored = {Path(file).resolve() for file in own_files if isinstance(file, str | os.PathLike)}
            ignored |= {Path(source.path) for source in loader.register.others if source.path}
            known = loader.register.meet_uploads(find_uploads(paths, ignored), loader.pseudonyms)
            loader.already_read = sum(not source.waiting for source in known)
        restoration.restore(loader, roster)
        correct(loader, timezone, phone_region, roster)
        if config:
            _apply_config(loader, Path(config))
        if format != CONTEXTKIT and paths:
            load_files(loader, format, paths, columns or {})
        return finish(loader, must_read=bool(paths), before_agreement=restoration.report_register)


def _apply_config(loader: Intake, path: Path) -> None:
    log_files = loader.writer.manifest.log_files
    loader.writer.note_setting_files(path)
    if (configured := read_config(path)).items() <= log_files.items():
        return
    log_files.update(configured)
    for source in (source for source in loader.register.uploads if source.has_unknown):
        if loader.register.is_at_hand(source):
            source.reread_because = "the configuration names its logs"
        else:
            loader.note(f"{path.name} cannot be applied to uploads that are gone, such as {source.archive}.")
            source.reread_because, source.is_excused = "the configuration may name its logs", True

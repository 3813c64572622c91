"""`mdf import`: one table from a user's file or frame."""

from collections.abc import Collection, Mapping
from typing import Literal

from mdf._utils.errors import unknown
from mdf._utils.files import PathLike
from mdf.loading.corrections import correct
from mdf.loading.intake import Confirm, intake
from mdf.loading.ledger import Summary
from mdf.loading.settling import finish
from mdf.loading.tables import Reading, load_table
from mdf.readers.cells import Source
from mdf.study.clock import zone_named
from mdf.study.logs import styles_note
from mdf.study.study import StudyLike
from mdf.study.styles import check_style


def import_table(
    table: str,
    source: Source,
    study: StudyLike,
    *,
    columns: Mapping[str, str] | None = None,
    ignore: Collection[str] = (),
    privacy: Mapping[str, str] | None = None,
    types: Mapping[str, str] | None = None,
    participant: str | None = None,
    timezone: str | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    logging: str | None = None,
    on_conflict: Literal["replace", "add"] | None = None,
    phone_region: str | None = None,
    key: PathLike | None = None,
    confirm: Confirm | None = None,
) -> Summary:
    """Add the rows of a file or frame to a table of a study. Identifiers become pseudonyms.

    Args:
        table: One of mdf's tables, or a name of your own, which declares a table in the study.
        source: A CSV, TSV or Parquet file, or a polars or pandas frame.
        study: The study's folder, which is made if new.
        columns: The source's name for each of the table's columns that it calls otherwise.
        ignore: Columns of the source to leave out. Here and in the next two, * stands for any text.
        privacy: The privacy class of each column of a table of your own.
        types: The type of any such column that is not to be inferred.
        participant: The code of the one person whose source has no such column.
        timezone: The zone of times with no offset. Default: the study's, also if that is corrected later.
        date_order: `dmy`, `mdy` or `ymd`, if the dates leave it open.
        decimal: `point` or `comma`, if the numbers leave it open.
        logging: `timer`, `change`, `bursts` or `movement`. Default: inferred for each phone.
        on_conflict: Whether to `replace` the stored rows that the source contradicts, or to `add` to them.
            With None, such an import is refused.
        phone_region: The country of numbers with no code, such as `IT`.
        key: The key file. Default: `MDF_KEY`, or `<study>.key`.
        confirm: Is shown the cost if stored rows would go that cannot be read again, and says whether to
            go on. With None, such an import is refused.

    Returns:
        What became of each line.

    Example:
        >>> mdf.import_table("phq9", "answers.csv", "study", privacy={"q*": "measure"}).kept
        120
    """
    if on_conflict not in (None, "replace", "add"):
        raise unknown("choice for on_conflict", str(on_conflict), ("replace", "add"))
    zone = timezone and zone_named(timezone)
    ignored = [ignore] if isinstance(ignore, str) else list(ignore)
    code = None if participant is None else str(participant)
    reading = Reading(table, dict(columns or {}), ignored, code, zone, date_order, decimal)
    with intake(study, key=key, confirm=confirm) as loader:
        writer = loader.writer
        correct(loader, None if writer.manifest.timezone else zone, phone_region)
        loaded = load_table(loader, source, reading, privacy or {}, types or {}, on_conflict)
        if logging:
            loaded.styles[table] = check_style(writer.schema(table), logging)
        elif note := styles_note(writer, table, loader.changed_owners().get(table, ())):
            loader.note(note)
        return finish(loader)

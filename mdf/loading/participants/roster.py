"""Reading and checking the roster file, which says whose each install is, and when."""

from dataclasses import replace

import polars as pl

from mdf._utils.errors import MdfError
from mdf.privacy.pseudonyms import PLACEHOLDERS
from mdf.readers.csv.cells import FileOrFrame, read_cells
from mdf.readers.csv.columns import listed
from mdf.readers.csv.parser import Conventions
from mdf.readers.csv.table import ParsedTable, expected_names, parse_cells
from mdf.schema.records import PARTICIPANTS, ROSTER

OTHER_ZONE = "Etc/GMT+12"  # nobody lives in it
IDENTIFIERS = ("device", "bluetooth_address", "wifi_p2p_address", "number", "account")
_COLUMN_ORDER = ("participant", "device", "group", "start", "end", *IDENTIFIERS[1:])
ROSTER_FILE = replace(
    ROSTER, columns=tuple(PARTICIPANTS[n] if n == "group" else ROSTER[n] for n in _COLUMN_ORDER)
)
SYNONYMS = {
    "participant": (
        "participant_id",
        "participant_code",
        "code",
        "study_code",
        "subject",
        "subject_id",
        "pid",
    ),
    "device": ("device_id", "install", "install_id", "installation", "uuid", "device_uuid"),
    "group": ("cohort", "arm", "class", "team"),
    "start": (
        *("start_date", "start_time", "from", "joined", "enrolled", "enrolled_on"),
        *("enrolment", "enrollment", "enrolment_date", "enrollment_date"),
    ),
    "end": ("end_date", "end_time", "to", "until", "left", "exit_date", "last_day"),
    "bluetooth_address": ("bluetooth", "bluetooth_mac", "bt_address", "bt_mac"),
    "wifi_p2p_address": ("wifi_p2p", "wifi_p2p_mac", "wifi_direct", "wifi_direct_address", "wifi_direct_mac"),
    "number": ("phone", "phone_number", "mobile", "telephone"),
    "account": ("account_id", "online_account"),
}


def read_roster(
    source: FileOrFrame,
    timezone: str | None = None,
    *,
    date_order: str | None = None,
    notes: list[str] | None = None,
) -> pl.DataFrame:
    """The roster's rows, with identifiers in clear and absent columns null. Any bad line is an error.

    `start` and `end` are UTC instants, half-open; a bare end date includes that whole day in `timezone`.
    `notes` gains a line on the columns that were not used.
    """
    conventions = Conventions(timezone, date_order)
    cells = read_cells(source, expected_names(ROSTER_FILE.columns, None, SYNONYMS), short_rows=True)

    def read(zone: str | None) -> ParsedTable:
        in_zone = replace(conventions, timezone=zone)
        return parse_cells(cells, ROSTER_FILE.columns, conventions=in_zone, synonyms=SYNONYMS, strict=True)

    parsed = read(timezone)
    if not any(name in parsed.rows.columns for name in IDENTIFIERS):
        raise MdfError(f"{parsed.name} has no `device` column. A roster's header is: device,participant.")
    if parsed.rows.is_empty():
        raise MdfError(f"{parsed.name} lists nobody. Add a line per install: device,participant.")
    rows = ROSTER_FILE.conform(parsed.rows).with_columns(parsed.rows["_line"])
    _check(parsed, rows)
    # To find the times that were given with no offset, read them again in another zone: only those move.
    in_other_zone = read(OTHER_ZONE) if conventions.wall_clock_columns else parsed
    moved = ROSTER_FILE.conform(in_other_zone.rows)
    rows = rows.with_columns(**{f"{name}_is_local": moved[name] != rows[name] for name in ("start", "end")})
    if parsed.unused and notes is not None:
        notes.append(f"Roster columns not used, and not stored: {listed(parsed.unused)}.")
    one_group = pl.col("group").drop_nulls().first().over("participant")
    return rows.drop("_line").with_columns(one_group).unique(maintain_order=True)


def _check(parsed: ParsedTable, rows: pl.DataFrame) -> None:
    """Refuse a roster that contradicts itself, and name the first line that does."""

    def refuse(faults: pl.DataFrame, problem: str) -> None:
        if faults.height:
            first = faults.sort("_line").row(0, named=True)
            raise MdfError(f"{parsed.name}, line {first['_line']}: {problem.format(**first)}")

    is_blank = pl.col(IDENTIFIERS).str.to_lowercase().str.contains(PLACEHOLDERS).fill_null(True)
    refuse(rows.filter(pl.all_horizontal(is_blank)), "no device. Give the install's id, or remove the line.")
    refuse(
        rows.filter(pl.col("end") <= pl.col("start")), "the end is not after the start. Correct the dates."
    )

    is_earlier_line = pl.col("_line_right") < pl.col("_line")
    refuse(
        rows.join(rows, on="participant").filter(is_earlier_line, pl.col("group") != pl.col("group_right")),
        "this participant is in another group on line {_line_right}. Give each person one group.",
    )
    code = pl.col("participant").str.normalize("NFKC").str.to_lowercase()
    refuse(
        rows.join(rows, on=code).filter(
            is_earlier_line, pl.col("participant") != pl.col("participant_right")
        ),
        "the participant differs only in letter case from the one on line {_line_right}. Use one spelling.",
    )
    installs = rows.with_columns(pl.col("device").str.to_lowercase())
    dates_overlap = (pl.col("start") < pl.col("end_right")).fill_null(True) & (
        pl.col("start_right") < pl.col("end")
    ).fill_null(True)
    refuse(
        installs.join(installs, on="device").filter(
            is_earlier_line, dates_overlap, pl.col("participant") != pl.col("participant_right")
        ),
        "this device belongs to someone else on line {_line_right}, at the same time. "
        "If it changed hands, give start and end dates that do not overlap.",
    )

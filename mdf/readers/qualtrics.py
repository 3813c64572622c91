"""The two rows that Qualtrics puts under a header: the questions in words, then their import ids."""

import re
from collections.abc import Sequence

_IMPORT_ID = re.compile(r""""?\{["']+ImportId["']+ *:""")


def is_import_ids(row: str) -> bool:
    """Whether a line, or its first cell, starts the row of import ids."""
    return bool(_IMPORT_ID.match(row))


def is_questions(header: Sequence[str], cells: Sequence[str]) -> bool:
    """Whether a row words the header's names, as in `Start Date` under `StartDate`."""
    pairs = zip(header, cells, strict=False)
    return sum(name != cell and name.lower() == cell.replace(" ", "").lower() for name, cell in pairs) > 1


def time_zones(import_ids: Sequence[str]) -> dict[int, str]:
    """By column, the zone in which the export gives its times. It is the exporter's, not the study's."""
    stated = (re.search(r'"timeZone" *: *"([^"]+)"', cell) for cell in import_ids)
    return {
        index: "UTC" if zone[1] == "Z" else zone[1].replace("\\", "")
        for index, zone in enumerate(stated)
        if zone
    }

"""Telling by its first bytes that a file is not a table, and what it is instead."""

import re

from mdf._utils.errors import MdfError

_SAVE = "Save the table as CSV (UTF-8)"
_CONVERT = "Convert its records to CSV or Parquet, or read them into a frame"
_UNPACK = "Unpack it first"
_TEXT = r"(?i)\s*"  # text may follow blank lines, in any letter case
# The start of the file as UTF-8 decodes it, with \ufffd for each byte that is not text; its name; the remedy.
_SIGNATURES = (
    (r"PK\x03\x04|\ufffd\ufffd\x11", "a workbook or a zip", f"{_SAVE}, or unpack it"),
    (r"BZh\d1AY|\ufffd7zXZ|\(\ufffd/\ufffd|7z\ufffd\ufffd'|Rar!\x1a", "an archive", _UNPACK),
    (r"(?s).{200,257}\0ustar", "a tar archive", _UNPACK),
    (r"%PDF-", "a PDF document", "Export the table from its source as CSV"),
    (r"\{\\rtf", "a rich-text document", _SAVE),
    (r"\ufffdPNG|GIF8[79]a|\ufffd{3,4}..(JFIF|Exif)", "an image", "Name a CSV or Parquet file"),
    (r"SQLite format 3\0", "an SQLite database", "Export one of its tables as CSV"),
    (r"\$FL[23]", "an SPSS file", _SAVE),
    (r"<stata_dta>", "a Stata file", _SAVE),
    (r"(?s)\0{12}.{20,200}SAS", "a SAS file", _SAVE),
    (r"RD[XA]\d\n|X\n\0\0\0", "an R data file", _SAVE),
    (r"MATLAB \d", "a MATLAB file", _SAVE),
    (r"ARROW1|FEA1", "an Arrow or Feather file", _CONVERT),
    (r"\ufffdHDF", "an HDF5 file", _CONVERT),
    (r"\ufffd[\x02-\x05]", "a Python pickle", _CONVERT),
    (rf"{_TEXT}<(!doctype html|(html|head|body|table|div|meta)[\s>])", "an HTML page", _SAVE),
    # A header such as <date>,<time> is no markup.
    (rf"{_TEXT}<(\?xml|!--|!doctype|[\w:.-]+(\s[^<>]*)?/?> *(\n|<|$|[^<,;\t|]*</))", "XML", _CONVERT),
    (rf"""{_TEXT}(\{{\s*(["'][^"'\n]*["']\s*:|}})|\[\s*([\[{{\]]|["\d][^\]]*,))""", "JSON", _CONVERT),
    (rf"{_TEXT}BEGIN:V(CALENDAR|CARD)", "a calendar or an address book", _CONVERT),
    (
        rf"{_TEXT}(--[-\n ]*(MySQL|MariaDB|PostgreSQL|phpMyAdmin)|/\*[M!]|PRAGMA \w+=|BEGIN TRANSACTION;"
        r"|(CREATE|DROP) TABLE |INSERT INTO )",
        "an SQL dump",
        "Load it into a database, and export a table as CSV",
    ),
    (r"version https://git-lfs", "a Git LFS pointer", "Fetch the file itself with `git lfs pull`"),
)


def refuse_other_files(name: str, start: str) -> None:
    """Raise MdfError if the text that a file starts with shows that it is not a table."""
    start = start[:1000]
    for signature, kind, remedy in _SIGNATURES:
        if re.match(signature, start):
            raise MdfError(f"{name} is {kind}, not a table of text. {remedy}.")
    # A crash can leave NULs in a log, but not in its first bytes.
    if "\0" in start[:8] or len(re.findall(r"[\x01-\x08\x0e-\x1a]", start)) > len(start) / 20:
        raise MdfError(f"{name} is not UTF-8 text. Save it as CSV (UTF-8).")

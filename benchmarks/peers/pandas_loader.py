"""What a careful researcher would write: one read_csv per participant and log, hashed ids, Parquet out.

It does less than mdf: no ledger, range checks, repair of broken names, derived tables or syncing to disk.
Usage: python pandas_loader.py UPLOADS OUT
"""

import csv
import hmac
import io
import sys
import zipfile
from collections import defaultdict
from pathlib import Path

import pandas as pd

# Log -> (parts of an item, counted from the right; which of them is the identifier).
SCANS = {
    "bt_scan.csv": (4, 1),
    "bt_conn.csv": (4, 1),
    "wifi_scans.csv": (7, 1),
    "wifi_p2p_scans.csv": (1, 0),
    "cells.csv": (3, 1),
    "apps_usage.csv": (3, None),
    "running_apps.csv": (1, None),
    "installed_apps.csv": (1, None),
}
FREE_TEXT = {"calendar_current_events.csv": 4, "calls.csv": 2, "multimedia.csv": 0}  # fields to keep


def hashed(values: pd.Series) -> pd.Series:
    return values.map(
        {v: hmac.digest(b"key", v.lower().encode(), "sha256").hex()[:16] for v in values.dropna().unique()}
    )


def load(name: str, content: bytes) -> pd.DataFrame:
    if name not in SCANS and name not in FREE_TEXT:
        options = {"sep": "\t", "header": None, "quoting": csv.QUOTE_NONE, "on_bad_lines": "skip"}
        return pd.read_csv(io.BytesIO(content), **options).drop_duplicates(0)
    lines = pd.Series(content.decode(errors="replace").split("\n")[:-1]).drop_duplicates()
    if name in FREE_TEXT:
        return lines.str.split("\t", expand=True).iloc[:, : FREE_TEXT[name] + 1].copy()
    parts, identifier = SCANS[name]
    halves = lines.str.partition("\t")
    items = halves[2].str.split("\t").set_axis(pd.to_numeric(halves[0], errors="coerce")).explode()
    frame = items.str.rsplit(",", n=parts - 1, expand=True) if parts > 1 else items.to_frame(0)
    if identifier is not None and identifier in frame:
        frame[identifier] = hashed(frame[identifier])
    for column in frame.columns[2:4]:
        frame[column] = pd.to_numeric(frame[column], errors="coerce")
    return (
        frame.iloc[:, 1 if parts > 3 else 0 :]
        .set_axis(range(1 + (parts > 3), frame.shape[1] + 1), axis=1)
        .reset_index(names=0)
    )


def main(uploads: Path, out: Path) -> None:
    installs = defaultdict(list)
    for path in sorted(uploads.glob("*.zip")):
        installs[path.name.split("_")[0]].append(path)
    out.mkdir()
    for install, paths in installs.items():
        logs = defaultdict(list)
        for path in paths:
            with zipfile.ZipFile(path) as archive:
                for name in archive.namelist():
                    logs[name].append(archive.read(name))
        for name, contents in logs.items():
            if name != "osn_accounts.csv" and any(contents):
                frame = load(name, b"".join(contents))
                frame[0] = pd.to_datetime(pd.to_numeric(frame[0], errors="coerce"), unit="ms", utc=True)
                frame.sort_values(0).rename(columns=str).to_parquet(out / f"{install}_{name}.parquet")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

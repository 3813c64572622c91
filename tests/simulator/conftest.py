import zipfile
from collections import defaultdict

import polars as pl
import pytest

from mdf.simulator import simulate


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """Six days, so the weekend and the clock change are in; four people, so every planted fault is."""
    return simulate(tmp_path_factory.mktemp("simulated"), participants=4, days=6)


@pytest.fixture(scope="session")
def raw_lines(simulated):
    """Every line as `zipfile` reads it, by participant and log file."""
    owner = dict(pl.read_csv(simulated.roster).select("device", "participant").iter_rows())
    lines = defaultdict(list)
    for path in sorted(simulated.uploads.iterdir()):
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                text = archive.read(name).decode()
                assert text.endswith("\n")
                lines[owner[path.name[:36]], name] += text[:-1].split("\n")
    return dict(lines)


@pytest.fixture(scope="session")
def true_table(simulated):
    """Reads a truth table, with its times in epoch milliseconds."""

    def read(name):
        table = pl.read_csv(simulated.truth / f"{name}.csv")
        times = pl.selectors.by_name("time", "start", "end", require_all=False)
        return table.with_columns(times.str.to_datetime(time_zone="UTC").dt.epoch("ms"))

    return read

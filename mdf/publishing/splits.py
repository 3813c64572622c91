"""The frozen benchmark splits of a release, for those who do not use mdf."""

import pkgutil
from contextlib import suppress

from mdf.errors import MdfError
from mdf.study.study import Study
from mdf.tasks import SPLITS


def write_splits(release: Study) -> None:
    """Write `splits/<task>.csv` for each task that the data allow: its default protocol, at seed 0."""
    for task, name in SPLITS.items():
        with suppress(MdfError):  # the release lacks this task's data
            protocol, rows = pkgutil.resolve_name(name)(release)
            (release.path / "splits").mkdir(exist_ok=True)
            rows.write_csv(release.path / "splits" / f"{task}_{protocol}.csv")

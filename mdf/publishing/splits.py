"""The frozen benchmark splits of a release, for those who do not use mdf."""

from contextlib import suppress

from mdf._utils.errors import MdfError
from mdf.study.study import Study
from mdf.tasks.registry import TASKS, task_named

SEED = 0


def write_splits(release: Study) -> None:
    """Write `splits/<task>_<protocol>.csv` for each task that the data allow, as `mdf bench` splits them."""
    for name in TASKS:
        if held_out := task_named(name).held_out:
            with suppress(MdfError):  # the release lacks this task's data
                protocol, rows = held_out(release, SEED)
                (release.path / "splits").mkdir(exist_ok=True)
                rows.write_csv(release.path / "splits" / f"{name}_{protocol}.csv")

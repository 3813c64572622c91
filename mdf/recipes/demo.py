"""`mdf demo`: every step of mdf, run on a made-up study."""

from collections.abc import Callable
from pathlib import Path

import mdf
from mdf._utils.arguments import checks_types
from mdf._utils.errors import MdfError
from mdf._utils.files import PathLike, delete, is_empty
from mdf.study.output import write_frame
from mdf.tasks.registry import TASKS

MARKER = ".mdf-demo"  # a file that shows that a folder may be overwritten
# To keep the demo short.
OPTIONS = {"context": {"most_minutes": 10_000}, "apps": {"slot_minutes": 30, "steps": 150}}
OUTPUTS = ("raw", "study")


@checks_types
def demo(folder: PathLike = "mdf-demo", *, say: Callable[[str], None] = print) -> Path:
    """Simulate a small study, and take it through every step from ingest to the report.

    Args:
        folder: A new or empty folder for the uploads, the study and the results. An earlier demo in it is
            replaced.
        say: Is called with the command for each step, and then with its result.

    Returns:
        The path of the report, a web page.

    Example:
        >>> report = mdf.demo("demo")
        == mdf simulate ...
        == mdf ingest ...
        == mdf places ...
        == mdf features ...
        links, protocol ...
        context, protocol ...
        pcars, protocol ... mrr ...
        apps, protocol ...
        == mdf report ...
        >>> "deepapp" in report.read_text("utf-8")
        True
        >>> len(mdf.open("demo/study").participants)
        8
    """
    folder = _prepare(Path(folder))
    study, report = folder / "study", folder / "report.html"

    say(f"== mdf simulate {folder / 'raw'}")
    raw = mdf.simulate(folder / "raw")
    say(f"{raw.participants} made-up people over {raw.days} days, in {raw.upload_count} uploads.")

    key = folder / "study.key"
    say(f"\n== mdf ingest {raw.uploads} --study {study} --roster {raw.roster} --timezone {raw.timezone}")
    say(str(mdf.ingest(raw.uploads, study, roster=raw.roster, timezone=raw.timezone, key=key)))
    for file in sorted(raw.osn.glob("[!.]*.csv")):
        say(f"\n== mdf import {file.stem} {file} --study {study}")
        say(str(mdf.import_table(file.stem, file, study, key=key)))

    say(f"\n== mdf places {study} --pois {raw.pois} --zones {raw.zones}")
    say(str(mdf.find_places(study, pois=raw.pois, zones=raw.zones)))

    say(f"\n== mdf features {study} --out {folder / 'features.csv'}")
    features = mdf.compute_features(study)
    write_frame(features, folder / "features.csv", mdf.open(study).clock())
    say(f"{features.height} participant-days, {features.width} columns.")

    scores = []
    for task in TASKS:
        options = "".join(f" --option {name}={value}" for name, value in OPTIONS.get(task, {}).items())
        say(f"\n== mdf bench {task} {study}{options}")
        scores.append(mdf.bench(task, study, options=OPTIONS.get(task)))
        say(str(scores[-1]))

    say(f"\n== mdf report {study} --out {report}")
    say(str(mdf.write_report(study, report, scores=scores)))
    say(f"\nThe data is simulated, so the scores only show that the steps run. Now open {report}.")
    return report


def _prepare(folder: Path) -> Path:
    if folder.exists() and not (folder / MARKER).exists() and not is_empty(folder):
        raise MdfError(f"{folder} is not empty, and holds no earlier demo. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()
    for name in OUTPUTS:
        delete(folder / name)
    return folder

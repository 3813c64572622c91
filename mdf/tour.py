"""`mdf demo`: the whole path, on a made-up study."""

import shutil
from collections.abc import Callable
from pathlib import Path

import mdf
from mdf.errors import MdfError
from mdf.files import PathLike

MARKER = ".mdf-demo"
OUTPUTS = ("raw", "study")


def demo(folder: PathLike = "mdf-demo", *, say: Callable[[str], None] = print) -> Path:
    """Simulate a study in `folder` and take it through each step, replacing an earlier demo there."""
    folder = _prepare(Path(folder))
    study = folder / "study"

    say(f"== mdf simulate {folder / 'raw'}")
    raw = mdf.simulate(folder / "raw")
    say(f"{raw.participants} made-up people over {raw.days} days, in {raw.upload_count} uploads.")

    say(f"\n== mdf ingest {raw.uploads} --study {study} --roster {raw.roster} --timezone {raw.timezone}")
    say(
        str(
            mdf.ingest(raw.uploads, study, roster=raw.roster, timezone=raw.timezone, key=folder / "study.key")
        )
    )

    say(f"\n== mdf bench pcars {study}")
    say(str(mdf.bench("pcars", study)))

    say("\nThe data is simulated, so these scores only show that the steps run.")
    return study


def _prepare(folder: Path) -> Path:
    if folder.exists() and not (folder / MARKER).exists() and any(folder.iterdir()):
        raise MdfError(f"{folder} is not empty, and holds no earlier demo. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()
    for name in OUTPUTS:
        shutil.rmtree(folder / name, ignore_errors=True)
    return folder

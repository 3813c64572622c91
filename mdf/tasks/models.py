"""`mdf train` and `mdf predict`: models in one file, a zip of JSON, text and arrays that runs no code."""

import json
import pkgutil
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mdf.errors import MdfError
from mdf.extras import loading_lightgbm, versions
from mdf.files import PathLike, replacing
from mdf.study.journal import NotWritableError
from mdf.study.output import check_destination, write_frame
from mdf.study.study import Study, StudyLike, open_study
from mdf.study.writer import writing
from mdf.tasks import TASKS, TRAINERS
from mdf.tasks.options import checked_seed, known, parse_options
from mdf.tasks.task import Predictions, Predictor, Trainer, Training

FORMAT_VERSION = 1
DESCRIPTION = "model.json"
MAX_BYTES = 4 * 2**30


@dataclass(frozen=True, eq=False)
class Model:
    """A trained model. `predictor` is the task's own object, which also serves single live moments."""

    task: str
    name: str
    predictor: Predictor
    facts: dict[str, Any]  # seed, options and library versions

    def save(self, path: PathLike) -> None:
        with tempfile.TemporaryDirectory() as scratch, replacing(path) as target:
            folder = Path(scratch)
            definition = self.predictor.save(folder)
            header = {"format_version": FORMAT_VERSION, "task": self.task, "model": self.name}
            description = header | self.facts | {"definition": definition}
            (folder / DESCRIPTION).write_text(json.dumps(description, indent=1), "utf-8")
            with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
                for file in sorted(folder.rglob("*")):
                    archive.write(file, file.relative_to(folder))


@loading_lightgbm()
def train(
    task: str,
    study: StudyLike,
    out: PathLike | None = None,
    *,
    model: str | None = None,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
) -> Model:
    """Fit one `model` (default: the task's best) on all of a study, and save it to the file `out`.

    A long training keeps checkpoints in `<out>.checkpoint`, and the same call resumes from them.
    """
    task = known("task", task, TASKS)
    trainer: Trainer = pkgutil.resolve_name(TRAINERS[task])
    name = known(f"{task} model", model or trainer.models[0], trainer.models)
    settings = parse_options(task, trainer.options, options or {})
    opened = open_study(study)
    if out is not None:
        _check_model_file(Path(out))
    checkpoints = None if out is None else Path(f"{out}.checkpoint")
    predictor = trainer.fit(Training(opened, name, checked_seed(seed), settings, checkpoints))
    trained = Model(
        task, name, predictor, {"seed": int(seed), "options": asdict(settings), "versions": versions()}
    )
    if out is not None and checkpoints:
        trained.save(out)
        shutil.rmtree(checkpoints, ignore_errors=True)
        _register(opened, Path(out))
    return trained


@loading_lightgbm()
def load_model(path: PathLike) -> Model:
    """Open a file that `train` wrote."""
    if not Path(path).is_file():
        raise MdfError(f"{path} does not exist, or is a folder. Name a file that `mdf train` wrote.")
    try:
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as scratch:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise MdfError(f"{path} unpacks to over 4 GiB, which no mdf model does.")
            stored = json.loads(archive.read(DESCRIPTION))
            if stored["format_version"] > FORMAT_VERSION:
                raise MdfError(
                    f"{path} has model format {stored['format_version']}, from a newer mdf. Upgrade mdf."
                )
            archive.extractall(scratch)
            trainer: Trainer = pkgutil.resolve_name(TRAINERS[stored["task"]])
            predictor = trainer.load(Path(scratch), stored["model"], stored["definition"])
            facts = {name: stored[name] for name in ("seed", "options", "versions")}
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        FileNotFoundError,
        KeyError,
        TypeError,
        ValueError,
    ) as error:
        raise MdfError(f"{path} is not an mdf model, or is damaged. Make one with `mdf train`.") from error
    return Model(stored["task"], stored["model"], predictor, facts)


@loading_lightgbm()
def predict(
    model: Model | PathLike,
    study: StudyLike,
    out: PathLike | None = None,
    *,
    options: Mapping[str, Any] | None = None,
) -> Predictions:
    """Apply a model to a study, which need not be the one that it learnt from. `out` is .csv or .parquet."""
    if out is not None:
        check_destination(out)
    loaded = model if isinstance(model, Model) else load_model(model)
    trainer: Trainer = pkgutil.resolve_name(TRAINERS[loaded.task])
    opened = open_study(study)
    predictions = loaded.predictor.predict(
        opened, parse_options(loaded.task, trainer.predict_options, options or {})
    )
    if out is not None:
        write_frame(predictions.rows, out, opened.clock())
    return predictions


def _check_model_file(path: Path) -> None:
    """A model's name may end in anything, so a slip could otherwise replace a study's key or an upload."""
    check_destination(path, (path.suffix.lower(),))
    if path.is_dir():
        raise MdfError(f"{path} is a folder. Name a file for the model.")
    if path.is_file() and path.stat().st_size:
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            if DESCRIPTION in archive.namelist():
                return
        raise MdfError(f"{path} exists, and is not an mdf model. Name another file, or delete that one.")


def _register(study: Study, path: Path) -> None:
    """Note the model in its study, so that a withdrawal can name it."""
    with suppress(NotWritableError, PermissionError), writing(study) as writer:
        writer.manifest.models[str(path.resolve())] = study.participants

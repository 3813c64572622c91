"""What a recipe's steps can do. Each is one public function, whose parameters are the step's keys."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mdf
from mdf._utils.errors import MdfError
from mdf._utils.names import counted
from mdf.features.compute import feature_batches
from mdf.features.pieces import write_pieces


@dataclass(frozen=True)
class Job:
    """One step's run. Its files are named `stem` plus a suffix; `earlier` has what previous steps wrote."""

    study: Path
    stem: Path
    settings: dict[str, Any]
    earlier: dict[str, list[Path]]

    def file(self, suffix: str) -> Path:
        return self.stem.with_name(self.stem.name + suffix)


Outcome = tuple[object, list[Path]]  # what to print, and the files written


@dataclass(frozen=True)
class Action:
    function: str
    perform: Callable[[Job], Outcome]
    files: tuple[str, ...] = ()  # the keys that name input files
    changes_study: bool = False
    supplied: tuple[str, ...] = ()  # parameters that the run fills in, beside `study` and `out`

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        declared = inspect.signature(getattr(mdf, self.function)).parameters
        return {
            name: p
            for name, p in declared.items()
            if name not in ("study", "out", "scheduler", *self.supplied)
        }


def _features(job: Job) -> Outcome:
    out = job.file(".csv")
    rows, _ = write_pieces(feature_batches(job.study, **job.settings), out, mdf.open(job.study).clock())
    return f"{counted(rows, 'row')}.", [out]


def _graph(job: Job) -> Outcome:
    out = job.file(".graphml")
    return mdf.graph(job.study, out=out, **job.settings), [out]


def _bench(job: Job) -> Outcome:
    files = [job.file(suffix) for suffix in (".json", ".md", ".tex", ".png")]
    return mdf.bench(study=job.study, out=files, **job.settings), files


def _train(job: Job) -> Outcome:
    out, notes = job.file(".mdf"), list[str]()
    model = mdf.train(study=job.study, out=out, say=notes.append, **job.settings)
    return "\n".join([f"Trained {model.name}.", *notes]), [out]


def _report(job: Job) -> Outcome:
    out, scores = job.file(".html"), [path for path in job.earlier.get("bench", []) if path.suffix == ".json"]
    return mdf.write_report(job.study, out, scores=scores, **job.settings), [out]


def _audit(job: Job) -> Outcome:
    release, out = job.earlier.get("release", [None])[-1], job.file(".json")
    result = mdf.audit(release or job.study, study=release and job.study, **job.settings)
    out.write_text(json.dumps(result.to_dict(), indent=1), "utf-8", newline="\n")
    if not result.passed:
        raise MdfError(str(result))
    return result, [out]


def _on_study(function: str, *files: str) -> Action:
    def perform(job: Job) -> Outcome:
        return getattr(mdf, function)(study=job.study, **job.settings), []

    return Action(function, perform, files, changes_study=True)


ACTIONS = {
    "ingest": _on_study("ingest", "sources", "roster", "config", "key"),
    "import": _on_study("import_table", "source", "key"),
    "places": _on_study("find_places", "pois", "zones", "homes", "poi_tags"),
    "features": Action("compute_features", _features, supplied=("custom", "timezone")),
    "graph": Action("graph", _graph, supplied=("timezone",)),
    "bench": Action("bench", _bench, supplied=("predictions",)),
    "train": Action("train", _train, supplied=("say",)),
    "report": Action("write_report", _report, supplied=("scores",)),
    "release": Action(
        "release",
        lambda job: (mdf.release(job.study, job.stem, **job.settings), [job.stem]),
        ("policy", "mapping"),
        changes_study=True,  # it finds places if there are none
    ),
    "audit": Action("audit", _audit, supplied=("folder",)),
}

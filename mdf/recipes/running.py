"""Running a recipe, and keeping its record."""

import hashlib
import json
import platform
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mdf._utils import cluster
from mdf._utils.errors import MdfError
from mdf._utils.extras import versions
from mdf._utils.files import PathLike, checksum, delete, is_clutter, is_within, replacing
from mdf.recipes.actions import Job
from mdf.recipes.recipe import Recipe, Step, read_recipe
from mdf.study.manifest import MANIFEST, Manifest

RECORD = "record.json"


@dataclass(frozen=True)
class Run:
    """Each step's status (`ran`, `unchanged` or `skipped`), and the folder of results."""

    out: Path
    statuses: dict[str, str]


def run(
    recipe: PathLike,
    *,
    study: PathLike | None = None,
    out: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    force: bool = False,
    scheduler: str | None = None,
    say: Callable[[str], None] = lambda text: None,
) -> Run:
    """Run a TOML recipe, or a built-in one by name. `settings` maps "step.key" to a value to use instead.

    A step runs again only if its settings, its files, the study, the library versions or its results have
    changed, or with `force`. `say` is told what happens.
    """
    plan = read_recipe(recipe, study, out, settings or {})
    if is_within(plan.out, plan.study):
        raise MdfError(f"The results folder {plan.out} lies in the study. Name another with --out.")
    plan.out.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(plan.out / ".lock", timeout=0), cluster.connected(scheduler):
            return _run_steps(plan, force, say)
    except Timeout:
        raise MdfError(f"Another run is writing to {plan.out}. Try again when it is done.") from None


def _run_steps(plan: Recipe, force: bool, say: Callable[[str], None]) -> Run:
    steps = _recorded_steps(plan.out / RECORD)
    steps = {step.name: steps[step.name] for step in plan.steps if step.name in steps}
    libraries = versions() | {"python": platform.python_version()}
    earlier: dict[str, list[Path]] = {}
    statuses = {}
    for step in plan.steps:
        basis = _plain(
            {"do": step.do, "settings": step.settings, "versions": libraries, **_inputs(plan, step, earlier)}
        )
        before = steps.pop(step.name, {})
        if not force and _still_holds(plan, step, before, basis):
            steps[step.name], statuses[step.name] = before, "unchanged"
            say(f"== {step.name}: unchanged")
        else:
            say(f"== {step.name}")
            _save(plan, steps)  # so that a failure leaves no record that the step is done
            steps[step.name] = _perform(plan, step, basis, earlier, say)
            statuses[step.name] = "skipped" if "skipped" in steps[step.name] else "ran"
            if statuses[step.name] == "skipped":
                _remove_outdated(plan, before.get("outputs", {}))
            _save(plan, steps)
        if outputs := [plan.out / name for name in steps[step.name]["outputs"]]:
            earlier.setdefault(step.do, []).extend(outputs)
    return Run(plan.out, statuses)


def _perform(
    plan: Recipe,
    step: Step,
    basis: dict[str, Any],
    earlier: dict[str, list[Path]],
    say: Callable[[str], None],
) -> dict[str, Any]:
    entry = basis | {"started": datetime.now(UTC).isoformat(timespec="seconds")}
    started = time.perf_counter()
    try:
        result, files = step.action.perform(Job(plan.study, plan.out / step.name, step.settings, earlier))
    except MdfError as error:
        if not step.optional:
            raise MdfError(f"The step {step.name!r} failed. {error}") from error
        result, files, entry["skipped"] = f"Skipped: {error}", [], str(error)
    say(str(result))
    if step.action.changes_study:
        entry["study"] = _plain(_study_state(plan.study, step))
    return entry | {
        "seconds": round(time.perf_counter() - started, 2),
        "outputs": {f.name: _digest(f) for f in files},
    }


def _remove_outdated(plan: Recipe, outputs: dict[str, str]) -> None:
    """Left in place, an earlier run's files would pass for this one's. Those that the user changed stay."""
    for file in plan.out.iterdir():
        if file.name in outputs and file.is_file() and checksum(file) == outputs[file.name]:
            delete(file)


def _still_holds(plan: Recipe, step: Step, before: dict[str, Any], basis: dict[str, Any]) -> bool:
    if "skipped" in before or any(before.get(key) != value for key, value in basis.items()):
        return False
    return all(_digest(plan.out / name) == digest for name, digest in before["outputs"].items())


def _inputs(plan: Recipe, step: Step, earlier: dict[str, list[Path]]) -> dict[str, Any]:
    named = [step.settings.get(key) for key in step.action.files if key not in ("key", "mapping")]
    files = [
        path
        for value in named
        for path in (value if isinstance(value, list) else [value])
        if isinstance(path, Path)
    ]
    files += earlier.get({"report": "bench", "audit": "release"}.get(step.do, ""), [])
    return {"files": {str(path): _digest(path) for path in files}, "study": _study_state(plan.study, step)}


def _study_state(folder: Path, step: Step) -> dict[str, Any]:
    """What of the study a step depends on. Derived tables follow from their sources and settings."""
    if not (folder / MANIFEST).exists():
        return {}
    manifest = Manifest.read(folder)
    state: dict[str, Any] = {"path": folder, "key": manifest.key_fingerprint}
    if step.do in ("ingest", "import"):
        # Other steps add to the study, so these only ask whether it is still the one that they loaded.
        return state | {"created": manifest.identity}
    state |= {"places": manifest.derived.get("places", {}).get("settings")}
    tables = ("pois", "zones", "known_homes") if step.do == "places" else manifest.parts.keys() - {"uploads"}
    fingerprints = {table: manifest.fingerprint(table, derived=False) for table in sorted(tables)}
    return state | {
        "timezone": manifest.timezone,
        "tables": {t: mark for t, mark in fingerprints.items() if mark},
    }


def _digest(path: Path) -> str | None:
    """A file's SHA-256. A folder's is of its files' names, sizes and times, since it may hold terabytes."""
    if path.is_file():
        return checksum(path)
    if not path.is_dir():
        return None
    files = (
        (file, file.stat())
        for file in sorted(path.rglob("[!.]*"))
        if file.is_file() and not is_clutter(file.name)
    )
    return hashlib.sha256(ascii([(str(f), s.st_size, s.st_mtime_ns) for f, s in files]).encode()).hexdigest()


def _plain(value: Any) -> Any:
    return json.loads(json.dumps(value, default=str))


def _recorded_steps(path: Path) -> dict[str, Any]:
    try:
        steps = dict(json.loads(path.read_bytes())["steps"]) if path.exists() else {}
        return {name: _plain(entry | {"outputs": {**entry["outputs"]}}) for name, entry in steps.items()}
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise MdfError(
            f"{path} is not the record of a run. Delete it, or name another folder with --out."
        ) from error


def _save(plan: Recipe, steps: dict[str, Any]) -> None:
    with replacing(plan.out / RECORD) as scratch:
        scratch.write_text(
            json.dumps({"recipe": str(plan.source), "steps": steps}, indent=1), "utf-8", newline="\n"
        )

"""`mdf audit`: what a study or release still gives away, and what releasing it cost."""

import textwrap
from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import Any

from isal import isal_zlib

from mdf._utils.errors import MdfError
from mdf._utils.files import is_clutter
from mdf._utils.names import counted
from mdf._utils.progress import track
from mdf.publishing.documents import CHECKSUMS, checksums
from mdf.publishing.own_columns import telling_columns
from mdf.publishing.policy import read_policy
from mdf.publishing.risks import remaining_risks
from mdf.publishing.scanning import UNREADABLE, Finding, findings, scan
from mdf.publishing.shapes import printable
from mdf.publishing.uniqueness import KNOWN, uniqueness
from mdf.study.commands import reads_study
from mdf.study.storage.manifest import part_path
from mdf.study.study import Study, StudyLike, open_study
from mdf.tasks.bench import bench

MODEL = "lightgbm"  # the one model that every task has
FILES_SHOWN = 20
METRICS = {"links": "average_precision", "context": "balanced_accuracy", "pcars": "mrr", "apps": "f1"}


@dataclass(frozen=True, repr=False)
class Audit:
    """`passed` says only that no direct identifier was found. Printing gives the whole report."""

    findings: list[Finding]
    changed_files: int  # of a release, against its checksums
    uniqueness: dict[str, dict[str, float]]
    scores: list[dict[str, Any]]  # task, model, metric, before, after, note
    risks: list[str]
    changed: list[str]  # the names of those files, and of a study's files that are not as mdf wrote them

    @property
    def passed(self) -> bool:
        return all(finding.allowed for finding in self.findings)

    def to_dict(self) -> dict[str, Any]:
        return {"passed": self.passed} | asdict(self)

    def __repr__(self) -> str:
        kinds = {finding.kind for finding in self.findings if not finding.allowed}
        failure = (
            "some files could not be checked" if kinds == {UNREADABLE} else "direct identifiers were found"
        )
        lines = [f"FAILED: {failure}." if kinds else "No direct identifier was found."]
        for finding in self.findings:
            allowed = ", as the policy allows" if finding.allowed else ""
            lines.append(f"  {ascii(finding.where)[1:-1]}: {finding.kind} ({finding.count:,}){allowed}")
        if self.changed:
            lines.append(
                f"Added, changed or removed since mdf wrote them: {counted(len(self.changed), 'file')}."
            )
            lines += [f"  {ascii(name)[1:-1]}" for name in self.changed[:FILES_SHOWN]]
        if self.uniqueness:
            lines += ["", "Participants who are singled out by knowing:"]
        for kind, shares in self.uniqueness.items():
            if kind == "graph":
                known = f"their number of ties: {shares['degree']:.0%}, "
                known += f"that of each person tied to them: {shares['neighbour_degrees']:.0%}"
            else:
                known = ", ".join(f"{n}: {shares[str(n)]:.0%}" for n in KNOWN)
            lines.append(f"  {kind.replace('_', '-')} (of {shares['participants']:,} people): {known}")
        if self.scores:
            lines += ["", f"Scores of {MODEL}, before and after release:", *map(_score_line, self.scores)]
        risks = (textwrap.fill(risk, 100, initial_indent="- ", subsequent_indent="  ") for risk in self.risks)
        return "\n".join([*lines, "", "Remaining risks:", *risks])


@reads_study("folder")
def audit(folder: StudyLike, *, study: StudyLike | None = None, seed: int = 0) -> Audit:
    """Scan a release or working study for direct identifiers, and measure how unique its participants are.

    Given the working `study` of a release, it also benchmarks each task on both. `seed` fixes the draws.

    `mdf.audit("public").passed` is false if an identifier, a true date or rare free text was found.
    """
    audited = open_study(folder)
    working = None if study is None else open_study(study)
    if working and (working.manifest.release or not audited.manifest.release):
        raise MdfError("To compare scores, audit the release, and name its working study with --study.")
    is_shifted = audited.release_record.get("policy", {}).get("shift_times", False)
    parts = _parts(audited)
    sound = {name for name, is_sound in parts.items() if is_sound}
    found = scan(audited.path, sound, dates=is_shifted, hidden=bool(audited.manifest.release))
    found += findings(Counter((name, UNREADABLE) for name in parts if not (audited.path / name).is_file()))
    if audited.manifest.release:
        known = {finding.where for finding in found}
        found += [new for new in findings(telling_columns(audited, sound)) if new.where not in known]
    found = [replace(finding, allowed=_is_allowed(audited, finding)) for finding in found]
    changed = _changed_files(audited)
    is_sound = all(parts.values())  # an altered study may not read, and its findings must still be told
    scores = (
        [_compare(task, working, audited, seed) for task in track(METRICS, "Scoring")]
        if working and is_sound
        else []
    )
    shares = uniqueness(audited, seed) if is_sound else {}
    names = printable(sorted(changed | (parts.keys() - sound)))
    return Audit(found, len(changed), shares, scores, remaining_risks(audited), names)


def _parts(study: Study) -> dict[str, bool]:
    """The files that the manifest lists, and whether each is as it was written."""
    listed = {
        part_path(table, owner, name): part.checksum
        for table, owners in study.manifest.parts.items()
        for owner, parts in owners.items()
        for name, part in parts.items()
    }
    return {
        name: (study.path / name).is_file() and isal_zlib.crc32((study.path / name).read_bytes()) == checksum
        for name, checksum in listed.items()
    }


def _is_allowed(audited: Study, finding: Finding) -> bool:
    name, _, column = finding.where.partition(".")
    if finding.kind != "coordinates" or column not in audited.release_record.get("columns", {}).get(name, ()):
        return False
    table = audited.schema(name)
    return read_policy(audited.release_record["policy"]).as_given(table, table[column])


def _changed_files(audited: Study) -> set[str]:
    if not audited.manifest.release:
        return set()
    listing = audited.path / CHECKSUMS
    lines = listing.read_text("utf-8-sig", "replace").splitlines() if listing.exists() else []
    listed = {(line[66:], line[:64]) for line in lines if not is_clutter(line[66:].rpartition("/")[2])}
    return {file for file, _ in listed ^ set(checksums(audited.path).items())}


def _compare(task: str, working: Study, released: Study, seed: int) -> dict[str, Any]:
    row: dict[str, Any] = {
        "task": task,
        "model": MODEL,
        "metric": METRICS[task],
        "before": None,
        "after": None,
        "note": None,
    }
    try:
        for moment, study in (("before", working), ("after", released)):
            metrics = bench(task, study, models=[MODEL], seed=seed).to_dict()["results"][0]["metrics"]
            row["metric"] = row["metric"] if row["metric"] in metrics else "auroc"
            row[moment] = metrics[row["metric"]]
    except MdfError as error:
        row["note"] = str(error)
    return row


def _score_line(row: dict[str, Any]) -> str:
    if row["before"] is None or row["after"] is None:
        return f"  {row['task']}: not scored. {row['note'] or ''}"
    before, after = row["before"], row["after"]
    return f"  {row['task']}: {row['metric']} {before:.3f} -> {after:.3f} ({after - before:+.3f})"

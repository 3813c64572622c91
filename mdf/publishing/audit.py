"""`mdf audit`: what a study or release still gives away, and what releasing it cost."""

import textwrap
from dataclasses import asdict, dataclass, replace
from typing import Any

from mdf.errors import MdfError
from mdf.names import counted
from mdf.progress import track
from mdf.publishing.documents import CHECKSUMS, checksums
from mdf.publishing.policy import read_policy
from mdf.publishing.risks import remaining_risks
from mdf.publishing.scanning import Finding, scan
from mdf.publishing.uniqueness import KNOWN, uniqueness
from mdf.study.study import Study, StudyLike, open_study
from mdf.tasks.bench import bench

MODEL = "lightgbm"  # the one model that every task has
METRICS = {"links": "average_precision", "context": "balanced_accuracy", "pcars": "mrr", "apps": "f1"}


@dataclass(frozen=True, repr=False)
class Audit:
    """`passed` says only that no direct identifier was found. Printing gives the whole report."""

    findings: list[Finding]
    changed_files: int  # of a release, against its checksums
    uniqueness: dict[str, dict[str, float]]
    scores: list[dict[str, Any]]  # task, model, metric, before, after, note
    risks: list[str]

    @property
    def passed(self) -> bool:
        return all(finding.allowed for finding in self.findings)

    def to_dict(self) -> dict[str, Any]:
        return {"passed": self.passed} | asdict(self)

    def __repr__(self) -> str:
        verdict = (
            "No direct identifier was found." if self.passed else "FAILED: direct identifiers were found."
        )
        lines = [verdict]
        for finding in self.findings:
            allowed = ", as the policy allows" if finding.allowed else ""
            lines.append(f"  {ascii(finding.where)[1:-1]}: {finding.kind} ({finding.count:,}){allowed}")
        if self.changed_files:
            lines.append(
                f"Added, changed or removed since the release: {counted(self.changed_files, 'file')}."
            )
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


def audit(folder: StudyLike, *, study: StudyLike | None = None, seed: int = 0) -> Audit:
    """Scan a release or working study for direct identifiers, and measure how unique its participants are.

    Given the working `study` of a release, it also benchmarks each task on both.
    """
    audited = open_study(folder)
    working = None if study is None else open_study(study)
    if working and (working.manifest.release or not audited.manifest.release):
        raise MdfError("To compare scores, audit the release, and name its working study with --study.")
    is_shifted = audited.manifest.release.get("policy", {}).get("shift_times", False)
    found = scan(audited.path, dates=is_shifted)
    findings = [replace(finding, allowed=_is_allowed(audited, finding)) for finding in found]
    changed = _changed_files(audited)
    # An altered release may not read as a study, and its findings must still be told.
    is_sound = not changed or all(finding.allowed for finding in findings)
    scores = (
        [_compare(task, working, audited, seed) for task in track(METRICS, "Scoring")]
        if working and is_sound
        else []
    )
    return Audit(
        findings, changed, uniqueness(audited, seed) if is_sound else {}, scores, remaining_risks(audited)
    )


def _is_allowed(audited: Study, finding: Finding) -> bool:
    name, _, column = finding.where.partition(".")
    if finding.kind != "coordinates" or column not in audited.manifest.release.get("columns", {}).get(
        name, ()
    ):
        return False
    table = audited.schema(name)
    return read_policy(audited.manifest.release["policy"]).as_given(table, table[column])


def _changed_files(audited: Study) -> int:
    if not audited.manifest.release:
        return 0
    listing = audited.path / CHECKSUMS
    lines = listing.read_text("utf-8", "replace").splitlines() if listing.exists() else []
    listed = {(line[66:], line[:64]) for line in lines}
    return len({file for file, _ in listed ^ set(checksums(audited.path).items())})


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

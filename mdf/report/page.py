"""`mdf report`: one self-contained page on a study's health and contents."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from matplotlib.figure import Figure

import mdf
from mdf._utils.drawing import as_svg
from mdf._utils.errors import MdfError
from mdf._utils.files import PathLike, replacing
from mdf.features.coverage import logging_styles
from mdf.report import plots
from mdf.report.contents import NothingToShow, losses
from mdf.report.facts import Facts
from mdf.report.health import SILENT_AFTER, Health
from mdf.report.scores import Scores, score_table
from mdf.report.verdict import Verdict, judge, percent
from mdf.study.commands import reads_study
from mdf.study.info import BOOKKEEPING, info
from mdf.study.study import StudyLike
from mdf.study.styles import told

THRESHOLDS = (0.25, 0.5, 0.75, 0.9)


@dataclass(frozen=True)
class Report:
    """The page that was written. Printing it gives the verdict."""

    path: Path
    verdict: Verdict

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return f"{self.verdict}\nWrote {self.path}."


@dataclass(frozen=True)
class Drawn:
    """A plot, or why there is none."""

    svg: Markup | None = None
    missing: str = ""


@reads_study()
def write_report(
    study: StudyLike, out: PathLike, *, threshold: float = 0.5, scores: "Scores | Iterable[Scores]" = ()
) -> Report:
    """Write a study's report to an HTML file that loads nothing else and shows no coordinates.

    `threshold` is the coverage, from 0 to 1, that makes a day valid and keeps a participant. `scores` are
    results of `mdf.bench`, or files of what `mdf bench --json` printed.
    """
    path, facts = Path(out), Facts(study)
    if path.suffix.lower() not in (".html", ".htm"):
        raise MdfError(f"The report is a web page, so {path} needs a name that ends in .html.")
    if not isinstance(threshold, int | float) or not 0 <= threshold <= 1:
        raise MdfError(f"The threshold is a share from 0 to 1, such as 0.5 for 50%, not {threshold!r}.")
    is_one = isinstance(scores, str | os.PathLike | Mapping) or not isinstance(scores, Iterable)
    given: Any = [scores] if is_one else scores
    tables = [score_table(result) for result in given]

    with replacing(path) as scratch:
        verdict = judge(facts, threshold)
        page = (
            _environment()
            .get_template("page.html")
            .render(
                _overview(facts),
                verdict=verdict,
                health=facts.health and _health(facts.health, threshold),
                threshold=threshold,
                scores=tables,
                draw=lambda name: _drawn(getattr(plots, f"plot_{name}"), facts),
            )
        )
        scratch.write_text(page, "utf-8", "replace")
    return Report(path, verdict)


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("mdf.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": "{:,}".format,
        "percent": percent,
        "day": lambda day: f"{day.day} {day:%b %Y}" if day else "",
        "commands": lambda text: Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text)))),
    }
    return environment


def _drawn(plot: Callable[[Facts], Figure], facts: Facts) -> Drawn:
    try:
        return Drawn(Markup(as_svg(plot(facts))))
    except NothingToShow as reason:
        return Drawn(missing=str(reason))


def _overview(facts: Facts) -> dict[str, Any]:
    study = facts.study
    described, styles = info(study), logging_styles(study)
    tables = {name: table for name, table in described["tables"].items() if name not in BOOKKEEPING}
    return {
        "name": study.path.name,
        "version": mdf.__version__,
        "participants": len(study.participants),
        "timezone": described["timezone"],
        "has_labels": facts.has_labels,
        "tables": [
            table
            | {
                "name": n,
                "holds": study.schema(n).description,
                "logged": told(styles.filter(sensor=n)["style"]),
            }
            for n, table in tables.items()
        ],
        "rows": sum(table["rows"] for table in tables.values()),
        "lines": described["lines"],
        "nulled": study.table("ledger").select(pl.sum("nulled")).collect().item(),
        "losses": losses(study).to_dicts(),
    }


def _health(health: Health, threshold: float) -> dict[str, Any]:
    def kept(bar: float) -> dict[str, Any]:
        people = health.exclusions(bar).filter(~pl.col("excluded"))
        return {"threshold": bar, "people": people.height, "days": people["valid_days"].sum()}

    people = health.exclusions(threshold).sort(
        "excluded", "coverage", "participant", descending=[True, False, False]
    )
    return {
        "first": people["first"].min(),
        "last": people["last"].max(),
        "days": people["days"].sum(),
        "median": people["coverage"].median(),
        "sensors": health.sensors,
        "by_presence": health.by_presence,
        "people": people.to_dicts(),
        "kept": [kept(bar) for bar in sorted({*THRESHOLDS, threshold})],
        "silent_after": SILENT_AFTER.days,
        "silent_phones": health.silent_phones().to_dicts(),
        "silent_sensors": health.silent_sensors().to_dicts(),
    }

"""The policies side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from .costs import Cost
from .memory import Memory

if TYPE_CHECKING:
    from .sensing import Sensed

ROWS = {
    "warm_share": ("Launches found in memory", ".1%"),
    "warm_share_of_switches": ("  of switches of app", ".1%"),
    "preloaded_share": ("Launches preloaded", ".1%"),
    "seconds_saved": ("Launch time saved, s", ",.1f"),
    "saved_share": ("  of all launch time", ".1%"),
    "preloads": ("Preloads", ","),
    "wasted_preloads": ("  wasted", ","),
    "mean_mb": ("Mean memory, MB", ",.0f"),
    "peak_mb": ("Peak memory, MB", ",.0f"),
}
CAVEAT = "A simulation under assumed costs. Its figures are too good if the model was trained on these days."


def summary(sensed: "Sensed", source: str, memories: Sequence[Memory]) -> dict[str, Any]:
    first, days = memories[0], sensed.days
    listed = {app: asdict(first.costs.of(app)) for app in sorted(sensed.apps) if app in first.costs.by_app}
    notes = [CAVEAT, *sensed.notes]
    if first.costs.by_app and len(listed) < len(sensed.apps):
        notes.append(f"The costs list {len(listed):,} of the {len(sensed.apps):,} apps used.")
    if first.costs.unread:
        notes.append(f"Columns of the costs that were not used: {', '.join(first.costs.unread)}.")
    return {
        "participant": sensed.log.participant,
        "source": source,
        "first_day": days[0].isoformat(),
        "last_day": days[-1].isoformat(),
        "days": len(days),
        "launches": first.tally.launches,
        "budget_mb": first.budget_mb,
        "costs": {"default": asdict(first.costs.default), "apps": listed},
        "results": [{"policy": memory.policy, "metrics": memory.tally.metrics()} for memory in memories],
        "notes": notes,
    }


def as_text(report: Mapping[str, Any]) -> str:
    results, costs = report["results"], report["costs"]
    which = f"Beside {len(costs['apps']):,} with their own costs, each" if costs["apps"] else "Each"
    lines = [
        "{participant}: {launches:,} launches on {days:,} days, {first_day} to {last_day}.".format(**report),
        f"Budget: {report['budget_mb']:g} MB. {which} app takes {Cost(**costs['default'])}.",
        "",
        " " * 24 + "".join(f"{result['policy']:>14}" for result in results),
    ]
    for name, (title, style) in ROWS.items():
        values = (result["metrics"][name] for result in results)
        cells = ("-" if value is None else format(value, style) for value in values)
        lines.append(f"{title:24}" + "".join(f"{cell:>14}" for cell in cells))
    return "\n".join([*lines, "", *report["notes"]])

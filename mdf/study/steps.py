"""The steps that make derived tables, and whether their results are current."""

import hashlib
import json
from dataclasses import dataclass

from mdf.study.manifest import Manifest

STEP_ROWS = 100_000  # at once, in the steps that end an ingest: more would set its peak memory
# The tables that tell whether a phone was logging. Calls and messages are also copied from its history.
SIGNS_OF_LIFE = (
    *("activity", "audio", "battery", "location", "bluetooth_scans", "wifi_scans", "wifi_p2p_scans", "cells"),
    *("running_apps", "calendar", "environment", "motion", "position"),
    *("display", "app_events", "bluetooth_connections"),
)


@dataclass(frozen=True)
class Step:
    """`build` names a function of (writer, settings), imported only when the step has to run."""

    build: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    automatic: bool = True  # otherwise the user runs it once, and mdf keeps it current from then on
    on_demand: bool = False  # not run by ingest, but by the first read of its output
    version: int = 1  # raised when the step gives other results, so that stored studies run it again


STEPS = {
    "app_events": Step("mdf.study.app_events:build", ("running_apps",), ("app_events",)),
    "contacts": Step(
        "mdf.study.identities:build_contacts",
        ("bluetooth_scans", "wifi_p2p_scans", "hardware", "roster"),
        ("contacts",),
    ),
    "callers": Step(
        "mdf.study.identities:build_callers", ("calls", "sms", "hardware", "roster"), ("calls", "sms")
    ),
    "timezones": Step(
        "mdf.places.timezones:build",
        ("location", "timezones"),
        ("timezones",),
        automatic=False,
        on_demand=True,
        version=2,
    ),
    "places": Step(
        "mdf.places.build:build",
        (
            *("location", "timezones", "wifi_scans", "bluetooth_scans", "activity"),
            *("pois", "zones", "known_homes", "labels", *SIGNS_OF_LIFE),
        ),
        ("stays", "places", "homes", "labels"),
        automatic=False,
        version=2,
    ),
}


def input_state(manifest: Manifest, name: str) -> dict[str, str]:
    """Fingerprints of what a step reads, leaving out rows that it derived itself."""
    step = STEPS[name]
    if name == "timezones" and (manifest.timezone or not manifest.rows("location")):
        return {}  # there is nothing to infer
    state = {t: manifest.fingerprint(t, False if t in step.outputs else None) for t in step.inputs}
    if "timezones" in state:
        state["timezone"] = manifest.timezone or ""
    state = {table: fingerprint for table, fingerprint in state.items() if fingerprint}
    if state and step.version > 1:
        state["version"] = str(step.version)
    if name == "places" and manifest.stated_styles:
        state["styles"] = manifest.stated_styles
    if name == "callers" and manifest.numbers:
        state["numbers"] = hashlib.sha256(json.dumps(manifest.numbers, sort_keys=True).encode()).hexdigest()[
            :16
        ]
    return state


def steps_behind(manifest: Manifest, table: str) -> list[str]:
    """The active steps on which `table` rests, earliest first."""
    needed, behind = {table}, []
    for name, step in reversed(STEPS.items()):  # STEPS lists each step after those that feed it
        if needed & set(step.outputs) and (step.automatic or step.on_demand or name in manifest.derived):
            behind.append(name)
            needed |= set(step.inputs)
    return behind[::-1]


def is_stale(manifest: Manifest, name: str) -> bool:
    return input_state(manifest, name) != manifest.derived.get(name, {}).get("inputs", {})


def have_same_inputs(earlier: Manifest, later: Manifest) -> bool:
    """Whether two commits differ at most in derived tables that were brought up to date in between."""
    tables = earlier.parts.keys() | later.parts.keys()
    settings = {name: later.derived.get(name, {}).get("settings") for name in earlier.derived}
    return (
        earlier.timezone == later.timezone
        and all(earlier.fingerprint(table, False) == later.fingerprint(table, False) for table in tables)
        and all(run.get("settings") == settings[name] for name, run in earlier.derived.items())
    )

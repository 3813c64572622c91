"""The steps that make derived tables, and whether their results are current."""

from dataclasses import dataclass

from mdf.study.manifest import Manifest

STEP_ROWS = 100_000  # at once, in the steps that end an ingest: more would set its peak memory


@dataclass(frozen=True)
class Step:
    """`build` names a function of (writer, settings), imported only when the step has to run."""

    build: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    automatic: bool = True  # otherwise the user runs it once, and mdf keeps it current from then on
    on_demand: bool = False  # not run by ingest, but by the first read of its output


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
    ),
    "places": Step(
        "mdf.places.build:build",
        (
            *("location", "timezones", "wifi_scans", "bluetooth_scans", "activity"),
            *("pois", "zones", "known_homes", "labels"),
        ),
        ("stays", "places", "homes", "labels"),
        automatic=False,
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
    return {table: fingerprint for table, fingerprint in state.items() if fingerprint}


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

"""Probes of the phone's own state: activity, audio, battery, display and hardware."""

from itertools import pairwise

import numpy as np
import polars as pl

from mdf.simulator.contextkit.lines import LinesByFile, log, scan
from mdf.simulator.lives.calendar import epoch_ms
from mdf.simulator.lives.habits import PhoneUse
from mdf.simulator.lives.itinerary import HOME, RUNNING, TRAVELLING, WORKPLACE, Itinerary, changes, timestamps
from mdf.simulator.lives.people import random_addresses

# Mean confidences by movement: in vehicle, on bicycle, on foot, running, still, tilting, walking, unknown.
CONFIDENCES = np.array(
    [
        [1, 1, 1, 0, 94, 1, 1, 2],
        [2, 2, 88, 3, 3, 2, 85, 4],
        [1, 3, 92, 84, 1, 2, 8, 3],
        [8, 78, 6, 1, 3, 2, 5, 5],
        [80, 4, 3, 0, 8, 2, 3, 5],
    ]
)
# For each label, the chance that the ringer is silent, and that it is silent or vibrating.
QUIET = np.array([[0.1, 0.35], [0.55, 0.95], [0.08, 0.42], [0.5, 0.95], [0.08, 0.35], [0.05, 0.3]])
PLACEHOLDER = "02:00:00:00:00:00"
OFF, ON, DOZE, DOZE_SUSPENDED = 1, 2, 3, 4


def device_logs(rng: np.random.Generator, itinerary: Itinerary, usage: PhoneUse) -> LinesByFile:
    listening = wears_headset(rng, itinerary)
    return {
        "activity.csv": _activity(rng, itinerary),
        "audio.csv": _audio(rng, itinerary, usage, listening),
        "bt_conn.csv": _connections(rng, itinerary, listening & (itinerary.place == TRAVELLING)),
        "battery.csv": _battery(rng, itinerary, usage),
        "display.csv": _display(rng, itinerary, usage),
        "hardware_info.csv": _hardware(rng, itinerary),
    }


def wears_headset(rng: np.random.Generator, itinerary: Itinerary) -> np.ndarray:
    return ((itinerary.place == TRAVELLING) | (itinerary.movement == RUNNING)) & (
        itinerary.per_stay(rng) < 0.5
    )


def ringer_modes(rng: np.random.Generator, itinerary: Itinerary) -> np.ndarray:
    """In every minute: 0 for silent, 1 for vibrate and 2 for normal."""
    return (itinerary.per_stay(rng)[:, None] > QUIET[itinerary.label]).sum(axis=1)


def _activity(rng: np.random.Generator, itinerary: Itinerary) -> pl.DataFrame:
    minutes = itinerary.ticks(1)
    mistaken = rng.random(len(minutes)) < 0.03
    movement = np.where(
        mistaken, rng.integers(0, len(CONFIDENCES), len(minutes)), itinerary.movement[minutes]
    )
    confidence = rng.poisson(CONFIDENCES[movement]).clip(0, 100)
    confidence[itinerary.asleep[minutes]] = [0, 0, 0, 0, 100, 0, 0, 0]
    return log(minutes, timestamps(rng, minutes), *confidence.T)


def _audio(
    rng: np.random.Generator, itinerary: Itinerary, usage: PhoneUse, listening: np.ndarray
) -> pl.DataFrame:
    minutes = itinerary.ticks(1)
    ringer = ringer_modes(rng, itinerary)[minutes]
    ring = np.float32(rng.integers(3, 8) / 7) * (ringer == 2)
    alarm = np.full(len(minutes), rng.integers(4, 8) / 7, np.float32)
    music = (np.ceil(itinerary.per_stay(rng)[minutes] * 15) / 15).astype(np.float32)
    aloud = (usage.screen & (itinerary.label == HOME))[minutes] & (rng.random(len(minutes)) < 0.3)
    speaker = aloud & (rng.random(len(minutes)) < 0.1)
    headset = listening[minutes]
    volumes = (alarm, music, ring, ring)  # notifications are as loud as the ringer
    return log(
        minutes,
        timestamps(rng, minutes),
        ringer,
        *volumes,
        "false",
        "false",
        "",
        headset | aloud,
        speaker,
        headset,
    )


def _connections(rng: np.random.Generator, itinerary: Itinerary, connected: np.ndarray) -> pl.DataFrame:
    minutes = np.flatnonzero(changes(connected) & itinerary.sensing)
    joined = minutes[connected[minutes]]
    item = f'Buds, "sport" 🎧,{random_addresses(rng, 1)[0].upper()},1024,null'
    return scan(minutes, timestamps(rng, minutes), (joined, pl.Series([item] * len(joined), dtype=pl.String)))


def battery_states(
    rng: np.random.Generator, itinerary: Itinerary, usage: PhoneUse
) -> tuple[np.ndarray, np.ndarray]:
    """The level and the charger in every minute.

    It is charged from the mains while its owner sleeps, and on some days by USB or for an hour at home.
    """
    top_up = itinerary.per_stay(rng) < 0.5
    hour = itinerary.hour.astype(int)
    mains = itinerary.asleep | (top_up & (itinerary.label == HOME) & (hour == 19))
    plugged = np.select([mains, top_up & (itinerary.label == WORKPLACE) & (hour == 11)], [1, 2], 0)
    drain = (0.0003 + 0.002 * usage.screen + 0.0006 * (itinerary.place == TRAVELLING)) * rng.uniform(0.8, 1.2)
    step = np.choose(plugged, [-drain, 0.008, 0.004])
    level, charge = np.empty(len(itinerary)), 0.8
    for start, end in pairwise([*np.flatnonzero(changes(plugged)), len(itinerary)]):
        level[start:end] = (charge + step[start:end].cumsum()).clip(0.02, 1)
        charge = level[end - 1]
    return level.round(2), plugged


def _battery(rng: np.random.Generator, itinerary: Itinerary, usage: PhoneUse) -> pl.DataFrame:
    level, plugged = battery_states(rng, itinerary, usage)
    minutes = itinerary.ticks(1)
    return log(minutes, timestamps(rng, minutes), level[minutes].astype(np.float32), plugged[minutes])


def _display(rng: np.random.Generator, itinerary: Itinerary, usage: PhoneUse) -> pl.DataFrame:
    # Whether each use of an app is the first or the last of its session.
    first = changes(usage.screen)[usage.minute]
    last = np.r_[first[1:], True][: len(first)]
    # Only some phones have an ambient display, which dozes where the others go off.
    dark = [OFF, DOZE, DOZE_SUSPENDED] if itinerary.person.model.barometer else [OFF] * 3
    minutes = np.r_[usage.minute[first], usage.minute[last]]
    times = np.r_[
        usage.time[first] - rng.integers(800, 4000, first.sum()),
        epoch_ms(usage.minute[last]) + rng.integers(45_000, 60_000, last.sum()),
    ]
    state = np.r_[np.full(first.sum(), ON), rng.choice(dark, last.sum(), p=[0.7, 0.25, 0.05])]
    sideways = rng.random(len(minutes)) < np.where(itinerary.label[minutes] == HOME, 0.15, 0.02)
    order = np.argsort(times)
    return log(minutes[order], times[order], state[order], sideways[order] * rng.choice([1, 3], len(order)))


def _hardware(rng: np.random.Generator, itinerary: Itinerary) -> pl.DataFrame:
    person, minutes = itinerary.person, itinerary.ticks(60)
    wifi = PLACEHOLDER if person.index % 2 else random_addresses(rng, 1)[0]
    imei = str(rng.integers(35 * 10**13, 36 * 10**13))
    number = "" if person.index % 8 == 7 else f"+39{person.number}"  # some SIM cards do not tell
    addresses = (wifi, person.wifi_direct, person.bluetooth)
    model = (person.model.brand, person.model.name)
    return log(minutes, timestamps(rng, minutes), rng.bytes(8).hex(), *addresses, *model, imei, number)

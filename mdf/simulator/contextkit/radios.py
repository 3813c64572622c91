"""Probes of what is on the air: Wi-Fi, Bluetooth, Wi-Fi Direct and cell towers."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from mdf.simulator.contextkit.lines import LinesByFile, join, scan
from mdf.simulator.lives.itinerary import HOME, MEETING, SCHOOL, TRAVELLING, WORKPLACE, Itinerary, timestamps
from mdf.simulator.lives.people import SimulatedPerson, random_addresses
from mdf.simulator.lives.town import Town

# The chance that a scan at a place finds each of its access points and Bluetooth devices.
ACCESS_POINT_CHANCES = np.array([0.98, 0.9, 0.8, 0.7, 0.5, 0.4, 0.25, 0.1])
FIXTURE_CHANCES = np.array([0.5, 0.2, 0.05])
NETWORK_NAMES = (
    *("Vodafone-{}", "TIM-{}", "FASTWEB-{}", "WIND-{}", "eduroam", ""),
    *('Bar, "Centrale" {}', "Caffè\tospiti {}", "casa 🏠 {}"),
)
CAPABILITIES = ("[WPA2-PSK-CCMP][ESS]", "[WPA2-PSK-CCMP][WPS][ESS]", "[WPA2-EAP-CCMP][ESS]", "[ESS]", "")
FIXTURE_NAMES = ("[TV] Living room", "null", 'Speaker, 12" 🔊', "Printer\t2nd floor", "DESKTOP-PC")
PHONE_NAMES = ("{}", "{}", 'My "{}", new', "📱 {}")
PHONE_CLASS = 512
UNKNOWN_RSSI = 100
CELL_WIDTH = 1200  # metres
GSM, LTE, WCDMA = 0, 1, 3


@dataclass(frozen=True)
class Airwaves:
    """The fixed transmitters, listed place by place, and the participants' phones."""

    access_points: pl.Series  # ssid,bssid
    channels: pl.Series  # capabilities and frequency
    strength: np.ndarray  # dBm
    fixtures: pl.Series  # name,address,major class
    printers: pl.Series  # one Wi-Fi Direct address a place
    phones: pl.Series  # name,address,major class
    wifi_direct: pl.Series


def make_airwaves(rng: np.random.Generator, town: Town, people: list[SimulatedPerson]) -> Airwaves:
    places = len(town.places)
    points, fixtures = places * len(ACCESS_POINT_CHANCES), places * len(FIXTURE_CHANCES)
    ssids = [name.format(rng.integers(10**7, 10**8)) for name in rng.choice(NETWORK_NAMES, points).tolist()]
    return Airwaves(
        access_points=join(",", pl.Series(ssids), random_addresses(rng, points)),
        channels=join(
            "", rng.choice(CAPABILITIES, points), rng.choice([2412, 2437, 2462, 5180, 5500], points)
        ),
        strength=np.tile(-94 + 42 * ACCESS_POINT_CHANCES**2, places) + rng.normal(0, 3, points),
        fixtures=join(
            ",",
            rng.choice(FIXTURE_NAMES, fixtures),
            random_addresses(rng, fixtures).str.to_uppercase(),
            rng.choice([256, 1024, 1536, 7936], fixtures),
        ),
        printers=random_addresses(rng, places),
        phones=pl.Series(
            f"{PHONE_NAMES[person.index % len(PHONE_NAMES)].format(person.model.name)},"
            f"{person.bluetooth},{PHONE_CLASS}"
            for person in people
        ),
        wifi_direct=pl.Series(person.wifi_direct for person in people),
    )


def radio_logs(
    rng: np.random.Generator, itinerary: Itinerary, encounters: pl.DataFrame, air: Airwaves
) -> tuple[LinesByFile, pl.DataFrame]:
    """The logs, and the `time, other, sensor` of each sighting of a participant in them."""
    near = encounters.select("other", minute=pl.int_ranges("start", "end")).explode("minute")
    minute, other = near["minute"].to_numpy(), near["other"].to_numpy()
    bluetooth, by_bluetooth = _bluetooth(rng, itinerary, minute, other, air)
    wifi_direct, by_wifi_direct = _wifi_direct(rng, itinerary, minute, other, air)
    logs = {
        "wifi_scans.csv": _wifi(rng, itinerary, air),
        "bt_scan.csv": bluetooth,
        "wifi_p2p_scans.csv": wifi_direct,
        "cells.csv": _cells(rng, itinerary),
    }
    return logs, pl.concat([by_bluetooth, by_wifi_direct]).sort("time", "other", "sensor")


def on_wifi(itinerary: Itinerary) -> np.ndarray:
    return np.isin(itinerary.label, [HOME, WORKPLACE, MEETING])


def _found(
    rng: np.random.Generator, minutes: np.ndarray, place: np.ndarray, chances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The minute and the transmitter of each find, for scans at `place`."""
    line, slot = np.nonzero(
        (rng.random((len(place), len(chances))) < chances) & (place != TRAVELLING)[:, None]
    )
    return minutes[line], place[line] * len(chances) + slot


def _wifi(rng: np.random.Generator, itinerary: Itinerary, air: Airwaves) -> pl.DataFrame:
    minutes = np.flatnonzero(itinerary.sensing & np.isin(itinerary.uptime % 7, [0, 3]))
    minute, point = _found(rng, minutes, itinerary.place[minutes], ACCESS_POINT_CHANCES)
    rssi = (air.strength[point] + rng.normal(0, 3, len(point))).astype(int).clip(-99, -30)
    level = ((rssi + 100) * 3 // 45).clip(0, 3)
    own = on_wifi(itinerary)[minute] & (point % len(ACCESS_POINT_CHANCES) == 0)
    items = join(",", air.access_points.gather(point), level, rssi, air.channels.gather(point), own, own)
    return scan(minutes, timestamps(rng, minutes), (minute, items))


def _bluetooth(
    rng: np.random.Generator, itinerary: Itinerary, near: np.ndarray, other: np.ndarray, air: Airwaves
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A line lists what was found in the minute before it, so the first after a start is empty."""
    minutes = itinerary.ticks(1)
    times, later = timestamps(rng, minutes), minutes[itinerary.uptime[minutes] > 0]
    seen = np.isin(near + 1, later) & (rng.random(len(near)) < 0.45)
    fixed, fixture = _found(rng, later, itinerary.place[later - 1], FIXTURE_CHANCES)
    passing = later[rng.random(len(later)) < np.where(itinerary.label[later - 1] == HOME, 0.002, 0.08)]
    strangers = join(",", random_addresses(rng, len(passing)).str.to_uppercase(), str(PHONE_CLASS))

    minute = np.r_[near[seen] + 1, fixed, passing]
    devices = pl.concat([air.phones.gather(other[seen]), air.fixtures.gather(fixture), "null," + strangers])
    rssi = rng.normal(-74, 9, len(minute)).astype(int).clip(-100, -35)
    rssi[rng.random(len(minute)) < 0.01] = UNKNOWN_RSSI
    lines = scan(minutes, times, (minute, join(",", devices, rssi)))
    return lines, _sightings(times[np.searchsorted(minutes, near[seen] + 1)], other[seen], "bluetooth")


def _wifi_direct(
    rng: np.random.Generator, itinerary: Itinerary, near: np.ndarray, other: np.ndarray, air: Airwaves
) -> tuple[pl.DataFrame, pl.DataFrame]:
    minutes = itinerary.ticks(2)
    times = timestamps(rng, minutes)
    seen = np.isin(near, minutes) & (rng.random(len(near)) < 0.35)
    indoors = minutes[np.isin(itinerary.label[minutes], [SCHOOL, WORKPLACE])]
    fixed, printer = _found(rng, indoors, itinerary.place[indoors], np.array([0.4]))
    phones = air.wifi_direct.gather(other[seen])
    lines = scan(minutes, times, (near[seen], phones), (fixed, air.printers.gather(printer)))
    return lines, _sightings(times[np.searchsorted(minutes, near[seen])], other[seen], "wifi_direct")


def _sightings(times: np.ndarray, other: np.ndarray, sensor: str) -> pl.DataFrame:
    return pl.DataFrame({"time": times, "other": other}).with_columns(sensor=pl.lit(sensor))


def serving_cells(itinerary: Itinerary) -> np.ndarray:
    column, row = ((axis // CELL_WIDTH).astype(int) + 500 for axis in (itinerary.east, itinerary.north))
    return (itinerary.person.index % 3 + 1) * 10**7 + column * 1000 + row


def _cells(rng: np.random.Generator, itinerary: Itinerary) -> pl.DataFrame:
    """The serving cell, often a neighbour, and at times one whose id the phone does not know."""
    minutes = itinerary.ticks(1)
    serving = serving_cells(itinerary)[minutes]
    sightings = []
    for kind, cell, dbm, chance in (
        (LTE, serving, -92, 1),
        (WCDMA, serving + 10**6, -101, 0.6),
        (GSM, np.full(len(minutes), -1), -105, 0.3),
    ):
        heard = rng.random(len(minutes)) < chance
        strength = rng.normal(dbm, 4, heard.sum()).astype(int)
        sightings.append((minutes[heard], join(",", np.full(heard.sum(), kind), cell[heard], strength)))
    return scan(minutes, timestamps(rng, minutes), *sightings)

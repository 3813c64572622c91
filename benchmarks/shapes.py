"""Tables of a made-up study of any shape, written in seconds and ready for `mdf import`.

python benchmarks/shapes.py FOLDER PEOPLE DAYS GPS_SECONDS [SEED]
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

START, DAY = 1_420_416_000, 86_400  # a Monday's midnight
TEAM, SPOTS, APPS = 8, 12, 300


def tables(people: int, days: int, gps_seconds: int, seed: int = 1) -> dict[str, pl.DataFrame]:
    """People sleep at home, work in teams, and spend each evening at one of their own spots."""
    random = np.random.default_rng(seed)
    names = pl.Series([f"p{number:05}" for number in range(people)])
    spots = random.normal((45, 9), 0.03, (people, SPOTS, 2))
    spots[:, 1] = spots[np.arange(people) // TEAM * TEAM, 1]
    evenings = random.integers(2, SPOTS, (people, days))

    def ticks(period: int) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
        """Rows about every `period` seconds, with whose each is, and at which spot."""
        steps = np.arange(0, days * DAY, period)
        who, second = np.arange(people).repeat(len(steps)), np.tile(steps, people)
        hour = second % DAY // 3600
        spot = np.select([(hour < 9) | (hour > 20), hour < 17], [0, 1], evenings[who, second // DAY])
        time = pl.Series((START + second) * 1000 + random.integers(period * 500, size=len(who)))
        return (
            pl.DataFrame({"participant": names[who], "time": time.cast(pl.Datetime("ms", "UTC"))}),
            who,
            spot,
        )

    def address(number: np.ndarray) -> pl.Series:
        known, index = np.unique(number, return_inverse=True)
        return pl.Series([(0xA4 << 40 | int(value)).to_bytes(6).hex(":") for value in known])[index]

    made = {}
    rows, who, spot = ticks(gps_seconds)
    latitude, longitude = (spots[who, spot] + random.normal(0, 1e-4, (len(who), 2))).T
    made["location"] = rows.with_columns(latitude=latitude, longitude=longitude, accuracy=15.0)
    rows, who, spot = ticks(120)
    made["battery"] = rows.with_columns(level=random.random(len(who)).round(2), plugged=spot == 0)
    rows, who, spot = ticks(600)
    made["display"] = rows.with_columns(state=pl.Series(["on", "off"])[np.arange(len(who)) % 2])
    made["wifi_scans"] = rows.with_columns(bssid=address(who * SPOTS + spot), rssi=-60, connected=spot < 2)
    made["bluetooth_scans"] = rows.with_columns(address=address(random.zipf(1.3, len(who)) % 2**32), rssi=-70)
    rows, who, spot = ticks(1200)
    app = (random.zipf(1.6, len(who)) + who + 3 * spot) % APPS
    made["app_events"] = rows.with_columns(app=pl.format("org.example.app{}", pl.Series(app)), duration=40.0)
    if people > 1:
        other = (who // TEAM * TEAM + random.geometric(0.2, len(who)) - 1) % people
        made["contacts"] = rows.with_columns(other=names[other]).filter((spot == 1) & (other != who))
    return made


if __name__ == "__main__":
    for name, table in tables(*map(int, sys.argv[2:])).items():
        table.write_parquet(Path(sys.argv[1], f"{name}.parquet"))

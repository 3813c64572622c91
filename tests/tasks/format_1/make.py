"""A made-up study, and the models of format 1 that mdf at commit ed3edc8 trained on it.

Run with that version installed (where `writing` is in mdf.study.writer), this wrote the files beside it:
each model, and a sample of its predictions.
"""

import tempfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zlib import crc32

import polars as pl

import mdf
from mdf.study.writing.transaction import writing

FOLDER = Path(__file__).parent
START, DAYS = datetime(2024, 3, 4, tzinfo=UTC), 7
HOMES = {"ann": (45.12345, 9.23456), "bob": (45.34567, 9.45678)}
WORK = (45.23456, 9.34567)
SMALL = "steps=100,batch=32,candidates=4,actor_first=8,actor_second=4,critic_first=8,critic_second=4"
OPTIONS = {"apps": {"slot_minutes": 60, "agent": SMALL}, "context": {"leave_out": "time"}}
MODELS = {
    "apps": ("deepapp",),
    "context": ("lightgbm", "logistic", "tree", "network"),
    "pcars": ("lightgbm", "frequent", "fm", "tree", "network"),
    "links": ("lightgbm", "network", "rai"),
}


def chance(*keys):
    """A number from 0 to 1 that no library's version can change."""
    return crc32(repr(keys).encode() * 2) % 997 / 997


def commuters(folder):
    """Two commuters whose apps follow where they are, and twelve people who meet in three teams."""
    tables = {name: [] for name in ("app_events", "location", "battery", "labels", "contacts")}
    for person, home in HOMES.items():
        for hour in range(DAYS * 24):
            at, who = START + timedelta(hours=hour), {"participant": person}
            label, (latitude, longitude) = ("work", WORK) if 9 <= hour % 24 < 17 else ("home", home)
            for minute in range(4, 60, 5):
                fix = {"latitude": latitude, "longitude": longitude, "accuracy": 10.0}
                tables["location"].append(who | fix | {"time": at + timedelta(minutes=minute)})
            tables["battery"].append(who | {"time": at, "level": chance(person, hour), "plugged": False})
            tables["labels"].append(who | {"start": at, "end": at + timedelta(minutes=2), "label": label})
            for minute in (10, 20, 30, 40, 50):
                if hour % 24 > 6 and chance(person, hour, minute) < 0.7:
                    app = f"org.example.{label}{int(chance(minute, hour, person) ** 2 * 3)}"
                    tables["app_events"].append(who | {"time": at + timedelta(minutes=minute), "app": app})
    people = [*HOMES, *(f"p{number}" for number in range(10))]
    for day in range(DAYS):
        for a, one in enumerate(people):
            for b, other in enumerate(people[:a]):
                if chance(day, a, b) < (0.5 if a % 3 == b % 3 else 0.05):
                    time = START + timedelta(days=day, hours=12)
                    tables["contacts"].append({"participant": one, "other": other, "time": time})
    with writing(folder, create=True) as writer:
        writer.manifest.timezone, writer.manifest.key_fingerprint = "UTC", "0123456789abcdef"
        for name, rows in tables.items():
            writer.append(name, pl.DataFrame(rows))
    return mdf.open(folder)


def sample(predictions):
    return predictions.rows.gather_every(predictions.rows.height // 60)


if __name__ == "__main__":
    from mdf.tasks.context import network as context_network
    from mdf.tasks.links import boosting
    from mdf.tasks.links import network as links_network
    from mdf.tasks.pcars import network as pcars_network

    tiny = {"layers": 1, "hidden_units": 4, "epochs": 5}
    context_network.BEST = replace(context_network.BEST, **tiny)
    pcars_network.PaperNetwork.DEFAULTS = replace(pcars_network.PaperNetwork.DEFAULTS, **tiny)
    links_network.PaperNetwork.defaults = replace(links_network.PaperNetwork.defaults, **tiny)
    boosting.BoostedTrees.defaults = boosting.TreeSettings(trees=10)
    with tempfile.TemporaryDirectory() as scratch:
        study = commuters(Path(scratch, "study"))
        for task, names in MODELS.items():
            for name in names:
                file = FOLDER / f"{task}-{name}.mdf"
                mdf.train(task, study, file, model=name, options=OPTIONS.get(task))
                sample(mdf.predict(file, study)).write_parquet(file.with_suffix(".parquet"))
        mdf.convert(FOLDER / "apps-deepapp.mdf", "onnx", FOLDER / "apps.onnx")
        mdf.convert(FOLDER / "apps-deepapp.mdf", "litert", FOLDER / "apps.tflite")

"""After any sequence of commands, a study equals the one built afresh from the same sources.

Each seed makes up a small study and a sequence of ingests, imports, corrections, removals, withdrawals, lost
raw files and damaged study files. MDF_SEQUENCES=FIRST:LAST runs other seeds than the few that CI runs.
"""

import hashlib
import os
import random
import shutil
import zipfile
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import mdf
from mdf.privacy.key import settle_key
from mdf.study.writing.transaction import writing

SEEDS = range(*map(int, os.environ.get("MDF_SEQUENCES", "0:12").split(":")))
FEWEST_STEPS, MOST_STEPS = 3, 9
FIRST_DAY, DAYS = date(2024, 3, 26), 9  # Europe's clocks change on the sixth
ZONES = ("Europe/Rome", "America/New_York", "Asia/Tokyo", "Europe/Paris")
INSTALLS, CODES = "abcd", ("ann", "bob", "cat", "dan", "eve")
HOUR_MS = 3_600_000


def day(number):
    return FIRST_DAY + timedelta(days=number)


def at(number, hour):
    return int(datetime(2024, 3, 26, tzinfo=UTC).timestamp()) * 1000 + (number * 24 + hour) * HOUR_MS


def address(install):
    return f"00:00:5e:00:53:0{install}"


def phone_number(install):
    return f"+3933300000{ord(install) - 87}"


@dataclass(frozen=True)
class Line:
    """A line of the roster, with its first and last day."""

    install: str
    code: str
    start: int | None = None
    end: int | None = None
    has_number: bool = False

    def __str__(self):
        dates = [str(day(number)) if number is not None else "" for number in (self.start, self.end)]
        return ",".join([self.install, self.code, *dates, phone_number(self.install) * self.has_number])


@dataclass(frozen=True)
class Settings:
    roster: tuple[Line, ...]
    zone: str
    region: str | None = None


class World:
    """A study, the raw files on its researcher's disk, and a copy of every source that it should hold."""

    def __init__(self, folder, seed):
        self.random, self.folder, self.study = random.Random(seed), folder, folder / "study"
        self.uploads, self.files, self.vault = (folder / name for name in ("uploads", "files", "vault"))
        for path in (self.uploads, self.files, self.vault):
            path.mkdir()
        lines = [
            Line(install, code, has_number=self.chance(0.3))
            for install, code in zip("abc", CODES, strict=False)
        ]
        self.settings = Settings(tuple(lines), ZONES[0])
        self.loaded = {}  # the name of each source -> how to load it
        self.batteries = {}  # the name of each upload -> the times of its sound battery lines
        self.dropped = []  # the last lines of installs that the roster no longer lists
        self.withdrawn, self.log, self.names = [], [], iter(range(1000))
        for install in "ab":
            self.write_upload(install)
        self.ingest(self.study, self.uploads, self.settings)

    def chance(self, probability):
        return self.random.random() < probability

    def ingest(self, study, sources, settings, **options):
        roster = self.folder / f"{study.name}-roster.csv"
        roster.write_text("\n".join(["device,participant,start,end,number", *map(str, settings.roster)]))
        given = {"roster": roster, "timezone": settings.zone, "phone_region": settings.region}
        return mdf.ingest(sources, study, **given, **options)

    def attempt(self, what, command):
        """Run a command. If it is refused, not a byte of the study may have changed."""
        before = self.stored_bytes()
        try:
            command()
        except mdf.MdfError as error:
            self.log.append(f"{what}: refused: {error}")
            assert self.stored_bytes() == before
            return False
        self.log.append(what)
        return True

    def stored_bytes(self):
        return {path: path.read_bytes() for path in self.study.rglob("*") if path.is_file()}

    @property
    def frozen(self):
        """The installs of people who withdrew."""
        return {line.install for line in self.settings.roster if line.code in self.withdrawn}

    @property
    def codes(self):
        """Those that a file may name: the roster's, and two that it never has."""
        return [*sorted({line.code for line in self.settings.roster}), "yan", "zed"]

    def write_upload(self, install):
        first = self.random.randrange(DAYS - 2)
        times = [at(first + d, hour) for d in range(self.random.randint(1, 3)) for hour in (1, 12, 13, 23)]
        others = [other for other in INSTALLS if other != install]
        callee = self.random.choice(others)
        spelling = phone_number(callee)[3 * self.chance(0.3) :]
        wrong = [at(-3300, 0)] * self.chance(0.2)
        logs = {
            "battery.csv": [f"{time}\t0.5\t0" for time in [*wrong, *times]],
            "hardware_info.csv": [
                f"{at(first, 12)}\tid{install}\t\t\t{address(install)}\tx\ty\t\t{phone_number(install)}"
            ],
            "bt_scan.csv": [
                f"{time}\t"
                + "\t".join(f"x,{address(other)},512,-60" for other in others[: 1 + time // HOUR_MS % 3])
                for time in times[1::3]
            ],
            "calls.csv": [
                f"{at(d, 15)}\t{str(self.chance(0.5)).lower()}\t{spelling}\tx"
                for d in self.random.sample(range(-2, DAYS), 3)
            ],
        }
        name = f"{install}_{1711400000 + self.random.randrange(100) * 1000 + next(self.names)}.zip"
        with zipfile.ZipFile(self.vault / name, "w") as archive:
            for file, lines in logs.items():
                archive.writestr(file, "\n".join(lines) + "\n")
        shutil.copy(self.vault / name, self.uploads)
        self.loaded[name], self.batteries[name] = None, times
        return name

    def upload(self):
        name = self.write_upload(self.random.choice(INSTALLS))
        if not self.attempt(f"ingest {name}", lambda: mdf.ingest(self.uploads, self.study)):
            (self.uploads / name).unlink()
            del self.loaded[name]

    def load(self, what, lines, command):
        name = f"{what}-{next(self.names)}.csv"
        (self.vault / name).write_text("\n".join(lines) + "\n")
        shutil.copy(self.vault / name, self.files)
        if self.attempt(f"load {name} {lines}", lambda: command(self.files / name, self.study, False)):
            self.loaded[name] = command

    def answers(self):
        """A survey in local time, which may contradict an earlier one."""
        on_conflict = self.random.choice([None, "replace", "add"])
        keys = [
            (code, time)
            for code in self.codes
            for time in ("2024-03-27 09:00", "2024-03-31 02:30", "2024-04-01")
        ]
        lines = [f"{code},{time},{self.random.randrange(3)}" for code, time in self.random.sample(keys, 3)]

        def command(file, study, is_afresh):
            choice = on_conflict or ("add" if is_afresh else None)
            options = {"privacy": {"score": "measure"}, "on_conflict": choice}
            mdf.import_table("mood", file, study, **options)

        self.load(f"mood-{on_conflict}", ["participant,time,score", *lines], command)

    def fixes(self):
        """Fixes by install or by code, in local time or UTC. They can move an enrolment."""
        column, suffix = self.random.choice(["device", "participant"]), self.random.choice(["", "Z"])
        owners = self.random.sample(INSTALLS if column == "device" else self.codes, 2)
        days = self.random.sample(range(-1, DAYS), 2)
        lines = [
            f"{owner},{day(d)}T{hour}:00:00{suffix},45,9"
            for owner in owners
            for d in days
            for hour in (11, 23)
        ]

        def command(file, study, is_afresh):
            mdf.import_table("location", file, study)

        self.load("fixes", [f"{column},time,lat,lon", *lines], command)

    def aware(self):
        """Calls whose other party is hashed."""
        hashed = hashlib.sha1(phone_number(self.random.choice(INSTALLS)).encode()).hexdigest()
        lines = [
            f"{at(d, 23)},{install},1,30,{hashed}"
            for install in self.random.sample(INSTALLS, 2)
            for d in (1, 6)
        ]

        def command(file, study, is_afresh):
            mdf.ingest(file, study, format="aware")

        self.load("aware", ["timestamp,device_id,call_type,call_duration,trace", *lines], command)

    def correct(self, what, settings):
        if self.attempt(f"{what} {settings}", lambda: self.ingest(self.study, self.uploads, settings)):
            listed = {line.install for line in settings.roster}
            self.dropped = [
                line for line in (*self.dropped, *self.settings.roster) if line.install not in listed
            ]
            self.settings = settings

    def edit_roster(self):
        """Add, drop, rename, redate or hand on. The lines of people who withdrew stay as they are."""
        roster, install = self.settings.roster, self.random.choice(INSTALLS)
        code = self.random.choice([code for code in CODES if code not in self.withdrawn])
        own = [line for line in roster if line.install == install]
        rest = [line for line in roster if line.install != install]
        change = self.random.randrange(1, DAYS - 1)
        if install in self.frozen:
            own = [line for line in own if line.code in self.withdrawn]
            if all(line.end is not None for line in own):
                own.append(Line(install, code, max(line.end for line in own) + self.random.randint(1, 2)))
        elif own and self.chance(0.5):
            holder = own[0]
            own = self.random.choice([
                [replace(holder, start=change, end=None)],
                [replace(holder, start=None, end=change)],
                [replace(holder, start=None, end=change), Line(install, code, change + 1)],
                [],
            ])  # fmt: skip
        else:
            own = [Line(install, code, has_number=self.chance(0.3))]
        if rest or own:
            self.correct("roster", replace(self.settings, roster=(*rest, *own)))

    def change_zone(self):
        region = self.random.choice([self.settings.region, "IT", "US"])
        self.correct("zone", replace(self.settings, zone=self.random.choice(ZONES), region=region))

    def changeable(self):
        """The sources that the researcher may remove or lose: not the uploads of people who withdrew."""
        listed = mdf.sources(self.study)
        return sorted(
            name for name in listed["name"] if not (name.endswith(".zip") and name[0] in self.frozen)
        )

    def remove(self):
        if names := self.changeable():
            name = self.random.choice(names)
            if self.attempt(f"remove {name}", lambda: mdf.remove(self.study, name)):
                del self.loaded[name]
                (self.uploads / name).unlink(missing_ok=True)

    def lose_raw_file(self):
        listed = {line.install for line in self.settings.roster}
        if names := [name for name in self.changeable() if not name.endswith(".zip") or name[0] in listed]:
            name = self.random.choice(names)
            path = (self.uploads if name.endswith(".zip") else self.files) / name
            path.unlink(missing_ok=True) if name.endswith(".zip") else path.write_text("overwritten\n")
            self.log.append(f"lose {name}")

    def withdraw(self):
        # Withdrawal also covers an install that was dropped from their lines, which a new study never saw.
        spared = {*self.withdrawn, *(line.code for line in self.dropped)}
        codes = sorted({line.code for line in self.settings.roster} - spared)
        if len(codes) > 1 and len(self.withdrawn) < 2:
            code = self.random.choice(codes)
            self.log.append(f"withdraw {code}")
            mdf.withdraw(self.study, code)
            self.withdrawn.append(code)
            for name in self.loaded:  # a later holder's rows can come only from the files
                is_theirs = name.endswith(".zip") and name[0] in self.frozen
                if is_theirs and not (self.uploads / name).exists():
                    shutil.copy(self.vault / name, self.uploads)

    def damage(self):
        """Ingest restores a file, or says that it cannot, and then a backup does."""
        files = sorted(path for path in self.study.rglob("*.parquet") if "uploads" not in path.parts)
        path = self.random.choice(files)
        backup = path.read_bytes()
        path.unlink() if self.chance(0.5) else path.write_bytes(backup[:-9])
        what = f"restore {path.relative_to(self.study)}"
        if not self.attempt(what, lambda: self.ingest(self.study, self.uploads, self.settings)):
            path.write_bytes(backup)

    def step(self):
        weights = {
            self.upload: 5,
            self.answers: 3,
            self.fixes: 2,
            self.aware: 1,
            self.edit_roster: 6,
            self.change_zone: 2,
            self.remove: 2,
            self.lose_raw_file: 2,
            self.withdraw: 2,
            self.damage: 1,
        }
        self.random.choices(list(weights), list(weights.values()))[0]()

    def afresh(self):
        study, uploads = self.folder / "afresh", [self.vault / n for n in self.loaded if n.endswith(".zip")]
        shutil.rmtree(study, ignore_errors=True)
        with writing(study, create=True) as writer:  # there may be no upload to begin it with
            settle_key(writer)
        listed = {line.install for line in self.settings.roster}
        try:
            self.ingest(study, [upload for upload in uploads if upload.name[0] in listed], self.settings)
        except mdf.MdfError as error:  # the roster's dates leave no line of any upload
            assert "Nothing could be read" in str(error)
            self.ingest(study, [], self.settings)
        for name, command in self.loaded.items():
            try:
                command and command(self.vault / name, study, True)
            except mdf.MdfError as error:
                assert "Nothing could be read" in str(error)
        for code in self.withdrawn:
            mdf.withdraw(study, code)
        return study

    def expected_battery(self):
        """Whose each line is, worked out without mdf."""
        zone, rows = ZoneInfo(self.settings.zone), set()
        for name in (name for name in self.loaded if name.endswith(".zip")):
            for line in (line for line in self.settings.roster if line.install == name[0]):
                for time in self.batteries[name]:
                    number = (datetime.fromtimestamp(time / 1000, zone).date() - FIRST_DAY).days
                    is_within = (line.start is None or line.start <= number) and (
                        line.end is None or number <= line.end
                    )
                    if is_within and line.code not in self.withdrawn:
                        rows.add((line.code, time, line.install))
        return Counter((code, time) for code, time, _ in rows)


def tables_of(folder):
    study = mdf.open(folder)
    tables = {name: Counter(study.table(name).collect().rows()) for name in study.tables}
    return {name: rows for name, rows in tables.items() if name not in ("uploads", "ledger")}


def differences(first, second):
    pairs = {name: (first.get(name, Counter()), second.get(name, Counter())) for name in {*first, *second}}
    return {
        name: (list(one - other), list(other - one)) for name, (one, other) in pairs.items() if one != other
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_a_study_equals_the_one_built_afresh(seed, tmp_path, monkeypatch):
    monkeypatch.setenv("MDF_KEY", str(tmp_path / "shared.key"))
    world = World(tmp_path, seed)
    try:
        for _ in range(world.random.randint(FEWEST_STEPS, MOST_STEPS)):
            world.step()
        stored = tables_of(world.study)
        assert differences(stored, tables_of(world.afresh())) == {}
        times = [
            (code, round(time.timestamp() * 1000))
            for code, time, *_ in stored.get("battery", Counter()).elements()
        ]
        assert Counter(pair for pair in times if pair[1] > at(-1000, 0)) == world.expected_battery()
        assert mdf.check(world.study).passed
        ledger = mdf.open(world.study).table("ledger").collect()
        assert sum(mdf.info(world.study)["lines"].values()) == ledger["lines"].sum()
    finally:
        print("\n".join(world.log))
    shutil.rmtree(tmp_path)

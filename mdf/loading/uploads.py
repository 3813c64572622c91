"""Reading ContextKit uploads into a study, in bounded memory and on all cores."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path

import polars as pl

from mdf import cluster
from mdf.batching import up_to
from mdf.loading.intake import Intake
from mdf.loading.ownership import BEFORE_ENROLMENT, NOT_IN_ROSTER
from mdf.loading.register import Entry, Register
from mdf.progress import progress
from mdf.readers.batch import Skipped
from mdf.readers.contextkit.archives import Member, UnreadableError, Upload, upload_time
from mdf.readers.contextkit.config import probes_by_file
from mdf.readers.contextkit.parsing import Log, parse, prepare
from mdf.readers.contextkit.probes import PROBES, Probe
from mdf.schema.sensors import HISTORY_TABLES
from mdf.study.branch import on_cluster
from mdf.study.writer import Writer

GROUP_BYTES = 80 * 2**20  # on disk: small participants are read together, up to this
CHUNK_BYTES = 288 * 2**20  # unpacked: what is in memory at once
MAX_LINES = 2_000_000  # of one log, and of one batch
CHECKPOINT_SECONDS = 20.0
TASKS_PER_WORKER = 4  # between commits, on a cluster
ACCOUNTS = "osn_accounts.csv"

File = tuple[Entry, Upload, Member]


def read_waiting(loader: Intake, register: Register) -> None:
    """Read every upload that waits and has an owner. Progress is committed between participants."""
    owners = register.owners()
    ready = [e for e in register.entries if e.waiting and owners[e.device] and e.is_at_hand()]
    household = loader.ownership.households(entry.device for entry in ready)
    ready.sort(
        key=lambda entry: (household[entry.device], upload_time(entry.archive), entry.archive, entry.path)
    )
    people = [list(entries) for _, entries in groupby(ready, lambda entry: household[entry.device])]
    total, workers = sum(entry.size for entry in ready), cluster.workers()
    limit = min(GROUP_BYTES, total // workers) if workers else GROUP_BYTES
    groups = [list(chain(*group)) for group in up_to(limit, people, lambda own: sum(e.size for e in own))]
    last_commit = time.monotonic()
    with progress("Reading uploads", total) as advance:
        for turn in up_to(workers * TASKS_PER_WORKER, groups, lambda group: 1):
            if workers:
                _read_on_cluster(
                    loader, [({p for e in group for p in household[e.device]}, group) for group in turn]
                )
                advance(sum(entry.size for entry in chain(*turn)))
            else:
                _read_group(loader, turn[0], advance)
            if time.monotonic() - last_commit > CHECKPOINT_SECONDS and loader.summary.kept:
                register.save()
                loader.checkpoint()
                last_commit = time.monotonic()


def _read_on_cluster(loader: Intake, groups: list[tuple[set[str], list[Entry]]]) -> None:
    # Workers read the key from its file, so that it passes through no scheduler, log or spill.
    jobs = [(people, (entries, loader.key_file)) for people, entries in groups]
    for (_, entries), (read, ledger) in zip(
        groups, on_cluster(loader.writer, _read_on_worker, jobs), strict=True
    ):
        loader.account(ledger)
        for entry, updated in zip(entries, read, strict=True):
            vars(entry).update(vars(updated))


def _read_on_worker(branch: Writer, entries: list[Entry], key_file: Path) -> tuple[list[Entry], pl.DataFrame]:
    loader, entries = Intake(branch, key_file), [replace(entry) for entry in entries]
    _read_group(loader, entries, lambda size: None)
    return entries, loader.summary.ledger


def hold_unlisted(loader: Intake, register: Register) -> None:
    """Account for the uploads of installs that the roster does not list."""
    owners = register.owners()
    held = [entry for entry in register.entries if entry.waiting and not owners[entry.device]]
    if not held:
        return
    listed = loader.writer.table("ledger").filter(reason=NOT_IN_ROSTER).select("archive", "file").collect()
    recorded = set(listed.rows())
    origins = (entry.upload().origin() for entry in held)
    loader.skip([Skipped(o, NOT_IN_ROSTER) for o in origins if (o.archive, o.file) not in recorded])
    installs = sorted({entry.install for entry in held})
    named = ", ".join(map(ascii, installs[:5])) + (", ..." if len(installs) > 5 else "")
    loader.notes.append(
        f"Not read: {len(held):,} upload(s) of installs that the roster lacks ({named}). "
        "Add them to the roster and run this again."
    )


def _read_group(loader: Intake, entries: list[Entry], advance: Callable[[float], None]) -> None:
    probes = probes_by_file(loader.writer.manifest.log_files)
    history: dict[str, list[File]] = {}
    uploads = [(entry, entry.upload()) for entry in entries]
    for entry, upload in uploads:
        upload.inspect()
        entry.waiting = entry.has_unknown = False
    skipped = [Skipped(upload.origin(), upload.fault) for _, upload in uploads if upload.fault]
    for chunk in up_to(CHUNK_BYTES, uploads, lambda pair: pair[1].unpacked):
        files: dict[str, list[File]] = {}
        for entry, upload in chunk:
            for member in upload.members:
                if probe := probes.get(member.name.lower()):
                    by_probe = history if probe.table_name in HISTORY_TABLES else files
                    by_probe.setdefault(probe.name, []).append((entry, upload, member))
                else:
                    skipped.append(_unclaimed(entry, upload, member))
        skipped += _load_all(loader, files)
        advance(sum(entry.size for entry, _ in chunk))
    # Last, because enrolment is judged by the other probes' first lines.
    skipped += _load_all(loader, history)
    loader.skip(skipped)


def _unclaimed(entry: Entry, upload: Upload, member: Member) -> Skipped:
    try:
        content = upload.read(member)
    except UnreadableError as error:
        return Skipped(upload.origin(member), str(error))
    is_accounts = member.name.lower() == ACCOUNTS
    entry.has_unknown |= not is_accounts
    reason = "holds names and access tokens; never stored" if is_accounts else "unknown file; see --config"
    return Skipped(upload.origin(member), reason, content.count(b"\n") + (content[-1:] not in b"\n"))


def _load_all(loader: Intake, files: dict[str, list[File]]) -> list[Skipped]:
    with ThreadPoolExecutor(min(pl.thread_pool_size(), 8)) as pool:
        jobs = [
            pool.submit(_load, loader, probe, files[probe.name]) for probe in PROBES if probe.name in files
        ]
    return [skipped for job in jobs for skipped in job.result()]


def _load(loader: Intake, probe: Probe, files: list[File]) -> list[Skipped]:
    skipped = []

    def logs() -> Iterator[tuple[Entry, Log]]:
        for entry, upload, member in files:
            try:
                log = prepare(probe, upload.origin(member), upload.read(member))
            except UnreadableError as error:
                skipped.append(Skipped(upload.origin(member), str(error)))
                continue
            if log.lines > MAX_LINES:
                skipped.append(Skipped(log.origin, f"over {MAX_LINES:,} lines", log.lines))
            elif log.lines:
                yield entry, log

    for some in up_to(MAX_LINES, logs(), lambda pair: pair[1].lines):
        batch = parse(probe, [log for _, log in some])
        refused = loader.load(batch)
        if batch.dumps_history:
            early = refused.filter(_reason=BEFORE_ENROLMENT).group_by("_origin").agg(pl.col("time").max())
            for origin, latest in early.rows():
                entry = some[origin][0]
                entry.last_early_call = max(latest, entry.last_early_call or latest)
    return skipped

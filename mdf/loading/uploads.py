"""Reading ContextKit uploads into a study, in bounded memory and on all cores."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from copy import deepcopy
from datetime import datetime
from functools import partial
from itertools import chain, groupby, zip_longest
from pathlib import Path

import polars as pl

from mdf import cluster
from mdf.batching import up_to
from mdf.loading.intake import Intake
from mdf.loading.ownership import BEFORE_ENROLMENT, NOT_IN_ROSTER
from mdf.loading.register import Entry, Register, complete
from mdf.names import counted
from mdf.progress import progress
from mdf.readers.batch import Skipped
from mdf.readers.contextkit.archives import Member, UnreadableError, Upload, upload_time
from mdf.readers.contextkit.config import probes_by_file
from mdf.readers.contextkit.parsing import MAX_LINES, Log, parse, prepare
from mdf.readers.contextkit.probes import PROBES, Probe, Statistics
from mdf.schema.sensors import HISTORY_TABLES
from mdf.study.branch import on_cluster
from mdf.study.writer import Writer

THREADS = min(pl.thread_pool_size(), 7) + 1  # one is often waiting for the disk
GROUP_BYTES = 320 * 2**20  # on disk: small participants are read together, up to this
LEAST_BYTES = 2**18  # what a smaller upload counts as, since its list of files takes memory too
IN_HAND_BYTES = 576 * 2**20  # of sensor statistics, unpacked: the most that all threads work on at once
OTHER_LOGS = 8  # times as much memory as sensor statistics take, byte for byte
CHECKPOINT_SECONDS = 20.0  # or, in a study where one takes over a second, as many times that
TASKS_PER_WORKER = 4  # between commits, on a cluster
ACCOUNTS = "osn_accounts.csv"

File = tuple[Entry, Upload, Member]
Group = list[list[Entry]]  # each household's uploads, oldest first
Outcome = tuple[list[Skipped], list[tuple[Entry, datetime]]]  # files not read; calls from before enrolment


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
    groups = up_to(min(GROUP_BYTES, _on_disk(ready) // max(workers, 1)), people, _on_disk)
    due = time.monotonic() + CHECKPOINT_SECONDS
    # One pool for the whole run: malloc keeps what a thread has freed for that thread, so new ones add up.
    with progress("Reading uploads", total) as advance, ThreadPoolExecutor(THREADS) as pool:
        for turn in up_to(workers * TASKS_PER_WORKER, groups, lambda group: 1):
            if workers:
                _read_on_cluster(loader, turn, household)
                advance(sum(entry.size for group in turn for entry in chain(*group)))
            else:
                _read_group(loader, turn[0], pool, advance)
            if (now := time.monotonic()) > due and loader.has_kept:
                register.save()
                loader.checkpoint()
                taken = time.monotonic() - now
                due = now + CHECKPOINT_SECONDS * max(1, taken)


def _on_disk(entries: list[Entry]) -> int:
    return sum(max(entry.size, LEAST_BYTES) for entry in entries)


def _read_on_cluster(loader: Intake, groups: list[Group], household: dict[str, tuple[str, ...]]) -> None:
    # Workers read the key from its file, so that it passes through no scheduler, log or spill.
    jobs = [
        ({p for own in group for p in household[own[0].device]}, (group, loader.key_file)) for group in groups
    ]
    for group, (read, ledger) in zip(groups, on_cluster(loader.writer, _read_on_worker, jobs), strict=True):
        loader.account(ledger)
        for entry, updated in zip(chain(*group), chain(*read), strict=True):
            entry.digest, entry.waiting = updated.digest, updated.waiting
            entry.has_unknown, entry.last_early_call = updated.has_unknown, updated.last_early_call


def _read_on_worker(branch: Writer, group: Group, key_file: Path) -> tuple[Group, pl.DataFrame]:
    loader, group = Intake(branch, key_file), deepcopy(group)
    with ThreadPoolExecutor(THREADS) as pool:
        _read_group(loader, group, pool, lambda size: None)
    return group, loader.summary.ledger


def hold_unlisted(loader: Intake, register: Register) -> None:
    """Account for the uploads of installs that the roster does not list."""
    owners = register.owners()
    held = [entry for entry in register.entries if entry.waiting and not owners[entry.device]]
    if not held:
        return
    complete(held)
    listed = loader.writer.table("ledger").filter(reason=NOT_IN_ROSTER).select("archive", "file").collect()
    recorded = set(listed.rows())
    origins = (entry.upload().origin() for entry in held)
    loader.skip([Skipped(o, NOT_IN_ROSTER) for o in origins if (o.archive, o.file) not in recorded])
    installs = sorted({entry.install for entry in held})
    named = ", ".join(map(ascii, installs[:5])) + (", ..." if len(installs) > 5 else "")
    loader.notes.append(
        f"Not read: {counted(len(held), 'upload')} of installs that the roster lacks ({named}). "
        "Add them to the roster and run this again."
    )


def _read_group(loader: Intake, group: Group, pool: Executor, advance: Callable[[float], None]) -> None:
    """Read in jobs of one probe and a few households, which touch different files of the study."""
    logs, skipped = _sorted_out(group, probes_by_file(loader.writer.manifest.log_files))
    # Cutting a household's logs costs a rewrite of its month, so its job may be larger than a shared one.
    most = IN_HAND_BYTES // max(THREADS, 3)
    jobs = [
        (probe, list(chain(*households)))
        for probe in PROBES
        for households in up_to(most // 4, logs.get(probe.name, ()), partial(_weight, probe))
    ]
    # Sensor statistics hardly need the interpreter, so they go side by side with the other logs.
    kinds = ([job for job in jobs if isinstance(job[0].layout, Statistics) == are] for are in (True, False))
    jobs = [job for pair in zip_longest(*kinds) for job in pair if job]
    size, unpacked = sum(entry.size for entry in chain(*group)), sum(_bytes(files) for _, files in jobs)

    def run(job: tuple[Probe, list[File]]) -> Outcome:
        outcome = _load(loader, *job, most)
        advance(size * _bytes(job[1]) / max(unpacked, 1))
        return outcome

    # History comes last, because enrolment is judged by the other probes' first lines.
    for is_history in (False, True):
        due = [job for job in jobs if (job[0].table_name in HISTORY_TABLES) == is_history]
        for unread, early_calls in pool.map(run, due):
            skipped += unread
            for entry, latest in early_calls:
                entry.last_early_call = max(latest, entry.last_early_call or latest)
    loader.skip(skipped)
    _return_freed_memory()


def _return_freed_memory() -> None:
    """Allocators keep what threads have freed, in scraps that the next group's logs seldom fit."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()  # malloc's, which numpy and Python use too


def _sorted_out(group: Group, probes: dict[str, Probe]) -> tuple[dict[str, list[list[File]]], list[Skipped]]:
    """Each probe's logs, household by household, and what is nobody's log."""
    logs: dict[str, list[list[File]]] = {}
    skipped = []
    for household in group:
        own: dict[str, list[File]] = {}
        for entry in household:
            upload = entry.inspected()
            entry.waiting = entry.has_unknown = False
            if upload.fault:
                skipped.append(Skipped(upload.origin(), upload.fault))
            for member in upload.members:
                if probe := probes.get(member.name.lower()):
                    own.setdefault(probe.name, []).append((entry, upload, member))
                else:
                    skipped.append(_unclaimed(entry, upload, member))
        for name, files in own.items():
            logs.setdefault(name, []).append(files)
    return logs, skipped


def _bytes(files: list[File]) -> int:
    return sum(member.size for _, _, member in files)


def _weight(probe: Probe, files: list[File]) -> int:
    return _bytes(files) * (1 if isinstance(probe.layout, Statistics) else OTHER_LOGS)


def _unclaimed(entry: Entry, upload: Upload, member: Member) -> Skipped:
    try:
        content = upload.read(member)
    except UnreadableError as error:
        return Skipped(upload.origin(member), str(error))
    is_accounts = member.name.lower() == ACCOUNTS
    entry.has_unknown |= not is_accounts
    reason = "holds names and access tokens; never stored" if is_accounts else "unknown file; see --config"
    return Skipped(upload.origin(member), reason, content.count(b"\n") + (content[-1:] not in b"\n"))


def _load(loader: Intake, probe: Probe, files: list[File], most: int) -> Outcome:
    skipped: list[Skipped] = []
    early_calls: list[tuple[Entry, datetime]] = []

    def logs(chunk: list[File]) -> Iterator[tuple[Entry, Log]]:
        for entry, upload, member in chunk:
            try:
                log = prepare(probe, upload.origin(member), upload.read(member))
            except UnreadableError as error:
                skipped.append(Skipped(upload.origin(member), str(error)))
                continue
            if log.lines > MAX_LINES:
                skipped.append(Skipped(log.origin, f"over {MAX_LINES:,} lines", log.lines))
            elif log.lines:
                yield entry, log

    for chunk in up_to(most, files, lambda file: _weight(probe, [file])):
        for some in up_to(MAX_LINES, logs(chunk), lambda pair: pair[1].lines):
            entries, batch = [entry for entry, _ in some], parse(probe, [log for _, log in some])
            some.clear()  # frees the logs
            refused = loader.load(batch)
            if batch.dumps_history:
                early = refused.filter(_reason=BEFORE_ENROLMENT).group_by("_origin").agg(pl.col("time").max())
                early_calls += [(entries[origin], latest) for origin, latest in early.rows()]
    return skipped, early_calls

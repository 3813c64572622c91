"""Reading ContextKit uploads into a study, in bounded memory and on all cores."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from copy import deepcopy
from functools import partial
from itertools import chain, groupby, zip_longest
from pathlib import Path

import polars as pl

from mdf._utils import cluster
from mdf._utils.batching import up_to
from mdf._utils.names import counted
from mdf._utils.progress import progress
from mdf.loading.dropping import some_of
from mdf.loading.intake import Intake
from mdf.loading.ownership import NOT_IN_ROSTER
from mdf.privacy.withdrawn import is_kept_out
from mdf.readers.batch import Skipped
from mdf.readers.contextkit.archives import Member, UnreadableError, Upload, upload_time
from mdf.readers.contextkit.config import probes_by_file
from mdf.readers.contextkit.parsing import MAX_ROWS, Log, count_rows, parse, prepare
from mdf.readers.contextkit.probes import PROBES, Probe, Statistics
from mdf.schema.sensors import HISTORY_TABLES
from mdf.study.branch import on_cluster
from mdf.study.sources import Source
from mdf.study.writer import Writer

THREADS = min(pl.thread_pool_size(), 7) + 1  # one is often waiting for the disk
GROUP_BYTES = 320 * 2**20  # on disk: small participants are read together, up to this
LEAST_BYTES = 2**18  # what a smaller upload counts as, since its list of files takes memory too
IN_HAND_BYTES = 576 * 2**20  # of sensor statistics, unpacked: the most that all threads work on at once
OTHER_LOGS = 8  # times as much memory as sensor statistics take, byte for byte
CHECKPOINT_SECONDS = 20.0  # or, in a study where one takes over a second, as many times that
TASKS_PER_WORKER = 4  # between commits, on a cluster
HEAVY_ROWS = MAX_ROWS // 4  # few bytes can make many rows, so such batches are loaded one at a time
_ONE_HEAVY_BATCH = threading.Lock()
HIGH_PACKING = 30  # times smaller in the zip; a whole upload is about 4 times smaller
TOO_MANY_ROWS = f"over {MAX_ROWS:,} lines and scan items"
ACCOUNTS = "osn_accounts.csv"

File = tuple[Source, Upload, Member]
Group = list[list[Source]]  # each household's uploads, oldest first


def read_waiting(loader: Intake, uploads: list[Source], checkpoint: Callable[[], None]) -> None:
    """Read those of `uploads` that wait and have an owner. `checkpoint` may commit between participants."""
    ready = _ready(loader, uploads)
    if not ready:
        return
    household = loader.ownership.households(source.device or "" for source in ready)
    ready.sort(key=lambda s: (household[s.device or ""], upload_time(s.archive), s.archive, s.path))
    people = [list(sources) for _, sources in groupby(ready, lambda source: household[source.device or ""])]
    total, workers = sum(source.size for source in ready), cluster.workers()
    groups = up_to(min(GROUP_BYTES, _on_disk(ready) // max(workers, 1)), people, _on_disk)
    due = time.monotonic() + CHECKPOINT_SECONDS
    # One pool for the whole run: malloc keeps what a thread has freed for that thread, so new ones add up.
    with progress("Reading uploads", total) as advance, ThreadPoolExecutor(THREADS) as pool:
        for turn in up_to(workers * TASKS_PER_WORKER, groups, lambda group: 1):
            if workers:
                _read_on_cluster(loader, turn, household)
                advance(sum(source.size for group in turn for source in chain(*group)))
            else:
                _read_group(loader, turn[0], pool, advance)
            if (now := time.monotonic()) > due and loader.books.has_kept:
                checkpoint()
                taken = time.monotonic() - now
                due = now + CHECKPOINT_SECONDS * max(1, taken)


def _ready(loader: Intake, uploads: list[Source]) -> list[Source]:
    """The uploads to read now. One that waited for the roster, and has gone since, is forgotten."""
    register = loader.register
    due = [s for s in uploads if s.waiting and loader.ownership.tenures(s.device or "")]
    gone = [source for source in due if source.id and not register.is_as_met(source)]
    never_read = [source for source in gone if not (source.has_rows or source.gaps or source.is_untraced)]
    if never_read:
        names = some_of([source.name for source in never_read])
        loader.note(f"Never read, and no longer to be found: {counted(len(never_read), 'upload')} ({names}).")
        loader.books.retract(never_read)
        register.forget(never_read)
    for source in gone:
        source.waiting = False
    ready = [source for source in due if source.waiting]
    loader.books.retract(
        [source for source in ready if source.id and not (source.has_rows or source.is_untraced)]
    )
    return ready


def _on_disk(sources: list[Source]) -> int:
    return sum(max(source.size, LEAST_BYTES) for source in sources)


def _read_on_cluster(loader: Intake, groups: list[Group], household: dict[str, tuple[str, ...]]) -> None:
    # Workers read the key from its file, so that it passes through no scheduler, log or spill.
    jobs = [
        ({p for own in group for p in household[own[0].device or ""]}, (group, loader.key_file))
        for group in groups
    ]
    for group, (read, ledger) in zip(groups, on_cluster(loader.writer, _read_on_worker, jobs), strict=True):
        loader.books.add(ledger)
        for source, updated in zip(chain(*group), chain(*read), strict=True):
            loader.begin_reading(source)
            loader.register.update(source, updated)


def _read_on_worker(branch: Writer, group: Group, key_file: Path) -> tuple[Group, pl.DataFrame]:
    loader, group = Intake(branch, key_file), deepcopy(group)
    with ThreadPoolExecutor(THREADS) as pool:
        _read_group(loader, group, pool, lambda size: None)
    return group, loader.summary.ledger


def learn_from_withdrawn(loader: Intake) -> None:
    """Read the hardware logs alone of people who withdrew, to know their phones in other people's rows."""
    manifest = loader.writer.manifest
    probes = probes_by_file(manifest.log_files)
    for source in loader.register.uploads if manifest.withdrawn else ():
        if (
            source.waiting
            and is_kept_out(manifest, source.device or "")
            and Path(source.path or "").is_file()
        ):
            upload = loader.register.open_upload(source)
            for member in upload.members:
                if (probe := probes.get(member.name.lower())) and probe.table_name == "hardware":
                    with suppress(UnreadableError):
                        log = prepare(probe, upload.origin(member), upload.read(member))
                        if 0 < log.rows <= MAX_ROWS:
                            batch = parse(probe, [log])
                            loader.trace(batch, loader.admit(batch))


def hold_unlisted(loader: Intake) -> None:
    """Account for the uploads of installs that the roster does not list."""
    held = [s for s in loader.register.uploads if s.waiting and not loader.ownership.tenures(s.device or "")]
    if not held:
        return
    new = [source for source in held if not source.id]
    loader.skip([Skipped(loader.register.open_upload(source).origin(), NOT_IN_ROSTER) for source in new])
    installs = sorted({source.install for source in held})
    named = ", ".join(map(ascii, installs[:5])) + (", ..." if len(installs) > 5 else "")
    loader.note(
        f"Not read: {counted(len(held), 'upload')} of installs that the roster lacks ({named}). "
        "Add them to the roster and run this again."
    )


def _read_group(loader: Intake, group: Group, pool: Executor, advance: Callable[[float], None]) -> None:
    """Read in jobs of one probe and a few households, which touch different files of the study."""
    logs, skipped = _sorted_out(loader, group)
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
    size, unpacked = sum(source.size for source in chain(*group)), sum(_bytes(files) for _, files in jobs)

    def run(job: tuple[Probe, list[File]]) -> list[Skipped]:
        unread = _load(loader, *job, most)
        advance(size * _bytes(job[1]) / max(unpacked, 1))
        return unread

    # History comes last, because enrolment is judged by the other probes' first lines.
    for is_history in (False, True):
        due = [job for job in jobs if (job[0].table_name in HISTORY_TABLES) == is_history]
        for unread in pool.map(run, due):
            skipped += unread
    loader.skip(skipped)
    _return_freed_memory()


def _return_freed_memory() -> None:
    """Allocators keep what threads have freed, in scraps that the next group's logs seldom fit."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()  # malloc's, which numpy and Python use too


def _sorted_out(loader: Intake, group: Group) -> tuple[dict[str, list[list[File]]], list[Skipped]]:
    """Each probe's logs, household by household, and what is nobody's log."""
    logs: dict[str, list[list[File]]] = {}
    skipped, probes = [], probes_by_file(loader.writer.manifest.log_files)
    for household in group:
        own: dict[str, list[File]] = {}
        for source in household:
            upload = loader.register.open_upload(source)
            loader.begin_reading(source)
            if upload.fault:
                skipped.append(Skipped(upload.origin(), upload.fault))
            too_large = _expanding_too_far(upload, probes)
            for member in upload.members:
                if member in too_large:
                    skipped.append(Skipped(upload.origin(member), TOO_MANY_ROWS, too_large[member]))
                elif probe := probes.get(member.name.lower()):
                    own.setdefault(probe.name, []).append((source, upload, member))
                else:
                    skipped.append(_unclaimed(source, upload, member))
        for name, files in own.items():
            logs.setdefault(name, []).append(files)
    return logs, skipped


def _expanding_too_far(upload: Upload, probes: dict[str, Probe]) -> dict[Member, int]:
    """A zip's highly packed logs, each with its lines, if together they make too many rows."""
    counts = {}
    for member in upload.members:
        packed = member.entry.compress_size if member.entry else member.size
        if member.size > max(HIGH_PACKING * packed, 2**17) and (probe := probes.get(member.name.lower())):
            with suppress(UnreadableError):  # reported when the log is loaded
                counts[member] = count_rows(probe, upload.read(member))
    is_too_far = sum(rows for _, rows in counts.values()) > MAX_ROWS
    return {member: lines for member, (lines, _) in counts.items() if is_too_far}


def _bytes(files: list[File]) -> int:
    return sum(member.size for _, _, member in files)


def _weight(probe: Probe, files: list[File]) -> int:
    return _bytes(files) * (1 if isinstance(probe.layout, Statistics) else OTHER_LOGS)


def _unclaimed(source: Source, upload: Upload, member: Member) -> Skipped:
    try:
        content = upload.read(member)
    except UnreadableError as error:
        return Skipped(upload.origin(member), str(error))
    is_accounts = member.name.lower() == ACCOUNTS
    source.has_unknown |= not is_accounts
    reason = "holds names and access tokens; never stored" if is_accounts else "unknown file; see --config"
    return Skipped(upload.origin(member), reason, content.count(b"\n") + (content[-1:] not in b"\n"))


def _load(loader: Intake, probe: Probe, files: list[File], most: int) -> list[Skipped]:
    """Load one probe's logs, and return those that were not read."""
    skipped: list[Skipped] = []
    rows_so_far: Counter[str] = Counter()  # a zip can hold one log many times over

    def logs(chunk: list[File]) -> Iterator[Log]:
        for source, upload, member in chunk:
            try:
                log = prepare(probe, upload.origin(member), upload.read(member))
            except UnreadableError as error:
                source.has_damage = True
                skipped.append(Skipped(upload.origin(member), str(error)))
                continue
            rows_so_far[source.id] += log.rows
            if rows_so_far[source.id] > MAX_ROWS:
                skipped.append(Skipped(log.origin, TOO_MANY_ROWS, log.lines))
            elif log.lines:
                yield log

    for chunk in up_to(most, files, lambda file: _weight(probe, [file])):
        for some in up_to(MAX_ROWS, logs(chunk), lambda log: log.rows):
            is_heavy = sum(log.rows for log in some) > HEAVY_ROWS
            with _ONE_HEAVY_BATCH if is_heavy else nullcontext():
                batch = parse(probe, some)
                some.clear()  # frees the logs
                loader.load(batch)
                del batch
            if is_heavy:
                _return_freed_memory()
    return skipped

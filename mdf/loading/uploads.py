"""Loading formats whose files each belong to one install: in bounded memory, on all cores or on a cluster.

The uploads are put in groups of participants, between which the study can be committed. A group is cut into
jobs, each with one type of log of a few participants. Jobs write different files, so they run side by side.
"""

import time
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from copy import deepcopy
from itertools import chain, groupby, zip_longest
from pathlib import Path

import polars as pl

from mdf._utils import cluster
from mdf._utils.batching import up_to
from mdf._utils.names import counted
from mdf._utils.progress import progress
from mdf.loading.loader import Loader
from mdf.loading.participants.ownership import NOT_IN_ROSTER
from mdf.loading.sources.catalog import upload_reader
from mdf.loading.summary import describe_names
from mdf.readers.batch import Batch, Skipped
from mdf.readers.contract import LogType, UploadedLog, UploadReader
from mdf.readers.uploads import release_freed_memory
from mdf.schema.sensors import HISTORY_TABLES
from mdf.study.sources import Source
from mdf.study.writing.branch import on_cluster
from mdf.study.writing.writer import Writer

THREADS = min(pl.thread_pool_size(), 7) + 1  # one is often waiting for the disk
GROUP_BYTES = 320 * 2**20  # on disk; small participants are read together, up to this
MIN_UPLOAD_BYTES = 2**18  # what a smaller upload counts as, since its list of files takes memory too
MEMORY_BUDGET = 576 * 2**20  # for all threads, in unpacked bytes times each log type's `memory_per_byte`
CHECKPOINT_SECONDS = 20.0  # between commits; if one takes over a second, so many times as long
GROUPS_PER_WORKER = 4  # between commits, on a cluster

# The uploads of one participant, oldest first. People who shared a phone are in one partition.
Partition = list[Source]
Job = list[UploadedLog]


def load_waiting_uploads(loader: Loader, uploads: list[Source], checkpoint: Callable[[], None]) -> None:
    """Load those of `uploads` that are waiting and have an owner. `checkpoint` is called between groups."""
    ready = _ready_to_read(loader, uploads)
    for format in sorted({source.format for source in ready}):
        _load_uploads(loader, [source for source in ready if source.format == format], checkpoint)


def read_withdrawn_hardware(loader: Loader) -> None:
    """Read only the hardware logs of people who withdrew, to recognise their phones in others' rows."""
    writer = loader.writer
    for source in loader.catalog.uploads if writer.has_withdrawals else ():
        is_theirs = source.waiting and writer.has_withdrawn(source.device or "")
        if not (is_theirs and Path(source.path or "").is_file()):
            continue
        reader = upload_reader(source)
        found = reader.list_logs(loader.catalog.open_upload(source), writer.manifest.log_files)
        hardware = [[log] for log in found if isinstance(log, UploadedLog) and log.type.table == "hardware"]
        with closing(reader.read_logs(hardware)) as results:
            for batch in results:
                if isinstance(batch, Batch):
                    loader.add_provenance(batch, loader.prepare(batch))


def report_unlisted(loader: Loader) -> None:
    """Enter in the ledger, and tell the user of, the uploads of installs that the roster does not list."""
    unlisted = [
        source for source in loader.catalog.uploads if source.waiting and not loader.has_owner(source)
    ]
    if not unlisted:
        return
    new = [source for source in unlisted if not source.id]
    loader.skip([Skipped(loader.catalog.open_upload(source).origin(), NOT_IN_ROSTER) for source in new])
    installs = sorted({source.install for source in unlisted})
    named = ", ".join(map(ascii, installs[:5])) + (", ..." if len(installs) > 5 else "")
    loader.note(
        f"Not read: {counted(len(unlisted), 'upload')} of installs that the roster lacks ({named}). "
        "Add them to the roster and run this again."
    )


def _ready_to_read(loader: Loader, uploads: list[Source]) -> list[Source]:
    """The uploads to read now. One that waited for the roster, and has gone since, is forgotten."""
    catalog = loader.catalog
    waiting = [source for source in uploads if source.waiting and loader.has_owner(source)]
    gone = [source for source in waiting if source.id and not catalog.is_unchanged(source)]
    never_read = [source for source in gone if not (source.has_rows or source.gaps or source.is_untraced)]
    if never_read:
        names = describe_names([source.name for source in never_read])
        loader.note(f"Never read, and no longer to be found: {counted(len(never_read), 'upload')} ({names}).")
        loader.ledger.delete_entries_of(never_read)
        catalog.forget(never_read)
    for source in gone:
        source.waiting = False
    ready = [source for source in waiting if source.waiting]
    # An upload that waited for the roster has an entry that says so.
    loader.ledger.delete_entries_of(
        [source for source in ready if source.id and not (source.has_rows or source.is_untraced)]
    )
    return ready


def _load_uploads(loader: Loader, uploads: list[Source], checkpoint: Callable[[], None]) -> None:
    """Load uploads of one format, a group at a time or, on a cluster, several groups at a time."""
    reader, workers = upload_reader(uploads[0]), cluster.workers()
    linked = loader.ownership.linked_participants(source.device or "" for source in uploads)

    def people_of(source: Source) -> tuple[str, ...]:
        return linked[source.device or ""]

    uploads = sorted(
        uploads,
        key=lambda source: (
            people_of(source),
            reader.upload_time(source.archive),
            source.archive,
            source.path,
        ),
    )
    partitions = [list(sources) for _, sources in groupby(uploads, people_of)]
    groups = up_to(min(GROUP_BYTES, _size_on_disk(uploads) // max(workers, 1)), partitions, _size_on_disk)
    total_bytes, next_checkpoint = (
        sum(source.size for source in uploads),
        time.monotonic() + CHECKPOINT_SECONDS,
    )
    # One pool for the whole run: malloc keeps what a thread has freed for that thread, so new ones add up.
    with progress("Reading uploads", total_bytes) as advance, ThreadPoolExecutor(THREADS) as pool:
        for next_groups in up_to(workers * GROUPS_PER_WORKER, groups, lambda group: 1):
            if workers:
                _load_on_cluster(loader, next_groups, people_of)
                advance(sum(source.size for group in next_groups for source in chain(*group)))
            else:
                _load_group(loader, next_groups[0], pool, advance)
            if (now := time.monotonic()) > next_checkpoint and loader.ledger.has_kept:
                checkpoint()
                seconds_taken = time.monotonic() - now
                next_checkpoint = now + CHECKPOINT_SECONDS * max(1, seconds_taken)


def _size_on_disk(sources: list[Source]) -> int:
    return sum(max(source.size, MIN_UPLOAD_BYTES) for source in sources)


def _load_on_cluster(
    loader: Loader, groups: list[list[Partition]], people_of: Callable[[Source], tuple[str, ...]]
) -> None:
    # Workers read the key from its file, so that it passes through no scheduler, log or spill.
    calls = [
        ({person for partition in group for person in people_of(partition[0])}, (group, loader.key_file))
        for group in groups
    ]
    results = on_cluster(loader.writer, _load_on_worker, calls)
    for group, (updated_group, entries) in zip(groups, results, strict=True):
        loader.ledger.add(entries)
        for source, updated in zip(chain(*group), chain(*updated_group), strict=True):
            loader.begin_reading(source)
            loader.catalog.update(source, updated)


def _load_on_worker(
    branch: Writer, group: list[Partition], key_file: Path
) -> tuple[list[Partition], pl.DataFrame]:
    """Returns the sources with what was learnt of them, and their entries for the ledger."""
    loader, group = Loader(branch, key_file), deepcopy(group)
    with ThreadPoolExecutor(THREADS) as pool:
        _load_group(loader, group, pool, lambda size: None)
    return group, loader.summary.ledger


def _load_group(
    loader: Loader, group: list[Partition], pool: Executor, advance: Callable[[float], None]
) -> None:
    reader = upload_reader(group[0][0])
    logs, skipped = _list_logs(loader, reader, group)
    thread_budget = MEMORY_BUDGET // max(THREADS, 3)
    # Cutting one partition's logs costs a rewrite of its month, so its job may be larger than a shared one.
    jobs = _plan_jobs(reader, logs, thread_budget // 4)
    size_on_disk, size_unpacked = sum(source.size for source in chain(*group)), sum(map(_unpacked_size, jobs))

    def run(job: Job) -> list[Skipped]:
        not_read = _run_job(loader, reader, job, thread_budget)
        advance(size_on_disk * _unpacked_size(job) / max(size_unpacked, 1))
        return not_read

    # Calls and messages come last, because the other logs show when a participant enrolled.
    for is_history in (False, True):
        phase = [job for job in jobs if (job[0].type.table in HISTORY_TABLES) == is_history]
        for not_read in pool.map(run, phase):
            skipped += not_read
    for file in skipped:
        source = loader.catalog[file.origin.source or ""]
        source.has_damage |= file.is_damaged
        source.has_unknown |= file.is_unknown
    loader.skip(skipped)
    release_freed_memory()


def _list_logs(
    loader: Loader, reader: UploadReader, group: list[Partition]
) -> tuple[dict[LogType, list[Job]], list[Skipped]]:
    """Open a group's uploads. Returns each type's logs, with a list per partition, and the other files."""
    logs: dict[LogType, list[Job]] = {}
    skipped, config = [], loader.writer.manifest.log_files
    for partition in group:
        own_logs: dict[LogType, Job] = {}
        for source in partition:
            upload = loader.catalog.open_upload(source)
            loader.begin_reading(source)
            if upload.fault:
                skipped.append(Skipped(upload.origin(), upload.fault))
            for found in reader.list_logs(upload, config):
                if isinstance(found, Skipped):
                    skipped.append(found)
                else:
                    own_logs.setdefault(found.type, []).append(found)
        for log_type, job in own_logs.items():
            logs.setdefault(log_type, []).append(job)
    return logs, skipped


def _plan_jobs(reader: UploadReader, logs: dict[LogType, list[Job]], memory: int) -> list[Job]:
    """Join the logs of small partitions into jobs of about this `memory`, in the order in which to run."""
    jobs = [
        list(chain(*small_jobs))
        for log_type in reader.log_types
        for small_jobs in up_to(memory, logs.get(log_type, ()), _memory_needed)
    ]
    # Jobs that need the interpreter take turns with those that do not, so that threads seldom wait for it.
    compiled = [job for job in jobs if job[0].type.releases_gil]
    interpreted = [job for job in jobs if not job[0].type.releases_gil]
    return [job for pair in zip_longest(compiled, interpreted) for job in pair if job]


def _run_job(loader: Loader, reader: UploadReader, job: Job, memory: int) -> list[Skipped]:
    """Load a job's logs, and return those that were not read."""
    skipped = []
    with closing(reader.read_logs(up_to(memory, job, lambda log: _memory_needed([log])))) as results:
        for result in results:
            if isinstance(result, Skipped):
                skipped.append(result)
            else:
                loader.load(result)
            del result  # frees the batch before the next one is parsed
    return skipped


def _unpacked_size(logs: Job) -> int:
    return sum(log.member.size for log in logs)


def _memory_needed(logs: Job) -> int:
    return _unpacked_size(logs) * logs[0].type.memory_per_byte

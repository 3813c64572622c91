"""The reader of ContextKit's uploads: whose each one is, which logs it holds, and the limits on them."""

import re
import threading
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from mdf._utils.batching import up_to
from mdf.readers.batch import Batch, Skipped
from mdf.readers.contract import Format, LogType, UploadedLog
from mdf.readers.formats.contextkit.config import probes_by_file, read_config
from mdf.readers.formats.contextkit.parsing import MAX_ROWS, ProbeLog, count_rows, parse, prepare
from mdf.readers.formats.contextkit.probes import PROBES, Probe, StatisticsLayout
from mdf.readers.uploads import Member, UnreadableError, Upload, release_freed_memory

TOO_MANY_ROWS = f"over {MAX_ROWS:,} lines and scan items"
HEAVY_ROWS = MAX_ROWS // 4  # few bytes can make many rows, so larger batches are loaded one at a time
HIGH_COMPRESSION = 30  # times smaller in the zip; a whole upload is about 4 times smaller
SMALL_LOG_BYTES = 2**17  # a smaller log cannot make many rows, however well it is compressed
ACCOUNTS_FILE = "osn_accounts.csv"

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_INSTALL_AND_TIME = re.compile(r"(.+?)_(\d{9,})")
_ONE_HEAVY_BATCH = threading.Lock()
_PROBES = {probe.name: probe for probe in PROBES}
# Sensor statistics have a compiled parser, which takes an eighth of the memory of the others.
_LOG_TYPES = {
    probe.name: LogType(probe.name, probe.table_name, releases_gil=True)
    if isinstance(probe.layout, StatisticsLayout)
    else LogType(probe.name, probe.table_name, memory_per_byte=8)
    for probe in PROBES
}


class ContextKitReader:
    """An `UploadReader` for zips named `<install>_<epoch seconds>.zip`, and folders of unpacked logs."""

    log_types: Sequence[LogType] = tuple(_LOG_TYPES.values())

    def install_of(self, relative: Path, is_zip: bool) -> tuple[str, bool]:
        # From the innermost name outwards. An unpacked log's own name says nothing of the install.
        names = relative.parts[::-1] if is_zip else relative.parts[-2::-1] or ("logs",)
        if stamped := _INSTALL_AND_TIME.match(names[0]):
            uuid = _UUID.search(stamped[1])
            return uuid[0] if uuid else stamped[1], True
        for name in names:
            if uuid := _UUID.search(name):
                return uuid[0], True
        below_source = [*relative.parts[1:-1], *([relative.stem] if is_zip else [])]
        return "/".join(below_source) or names[0], False

    def upload_time(self, archive: str) -> int:
        stamped = _INSTALL_AND_TIME.match(archive)
        return int(stamped[2]) if stamped else 0

    def read_config(self, path: Path) -> dict[str, str]:
        return read_config(path)

    def list_logs(self, upload: Upload, config: Mapping[str, str]) -> Iterator[UploadedLog | Skipped]:
        probes = probes_by_file(config)
        too_large = _expanding_too_far(upload, probes)
        for member in upload.members:
            if member in too_large:
                yield Skipped(upload.origin(member), TOO_MANY_ROWS, too_large[member])
            elif probe := probes.get(member.name.lower()):
                yield UploadedLog(_LOG_TYPES[probe.name], upload, member)
            else:
                yield _skip_other_file(upload, member)

    def read_logs(self, groups: Iterable[list[UploadedLog]]) -> Generator[Batch | Skipped, None, None]:
        skipped: list[Skipped] = []
        rows_by_upload: Counter[str | None] = Counter()  # a zip can hold one log many times over

        def unpack(probe: Probe, group: list[UploadedLog]) -> Iterator[ProbeLog]:
            for _, upload, member in group:
                try:
                    log = prepare(probe, upload.origin(member), upload.read(member))
                except UnreadableError as error:
                    skipped.append(Skipped(upload.origin(member), str(error), is_damaged=True))
                    continue
                rows_by_upload[upload.source] += log.rows
                if rows_by_upload[upload.source] > MAX_ROWS:
                    skipped.append(Skipped(log.origin, TOO_MANY_ROWS, log.lines))
                elif log.lines:
                    yield log

        for group in groups:
            probe = _PROBES[group[0].type.name]
            for logs in up_to(MAX_ROWS, unpack(probe, group), lambda log: log.rows):
                is_heavy = sum(log.rows for log in logs) > HEAVY_ROWS
                # The lock is held until the caller has stored the batch, and asks for the next.
                with _ONE_HEAVY_BATCH if is_heavy else nullcontext():
                    batch = parse(probe, logs)
                    logs.clear()  # frees their text
                    yield batch
                    del batch
                if is_heavy:
                    release_freed_memory()
        yield from skipped


def _expanding_too_far(upload: Upload, probes: dict[str, Probe]) -> dict[Member, int]:
    """A zip's highly compressed logs, each with its count of lines, if together they make too many rows."""
    lines, total_rows = {}, 0
    for member in upload.members:
        compressed_size = member.entry.compress_size if member.entry else member.size
        is_suspect = member.size > max(HIGH_COMPRESSION * compressed_size, SMALL_LOG_BYTES)
        if is_suspect and (probe := probes.get(member.name.lower())):
            with suppress(UnreadableError):  # it is reported when the log is read
                lines[member], rows = count_rows(probe, upload.read(member))
                total_rows += rows
    return lines if total_rows > MAX_ROWS else {}


def _skip_other_file(upload: Upload, member: Member) -> Skipped:
    """The ledger's entry for a file that is no probe's log."""
    origin = upload.origin(member)
    try:
        content = upload.read(member)
    except UnreadableError as error:
        return Skipped(origin, str(error))
    has_unended_line = bool(content) and not content.endswith(b"\n")
    lines = content.count(b"\n") + has_unended_line
    if member.name.lower() == ACCOUNTS_FILE:
        return Skipped(origin, "holds names and access tokens; never stored", lines)
    return Skipped(origin, "unknown file; see the option config", lines, is_unknown=True)


FORMAT = Format(uploads=ContextKitReader(), fixed_columns="ContextKit's logs have no header")

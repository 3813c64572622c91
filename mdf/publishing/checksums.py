"""The files of a release, and the list of their checksums that it carries."""

from pathlib import Path

from mdf._utils.files import checksum, is_clutter, write_durably

CHECKSUMS = "SHA256SUMS"
_DIGITS = 64  # of a checksum, which two spaces and the file's name follow


def files_in(folder: Path) -> dict[str, Path]:
    """A folder's files by their paths within it, less those that macOS and Windows leave in any folder."""

    def is_ours(path: Path) -> bool:
        if not is_clutter(path.name):
            return True
        with path.open("rb") as file:
            return file.read(4) == b"PAR1"  # data, whatever its name

    files = (path for path in folder.rglob("*") if path.is_file() and is_ours(path))
    return dict(sorted((path.relative_to(folder).as_posix(), path) for path in files))


def _checksums(folder: Path) -> dict[str, str]:
    return {name: checksum(path) for name, path in files_in(folder).items() if name != CHECKSUMS}


def write_checksums(folder: Path) -> None:
    """Write the list in the format of `sha256sum`."""
    lines = "".join(f"{digest}  {file}\n" for file, digest in _checksums(folder).items())
    # As bytes, since Windows would end the lines with CRLF, which `sha256sum -c` takes for part of the name.
    write_durably(folder / CHECKSUMS, lines.encode())


def changed_files(folder: Path) -> set[str]:
    """The files that were added, changed or removed since the list was written."""
    listing = folder / CHECKSUMS
    lines = listing.read_text("utf-8-sig", "replace").splitlines() if listing.exists() else []
    entries = ((line[_DIGITS + 2 :], line[:_DIGITS]) for line in lines)
    listed = {(file, digest) for file, digest in entries if not is_clutter(file.rpartition("/")[2])}
    return {file for file, _ in listed ^ set(_checksums(folder).items())}

"""What Windows and macOS do in their own way: reaching the drive, privacy, and files that are in use."""

import errno
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from mdf.errors import MdfError

Result = TypeVar("Result")
WINDOWS = os.name == "nt"
PATIENCE_SECONDS = 5.0
IN_USE = (5, 32, 33)  # Windows' codes: access denied, sharing violation and lock violation
NOT_SUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY)


class FileInUseError(MdfError, PermissionError):
    """Windows will not replace or delete a file, because a program has it open."""


def patiently(action: Callable[[], Result], path: Path) -> Result:
    """Do something to `path`. On Windows, outwait a virus scanner, indexer or reader that has it open."""
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.005
    while True:
        try:
            return action()
        except PermissionError as error:
            if getattr(error, "winerror", None) not in IN_USE:
                raise
            if time.monotonic() > deadline:
                raise FileInUseError(
                    f"{path} is open in another program, or is read-only. Close it, and run this again."
                ) from error
        time.sleep(pause := min(2 * pause, 0.25))


def delete(path: Path) -> None:
    """Remove a file, or a folder with all that it holds, if it is there."""

    def remove() -> None:
        if not path.is_dir() or path.is_symlink():
            path.unlink(missing_ok=True)
        else:
            shutil.rmtree(path, onerror=unless_gone)

    def unless_gone(function: object, name: str, failure: Any) -> None:
        if not isinstance(failure[1], FileNotFoundError):  # macOS removes `._a` together with `a`
            raise failure[1]

    patiently(remove, path)


def flush_drive(descriptor: int) -> None:
    """Put all that was synced to this file's drive beyond a power cut.

    On macOS, `fsync` leaves it in the drive's own cache. Elsewhere there is nothing left to do.
    """
    if WINDOWS:
        return
    import fcntl

    if command := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(descriptor, command)
        except OSError as error:
            if error.errno not in NOT_SUPPORTED:  # as on some network drives
                raise


def keep_to_owner(path: Path) -> None:
    """Give a new file or folder on Windows the privacy that mode 600 or 700 gives it elsewhere.

    Windows ignores modes: a file takes its folder's access list, which often admits every user.
    """
    if not WINDOWS:
        return
    try:
        user = re.findall(r"S-1-[\d-]+", _system_tool("whoami", "/user", "/fo", "csv", "/nh"))[-1]
        rights = "(OI)(CI)F" if path.is_dir() else "F"
        _system_tool("icacls", str(path.absolute()), "/inheritance:r", "/grant:r", f"*{user}:{rights}")
    except (OSError, subprocess.CalledProcessError) as error:
        raise MdfError(
            f"Windows would not keep other users out of {path.name}. Put it on a drive of this computer."
        ) from error


def _system_tool(name: str, *arguments: str) -> str:
    # By its full path, since Windows looks in the current folder first.
    program = Path(os.environ["SYSTEMROOT"], "System32", f"{name}.exe")
    return subprocess.run([program, *arguments], capture_output=True, check=True, encoding="latin-1").stdout

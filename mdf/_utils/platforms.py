"""Where Windows and macOS differ from Linux: syncing, private files, reserved names and files in use."""

import ctypes
import errno
import os
import re
import shlex
import shutil
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from mdf._utils.errors import MdfError

Result = TypeVar("Result")
WINDOWS = os.name == "nt"
PATIENCE_SECONDS = 5.0
NOT_SUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY)
_CTYPES: Any = ctypes  # its Windows half is unknown to a type check elsewhere


class FileInUseError(MdfError, PermissionError):
    """Windows will not replace or delete a file, because a program has it open."""


def patiently(action: Callable[[], Result], path: Path) -> Result:
    """Do something to `path`. On Windows, try again while another program, such as a scanner, has it open."""
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.005
    while True:
        try:
            return action()
        except PermissionError as error:
            if not WINDOWS:
                raise
            if time.monotonic() > deadline:
                raise FileInUseError(
                    f"{path} is open in another program, or is read-only. Close it, and run this again."
                ) from error
        time.sleep(pause := min(2 * pause, 0.25))


def delete(path: Path) -> None:
    """Remove a file, or a folder with all that it holds. On Windows, wait for a program that has it open.

    Args:
        path: The file or folder, which need not exist.

    Example:
        >>> from pathlib import Path
        >>> mdf.support.delete(Path("other-study"))
        >>> Path("other-study").exists()
        False
    """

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
    """Make all that was synced to this file's drive survive a power cut.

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
    inherited = "OICI" if path.is_dir() else ""
    try:
        _set_access(path, f"D:P(A;{inherited};FA;;;{_user()})")  # nothing from its folder; all to the user
    except OSError as error:
        raise MdfError(
            f"Windows would not keep other users out of {path.name}. Put it on this computer's own drive."
        ) from error


def is_reserved(name: str) -> bool:
    """Tell whether Windows would take a name for that of a device.

    Args:
        name: The name of a file or folder.

    Returns:
        True if no file on Windows can have that name.

    Example:
        >>> mdf.support.is_reserved("con.csv"), mdf.support.is_reserved("contacts.csv")
        (True, False)
    """
    return re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name) is not None


def command_line(*words: object) -> str:
    """The words as a user of this system would type them, with quotes where they need them."""
    texts = list(map(str, words))
    if not WINDOWS:
        return shlex.join(texts)
    return " ".join(text if re.fullmatch(r"[\w:./\\-]+", text) else f'"{text}"' for text in texts)


@cache
def _user() -> str:
    """This user's security identifier on Windows, such as S-1-5-21-1-2-3-1001."""
    this_process, query, token_user = ctypes.c_void_p(-1), 8, 1
    token, text, size = ctypes.c_void_p(), ctypes.c_wchar_p(), ctypes.c_ulong()
    answer = (ctypes.c_void_p * 64)()  # it starts with the address of the identifier
    _call("OpenProcessToken", this_process, query, ctypes.byref(token))
    _call("GetTokenInformation", token, token_user, answer, ctypes.sizeof(answer), ctypes.byref(size))
    _call("ConvertSidToStringSidW", ctypes.c_void_p(answer[0]), ctypes.byref(text))
    return str(text.value)


def _set_access(path: Path, entries: str) -> None:
    """Replace a file's access list on Windows by `entries`, written in SDDL."""
    descriptor, access_list = ctypes.c_void_p(), 4
    _call("ConvertStringSecurityDescriptorToSecurityDescriptorW", entries, 1, ctypes.byref(descriptor), None)
    try:
        _call("SetFileSecurityW", str(path), access_list, descriptor)
    finally:
        _CTYPES.windll.kernel32.LocalFree(descriptor)


def _call(function: str, *arguments: object) -> None:
    if not getattr(_CTYPES.WinDLL("advapi32", use_last_error=True), function)(*arguments):
        raise _CTYPES.WinError(_CTYPES.get_last_error())

"""The error that users see."""

import difflib
from collections.abc import Iterable

MOST_LISTED = 60  # choices in one message


class MdfError(Exception):
    """A mistake that the user can put right. The message names the file, the cause and the remedy."""


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence, after a space, that offers the choice nearest to `name`. Empty if none is near."""
    nearest = difflib.get_close_matches(name, sorted(choices), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def unknown(what: str, name: str, choices: Iterable[str]) -> MdfError:
    """Make the error for a name that is not among the choices. It suggests the nearest.

    Args:
        what: The kind of thing that was named.
        name: The name that the user gave.
        choices: The names that would have done.

    Returns:
        The error, to be raised.

    Example:
        >>> print(mdf.support.unknown("sensor", "wify", ["screen", "wifi"]))
        There is no sensor 'wify'. Did you mean 'wifi'? Choose from: screen, wifi.
    """
    known = sorted(choices)
    listed = ", ".join(known[:MOST_LISTED]) + (", ..." if len(known) > MOST_LISTED else "")
    return MdfError(f"There is no {what} {name!r}.{suggestion(name, known)} Choose from: {listed}.")

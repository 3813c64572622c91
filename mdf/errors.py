"""The error that users see."""

import difflib
from collections.abc import Iterable


class MdfError(Exception):
    """A mistake that the user can put right. The message names the file, the cause and the remedy."""


def unknown(what: str, name: str, choices: Iterable[str]) -> MdfError:
    """The error for a name that is not among `choices`, suggesting the nearest."""
    known = sorted(choices)
    nearest = difflib.get_close_matches(name, known, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(known[:60]) + (", ..." if len(known) > 60 else "")
    return MdfError(f"There is no {what} {name!r}.{hint} Choose from: {listed}.")

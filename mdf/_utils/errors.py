"""The error that users see."""

import difflib
from collections.abc import Iterable


class MdfError(Exception):
    """A mistake that the user can put right. The message names the file, the cause and the remedy."""


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence, after a space, that offers the choice nearest to `name`. Empty if none is near."""
    nearest = difflib.get_close_matches(name, sorted(choices), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def unknown(what: str, name: str, choices: Iterable[str]) -> MdfError:
    """The error for a name that is not among `choices`, suggesting the nearest."""
    known = sorted(choices)
    listed = ", ".join(known[:60]) + (", ..." if len(known) > 60 else "")
    return MdfError(f"There is no {what} {name!r}.{suggestion(name, known)} Choose from: {listed}.")

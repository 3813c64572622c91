"""Lists of names, as people give them."""

from collections.abc import Iterable

Names = str | Iterable[str]


def names_in(given: Names) -> list[str]:
    """The distinct names in a list, or in text with commas between them."""
    texts = [given] if isinstance(given, str) else given
    return list(dict.fromkeys(filter(None, (name.strip() for text in texts for name in text.split(",")))))

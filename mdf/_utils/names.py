"""Names as people list them, and counts as people say them."""

from collections.abc import Iterable

Names = str | Iterable[str]


def names_in(given: Names) -> list[str]:
    """The distinct names in a list, or in text with commas between them."""
    texts = [given] if isinstance(given, str) else given
    return list(dict.fromkeys(filter(None, (name.strip() for text in texts for name in text.split(",")))))


def counted(number: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"

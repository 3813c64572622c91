"""Progress bars on standard error, shown only on a terminal."""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar by the amount given."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)


def track(items: Collection[Item], description: str) -> Iterator[Item]:
    """Iterate with a progress bar, which is shown only on a terminal.

    Args:
        items: What to iterate over.
        description: The bar's label.

    Yields:
        Each item.

    Example:
        >>> list(mdf.support.track(["p01", "p02"], "Reading"))
        ['p01', 'p02']
    """
    with progress(description, len(items)) as advance:
        for item in items:
            yield item
            advance(1)

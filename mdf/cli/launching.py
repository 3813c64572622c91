"""Starting a command line, in the same way on every system."""

import io
import sys

import typer

from mdf.errors import MdfError


def launch(app: typer.Typer, arguments: list[str] | None = None, name: str | None = None) -> None:
    """Run `app`, with one message for a user's mistake."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Redirected on Windows, it would take a code page that lacks most of the world's letters.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        # On Windows, Typer would turn even a quoted `--ignore '*'` into the names of the files here.
        app(arguments, prog_name=name, windows_expand_args=False)
    except MdfError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")

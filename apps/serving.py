"""What the programs share: the secret, and how they start."""

import hmac
import logging
import os
from collections.abc import Callable
from typing import Annotated, Any

import typer

from mdf import MdfError
from mdf._utils.command_line import launch
from mdf._utils.extras import require

Host = Annotated[str, typer.Option(help="The address to listen on. Put a TLS proxy in front of any other.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")]
LOOPBACK = "127.0.0.1"


def secret() -> str:
    if not (token := os.environ.get("MDF_TOKEN", "").strip()):
        raise MdfError(
            "Set MDF_TOKEN to a secret, such as from: python -c 'import secrets; print(secrets.token_hex())'"
        )
    return token


def matches(given: str, expected: str) -> bool:
    """Compare secrets in constant time."""
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))


def serve(app: Any, host: str, port: int) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    # The access log would hold the URL, and a phone's URL holds the secret. So would a WebSocket's refusal.
    require("uvicorn", "serve").run(
        app, host=host, port=port, access_log=False, ws="none", server_header=False
    )


def run(command: Callable[..., None]) -> None:
    """Run a command line, with one message for a user's mistake."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command()(command)
    launch(app)

"""What the two servers share: their secret, their options, and how they start."""

import hmac
import logging
import os
from typing import Annotated, Any

import typer

from mdf import MdfError
from mdf.support import require

Host = Annotated[str, typer.Option(help="The address to listen on. Put a TLS proxy in front of any other.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")]
LOOPBACK = "127.0.0.1"


def require_serve_extra() -> None:
    """Say how to install the servers' libraries if any is missing, before anything is written."""
    for module in ("fastapi", "uvicorn"):
        require(module, "serve")


def secret() -> str:
    """The study's secret, from the environment variable MDF_TOKEN."""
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

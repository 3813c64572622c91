"""`mdf collect INBOX`, or `python -m apps.collector INBOX` in a checkout."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mdf import MdfError
from mdf.support import require, run_command, time_zone

from ..serving import LOOPBACK, Host, Port, require_serve_extra, secret, serve


def main(
    inbox: Annotated[Path | None, Argument(metavar="INBOX", help="The folder for uploads.")] = None,
    port: Port = 8000,
    host: Host = LOOPBACK,
    study: Annotated[
        Path | None, Option(metavar="DIR", help="Ingest into this study as uploads come.")
    ] = None,
    roster: Annotated[
        Path | None, Option(metavar="CSV", help="The roster, read anew at each ingest.")
    ] = None,
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="IANA time zone, such as Europe/Rome.")
    ] = None,
    max_mb: Annotated[int, Option(min=1, help="The largest request, in MiB.")] = 32,
    print_config: Annotated[bool, Option("--print-config", help="Print ContextKit's configuration.")] = False,
    url: Annotated[str, Option(help="The public address, for --print-config.")] = "https://YOUR_SERVER",
) -> None:
    """Receive the uploads of ContextKit phones, at POST /upload/<MDF_TOKEN>."""
    if print_config:
        from .configuration import ADVICE, configuration

        print(json.dumps(configuration(url), indent=2))
        print(ADVICE, file=sys.stderr)
        return
    if inbox is None:
        raise MdfError("Name the INBOX folder in which to keep uploads.")
    require_serve_extra()
    require("python_multipart", "serve")
    token, admin_token = secret(), os.environ.get("MDF_ADMIN_TOKEN", "").strip()
    if admin_token == token:
        raise MdfError("Every phone holds MDF_TOKEN, so MDF_ADMIN_TOKEN must be another secret.")
    if study is None and (roster or timezone):
        raise MdfError("--roster and --timezone apply to the ingest. Add --study.")
    if roster and not roster.is_file():
        raise MdfError(f"{roster} does not exist.")

    from .inbox import Inbox
    from .ingesting import BackgroundIngest
    from .server import create_app

    given = {"roster": roster, "timezone": timezone and time_zone(timezone)}
    options = [f"--{name}={value}" for name, value in given.items() if value]
    ingest = BackgroundIngest(inbox, study, options) if study else None
    serve(create_app(Inbox(inbox), token, admin_token, max_mb * 2**20, ingest), host, port)


if __name__ == "__main__":
    run_command(main)

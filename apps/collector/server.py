"""The collector's web server: it takes the phones' uploads, and shows a status page."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBasic, HTTPBasicCredentials, HTTPBearer
from python_multipart import MultipartParser
from python_multipart.multipart import parse_options_header

from mdf.support import NO_SPACE

from ..bodies import read_body
from ..serving import matches
from .inbox import Inbox
from .ingesting import BackgroundIngest
from .status import HEADERS, status_page

log = logging.getLogger("collector")

Basic = Annotated[HTTPBasicCredentials | None, Depends(HTTPBasic(auto_error=False))]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


PART = b"log"  # the name of the form's part that holds the zip
MAX_PARTS = 16


class FormError(ValueError):
    """The request is not an upload; the message is safe to send back."""


def create_app(
    inbox: Inbox, token: str, admin_token: str | None, max_bytes: int, ingest: BackgroundIngest | None
) -> FastAPI:
    """The routes. There is a status page only with an `admin_token`."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        if ingest:
            ingest.start()
        yield
        if ingest:
            ingest.stop()

    app = FastAPI(lifespan=lifespan, openapi_url=None, redirect_slashes=False)

    def keep(content_type: str, body: bytes) -> None:
        try:
            path, is_new = inbox.store(*read_upload(content_type, body))
        except FormError as error:
            raise HTTPException(400, str(error)) from None
        except OSError as error:
            log.error("An upload was refused, and stays on its phone: %s", error.strerror or error)
            raise HTTPException(507 if error.errno in NO_SPACE else 500, "It could not be stored.") from None
        log.info("%s %s", "Stored" if is_new else "Already had", path.name.replace(token, "..."))
        if ingest and is_new:
            ingest.request()

    @app.post("/upload/{given:path}")
    async def upload(given: str, request: Request) -> dict[str, bool]:
        if not matches(given, token):
            raise HTTPException(403, "Wrong token.")
        body = await read_body(request, max_bytes)
        await run_in_threadpool(keep, request.headers.get("content-type", ""), body)
        return {"stored": True}

    if admin_token:

        @app.get("/status")
        def status(basic: Basic, bearer: Bearer) -> HTMLResponse:
            given = bearer.credentials if bearer else ""
            if not matches(basic.password if basic else given, admin_token):
                raise HTTPException(
                    401, "Give MDF_ADMIN_TOKEN as the password.", {"WWW-Authenticate": "Basic"}
                )
            return HTMLResponse(
                status_page(inbox.phones(), ingest.last_result if ingest else None), headers=HEADERS
            )

    return app


def read_upload(content_type: str, body: bytes) -> tuple[str, bytes]:
    """The file name and content of the part named `log`. The form must be whole."""
    boundary = parse_options_header(content_type)[1].get(b"boundary")
    if not boundary:
        raise FormError("Send multipart/form-data with a boundary.")
    headers: list[bytearray] = []
    contents: list[bytearray] = []
    ended = []

    def begin() -> None:
        if len(contents) == MAX_PARTS:
            raise FormError("The form has too many parts.")
        headers.append(bytearray())
        contents.append(bytearray())

    try:
        MultipartParser(
            boundary,
            {
                "on_part_begin": begin,
                "on_header_value": lambda data, start, end: headers[-1].extend(data[start:end]),
                "on_header_end": lambda: headers[-1].extend(b"\n"),
                "on_part_data": lambda data, start, end: contents[-1].extend(data[start:end]),
                "on_end": lambda: ended.append(True),
            },
        ).write(body)
    except ValueError as error:
        raise FormError("The form is malformed.") from error
    uploads = [
        (options.get(b"filename", b"").decode(errors="replace"), bytes(content))
        for values, content in zip(headers, contents, strict=True)
        for _, options in map(parse_options_header, bytes(values).splitlines())
        if options.get(b"name") == PART
    ]
    if not ended:
        raise FormError("The form was cut short.")
    if len(uploads) != 1:
        raise FormError("Send exactly one part named `log`.")
    return uploads[0]

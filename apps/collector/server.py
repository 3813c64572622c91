"""The collector's routes."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBasic, HTTPBasicCredentials, HTTPBearer

from mdf._utils.files import NO_SPACE

from ..bodies import read_body
from ..serving import matches
from .form import FormError, read_upload
from .inbox import Inbox
from .ingesting import BackgroundIngest
from .status import HEADERS, status_page

log = logging.getLogger("collector")

Basic = Annotated[HTTPBasicCredentials | None, Depends(HTTPBasic(auto_error=False))]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def create_app(
    inbox: Inbox, token: str, admin_token: str | None, max_bytes: int, ingest: BackgroundIngest | None
) -> FastAPI:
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
            if not matches(basic.password if basic else bearer.credentials if bearer else "", admin_token):
                raise HTTPException(
                    401, "Give MDF_ADMIN_TOKEN as the password.", {"WWW-Authenticate": "Basic"}
                )
            return HTMLResponse(
                status_page(inbox.phones(), ingest.last_result if ingest else None), headers=HEADERS
            )

    return app

"""The calls, and their OpenAPI schema."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from ..predictor import messages


class Call(NamedTuple):
    purpose: str
    body: type[BaseModel] | None
    answer: type[BaseModel]
    refusals: tuple[int, ...]


CALLS = {
    "/model": Call("What is served. It also tests a credential.", None, messages.Served, (401,)),
    "/observe": Call(
        "Report apps that were opened. Safe to repeat.",
        *(messages.Observe, messages.Observed, (401, 413, 422, 503, 507)),
    ),
    "/decide": Call(
        "Report any uses, and get the apps of the slot that starts at `time`. Safe to repeat.",
        *(messages.Decide, messages.Decided, (401, 409, 413, 422, 503, 507)),
    ),
    "/recognise": Call(
        "The context of a moment, from sensors' rows.",
        messages.Recognise,
        messages.Rows,
        (401, 413, 422, 429),
    ),
    "/classify": Call(
        "The context of each row of features.", messages.Classify, messages.Rows, (401, 413, 422, 429)
    ),
    "/recommend": Call("The top apps at a moment.", messages.Recommend, messages.Rows, (401, 413, 422, 429)),
}
_REFUSALS = {
    401: "The credential is missing, wrong or revoked",
    409: "The time is before one that this person's agent has reached",
    413: f"The body is over {messages.MOST_BYTES:,} bytes",
    422: "The body is malformed, or past a limit",
    429: "This person has too many requests under way",
    503: "The state cannot be written. Send it again later",
    507: "The disk is full. Send it again later",
}
_SCHEMAS = "#/components/schemas/{model}"


def schema(paths: Iterable[str]) -> dict[str, Any]:
    calls = {path: CALLS[path] for path in paths}
    kinds = [kind for call in calls.values() for kind in (call.body, call.answer, messages.Refusal) if kind]
    _, found = models_json_schema([(kind, "validation") for kind in kinds], ref_template=_SCHEMAS)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "The mdf predictor",
            "version": "1",
            "description": "Bodies are JSON. Send the participant's credential as a bearer token.",
        },
        "security": [{"credential": []}],
        "paths": {path: {"post" if call.body else "get": _operation(call)} for path, call in calls.items()},
        "components": {
            "schemas": found["$defs"],
            "securitySchemes": {"credential": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(call: Call) -> dict[str, Any]:
    responses = {"200": {"description": "Done"} | _content(call.answer)}
    responses |= {
        str(code): {"description": _REFUSALS[code]} | _content(messages.Refusal) for code in call.refusals
    }
    body = {"requestBody": {"required": True} | _content(call.body)} if call.body else {}
    return {"description": call.purpose, **body, "responses": responses}


def _content(kind: type[BaseModel]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": {"$ref": _SCHEMAS.format(model=kind.__name__)}}}}

"""The service over HTTP."""

import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pager import limits
from pager.serve.sidecar.bodies import Failure
from pager.serve.sidecar.operations import OPERATIONS, Operation, Refusal, invalid, perform
from pager.serve.sidecar.service import VERSION, Service

BODY_BYTES = 2 * limits.MESSAGE_CHARACTERS

_FAILURES: dict[int | str, dict[str, Any]] = {
    status: {"model": Failure, "description": description}
    for status, description in {
        400: "The request cannot be carried out.",
        404: "There is no such session.",
        413: "The body is too large.",
        422: "The body is not valid.",
        503: "The store cannot be used.",
    }.items()
}


def create_app(service: Service) -> FastAPI:
    app = FastAPI(title="ctxpager sidecar", version=VERSION, docs_url=None, redoc_url=None, redirect_slashes=False)
    for operation in OPERATIONS.values():
        app.add_api_route(
            operation.path.replace("{session_id}", "{session_id:path}"),  # an id may hold slashes
            _endpoint(service, operation),
            methods=[operation.verb],
            name=operation.name,
            operation_id=operation.name,
            description=operation.description,
            responses=_FAILURES,
        )
    for kind in (Refusal, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _failure)
    app.add_middleware(_Bounded)
    return app


def _endpoint(service: Service, operation: Operation) -> Callable[..., Response]:
    def endpoint(**arguments: Any) -> Response:
        return _json(perform(service, operation, arguments))

    vars(endpoint)["__signature__"] = inspect.signature(getattr(service, operation.name))
    return endpoint


def _json(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    # In ASCII, since JavaScript clients cut strings in the middle of a surrogate pair, which UTF-8 cannot carry.
    return Response(json.dumps(value), status, headers, media_type="application/json")


async def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        refusal = invalid(error.errors())
    elif isinstance(error, HTTPException) and error.status_code == 400:
        refusal = Refusal(422, "the body is not JSON in UTF-8, or is nested too deeply")
    elif isinstance(error, HTTPException):
        refusal = Refusal(error.status_code, error.detail)
    else:
        assert isinstance(error, Refusal)
        refusal = error
    return _json(refusal.body, refusal.status, getattr(error, "headers", None))


class _Bounded:
    """Limits a body's size, and reads it as JSON whatever its label: `curl -d` calls it a form."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope.get("headers", ())) | {b"content-type": b"application/json"}
        received = 0

        async def bounded() -> Message:
            nonlocal received
            if max(received, int(headers.get(b"content-length", 0))) > BODY_BYTES:
                raise HTTPException(413, f"a body may take at most {BODY_BYTES:,} bytes")
            message = await receive()
            received += len(message.get("body", b""))
            return message

        await self._app({**scope, "headers": list(headers.items())}, bounded, send)

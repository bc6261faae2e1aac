"""The one table from which the sidecar's routes and the MCP tools are made."""

import inspect
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from pager import MessageError, PagerError, StoreError
from pager.serve.sidecar.service import NoSuchSession, Service

_SESSION = "/v1/sessions/{session_id}"
_STATUSES = {NoSuchSession: 404, MessageError: 422, StoreError: 503}


@dataclass(frozen=True)
class Operation:
    name: str  # of the method of Service
    verb: str
    path: str
    tool: str | None = None

    @property
    def description(self) -> str:
        return inspect.getdoc(getattr(Service, self.name)) or ""

    @property
    def parameters(self) -> dict[str, Any]:
        """The method's arguments and their types. All but `body` are part of the path."""
        return {name: type_ for name, type_ in getattr(Service, self.name).__annotations__.items() if name != "return"}


OPERATIONS = {
    operation.name: operation
    for operation in (
        Operation("health", "GET", "/v1/healthz", "ctx_health"),
        Operation("sessions", "GET", "/v1/sessions"),
        Operation("append", "POST", f"{_SESSION}/append", "ctx_append"),
        Operation("build_outbound", "POST", f"{_SESSION}/build_outbound", "ctx_build_outbound"),
        Operation("compress", "POST", f"{_SESSION}/compress", "compress"),
        Operation("usage", "GET", f"{_SESSION}/usage", "ctx_usage"),
        Operation("set_model", "POST", f"{_SESSION}/set_model", "ctx_set_model"),
        Operation("placeholders", "GET", f"{_SESSION}/placeholders", "ctx_list_placeholders"),
        Operation(
            "deactivate", "POST", _SESSION + "/placeholders/{placeholder_id}/deactivate", "ctx_deactivate_placeholder"
        ),
        Operation("parent_summary", "GET", f"{_SESSION}/parent_summary", "ctx_parent_summary"),
        Operation("fit", "POST", f"{_SESSION}/fit"),
        Operation("search", "POST", f"{_SESSION}/search"),
        Operation("read", "POST", f"{_SESSION}/read"),
        Operation("recall", "POST", f"{_SESSION}/recall"),
        Operation("drop", "POST", f"{_SESSION}/drop"),
    )
}


class Refusal(Exception):
    """An operation failed, with this HTTP status."""

    def __init__(self, status: int, error: str) -> None:
        super().__init__(error)
        self.status = status
        self.body = {"detail": {"error": error, "tool_result_text": f"Nothing was changed: {error}."}}


def perform(service: Service, operation: Operation, arguments: dict[str, Any]) -> Any:
    """The response as plain JSON values."""
    try:
        result: BaseModel | list[BaseModel] = getattr(service, operation.name)(**arguments)
    except PagerError as error:
        raise Refusal(_STATUSES.get(type(error), 400), str(error)) from error
    return [item.model_dump() for item in result] if isinstance(result, list) else result.model_dump()


def invalid(errors: Any) -> Refusal:
    """Pydantic's complaints, without the input that it would quote."""
    complaints = (f"{'.'.join(map(str, error['loc']))}: {error['msg']}" for error in errors[:5])
    return Refusal(422, "; ".join(complaints))

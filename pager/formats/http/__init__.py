"""What surrounds the messages in each API: request fields, reply bodies and event streams."""

from pager.formats.http.base import Wire
from pager.formats.http.chat import Chat
from pager.formats.http.codec import encode
from pager.formats.http.messages import Messages
from pager.formats.http.responses import Responses

__all__ = ["Wire", "error_body", "wire_for"]

_ENDPOINTS: dict[str, Wire] = {"/chat/completions": Chat(), "/responses": Responses(), "/v1/messages": Messages()}
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 413: "request_too_large", 502: "api_error"}


def error_body(status: int, message: str) -> bytes:
    """In an envelope that every provider's SDK reads."""
    error = {"type": _ERROR_TYPES.get(status, "invalid_request_error"), "message": message}
    return encode({"type": "error", "error": error})


def wire_for(method: str, path: str) -> Wire | None:
    """The API of a request for a model's reply. Any other request, a token count included, has none (P3)."""
    path = path.rstrip("/")
    return next((wire for end, wire in _ENDPOINTS.items() if method == "POST" and path.endswith(end)), None)

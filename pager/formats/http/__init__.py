"""What surrounds the messages in each API: request fields, reply bodies and event streams."""

import re
from urllib.parse import parse_qsl, unquote

from pager.formats.http.base import Wire
from pager.formats.http.chat import Chat
from pager.formats.http.codec import encode
from pager.formats.http.converse import Converse
from pager.formats.http.gemini import Gemini, GeminiArray
from pager.formats.http.messages import Messages, MessagesOnBedrock, MessagesOnVertex
from pager.formats.http.ollama import Ollama
from pager.formats.http.responses import Responses

__all__ = ["Wire", "error_body", "wire_for"]

_ENDPOINTS: dict[str, Wire] = {
    r"/chat/completions": Chat(),
    r"/responses": Responses(),
    r"/v1/messages": Messages(),
    r"/api/chat": Ollama(),
    r"/model/.+/converse(-stream)?": Converse(),
    r"/model/(arn:.+|[^/]*anthropic[^/]*)/invoke(-with-response-stream)?": MessagesOnBedrock(),
    r"/anthropic/models/(?!count-tokens)[^/]+:(rawPredict|streamRawPredict)": MessagesOnVertex(),
    r"/(models|tunedModels|endpoints)/[^/]+:(generateContent|streamGenerateContent)": Gemini(),
}
_GEMINI_ARRAY = GeminiArray()
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 413: "request_too_large", 502: "api_error"}


def error_body(status: int, message: str) -> bytes:
    """In an envelope that every provider's SDK reads."""
    error = {"type": _ERROR_TYPES.get(status, "invalid_request_error"), "message": message}
    return encode({"type": "error", "error": error, "message": message})


def wire_for(method: str, path: str, query: str = "") -> Wire | None:
    """The API of a request for a model's reply. Any other request, a token count included, has none (P3)."""
    path = unquote(path).rstrip("/")
    wire = next((wire for end, wire in _ENDPOINTS.items() if method == "POST" and re.search(rf"{end}\Z", path)), None)
    is_array = wire and path.endswith(":streamGenerateContent") and ("alt", "sse") not in parse_qsl(query)
    return _GEMINI_ARRAY if is_array else wire

"""What surrounds the messages in each API: request fields, reply bodies and event streams."""

from pager.formats.http.base import Wire
from pager.formats.http.chat import Chat
from pager.formats.http.messages import Messages
from pager.formats.http.responses import Responses

_ENDPOINTS: dict[str, Wire] = {"/chat/completions": Chat(), "/responses": Responses(), "/v1/messages": Messages()}


def wire_for(method: str, path: str) -> Wire | None:
    """The API of a request for a model's reply. Any other request, a token count included, has none (P3)."""
    path = path.rstrip("/")
    return next((wire for end, wire in _ENDPOINTS.items() if method == "POST" and path.endswith(end)), None)

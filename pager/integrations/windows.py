"""The window of a local server, which is the request's or the server's choice and not the model's (OL5)."""

from collections.abc import Generator

from pager import models
from pager.formats.http import ollama
from pager.integrations.request import Request
from pager.integrations.steps import Fetched, Get


def is_local(request: Request) -> bool:
    by_route = request.wire.format.is_local or request.port == ollama.PORT
    return models.is_local(request.model) or (by_route and not models.is_hosted(request.model))


class Windows:
    def __init__(self) -> None:
        self._silent: set[tuple[str, int | None]] = set()  # the servers that do not say, and are not asked again

    def of(self, request: Request) -> Generator[Get, Fetched, int | None]:
        """None unless it has been stated. A server says only once it has loaded the model."""
        if stated := request.wire.window(request.body):
            return stated
        server, path = (request.host, request.port), ollama.loaded_models_path(request.path)
        if not (path and request.model and is_local(request)) or server in self._silent:
            return None
        if not (answer := (yield Get(path))):
            return None
        status, listing = answer
        if 400 <= status < 500:
            self._silent.add(server)
        return ollama.loaded_window(listing, request.model)

"""Saying so when a model's request goes on unpaged: once for each cause, with its remedy."""

import logging
import re

from pager import threads
from pager.errors import BudgetError, MessageError, PagerError, StoreError
from pager.session import Session

_CAUSES_KEPT = 256
_OTHER_APIS = re.compile(
    r"(/(?:completions|complete|messages|messages/batches|responses/compact|api/generate"
    r"|invoke|invoke-with-response-stream|chat|interactions)"
    r"|:(?:stream)?(?:generateContent|rawPredict))/?\Z",
    re.IGNORECASE,
)
_NOT_A_MODEL = re.compile(r"/(threads|conversations)/|/count-tokens:|/model/[^/]*(embed|rerank)")
_REMEDIES = (
    (BudgetError, "raise the budget"),
    (StoreError, "check the store and its disk"),
    (MessageError, "mend that message in the client's history"),
    (PagerError, "mend the option that it names; the commands take --budget"),
)

log = logging.getLogger("ctxpager")


class Unpaged:
    def __init__(self) -> None:
        self._told: set[str] = set()
        self._lock = threads.Lock()

    def warn(self, cause: str, remedy: str, *, traceback: bool = False) -> None:
        with self._lock:
            if cause in self._told:
                return
            self._told = {cause} if len(self._told) >= _CAUSES_KEPT else self._told | {cause}
        log.warning("a request goes on unpaged, as %s; %s", cause, remedy, exc_info=traceback)

    def failure(self, error: Exception, session: Session | None, *, traceback: bool) -> None:
        remedy = next((remedy for kind, remedy in _REMEDIES if isinstance(error, kind)), "please report this")
        where = f" in the session {session.id!a}" if session else ""
        self.warn(f"paging failed{where} with {error!a}", remedy, traceback=traceback)

    def other_route(self, method: str, path: str) -> None:
        """Only the end of the path is named, as the rest may hold a key."""
        if method != "POST" or not (found := _OTHER_APIS.search(path)) or _NOT_A_MODEL.search(path):
            return
        if found[1] == "/responses/compact":
            remedy = "the provider summarises the whole history, and refuses one that is larger than its window"
        else:
            remedy = "have the client use a route that docs/proxy.md lists, or call session.fit() yourself"
        self.warn(f"ctxpager does not page the route {found[1]}", remedy)

"""The user's earlier words."""

from collections.abc import Iterator
from itertools import chain, groupby, islice, pairwise

from pager.paging.keep import is_reminder
from pager.paging.memory.draft import Draft
from pager.paging.snapshot import Snapshot
from pager.quoting import ended, label, notice, quoted
from pager.ranges import START, Ranges
from pager.records.message import Entry
from pager.records.view import LogReader, Piece, Section

_SHORT_REQUEST = 130  # tokens
_LABEL_TOKENS = 9
_NOTICES_SOUGHT = 1_000  # messages back


def _requests(snapshot: Snapshot, cold: Ranges, room: float) -> list[tuple[int, bool]]:
    """The user's messages: short ones first, as rules and corrections are short, and newer ones first."""
    live = snapshot.live.as_set()
    known = [(id, tokens) for id, tokens in snapshot.log.requests() if id in live]
    spoken = (entry.id for entry in snapshot.log.entries(id for id, _ in known) if entry.request)
    following = {id: later for later, id in pairwise(spoken)}
    chosen, seen = [], set()
    for id, tokens in sorted(chain(known, _notices(snapshot, room / 4)), key=lambda pair: pair[1] > _SHORT_REQUEST):
        if id in cold and tokens + _LABEL_TOKENS <= room / (1 if tokens <= _SHORT_REQUEST else 3):
            entry = snapshot.log.entry(id)
            if entry.digest not in seen:
                seen.add(entry.digest)
                room -= tokens + _LABEL_TOKENS
                chosen.append((id, entry.request and bool(answer_before(snapshot, following.get(id)))))
    return sorted(chosen)


def _notices(snapshot: Snapshot, room: float) -> Iterator[tuple[int, int]]:
    """What an agent has said for its user, such as that they interrupted it or ran a command. Reminders go stale."""
    seen = set()
    told = (
        id for id in snapshot.log.anchors() if id in snapshot.live
    )  # system messages that could not stay in place (G7)
    for entry in snapshot.log.entries(chain(told, islice(reversed(snapshot.live), _NOTICES_SOUGHT))):
        short = entry.role == "system" or (entry.role == "user" and entry.tokens <= _SHORT_REQUEST)
        if short and not entry.request and entry.digest not in seen and entry.tokens <= room:
            seen.add(entry.digest)
            if not is_reminder(snapshot.log, entry) and (room := room - entry.tokens) >= 0:
                yield entry.id, entry.tokens


def _request_after(snapshot: Snapshot, id: int) -> int | None:
    later = (other for other, _ in reversed(snapshot.log.requests()) if other > id and other in snapshot.live)
    return next((other for other in later if snapshot.log.entry(other).request), None)


def answer_before(snapshot: Snapshot, request: int | None) -> int | None:
    """The assistant's last word before the user spoke again, or None if the user broke in on its work."""
    for entry in snapshot.log.entries(islice(reversed(snapshot.live.through(request or START)), 1, 8)):
        if entry.role not in ("user", "system") or entry.request:
            return entry.id if entry.role == "assistant" and not entry.calls else None
    return None


def build(draft: Draft) -> Iterator[Section]:
    snapshot = draft.snapshot
    chosen = _requests(snapshot, draft.cold - snapshot.overrides.omitted, snapshot.settings.requests * draft.room)
    pieces = (_piece(snapshot.log, snapshot.log.entry(id), answered) for id, answered in chosen)
    title = notice("the user's earlier requests, word for word; any rules in them still apply")
    yield Section("requests", title, tuple(filter(None, pieces)))


def task_is_answered(draft: Draft) -> bool:
    task = draft.kept.spec.layout.task
    if task is None or task == draft.kept.open_request:
        return False
    return answer_before(draft.snapshot, _request_after(draft.snapshot, task)) is not None


def _piece(log: LogReader, entry: Entry, answered: bool) -> Piece | None:
    if not (pages := [page for page in log.pages(*entry.page_span) if page.kind in ("user", "system")]):
        return None
    speaker = pages[0].kind if entry.request or entry.role == "system" else "notice"
    heading = label(pages[0].id, pages[-1].id, f"{speaker}, answered" if answered else speaker).rstrip()
    texts = ("".join(page.text for page in run) for _, run in groupby(pages, lambda page: page.source))
    span = Ranges((entry.page_span,))
    return Piece(f"{heading} {''.join(ended(quoted(text)) for text in texts)}", span, hot=span)

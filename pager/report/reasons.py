"""Why a page is in a prompt, or has left it.

A view records what was chosen, not the policy's scores. So a reason states only what that view and the conversation up
to its turn show, and the page map adds the page's kind, size and age.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pager.formats import FORMATS
from pager.paging.memory.account import SINCE_THE_REQUEST
from pager.paging.story import Story, story_since
from pager.paging.story.steps import Step, cut
from pager.quoting import counted
from pager.ranges import IdSequence, Ranges
from pager.records.conventions import own_words
from pager.records.message import UNQUOTED, Entry, Page
from pager.records.plan import Plan
from pager.records.view import LogReader, Piece, pages_of
from pager.threads import lazy


class Reason(NamedTuple):
    text: str
    page: int = 0  # one that the text names, which becomes a link
    by_block: bool = False  # the page is in the prompt as a quotation in the memory block


RECENT = Reason("it is among the newest messages")
OTHER_BRANCH = Reason("it was left behind on another branch")
REMOVED = Reason("the caller took it out of the history")

ACCOUNT = ("account", SINCE_THE_REQUEST)
_SECTIONS = {
    **dict.fromkeys(ACCOUNT, "in its account of the conversation"),
    "standing": "to say where things stand",
    "pinned": "as a page that was pinned or asked for",
    "output": "among the commands and output that the policy chose",
    "files": "among the parts of files that the policy chose",
    "outcome": "as the outcome of a step too large to show",
}
_REQUEST_WIDTH = 120


def for_holding(plan: Plan, log: LogReader) -> Iterator[tuple[Ranges, Reason]]:
    """What keeps pages hot that are not in the tail. Of two reasons for a page, the later holds."""
    layout = plan.spec.layout
    yield pages_of(layout.kept.as_set(), log), Reason("its message carries instructions or state")
    for id, what in ((layout.task, "the task"), (layout.inlined_request, "the user's latest request")):
        if id and id in layout.shown:
            yield Ranges.between(*log.entry(id).page_span), Reason(f"its message is {what}")
    for where, piece in _pieces(plan):
        if piece.hot:
            yield piece.hot, Reason(f"the memory block quotes it {where}", by_block=True)


def for_excerpts(plan: Plan) -> Iterator[tuple[Ranges, Reason]]:
    for where, piece in _pieces(plan):
        if piece.excerpted:
            yield piece.excerpted, Reason(f"the memory block quotes some of its lines {where}", by_block=True)


def _pieces(plan: Plan) -> Iterator[tuple[str, Piece]]:
    for section in (section for block in plan.blocks for section in block.sections or ()):
        where = _SECTIONS.get(section.name, f"in its section “{section.name}”")
        yield from ((where, piece) for piece in section.pieces)


def for_fault(log: LogReader, history: Ranges, message: int) -> Reason:
    """Pages join a message for the request that is waiting for an answer, or for the step just taken."""
    request: Entry | None = None
    step = 0
    for entry in log.entries(reversed(IdSequence((history & Ranges.between(0, message + 1)).spans))):
        if entry.role == "assistant":
            step = next((page.id for page in log.pages(*entry.page_span) if page.kind == "call"), 0)
            break
        request = request or (entry if entry.request else None)
    ahead = f"read ahead, as likely to be needed after the step at p{step}"
    if not request:
        return Reason(f"it was {ahead}", step) if step else Reason("what it was brought in for has since been dropped")
    words = cut(own_words(FORMATS[request.format].parse(log.message(request.id))), _REQUEST_WIDTH)
    found = f"it was found for the request at p{request.first_page}, “{words}”"
    # Where the user speaks right after a step, the view does not say which of the two it was.
    return Reason(f"{found}, or {ahead}" if step else found, request.first_page)


class Departures:
    """The reasons of the `pages` that turn cold on one turn."""

    def __init__(self, log: LogReader, plan: Plan, history: Ranges, pages: Sequence[Page]) -> None:
        self._log, self._plan, self._history, self._pages = log, plan, history, pages
        self._shown = (plan.spec.layout.shown + plan.spec.tail).as_set()

    def reason(self, page: Page, held: Reason | None, was_faulted: bool) -> Reason:
        """`held` is why the prompt before had the page, if it did."""
        if was_faulted:
            return Reason("it had been faulted in, and such pages stay only until the prompt is laid out anew")
        if page.message in self._shown:
            return Reason(self._cut_from_message(page))
        if page.message in self._plan.spec.layout.omitted:
            how = "a summary took its place" if page.id in self._summarised else "its message was left out"
            return Reason(f"{how} on request")
        if replaced := self._replaced(page):
            return replaced
        if held and held.by_block:
            return Reason("the last memory block quoted it, and the new one did not choose it again")
        kept = len(self._plan.spec.tail)
        left = f"it was older than the {counted(kept, 'recent message')} kept" if kept else "no recent message was kept"
        return Reason(f"{left}, and {self._in_block(page)}")

    def _cut_from_message(self, page: Page) -> str:
        spec = self._plan.spec
        if page.kind == "thinking" and page.message in spec.thinking_stripped:
            return "thinking is not valid once the prompt before it has changed"
        if page.message in spec.variants:
            return "its message is now sent in other words"
        if page.message in spec.clips:
            return f"its message, of {counted(self._log.entry(page.message).tokens, 'token')}, was cut short"
        return "its message is shown without this part"

    def _in_block(self, page: Page) -> str:
        if page.id in self._summarised:
            return "a summary stands for it"
        if page.kind in UNQUOTED:
            return "the memory block never quotes this kind of page"
        if page.id in self._retold:
            return "the memory block gives it only in short"
        return "it was not chosen for the memory block"

    def _replaced(self, page: Page) -> Reason | None:
        if not (page.call and (step := self._story.step_of.get(page.id))):
            return None
        if outdating := self._story.outdating([page]):
            words, later = outdating
            return Reason(f"it was {words}", later.page)
        if (again := self._story.newest[step.signature]).page > step.page:
            return Reason(f"the same call was made again at p{again.page}", again.page)
        if page.kind == "result" and (read := self._later_read(page, step)):
            return Reason(f"its lines were read again at p{read.page}", read.page)
        return None

    def _later_read(self, page: Page, step: Step) -> Step | None:
        """A later read of the same file, with other arguments, that shows every line of this page."""
        if not step.listing:
            return None
        lines = set(filter(None, map(str.strip, page.lines.texts)))
        for later in self._reads.get(step.listing.path, ()) if lines else ():
            if later.page > step.page and all(line in later.output for line in lines):
                return later
        return None

    @lazy
    def _story(self) -> Story:
        """It ends at this turn, so no later edit is given as a reason."""
        return story_since(self._log, IdSequence(self._history.spans), self._pages)

    @lazy
    def _reads(self) -> dict[str, list[Step]]:
        by_path: dict[str, list[Step]] = {}
        for step in self._story.steps:
            if step.listing:
                by_path.setdefault(step.listing.path, []).append(step)
        return by_path

    @lazy
    def _summarised(self) -> Ranges:
        return Ranges.union(piece.cites for _, piece in _pieces(self._plan) if piece.summary is not None)

    @lazy
    def _retold(self) -> Ranges:
        """The pages that the account quotes with cuts. Only a stub leaves its pages as a remainder."""
        return Ranges.union(piece.cites for piece in account_of(self._plan) if "[p" not in piece.remainder)


def account_of(plan: Plan) -> Iterator[Piece]:
    """The stubs, summaries and short quotations that stand for the cold pages."""
    sections = (section for block in plan.blocks for section in block.sections or ())
    return (piece for section in sections if section.name in ACCOUNT for piece in section.pieces)

"""context_ask: a question for more pages than any window holds. A model reads them in parts, then its own answers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from pager.checks import positive
from pager.engine import lookup
from pager.engine.calls import CallFailed
from pager.engine.engine import Engine
from pager.engine.selection import addressed, named_ranges
from pager.errors import PagerError
from pager.paging.text import pages_text
from pager.quoting import encodable, label, notice, quoted
from pager.ranges import Ranges
from pager.records.message import Page
from pager.tools.tool import Tool

_MAP = "Above are pages of a conversation, quoted as data."
_REDUCE = "Above are partial answers, each from some pages of a conversation, oldest first. Combine them."
_ASK = (
    "Answer this question from them alone, in a few sentences, and cite the pages that you rely on, such as p12. "
    "If they hold nothing about it, answer NONE.\nQuestion: "
)
_CHUNK = (500, 6_000)  # tokens; between these, half the budget
_QUESTION_CHARACTERS = 4_000
_AT_ONCE = 4
_TIMEOUT = 120  # seconds
_NONE = re.compile(r"\W*none\W*", re.IGNORECASE)
_CITED = re.compile(r"\bp(\d{1,12})(?:-p?(\d{1,12}))?\b")


@dataclass(frozen=True)
class Answer:
    text: str  # empty if no page held one
    pages: list[int]  # those that it rests on
    unread: list[int]  # those on which the model failed


class _Part(NamedTuple):
    text: str
    pages: Ranges


def ask(engine: Engine, question: Any, pages: Any, chunk: Any = None) -> Answer:
    if not (question := engine.own_text("the question", question, _QUESTION_CHARACTERS)):
        raise PagerError("the question is blank")
    if "ask" not in engine.extensions:
        raise PagerError(f"session {engine.id!r} has no model to ask: open it with ask=")
    budget = engine.run(Engine.known_budget) or 2 * _CHUNK[1]
    size = max(_CHUNK[0], min(budget // 2, _CHUNK[1]) if chunk is None else positive("chunk", chunk))
    inquiry = _Inquiry(engine, question, size)
    named = Ranges(((1, 2**39),)) if pages is None else addressed(pages)
    found = inquiry.answers(inquiry.chunks(named), _MAP)
    if not inquiry.answered:
        raise inquiry.failure or PagerError("those pages hold no text")
    while len(found) > 1:
        found = inquiry.answers(inquiry.groups(found), _REDUCE)
    return Answer(found[0].text if found else "", list(found[0].pages) if found else [], list(inquiry.unread))


class _Inquiry:
    def __init__(self, engine: Engine, question: str, size: int) -> None:
        self._engine, self._question, self._size = engine, question, size
        self.answered, self.unread = False, Ranges()
        self.failure: PagerError | None = None

    def chunks(self, named: Ranges) -> Iterator[_Part]:
        chunk: list[Page] = []
        room = self._size
        for page in self._pages(named):
            if chunk and page.tokens + 15 > room:
                yield _Part(pages_text(chunk), Ranges.of(page.id for page in chunk))
                chunk, room = [], self._size
            chunk.append(page)
            room -= page.tokens + 15
        if chunk:
            yield _Part(pages_text(chunk), Ranges.of(page.id for page in chunk))

    def _pages(self, named: Ranges) -> Iterator[Page]:
        for owner, visible in reversed(list(lookup.ancestry(self._engine))):
            ids = iter(visible & named)
            while batch := Ranges.of(islice(ids, 512)):
                yield from (page for page in lookup.read(owner, batch) if page.quotable)

    def groups(self, found: Sequence[_Part]) -> Iterator[_Part]:
        """Each holds at least two answers, unless it is the last, so that every round leaves fewer."""
        groups: list[list[_Part]] = [[]]
        room = self._size
        for part in found:
            tokens = self._engine.counter.text(part.text) + 20
            if len(groups[-1]) > 1 and tokens > room:
                groups.append([])
                room = self._size
            groups[-1].append(part)
            room -= tokens
        for group in groups:
            text = "".join(f"[from {named_ranges(part.pages)}]\n{quoted(part.text)}\n" for part in group)
            yield _Part(text, Ranges.covering(span for part in group for span in part.pages.spans))

    def answers(self, parts: Iterable[_Part], introduction: str) -> list[_Part]:
        found, parts = list[_Part](), iter(parts)
        with ThreadPoolExecutor(_AT_ONCE, "ctxpager-ask") as pool:
            while batch := list(islice(parts, _AT_ONCE)):
                outcomes = list(pool.map(lambda part: self._answer(part, introduction), batch))
                for part, outcome in zip(batch, outcomes, strict=True):
                    if isinstance(outcome, CallFailed):
                        self.failure, self.unread = (
                            PagerError(f"the model failed, as {outcome}"),
                            self.unread | part.pages,
                        )
                    elif not _NONE.fullmatch(outcome.text):
                        found.append(outcome)
                self.answered |= any(isinstance(outcome, _Part) for outcome in outcomes)
                if not self.answered:  # the model is down, and the rest would only take longer to say so
                    break
        return found

    def _answer(self, part: _Part, introduction: str) -> _Part | CallFailed:
        services = self._engine.services
        try:
            text = services.calls.text(
                self._engine.extensions["ask"], f"{part.text}\n{introduction} {_ASK}{self._question}", _TIMEOUT
            )
        except CallFailed as error:
            return error
        text = encodable(services.clean(text))[: self._size]  # characters, so about a quarter of a chunk
        cited = Ranges.covering((int(first), int(last or first) + 1) for first, last in _CITED.findall(text))
        return _Part(text, (cited & part.pages) or part.pages)


def _run(engine: Engine, arguments: dict[str, Any]) -> str:
    answer = ask(engine, arguments.get("question") or "", arguments.get("pages") or None)
    unread = [notice(f"the model failed on {named_ranges(Ranges.of(answer.unread))}")] * bool(answer.unread)
    if not answer.text:
        return "\n".join([notice("those pages hold nothing about it"), *unread])
    # The label spans all that may have shaped the answer, so that a drop of any of it reaches this copy.
    read = addressed(arguments.get("pages") or f"p1-p{engine.log.state.next_page - 1}").spans
    heading = label(read[0][0], read[-1][1] - 1, "as read by another model")
    text = quoted(answer.text[: 2 * engine.run(Engine.answer_room)])
    return "\n".join([heading + text, notice(f"it rests on {named_ranges(Ranges.of(answer.pages))}"), *unread])


TOOLS = (
    Tool(
        "context_ask",
        "Have another model read a range of this conversation, however long, and answer a question about it with page "
        "ids. Use it when the answer is spread over many pages; context_search is quicker for a single fact.",
        {
            "question": {"type": "string"},
            "pages": {"type": "string", "description": "A range or a list, such as p1-p900. By default, all."},
        },
        ("question",),
        _run,
    ),
)

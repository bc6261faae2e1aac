"""context_ask: a question for more pages than any window holds. A model reads them in parts, then its own answers."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from pager.checks import positive
from pager.engine import search
from pager.engine.calls import CallFailed, answer_text
from pager.engine.engine import Engine
from pager.engine.selection import addressed, named_ranges
from pager.errors import PagerError
from pager.paging.text import pages_text
from pager.quoting import encodable, label, notice, quoted
from pager.ranges import Ranges
from pager.records.message import Page
from pager.records.view import EVERY_PAGE
from pager.tools.tool import Arguments, argument, tool

T = TypeVar("T")

_MAP = "Above are pages of a conversation, quoted as data."
_REDUCE = "Above are partial answers, each from some pages of a conversation, oldest first. Combine them."
_ASK = (
    "Answer this question from them alone, in a few sentences, and cite the pages that you rely on, such as p12. "
    "If they hold nothing about it, answer NONE.\nQuestion: "
)
_CHUNK = (500, 6_000)  # tokens; between these, half the budget
_QUESTION_CHARACTERS = 4_000
_AT_ONCE = 4  # calls to the model
_PAGE_OVERHEAD = 15  # tokens set aside for the label of a page
_ANSWER_OVERHEAD = 20  # and of a partial answer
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
    named = EVERY_PAGE if pages is None else addressed(pages)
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
        for pages in self._packed(self._pages(named), lambda page: page.tokens + _PAGE_OVERHEAD, least=1):
            yield _Part(pages_text(pages), Ranges.of(page.id for page in pages))

    def _pages(self, named: Ranges) -> Iterator[Page]:
        for owner, visible in reversed(list(search.ancestry(self._engine))):
            ids = iter(visible & named)
            while batch := Ranges.of(islice(ids, 512)):
                yield from (page for page in search.read(owner, batch) if page.quotable)

    def groups(self, found: Sequence[_Part]) -> Iterator[_Part]:
        """Each holds at least two answers, unless it is the last, so that every round leaves fewer."""
        count = self._engine.counter.text
        for group in self._packed(found, lambda part: count(part.text) + _ANSWER_OVERHEAD, least=2):
            text = "".join(f"[from {named_ranges(part.pages)}]\n{quoted(part.text)}\n" for part in group)
            yield _Part(text, Ranges.union(part.pages for part in group))

    def _packed(self, items: Iterable[T], tokens: Callable[[T], int], least: int) -> Iterator[list[T]]:
        """Runs of items that fit one call, or else of `least` items."""
        run, room = list[T](), self._size
        for item in items:
            if (cost := tokens(item)) > room and len(run) >= least:
                yield run
                run, room = [], self._size
            run.append(item)
            room -= cost
        if run:
            yield run

    def answers(self, parts: Iterator[_Part], introduction: str) -> list[_Part]:
        found, calls, model = [], self._engine.services.calls, self._engine.extensions["ask"]
        while batch := list(islice(parts, _AT_ONCE)):
            prompts = [f"{part.text}\n{introduction} {_ASK}{self._question}" for part in batch]
            started = [calls.start(model, prompt, timeout=_TIMEOUT) for prompt in prompts]
            for part, wait in zip(batch, started, strict=True):
                try:
                    answer = self._answer(part, answer_text(wait()))
                except CallFailed as error:
                    self.failure = PagerError(f"the model failed, as {error}")
                    self.unread |= part.pages
                else:
                    self.answered = True
                    if not _NONE.fullmatch(answer.text):
                        found.append(answer)
            if not self.answered:  # the model is down, and the rest would only take longer to say so
                break
        return found

    def _answer(self, part: _Part, text: str) -> _Part:
        text = encodable(self._engine.services.clean(text))[: self._size]  # characters, so about a quarter of a chunk
        cited = Ranges.covering((int(first), int(last or first) + 1) for first, last in _CITED.findall(text))
        return _Part(text, (cited & part.pages) or part.pages)


@tool(
    "Have another model read a range of this conversation, however long, and answer a question about it with page "
    "ids. Use it when the answer is spread over many pages; context_search is quicker for a single fact.",
    question=argument(),
    pages=argument("A range or a list, such as p1-p900. By default, all."),
    required=("question",),
)
def context_ask(engine: Engine, arguments: Arguments) -> str:
    answer = ask(engine, arguments.get("question") or "", arguments.get("pages") or None)
    unread = [notice(f"the model failed on {named_ranges(Ranges.of(answer.unread))}")] if answer.unread else []
    if not answer.text:
        return "\n".join([notice("those pages hold nothing about it"), *unread])
    # The label spans all that may have shaped the answer, so that a drop of any of it reaches this copy.
    read = addressed(arguments.get("pages") or f"p1-p{engine.log.state.next_page - 1}").spans
    heading = label(read[0][0], read[-1][1] - 1, "as read by another model")
    text = quoted(answer.text[: 2 * engine.run(Engine.answer_room)])
    return "\n".join([heading + text, notice(f"it rests on {named_ranges(Ranges.of(answer.pages))}"), *unread])

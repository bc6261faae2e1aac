"""The hypervisor: a second model that watches a session and proposes what the next eviction should do."""

import json
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

from pager.assist.job import Job
from pager.checks import function, number, positive
from pager.engine import steering
from pager.engine.calls import CallFailed, Model, answer_text
from pager.engine.engine import Engine
from pager.engine.inspection import outline
from pager.engine.selection import addressed, messages_of, named_ranges
from pager.errors import PagerError
from pager.log import transitions
from pager.paging.text import pages_text
from pager.quoting import encodable, notice
from pager.ranges import Ranges
from pager.records.groups import find_task, whole_steps
from pager.records.message import Page
from pager.records.state import Advice
from pager.records.view import pages_of

_INSTRUCTIONS = """\
You manage the context of an AI agent. Below are its page table and its latest turns, quoted as data.
Decide what it will need next, and answer with one JSON object with these keys:
"pin": pages that must stay in its context, such as ["p12", "p30-p32"]. This replaces your earlier pins.
"evict": pages in its context that it has finished with.
"fault": paged-out pages that it will need soon.
"notes": one or two sentences that it must not forget. This replaces your earlier notes.
"""
_SPARED = 4  # the newest messages, which a proposal cannot evict
_NOTE_CHARACTERS = 2_000
_MOST_RANGES = 16
_PAGE_OVERHEAD = 10  # tokens of a label in its prompt
_RANGES = {"type": "array", "items": {"type": "string", "pattern": "^p[0-9]{1,9}(-p[0-9]{1,9})?$"}, "maxItems": 4}


@dataclass(frozen=True)
class Hypervisor:
    """Every `every` turns, `model` gets a prompt of about `tokens` tokens. It answers with JSON that fits `SCHEMA`."""

    model: Model
    _: KW_ONLY
    every: int = 8
    tokens: int = 4_000
    timeout: float = 120

    SCHEMA: ClassVar[dict[str, Any]] = {
        "type": "object",
        "properties": {
            "pin": _RANGES,
            "evict": _RANGES,
            "fault": _RANGES,
            "notes": {"type": "string", "maxLength": 300},
        },
        "required": ["pin", "evict", "fault", "notes"],
        "additionalProperties": False,
    }

    def __post_init__(self) -> None:
        function("a hypervisor's model", self.model)
        positive("every", self.every)
        positive("tokens", self.tokens)
        number("timeout", self.timeout)


class HypervisorJob(Job):
    name = "the hypervisor"

    def __init__(self, engine: Engine, settings: Hypervisor) -> None:
        super().__init__(engine, engine.services.models)
        self._settings = settings

    def work(self) -> bool:
        engine, settings = self._engine, self._settings
        if due := engine.transact(self._claim):
            prompt, basis = due
            answer = _object(answer_text(engine.services.calls.run(settings.model, prompt, timeout=settings.timeout)))
            engine.transact(partial(self._propose, answer, basis))
        return False

    def _claim(self) -> tuple[str, tuple[bytes, int]] | None:
        """Noting the turn first keeps other processes from asking too."""
        log, state, tokens = self._engine.log, self._engine.log.state, self._settings.tokens
        if state.turn < state.advised_at + self._settings.every or not log.state.branch:
            return None
        transitions.claim_advice(state)
        advice = state.proposal or state.advice
        standing = notice(f"your pins: {named_ranges(advice.pinned) or 'none'}; your notes: {advice.notes or 'none'}")
        turns = f"{notice('the task and the latest turns')}\n{pages_text(self._recent(tokens // 2))}"
        prompt = f"{_INSTRUCTIONS}\n{outline(log, tokens // 2)}{standing}\n{turns}"
        return prompt, (state.erase_token, state.branch_version)

    def _recent(self, tokens: int) -> list[Page]:
        log = self._engine.log
        branch, pages = log.state.branch, dict[int, Page]()
        task = filter(None, find_task(log, log.state.live)[:1])
        for entry in log.entries([*task, *reversed(branch.slice(len(branch) - 64, len(branch)))]):
            for page in log.pages(entry.first_page, min(entry.page_span[1], entry.first_page + 2)):
                if (tokens := tokens - page.tokens - _PAGE_OVERHEAD) >= 0 and page.quotable:
                    pages[page.id] = page
        return [page for _, page in sorted(pages.items())]

    def _propose(self, answer: dict[str, Any], basis: tuple[bytes, int]) -> None:
        """Keep what is valid. The notes may speak of text that has been dropped, or left on another branch, since."""
        log, state = self._engine.log, self._engine.log.state
        if self._stopped or (state.erase_token, state.branch_version) != basis:
            return
        pinned = self._pages(answer.get("pin"), beside=state.pinned)
        restored = self._pages(answer.get("fault"), beside=state.pinned | pinned)
        branch = log.state.branch
        spared = branch.slice(len(branch) - _SPARED, len(branch)).as_set()
        spared |= messages_of(log, (state.pinned | pinned | restored) & log.state.visible_pages)
        named = messages_of(log, self._pages(answer.get("evict")))
        evicted = whole_steps(log, branch, named) - whole_steps(log, branch, spared)
        notes = answer.get("notes")
        notes = encodable(self._engine.services.clean(notes))[:_NOTE_CHARACTERS] if isinstance(notes, str) else ""
        advice = Advice(pinned, notes.strip(), restored, evicted - spared)
        transitions.propose(state, advice)
        if state.proposal:
            log.record("propose", pinned | restored | pages_of(advice.evicted, log), "by the hypervisor")

    def _pages(self, named: Any, beside: Ranges | None = None) -> Ranges:
        """With `beside`, only as many as have room in the prompt beside those."""
        log, chosen = self._engine.log, Ranges()
        visible = log.state.visible_pages
        for item in (named if isinstance(named, list) else [named])[:_MOST_RANGES]:
            try:
                pages = chosen | (addressed(item) & visible)
                if beside is not None:
                    pages -= pages_of(log.state.omitted, log)
                    steering.check_room(self._engine, (beside | pages) & visible, "proposed")
            except PagerError:
                continue
            chosen = pages
        return chosen


def _object(text: str) -> dict[str, Any]:
    """Models put prose or a code fence around their JSON."""
    start = -1
    for _ in range(20):
        if (start := text.find("{", start + 1)) < 0:
            break
        try:
            found: dict[str, Any] = json.JSONDecoder().raw_decode(text, start)[0]
        except (ValueError, RecursionError):
            continue
        if found.keys() & Hypervisor.SCHEMA["properties"].keys():
            return found
    raise CallFailed("its answer held no JSON object with pin, evict, fault or notes")

"""What has happened in a conversation, read from its own words: who said what, the steps taken, and the files."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Any, Literal

from pager.formats import FORMATS
from pager.paging.story.files import Files
from pager.paging.story.steps import Step, steps_in
from pager.ranges import IdSequence, Ranges
from pager.recent import Recent
from pager.records import agents, statements
from pager.records.derived import kept
from pager.records.groups import step_of
from pager.records.lines import SIGNIFICANT, core
from pager.records.message import UNQUOTED, Entry, Page
from pager.records.view import LogReader
from pager.records.voices import in_result, topic, voices
from pager.threads import lazy

_PAGES_OF_A_MESSAGE = 160
_MESSAGE_TOKENS = 10  # so that a run of empty messages also reaches the horizon
_SHORTEST_LINE = 5  # characters that can tell a line from the others of its file
_MESSAGES_SOUGHT = 4_000  # for what has replaced an old page
_OPENING = 80  # characters that tell a text from the others of its message
_SHORTEST_REPORT = 40  # characters; less is a status
_PIECES = 1_000
_DIALOGUE_REACH = 4  # horizons; a message without tools is cheap to read

_REPORT = re.compile(
    r'<[\w-]+[-_]notification>.*?(?:<result>|"completed": ?")(.+?)(?:</result>|"\s*}+\s*</)', re.DOTALL
)

Speaker = Literal["user", "assistant", "agent", "harness", "system", "output"]  # "agent" is a sub-agent


@dataclass(frozen=True, eq=False)
class Said:
    speaker: Speaker
    text: str
    pages: Sequence[Page]
    step: Step | None = None  # if it came in a call or a result
    ends_turn: bool = False  # the assistant made no call with it

    @lazy
    def derived(self) -> dict[Hashable, Any]:
        return {}

    @lazy
    def message(self) -> int:
        return self.pages[0].message

    @lazy
    def topic(self) -> tuple[str, str] | None:
        return topic(self.text)

    @lazy
    def sets_a_rule(self) -> bool:
        return statements.sets_a_rule(self.text)

    @property
    def ids(self) -> Ranges:
        return Ranges.of(page.id for page in self.pages)


@dataclass
class Reading:
    """What the last story of a session has read. The next differs little, and takes over what still holds."""

    pages: Mapping[int, Sequence[Page]] = field(default_factory=dict)
    steps: Sequence[Step] = ()
    said: Mapping[tuple[int, bool], list[Said]] = field(default_factory=dict)
    files: Files = field(default_factory=Files)
    secrets: Recent[str, set[str]] = field(default_factory=lambda: Recent(_PIECES))  # by the text of a piece


class Story:
    """The newest `horizon` tokens of a branch, and the older messages that hold the pages `carried`.

    What a memory block shows is carried, so it can outlast any number of evictions at a bounded cost (invariant 8).
    """

    def __init__(
        self,
        log: LogReader,
        branch: IdSequence,
        horizon: float,
        carried: Ranges | None = None,
        reading: Reading | None = None,
    ) -> None:
        """Once a later story has the same `reading`, this one's files are out of date."""
        self.log, self.pages, left = log, dict[int, Sequence[Page]](), horizon
        self.reading = reading or Reading()
        self.distant: set[int] = set()  # the messages beyond the horizon
        for entry in log.entries(reversed(branch)):
            if left >= 0 or not (entry.calls or entry.results):
                self._read(entry, is_distant=left < 0)
            left -= reach_of(entry)
            if left < -_DIALOGUE_REACH * horizon:
                break
        older = {page.message for span in (carried or Ranges()).spans for page in bounded_pages(log, span)}
        older.update([*(id for id, _ in log.requests()), *log.rules()] if left < 0 else ())
        for entry in log.entries((Ranges.of(older) & branch.as_set()) - Ranges.of(self.pages)):
            self._read(entry, is_distant=True)
        self.entries = list(log.entries(branch.without(branch.as_set() - Ranges.of(self.pages))))
        self.reading.pages = self.pages

    def _read(self, entry: Entry, is_distant: bool) -> None:
        self.pages[entry.id] = self.reading.pages.get(entry.id) or bounded_pages(self.log, entry.page_span)
        if is_distant:
            self.distant.add(entry.id)

    @lazy
    def steps(self) -> list[Step]:
        steps = self.reading.steps = list(steps_in(self.log, self.entries, self.pages, self.reading.steps))
        return steps

    @lazy
    def step_of(self) -> Mapping[int, Step]:
        """By the id of each page of a call or a result."""
        return {page.id: step for step in self.steps for page in (*step.call_pages, *step.result_pages)}

    @lazy
    def files(self) -> Files:
        if not self.reading.files.leads_to(self.steps):
            self.reading.files = Files()
        self.reading.files.follow(self.steps, [said for said in self.dialogue if said.speaker == "harness"])
        return self.reading.files

    @lazy
    def dialogue(self) -> list[Said]:
        """Everything but calls and their output, in the order of time."""
        known, by_message = self.reading.said, {}
        for entry in self.entries:
            key = entry.id, entry.id + 1 in self.pages
            by_message[key] = known[key] if key in known else list(self._said(entry))
        self.reading.said = by_message
        said = [found for own in by_message.values() for found in own]
        said += [found for step in self.steps for found in _said_in(step)]
        return sorted(said, key=lambda found: found.pages[0].id)

    def speaker_of(self, page: Page) -> Speaker | None:
        """Whose words a page starts with. Harnesses put their own text and tools' output in the user's messages."""
        said = self._said_by_page.get(page.id, ())
        start = page.text.strip()[:_OPENING]
        holders = (found for found in said if start in found.text or start.startswith(found.text[:_OPENING]))
        return next((found.speaker for found in (*holders, *said)), None)

    @lazy
    def _said_by_page(self) -> Mapping[int, list[Said]]:
        by_page = defaultdict(list)
        for said in (said for said in self.dialogue if not said.step):
            for page in said.pages:
                by_page[page.id].append(said)
        return by_page

    def replaced_lines(self, page: Page) -> dict[int, int]:
        """For each line of a page that a later edit took out, the page of that edit."""
        step = self.step_of.get(page.id)
        if step in self.files.undone or not page.call:
            return {}
        names_a_file = step and step.call.file and self.files.find(step.call.file)
        shortest = _SHORTEST_LINE if names_a_file else SIGNIFICANT
        replaced = self.files.replaced
        cores = enumerate(_cores(page)) if replaced else ()
        edits = ((index, replaced[text]) for index, text in cores if text in replaced and len(text) >= shortest)
        return {index: edit for index, edit in edits if edit > page.id}

    def outdating(self, pages: Sequence[Page]) -> tuple[str, Step] | None:
        """What has made these pages of one text outdated, in words and as a step."""
        if not (step := self.step_of.get(pages[0].id)):
            return None
        if undoing := self.files.undone.get(step):
            return f"perhaps undone at p{undoing.page}", undoing
        file = self.files.find(step.call.file) if step.call.file and pages[0].kind == "result" else None
        changes = [edit for page in pages for edit in self.replaced_lines(page).values()]
        changes += [doubt.page for doubt in file.doubts if doubt.is_certain and doubt.page > step.page] if file else []
        if change := self.step_of.get(max(changes, default=0)):
            return f"outdated: changed at p{change.page}", change
        again = self.newest[step.signature]
        if again is not step and pages[0].kind == "result" and again.output != step.output:
            return f"outdated: {'read' if step.listing else 'run'} again at p{again.page}", again
        return None

    @lazy
    def newest(self) -> Mapping[str, Step]:
        """By its signature, the last step that gave a result of its own."""
        telling = (step for step in self.steps if step.result_pages and not agents.UNCHANGED.match(step.output))
        return {step.signature: step for step in (*self.steps, *telling)}

    def _said(self, entry: Entry) -> Iterator[Said]:
        own = (page for page in self.pages[entry.id] if not page.call and page.kind not in (*UNQUOTED, "document"))
        texts = [list(pages) for _, pages in groupby(own, lambda page: page.source)]
        if entry.role == "assistant":
            following = (self.log.entry(entry.id + 1),) if entry.id + 1 in self.pages else ()
            ends_turn = not any(each.calls and each.role == "assistant" for each in (entry, *following))
            yield from (Said("assistant", text_of(pages).strip(), pages, None, ends_turn) for pages in texts)
        elif entry.role == "system":
            yield from (Said("system", text_of(pages).strip(), pages) for pages in texts)
        else:
            texts = [pages for pages in texts if pages[0].kind != "result" or not entry.results]
            for author, text in voices(map(text_of, texts)):
                pages = next((pages for pages in texts if text[:_OPENING] in text_of(pages)), texts[0])
                yield Said(author, text, pages)
                if author == "harness" and (report := _REPORT.match(text)):
                    yield Said("agent", report[1].strip(), pages)


def reach_of(entry: Entry) -> int:
    """How much of a horizon a message takes."""
    return min(entry.tokens, 200 * _PAGES_OF_A_MESSAGE) + _MESSAGE_TOKENS


@kept
def _cores(page: Page) -> list[str]:
    return list(map(core, page.lines.texts))


@kept
def _said_in(step: Step) -> list[Said]:
    return list(_voices_in(step))


def _voices_in(step: Step) -> Iterator[Said]:
    if not step.result_pages:
        return
    inside = in_result(step.result)
    yield from (Said(author, text, step.result_pages, step) for author, text in inside)
    if step.failed or any(voice.author == "user" for voice in inside):
        return
    if step.is_named(agents.QUESTION_TOOLS):
        yield Said("user", step.output, step.result_pages, step)
    elif step.is_named(agents.DELEGATING_TOOLS) and len(step.output) >= _SHORTEST_REPORT and not step.handle:
        yield Said("agent", step.output, step.result_pages, step)
    elif step.is_named(agents.FINISHING_TOOLS):
        texts = [value.strip() for value in step.arguments.values() if isinstance(value, str)]
        if answer := max(texts, key=len, default=""):
            yield Said("assistant", answer, step.call_pages, step, ends_turn=True)


def text_of(pages: Iterable[Page]) -> str:
    """One text, with a mark where pages of it are missing."""
    runs = groupby(enumerate(pages), lambda pair: pair[1].id - pair[0])
    return "\n[…]\n".join("".join(page.text for _, page in run) for _, run in runs)


def bounded_pages(log: LogReader, span: tuple[int, int]) -> Sequence[Page]:
    """The pages of a span, or only those at its two ends if it is huge."""
    start, stop = span
    if stop - start <= _PAGES_OF_A_MESSAGE:
        return log.pages(start, stop)
    half = _PAGES_OF_A_MESSAGE // 2
    return [*log.pages(start, start + half), *log.pages(stop - half, stop)]


def story_since(log: LogReader, branch: IdSequence, pages: Iterable[Page]) -> Story:
    """The steps that hold these pages, however old, and the newest that name the same files or do the same again."""
    own = {
        entry.id
        for page in pages
        if page.call and page.message in branch
        for entry in step_of(log, branch, page.message)
    }
    calls = [call for entry in log.entries(own) for call in entry.calls]
    files, targets = {call.file.rpartition("/")[2] for call in calls if call.file}, {call.target for call in calls}
    related, asked = set(own), set[str]()
    for entry in list(log.entries(islice(reversed(branch), _MESSAGES_SOUGHT)))[::-1] if own else ():
        naming = {call.id for call in entry.calls if call.target in targets or call.file.rpartition("/")[2] in files}
        if naming or not asked.isdisjoint(entry.results):
            related.add(entry.id)
        asked = naming if entry.calls and not FORMATS[entry.format].turns_span_messages else asked | naming
    return Story(log, branch.without(branch.as_set() - Ranges.of(related)), math.inf)

"""A tool call with its result, and what its shape says that it did."""

import json
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

from msgspec.structs import replace

from pager.formats import FORMATS
from pager.formats.base import FREE_TEXT, arguments_object
from pager.paging.story import failures, shell
from pager.paging.story.changes import Change, changes_in
from pager.quoting import one_line
from pager.records import agents
from pager.records.conventions import RECALL_TOOLS
from pager.records.message import Call, Entry, Page, call_key
from pager.records.view import LogReader
from pager.records.voices import without_header, without_last_blocks
from pager.threads import lazy

# A lookup only gets information. An action may change something outside the conversation.
Kind = Literal["read", "edit", "search", "command", "lookup", "action", "plan", "aside"]

_READING = re.compile(r"read|view|cat|open|show")
_SEARCHING = re.compile(r"grep|glob|ls|find|rg|(?:list|search|find)(?:files?|dir|directory|filecontent)|codebasesearch")
_LOOKING = frozenset(
    "get list read search fetch find query view open browse look lookup show check describe resolve inspect count "  # noqa: SIM905
    "retrieve download navigate visit snapshot screenshot scroll select status info extract scrape calculate".split()
)
_DOING = frozenset("send create update delete add write set post remove save append submit reply cancel".split())  # noqa: SIM905
_WAITING = re.compile(
    r"wait\w*|writestdin|sleep|think|sequentialthinking|bashoutput|toolsearch|task(?:get|list|stop)|todoread"
    r"|kill(?:shell|bash)"
)
_PLANNING = re.compile(r"task(?:create|update)|todo(?!read)\w*|updateplan|writetodos|updatetodolist")
_ASIDES = (
    _WAITING,
    agents.QUESTION_TOOLS,
    agents.SKILL_TOOLS,
    agents.MODE_TOOLS,
    agents.DELEGATING_TOOLS,
    agents.FINISHING_TOOLS,
)
_PART_OF_A_FILE = re.compile("offset|limit|line|range|page", re.IGNORECASE)  # in the name of an argument
_FAILURE_WRAPPING = re.compile(r"</?tool_use_error>|\AExit code \d+|\AScript failed\n.*\nOutput:")
_RESULT_START = 600  # characters, within which a tool names the work that it has started
_OUTCOME_WIDTH = 130
_LONGEST_PATH = 4_096


class Step:
    """A result may be empty, and then has no pages. `answer` is its message."""

    def __init__(
        self,
        call: Call,
        arguments: dict[str, Any],
        call_pages: Sequence[Page],
        result_pages: Sequence[Page],
        answer: Entry | None,
    ) -> None:
        self.call, self.arguments, self.answer = _with_whole_path(call, arguments), arguments, answer
        self.call_pages, self.result_pages = call_pages, result_pages
        self.script = str(arguments.get(FREE_TEXT, ""))  # of a call that is one, and calls tools in its turn
        scripted = re.search(r"\btools\.(\w+)\(", self.script)
        self.tool = scripted[1] if scripted else call.tool
        self.name = re.sub(r"[\W_]", "", self.tool.rpartition("__")[2]).lower()

        self.page = call_pages[0].id
        self.derived: dict[Hashable, Any] = {}

    def is_named(self, names: re.Pattern[str]) -> bool:
        return _matches(names, self.name)

    @lazy
    def ends(self) -> list[int]:
        """The first pages of the call and of its result, which is enough to carry the step or to drop its traces."""
        if self.result_pages:
            return [self.page, self.result_pages[0].id]
        return [self.page, self.answer.first_page] if self.answer else [self.page]

    @property
    def succeeded(self) -> bool:
        return self.answer is not None and not self.failed

    @lazy
    def is_whole(self) -> bool:
        """Of a huge result only the two ends are at hand."""
        return bool(self.result_pages) and self.result_pages[-1].id - self.result_pages[0].id < len(self.result_pages)

    @lazy
    def result(self) -> str:
        texts = [f"{page.text}\n" if page.ends else page.text for page in self.result_pages[:-1]]
        return "".join([*texts, *(page.text for page in self.result_pages[-1:])])

    @lazy
    def output(self) -> str:
        """The result without what the harness has put around it."""
        return without_last_blocks(without_header(self.result))[0]

    @lazy
    def commands(self) -> list[str]:
        is_editor = self.call.file and self.call.target == self.call.file and "path" in self.arguments
        return [] if is_editor else shell.commands_in(self.arguments)  # an editor's "command" is such as "view"

    @lazy
    def changes(self) -> list[Change]:
        return list(changes_in(self.call, self.arguments, self.commands))

    @lazy
    def listing(self) -> shell.Listing | None:
        """The file that the result shows, if it shows one and nothing else."""
        if self.commands:
            return shell.listing(self.commands[0]) if len(self.commands) == 1 else None
        reads = _READING.search(self.name) or self.arguments.get("command") == "view"
        if not (reads and self.call.file) or self.call.writes or agents.UNCHANGED.match(self.output):
            return None
        is_whole = not any(value for name, value in self.arguments.items() if _PART_OF_A_FILE.search(name))
        return shell.Listing(self.call.file, 1 if is_whole else None, is_whole)

    @lazy
    def kind(self) -> Kind:
        if self.changes:
            return "edit"
        if self.listing:
            return "read"
        if self.commands:
            return "search" if all(map(shell.only_looks, self.commands)) else "command"
        if self.is_named(_SEARCHING):
            return "search"
        if self.is_named(_PLANNING):
            return "plan"
        if self.call.tool.endswith(RECALL_TOOLS) or self.name.startswith("context") or any(map(self.is_named, _ASIDES)):
            return "aside"
        words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.tool).lower()))
        return "lookup" if words & _LOOKING and not words & _DOING else "action"

    @lazy
    def publishes(self) -> bool:
        return any(map(shell.publishing, self.commands))

    @lazy
    def was_refused(self) -> bool:
        return agents.REFUSAL.match(self.output) is not None

    @lazy
    def failed(self) -> bool:
        if not self.answer:
            return False
        if self.call.id in self.answer.failed or self.was_refused:
            found_nothing = self.kind == "search" and self.commands and not self.output.strip()  # as grep reports it
            return not found_nothing
        if self.kind == "edit":
            return failures.of_an_edit(self.output)
        if self.kind == "command":
            own_errors = shell.checks(self.commands[-1]) or shell.publishing(self.commands[-1])
            return failures.exits_badly(self.output) or bool(own_errors and failures.failing_line(self.output))
        return self.kind == "action" and failures.of_an_action(self.output)

    @lazy
    def outcome(self) -> str:
        """How it ended, in a few words."""
        if not self.answer:
            return "no result"
        if self.was_refused:
            return "refused by the user"
        if self.failed:
            output = failures.printed(self.output)
            lines = _FAILURE_WRAPPING.sub("", output).strip().split("\n")
            telling = lines[-1] if self.commands else " ".join(lines)  # the first line of JSON says nothing
            reason = failures.failing_line(output) or telling
            return f"failed: {cut(reason, _OUTCOME_WIDTH)}".rstrip(": ")
        return "still running then" if self.handle else "ok"

    @lazy
    def handle(self) -> str | None:
        """What names work that goes on after this step."""
        if self.kind in ("read", "edit", "search"):
            return None
        found = agents.RUNNING.search(self.result[:_RESULT_START])
        return found[found.lastindex or 0] if found else None

    @lazy
    def signature(self) -> str:
        """Equal for calls that do the same again."""
        return json.dumps(self.commands or [self.call.tool, self.arguments], sort_keys=True)


@lru_cache(1_024)
def _matches(names: re.Pattern[str], name: str) -> bool:
    return names.fullmatch(name) is not None


def steps_in(
    log: LogReader, entries: Iterable[Entry], pages: Mapping[int, Sequence[Page]], earlier: Iterable[Step] = ()
) -> Iterator[Step]:
    """The steps of these messages, in the order of their calls. `pages` has those of each message."""
    known = {(step.call_pages[0].message, step.call.id): step for step in earlier}
    calls: list[tuple[Entry, Call]] = []
    latest: dict[str, int] = {}  # where an id is used again, a result answers the latest call
    answers: dict[int, Entry] = {}
    for entry in entries:
        for call in entry.calls:
            latest[call.id] = len(calls)
            calls.append((entry, call))
        for id in entry.results:
            if id in latest:
                answers[latest[id]] = entry

    def pages_of(call: Call, entry: Entry) -> list[Page]:
        return [page for page in pages[entry.id] if page.call and page.call.id == call.id and page.text]

    for index, (entry, call) in enumerate(calls):
        answer = answers.get(index)
        if (step := known.get((entry.id, call.id))) and step.answer is answer:
            yield step
            continue
        if not (call_pages := pages_of(call, entry)):
            continue
        result_pages = pages_of(call, answer) if answer else []
        if answer and answer.erased and not result_pages:
            answer = None  # nothing is known of a result that was dropped
        # A step is kept with its first page, so it is read once for as long as the log caches that.
        step = call_pages[0].derived.get(Step)
        if step is None or (step.result_pages, step.answer) != (result_pages, answer):
            step = Step(call, _arguments(log, entry, call), call_pages, result_pages, answer)
            call_pages[0].derived[Step] = step
        yield step


def _with_whole_path(call: Call, arguments: Mapping[str, Any]) -> Call:
    """The log keeps only the start of a very long path."""
    if not call.file or call.target != call.file:
        return call
    paths = (value for value in arguments.values() if isinstance(value, str) and one_line(value) == call.file)
    path = one_line(next(paths, call.file), _LONGEST_PATH)
    return replace(call, target=path, file=path)


def _arguments(log: LogReader, entry: Entry, call: Call) -> dict[str, Any]:
    parts = FORMATS[entry.format].parse(log.message(entry.id)).calls
    return next((arguments_object(part.text) for part in parts if call_key(part.call) == call.id), {})


def cut(text: str, width: int) -> str:
    """One line of at most `width` characters, with a mark if that is not all."""
    line = one_line(text, width + 1)
    is_all = len(line) <= width and len(text) <= 4 * (width + 1)  # `one_line` reads no further than that
    return line if is_all else f"{line[: width - 1]}…"

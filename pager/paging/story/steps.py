"""A tool call with its result, and what its shape says that it did."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from pager.formats import FORMATS
from pager.formats.base import arguments_object
from pager.paging.story import shell
from pager.paging.story.changes import Change, changes_in
from pager.quoting import one_line
from pager.records import agents
from pager.records.conventions import RECALL_TOOLS
from pager.records.message import Call, Entry, Page, call_key
from pager.records.view import LogReader
from pager.records.voices import without_last_blocks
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
    r"wait\w*|writestdin|sleep|think|sequentialthinking|bashoutput|toolsearch|task(?:get|list)|todoread"
)
_FAILING = re.compile(
    r"^\s*(?:--- FAIL|FAIL(?:ED)?\b|E {2,}\S|panic: |npm ERR!|fatal: |[\w.]*(?:Error|Exception)(?:\[\w+\])?: |error(?:\[\w+\])?: )"
    r"|^\S+:\d+:\d+: (?!warning|note)|\b[1-9]\d* (?:failed|failing)\b",
    re.MULTILINE,
)
_ITEM_TEXT, _ITEM_STATE = (
    ("content", "step", "text", "title", "subject", "task", "description"),
    ("status", "state", "done"),
)


class Step:
    def __init__(self, call: Call, arguments: dict[str, Any], call_pages: Sequence[Page], result_pages: Sequence[Page]):
        self.call, self.arguments, self.call_pages, self.result_pages = call, arguments, call_pages, result_pages
        scripted = re.search(r"\btools\.(\w+)\(", str(arguments.get("input", "")))  # a script that calls a tool
        self.tool = scripted[1] if scripted else call.tool
        self.name = re.sub(r"[\W_]", "", self.tool.rpartition("__")[2]).lower()

    def is_named(self, names: re.Pattern[str]) -> bool:
        return names.fullmatch(self.name) is not None

    @property
    def page(self) -> int:
        return self.call_pages[0].id

    @property
    def ends(self) -> list[int]:
        """The first pages of the call and of its result, which is enough to carry the step or to drop its traces."""
        return [pages[0].id for pages in (self.call_pages, self.result_pages) if pages]

    @lazy
    def is_whole(self) -> bool:
        """Of a huge result only the two ends are at hand."""
        return bool(self.result_pages) and self.result_pages[-1].id - self.result_pages[0].id < len(self.result_pages)

    @lazy
    def result(self) -> str:
        return "".join(
            page.text + ("\n" if page.ends and page is not self.result_pages[-1] else "") for page in self.result_pages
        )

    @lazy
    def output(self) -> str:
        """The result without what the harness has put around it."""
        header = agents.SHELL_HEADER.match(self.result)
        return without_last_blocks(self.result[header.end() if header else 0 :])[0]

    @lazy
    def commands(self) -> list[str]:
        return (
            []
            if self.call.file and self.call.target == self.call.file and "path" in self.arguments
            else shell.commands_in(self.arguments)
        )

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
        is_whole = not any(
            value for name, value in self.arguments.items() if re.search("offset|limit|line|range|page", name, re.I)
        )
        return shell.Listing(self.call.file, 1 if is_whole else None, is_whole)

    @lazy
    def todo(self) -> list[dict[str, str]] | None:
        """The items of a to-do list that the call sets: their text, state and perhaps id."""
        for value in self.arguments.values():
            if isinstance(value, list) and value and all(map(_is_item, value)) and not self.call.writes:
                return [_item(item) for item in value] if re.search("todo|plan|task|check", self.name) else None
            if isinstance(value, str) and re.match(r"\s*(?:- )?\[[ xX-]\] ", value) and not self.call.writes:
                return [
                    {"text": text, "state": "done" if box in "xX" else "pending"}
                    for box, text in re.findall(r"\[([ xX-])\] (.+)", value)
                ]
        return None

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
        if re.fullmatch(
            r"task(?:create|update)|todo\w*|updateplan|writetodos|updatetodolist", self.name
        ) and not self.is_named(_WAITING):
            return "plan"
        known = (
            _WAITING,
            agents.QUESTION_TOOLS,
            agents.SKILL_TOOLS,
            agents.MODE_TOOLS,
            agents.DELEGATING_TOOLS,
            agents.FINISHING_TOOLS,
        )
        if self.call.tool.endswith(RECALL_TOOLS) or self.name.startswith("context") or any(map(self.is_named, known)):
            return "aside"
        words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.tool).lower()))
        return "lookup" if words & _LOOKING and not words & _DOING else "action"

    @lazy
    def was_refused(self) -> bool:
        return agents.REFUSAL.match(self.result) is not None

    @lazy
    def failed(self) -> bool:
        if not self.result_pages:
            return False
        if self.result_pages[0].failed or self.was_refused:
            return not (self.kind == "search" and self.commands and not self.output.strip())  # grep found nothing
        if self.kind == "edit":
            return (
                re.match(
                    r"(?i)[^\n]{0,120}\b(?:failed|error|not found|no replacement|could not|did not|invalid)\b",
                    re.sub(r"\S*/\S+", "", self.output[:400]),
                )
                is not None
            )
        return self.kind == "command" and self._failing_line is not None and shell.checks(self.commands[-1])

    @lazy
    def _failing_line(self) -> str | None:
        found = list(_FAILING.finditer(self.output[-20_000:]))
        if not found:
            return None
        best = found[-1] if "Traceback (" in self.output else found[0]
        text = best.string
        return text[text.rfind("\n", 0, best.end()) + 1 :].partition("\n")[0]

    @lazy
    def outcome(self) -> str:
        """How it ended, in a few words."""
        if not self.result_pages:
            return "no result"
        if self.was_refused:
            return "refused by the user"
        if self.failed:
            lines = re.sub(r"</?tool_use_error>|\AExit code \d+", "", self.output).strip().split("\n")
            return f"failed: {cut(self._failing_line or lines[-1 if self.commands else 0], 130)}".rstrip(": ")
        return "still running then" if self.handle else "ok"

    @lazy
    def handle(self) -> str | None:
        """What names work that goes on after this step."""
        found = agents.RUNNING.search(self.result[:600]) if self.kind not in ("read", "edit", "search") else None
        return found[found.lastindex or 0] if found else None

    @lazy
    def signature(self) -> str:
        """Equal for calls that do the same again."""
        return json.dumps(self.commands or [self.call.tool, self.arguments], sort_keys=True)


def steps_in(log: LogReader, entries: Iterable[Entry], pages: Mapping[int, Sequence[Page]]) -> Iterator[Step]:
    """The steps of these messages, in the order of their calls. `pages` has those of each message."""
    calls: list[tuple[Entry, Call, list[Page]]] = []
    results: dict[str, list[Page]] = {}
    for entry in entries:
        for call in entry.calls:
            results[call.id] = []  # where an id is used again, a result answers the latest call
            calls.append((entry, call, results[call.id]))
        for page in pages[entry.id] if entry.results else ():
            if page.call and page.call.id in results and page.text:
                results[page.call.id].append(page)
    for entry, call, result_pages in calls:
        if call_pages := [page for page in pages[entry.id] if page.call and page.call.id == call.id]:
            # A step is kept with its first page, so it is read once for as long as the log caches that.
            step = call_pages[0].derived.get(Step)
            if step is None or step.result_pages != result_pages:
                step = call_pages[0].derived[Step] = Step(call, _arguments(log, entry, call), call_pages, result_pages)
            yield step


def _arguments(log: LogReader, entry: Entry, call: Call) -> dict[str, Any]:
    parts = FORMATS[entry.format].parse(log.message(entry.id)).calls
    return next((arguments_object(part.text) for part in parts if call_key(part.call) == call.id), {})


def _is_item(item: Any) -> bool:
    return (
        isinstance(item, dict)
        and any(key in item for key in _ITEM_STATE)
        and ("id" in item or any(key in item for key in _ITEM_TEXT))
    )


def _item(item: dict[str, Any]) -> dict[str, str]:
    state = next(item[key] for key in _ITEM_STATE if key in item)
    text = next((str(item[key]) for key in _ITEM_TEXT if key in item), "")
    return {"id": str(item.get("id", "")), "text": text, "state": "done" if state is True else str(state or "pending")}


def cut(text: str, width: int) -> str:
    """One line of at most `width` characters, with a mark if that is not all."""
    line = one_line(text, width + 1)
    return line if len(line) <= width and len(text) <= 4 * (width + 1) else f"{line[: width - 1]}…"

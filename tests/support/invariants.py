"""The one checker of the invariants at the top of pager/session.py.

`check_view` takes one view: 1 and 2. `Checked` follows a session from turn to turn: 1 to 6, and the half of 7 that says
a failed call stores nothing. Crashes are tested with real processes, and 8 by counting what a turn reads.
"""

import copy
import json
import re

from pager import BudgetError, models
from pager.ranges import Ranges
from support import providers
from support.conversations import is_assistant

_PAGES = re.compile(r"\bp(\d+)(?:-p(\d+))?")
_NUMBERING = re.compile(r"^ *\d+[→\t]")
_QUIET = ("fault", "summarize", "propose", "note", "nudge", "pin", "unpin")  # events that rewrite nothing
_TOOLS_FRAMING = 400  # tokens, at most
_MARKERS = ("cache_control", "prompt_cache_breakpoint")


def check_view(view, format, budget, *, sdk=True):
    """`sdk=False` spares importing the SDKs, and suits histories that hold fields which they do not know."""
    floor = providers.token_floor(view.system, *providers.as_read(view.messages, view.tools))
    assert floor <= view.tokens <= budget, f"1: at least {floor} tokens, counted as {view.tokens}, budget {budget}"
    objections = providers.objections(view.messages, format)
    if sdk and format != "toy":
        objections += providers.sdk_objections(view.messages, format, view.system, view.tools)
    assert not objections, f"2: {objections}\n{outline(view.messages)}"
    markers = providers.cache_markers([view.tools, view.system, view.messages])
    lives = [marker.get("ttl") == "1h" for marker in markers]
    assert len(markers) <= 4 and lives == sorted(lives, reverse=True), f"2: cache markers {markers} (K2)"


def text_of(view):
    """All that the model reads."""
    return "\n".join(providers.texts([view.system, view.messages]))


def outline(messages):
    return "\n".join(f"{index:3} {json.dumps(message, default=str)[:170]}" for index, message in enumerate(messages))


def unmarked(value):
    """As a provider compares prompts: without cache markers, and with a string equal to one text block (A12)."""
    if isinstance(value, list):
        return [unmarked(item) for item in value if not (isinstance(item, dict) and "cachePoint" in item)]
    if not isinstance(value, dict):
        return value
    kept = {key: unmarked(item) for key, item in value.items() if key not in _MARKERS}
    content = kept.get("content")
    if isinstance(content, list) and len(content) == 1 and content[0].keys() == {"type", "text"}:
        kept["content"] = content[0]["text"]
    return kept


class Checked:
    """Stands in for a session, and checks every view that `fit` and `build` return.

    Assign to `session` after reopening the store. Call `changed()` after asking for a change (a drop, a pin, hidden
    messages, another format), which lets the next view be rewritten and later ones differ from the history.
    """

    def __init__(self, session, *, model=None, sdk=True):
        self.session, self._model, self._sdk = session, model, sdk
        self._last = None  # (budget, number of rewrites, history, view)
        self._untouched = True
        self._bound = {}  # a thinking block's signature -> the messages that it was produced after

    def __getattr__(self, name):
        return getattr(self.session, name)

    def changed(self):
        self._last, self._untouched = self._last and (None, *self._last[1:]), False

    def fit(self, messages, *, shows=None, **options):
        """`shows` is the history less what has been dropped or paged out by hand, if anything has."""
        before = copy.deepcopy([messages, options])
        view = self._view(lambda: self.session.fit(messages, **options), options, before[0])
        assert [messages, options] == before, "3: the caller's objects were modified"
        self._check(view, before[0], before[0] if shows is None else shows)
        return view

    def build(self, *, shows=None, **options):
        history = self.session.history()
        view = self._view(lambda: self.session.build(**options), options, history)
        self._check(view, history, history if shows is None else shows)
        return view

    def replay(self, conversation, **options):
        """Fit before each of the assistant's turns, and return the views."""
        return [self.fit(history, **options) for history in conversation.prompts()]

    def _view(self, call, options, history):
        head = [message for message in history[:8] if _is_system(message)]
        fixed = providers.token_floor(head, options.get("system"), json.dumps(options.get("tools") or ""))
        fixed += _TOOLS_FRAMING if options.get("tools") else 0
        stored = len(self.session.pages())
        try:
            return call()
        except BudgetError:
            assert self.session.budget < (1.2 * fixed + 250) * models.factor(self._model), "1: there was room"
            assert len(self.session.pages()) == stored, "7: a call that failed stored something"
            raise

    def _check(self, view, history, shows):
        format, budget = self.session.format, self.session.budget
        check_view(view, format, budget, sdk=self._sdk)
        sent, given = (unmarked(_conversation(messages)) for messages in (view.messages, history))
        awkward = providers.awkward_neighbours(sent, format) - providers.awkward_neighbours(given, format)
        assert not awkward, f"2: new neighbours {awkward}\n{outline(sent)}"
        rewrites = sum(event.kind not in _QUIET for event in self.session.events())
        self._untouched &= not rewrites and not providers.objections(given, format)
        if self._untouched:
            assert sent == given, f"3: the history fits, but was changed\n{outline(sent)}"
        fixed = providers.token_floor(view.messages[: -len(sent) or None], view.system, json.dumps(view.tools))
        room = budget / models.factor(self._model) - 1.2 * fixed - (_TOOLS_FRAMING if view.tools else 0)
        _check_shown(view, history, _conversation(shows), room)
        if sent != given:
            _check_covered(view, self.session, [history, shows])
        self._check_continuity(sent, given, (budget, view.tools, view.system, fixed), rewrites)

    def _check_continuity(self, sent, given, setting, rewrites):
        if self._last:
            last_setting, last_rewrites, last_given, last_sent = self._last
            extends = last_given == given[: len(last_given)] or last_sent == given[: len(last_sent)]
            if extends and (setting, rewrites) == (last_setting, last_rewrites):
                assert sent[: len(last_sent)] == last_sent, f"6:\n{outline(last_sent)}\nbecame\n{outline(sent)}"
            if last_given == given[: len(last_given)]:
                for message in given[len(last_given) : len(last_given) + 1]:
                    self._bound = dict.fromkeys(_signatures(message), last_sent) | self._bound
        for index, message in enumerate(sent) if models.checks_thinking(self._model) else ():
            for signature in _signatures(message) & self._bound.keys():
                if sent == given:  # any edit is the caller's own
                    self._bound[signature] = sent[:index]
                assert sent[:index] == self._bound[signature], f"2: {signature} follows an edit (A10)"
        self._last = (setting, rewrites, given, sent)


def _is_system(message):
    return message.get("role") in ("system", "developer") and not message.get("output_config")


def _conversation(messages):
    return messages[next((i for i, message in enumerate(messages) if not _is_system(message)), len(messages)) :]


def _signatures(message):
    return {b["signature"] for b in providers.blocks(message) if "signature" in b and b["type"] != "compaction"}


def _check_shown(view, history, conversation, room):
    """Whatever is small enough to leave no doubt must be there whole."""
    text = text_of(view)
    said = ([b for b in providers.blocks(m) if "text" in b] for m in conversation if m.get("role") == "user")
    requests = [blocks for blocks in said if blocks and not blocks[0]["text"].lstrip().startswith(("<", "#", "["))]
    start = len(conversation)
    while start and not (is_assistant(conversation[start - 1]) and not is_assistant(conversation[start - 2])):
        start -= 1
    newest = conversation[max(start - 1, 0) :]
    wanted = {"the system prompt": history[: len(history) - len(_conversation(history))]}
    for name, part, share in (("task", requests[:1], 8), ("request", requests[-1:], 8), ("newest group", newest, 3)):
        has_media = any(word in str(part) for word in ("image", "file_data", "'picture'"))
        if providers.token_floor(part) + 20 * len(part) <= (room - 300) / share and not has_media:
            wanted[f"the {name}"] = part
    for name, part in wanted.items():
        thoughts = [b for m in part if isinstance(m, dict) for b in providers.blocks(m) if b["type"] == "thinking"]
        for words in set(providers.texts(part)) - set(providers.texts(thoughts)):
            assert words.strip() in text, f"4: {name} lacks {words[:80]!r}\n{outline(view.messages)}"


def _check_covered(view, session, history):
    """What the caller has itself compacted away needs no stub, even if a memory block that it passes back quotes it."""
    text = text_of(view)
    given = "\n".join(words for words in providers.texts(history) if not words.startswith("[ctxpager: memory"))
    cited = Ranges.covering((int(first), int(last or first) + 1) for first, last in _PAGES.findall(text))
    rows = session.pages()
    shown_whole = {row.message for row in rows} - {row.message for row in rows if not row.hot}
    newest = [row for row in rows if row.hot and row.label in ("user", "assistant") and row.message in shown_whole]
    for row in [row for row in rows if not row.hot and row.id not in cited][:50] + newest[-2:]:
        if row.label in ("thinking", "media") or not row.tokens or "call" in row.label.split()[:2]:
            continue
        page = session.read(row.id)
        for line in page.splitlines() if page in given else ():
            plain = line.isascii() and not re.search(r"[\[<]", line)  # others may be escaped
            shown = not plain or _NUMBERING.sub("", line).strip() in text
            assert shown, f"5: {row} is neither shown nor covered\n{outline(view.messages)}"

"""Notes: a scratchpad that every eviction keeps."""

from typing import Any

from pager import limits
from pager.checks import flag
from pager.engine.engine import Engine
from pager.errors import PagerError
from pager.log import transitions
from pager.paging.settings import NOTES_SHARE
from pager.quoting import notice, quoted
from pager.ranges import Ranges
from pager.tools.tool import Arguments, argument, tool

_MOST_TOKENS = 4_000


class Notes:
    """`session.notes`. They may take a tenth of the budget, and at most 4,000 tokens."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def read(self) -> str:
        return self._engine.transact(lambda: self._engine.log.state.notes)

    def write(self, text: str, *, append: bool = False) -> None:
        """Replace the notes, or add a line. The next view shows them."""
        self._engine.run(write, text, flag("append", append), show=True)


def limit(engine: Engine) -> int:
    share = engine.share(NOTES_SHARE)
    return _MOST_TOKENS if share is None else min(_MOST_TOKENS, share)


def write(engine: Engine, text: Any, append: bool, show: bool = False) -> int:
    """Returns the size of the notes. With `show`, the next view is rewritten to hold them."""
    state, text = engine.log.state, engine.own_text("a note", text, limits.SUMMARY_CHARACTERS)
    notes = f"{state.notes}\n{text}".strip() if append else text
    if (tokens := engine.counter.text(notes)) > limit(engine):
        raise PagerError(
            f"the notes would take {tokens:,} tokens and the limit is {limit(engine):,}, so they are unchanged; "
            "write a shorter version"
        )
    if notes != state.notes:
        transitions.set_notes(state, notes)
        engine.log.record("note", Ranges(), f"the notes now take {tokens:,} tokens")
        if show:
            transitions.invalidate(state, "the notes changed")
    return tokens


@tool(
    "Your scratchpad. It stays in your context when everything else is paged out, and passes to your successor. "
    "Keep your plan, decisions and open questions in it. It is small, so rewrite it when it fills. "
    "Without `text`, returns the notes.",
    text=argument("Lines to add."),
    replace=argument("Replace the notes with `text`, instead of adding to them.", "boolean"),
)
def context_notes(engine: Engine, arguments: Arguments) -> str:
    """The model can see its own call until the next eviction, so the prompt is not rewritten for this."""
    if arguments.get("text") is None:
        return quoted(Notes(engine).read()) or notice("there are no notes")
    tokens = engine.run(write, arguments["text"], arguments.get("replace") not in (True, "true"))
    return notice(f"saved; the notes take {tokens:,} of {engine.run(limit):,} tokens")

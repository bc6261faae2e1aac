"""The page table in a few lines, for a model that decides what to keep."""

from pager.engine.selection import named_ranges
from pager.log.log import Log
from pager.paging.memory import stubs
from pager.paging.text import pieces_text
from pager.quoting import notice, one_line
from pager.ranges import Ranges


def outline(log: Log, tokens: int) -> str:
    state, spec, lines = log.state, log.state.view, max(4, tokens // stubs.STUB_TOKENS)
    branch = log.state.branch.as_set()
    shown = Ranges.covering([(state.first_unshown_id, state.next_id)])
    shown = (shown | (spec.layout.kept + spec.tail).as_set() if spec else shown) & branch
    shown -= state.omitted
    placeholders = log.placeholders()[-lines // 4 :]
    sections = {
        "paged out": pieces_text(stubs.directory(branch - shown, lines // 3, log), log),
        "placeholders": "".join(
            f"[{named_ranges(found.pages, most=1)}] placeholder {found.id}: {one_line(found.text, 100)}\n"
            for found in placeholders
        ),
        "in the context, oldest first": pieces_text(stubs.directory(shown, lines // 2, log, skew=1), log),
    }
    return "".join(f"{notice(title)}\n{text}" for title, text in sections.items() if text)

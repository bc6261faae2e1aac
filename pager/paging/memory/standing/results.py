"""Results that stay: those that the caller has named, and a failure not yet mended."""

from collections.abc import Iterator

from pager.paging.memory.draft import Draft
from pager.paging.memory.standing.pieces import characters, is_cold, line, quotation
from pager.paging.settings import KEPT_RESULTS_SHARE
from pager.paging.story import shell
from pager.paging.story.steps import cut
from pager.records.view import Piece

_TARGET_WIDTH, _COMMAND_WIDTH = 60, 120


def kept(draft: Draft) -> Iterator[Piece]:
    """Shorter ones first, so that what they leave goes to the longer."""
    tools = draft.snapshot.state.config.keep_results
    newest = {step.call.tool: step for step in draft.story.steps if step.call.tool in tools and step.succeeded}
    cold = [step for step in newest.values() if step.result_pages and is_cold(draft, step.result_pages)]
    room = characters(draft, KEPT_RESULTS_SHARE)
    for index, step in enumerate(sorted(cold, key=lambda step: len(step.output))):
        title = f"newest result of {step.call.tool} {cut(step.call.target, _TARGET_WIDTH)}".rstrip()
        piece = quotation(title, step.output, step.result_pages, room // (len(cold) - index), step.ends)
        room -= len(piece.text)
        yield piece


def failure(draft: Draft) -> Iterator[Piece]:
    """The last check, if it failed. Any later one that passed may have covered it."""
    run = (step for step in reversed(draft.story.steps) if step.kind == "command" and step.answer)
    step = next((step for step in run if shell.checks(step.commands[-1]) and not step.was_refused), None)
    if step and step.failed and is_cold(draft, step.result_pages or step.call_pages):
        command = cut(shell.bare(step.commands[-1]), _COMMAND_WIDTH)
        yield line(f"The last check, `{command}` (p{step.page}), {step.outcome}", step.ends)

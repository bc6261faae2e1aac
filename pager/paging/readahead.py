"""Read-ahead: the cold pages that the newest step shows the agent is about to need."""

from collections.abc import Sequence
from itertools import dropwhile, islice, takewhile

from pager.paging.settings import POINTED_AT_SHARE, READ_AHEAD_SHARE
from pager.paging.snapshot import Snapshot
from pager.paging.story import Story, shell
from pager.paging.story.steps import Step
from pager.ranges import IdSequence
from pager.records import agents
from pager.records.lines import SIGNIFICANT
from pager.records.message import Page
from pager.records.view import blocks_of, placed_pages

_BEHIND, _AHEAD = 1, 5  # pages around the edited one
_NEW_MESSAGES = 16


def read_ahead(snapshot: Snapshot) -> Sequence[Page]:
    log, last = snapshot.log, snapshot.last
    newest = log.entries(islice(reversed(snapshot.live), _NEW_MESSAGES))
    new = IdSequence.of(entry.id for entry in list(takewhile(lambda entry: entry.id > last.tail.last, newest))[::-1])
    steps = Story(log, new, snapshot.room).steps if last.tail else []
    if not (step := next(filter(_reaches_back, reversed(steps)), None)):
        return ()
    pages, share = _needed(snapshot.story, snapshot.story.step_of.get(step.page, step))
    hot, room = placed_pages(last, blocks_of(last, log), log, partly=True), share * snapshot.room
    shown = (page for page in pages if page.quotable and page.message not in snapshot.overrides.omitted)
    return [page for page in shown if (room := room - page.tokens) >= 0 and page.id not in hot]


def _reaches_back(step: Step) -> bool:
    return bool(step.changes or agents.UNCHANGED.match(step.output) or any(map(shell.reverts, step.commands)))


def _needed(story: Story, step: Step) -> tuple[Sequence[Page], float]:
    """With the share of the room that they may take."""
    undone = list(story.files.undone)  # the agent may well make these edits again, and in the same order
    if step.changes:
        following = list(dropwhile(lambda edit: _replaced(edit) != _replaced(step), undone))[1:]
        return [page for edit in following for page in edit.call_pages] or _around(story, step), READ_AHEAD_SHARE
    if step.commands:
        return [page for edit in undone for page in edit.call_pages], POINTED_AT_SHARE
    reads = (earlier for earlier in reversed(story.steps) if earlier.listing and earlier.listing.path == step.call.file)
    same = story.newest[step.signature]
    return (same if same.listing else next(reads, step)).result_pages, POINTED_AT_SHARE


def _replaced(edit: Step) -> list[str]:
    return [change.old for change in edit.changes]


def _around(story: Story, edit: Step) -> list[Page]:
    """An agent that has edited one place in a file tends to edit the next."""
    file, change = story.files.find(edit.changes[-1].path), edit.changes[-1]
    edited = {line for line in (change.old if edit.failed else change.new).split("\n") if len(line) >= SIGNIFICANT}
    for run in file.runs if file and change.how != "write" else ():
        places = [line.page for line in run.lines if line.seen == edit.page] or [
            line.page for line in run.lines if line.text[:-1] in edited
        ]
        if places:
            ids = list(dict.fromkeys(line.page for line in run.lines))
            index = ids.index(places[-1])
            return [
                page for id in ids[max(0, index - _BEHIND) : index + 1 + _AHEAD] for page in story.log.pages(id, id + 1)
            ]
    return []

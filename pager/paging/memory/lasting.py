"""The user's words that outlast the rest of the dialogue: standing rules, and corrections of what is shown."""

from collections.abc import Iterator, Sequence

from pager.paging.corrections import Corrections
from pager.paging.memory.draft import Draft
from pager.paging.story import Said


def rules(draft: Draft) -> Iterator[Said]:
    """Newest first."""
    setting = set(draft.snapshot.log.rules())
    for said in reversed(draft.story.dialogue):
        is_unmarked = draft.snapshot.log.entry(said.message).version < 2  # stored before rules were looked for
        if said.speaker == "user" and (said.message in setting or is_unmarked) and said.sets_a_rule:
            yield said


def corrections(draft: Draft, shown: Sequence[Said]) -> list[Said]:
    """What the user has said later to correct these words, or the task. Newest first."""
    users = [said for said in draft.story.dialogue if said.speaker == "user" and not said.step]
    finder = Corrections([page for said in users for page in said.pages if page.kind == "user"])
    opening = draft.story.pages.get(draft.kept.spec.layout.task or 0, ())
    found = {each.id for said in shown for page in said.pages for each in finder.of(page)}
    found |= {each.id for page in opening for each in finder.of(page, is_best=True)}
    return [said for said in reversed(users) if any(page.id in found for page in said.pages)]

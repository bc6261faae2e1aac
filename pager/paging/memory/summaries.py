"""Summaries that a caller, the agent or the compactor wrote of cold messages."""

from pager.paging.memory.draft import Draft
from pager.paging.settings import SUMMARIES_SHARE
from pager.ranges import Ranges
from pager.records.view import Summary

_LABEL_TOKENS = 9


def chosen(draft: Draft) -> list[Summary]:
    """Placeholders come first, and may take more than the share."""
    branch, tail = draft.snapshot.branch.as_set(), draft.kept.spec.tail.as_set()
    taken, covered, used = list[Summary](), Ranges(), 0
    for summary in sorted(draft.snapshot.log.summaries(), key=lambda summary: not summary.replaces):
        applies = summary.messages & draft.cold and (summary.replaces or not summary.messages & tail)
        if not applies or summary.messages - branch or not summary.messages - covered:
            continue
        cost = summary.tokens + _LABEL_TOKENS
        if used + cost <= (draft.most // 2 if summary.replaces else SUMMARIES_SHARE * draft.room):
            taken.append(summary)
            covered, used = covered | summary.messages, used + cost
    return sorted(taken, key=lambda summary: summary.pages.spans)

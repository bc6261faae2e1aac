"""What each turn needs from the past, judged by what the recording does next."""

from dataclasses import dataclass

from pager.records.dates import day_of
from pager_bench import text
from pager_bench.workloads import Conversation


@dataclass(frozen=True)
class Needs:
    lines: tuple[str, ...]  # earlier lines that the reply's tool calls repeat
    names: tuple[str, ...]  # the same for paths, identifiers and hashes
    edits: tuple[str, ...]  # earlier passages that the reply edits
    evidence: tuple[tuple[str, ...], ...]  # the sentences of each message that answers the question
    evidence_days: tuple[str | None, ...] = ()  # the date of each, where it is known


def needs_of(conversation: Conversation) -> list[Needs]:
    """One entry for each of the conversation's turns."""
    script, times = conversation.script, conversation.script_times
    uses_tools = any(message.get("tool_calls") for message in script)
    past: list[str] = []
    seen_lines: set[str] = set()
    seen_names: set[str] = set()
    needs = []
    for turn in conversation.turns:
        for message in script[len(past) : turn.end] if uses_tools else ():
            past.append(text.whole(message))
            seen_lines |= text.lines(past[-1])
            seen_names |= text.names(past[-1])
        reply = script[turn.end]
        called = "\n".join(value for _, value in text.arguments(reply))
        edits = [edit for edit in text.edit_targets(reply) if any(text.holds_passage(old, edit) for old in past[::-1])]
        evidence = turn.question.evidence if turn.question else ()
        needs.append(
            Needs(
                lines=tuple(sorted(text.lines(called) & seen_lines)),
                names=tuple(sorted(text.names(called) & seen_names)),
                edits=tuple(edits),
                evidence=tuple(text.sentences(text.content(script[index])) for index in evidence),
                evidence_days=tuple(day_of(times[index], "UTC") for index in evidence) if times else (),
            )
        )
    return needs

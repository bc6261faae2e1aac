"""What the benchmark replays: conversations in Chat Completions form, some with questions at the end."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

Message = dict[str, Any]

# Stands for the reply to a question. The real answer would give away the evidence of later questions.
FILLER_REPLY: Message = {"role": "assistant", "content": "Let me think about that."}


def tool_round(call_id: str, tool: str, arguments: dict[str, str], result: str) -> list[Message]:
    call = {"id": call_id, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


@dataclass(frozen=True)
class Fact:
    """Something about the past that whoever carries on should know."""

    kind: str
    quotes: tuple[str, ...]  # any one of them states it
    stated: int  # the index of the first message that holds a quote
    replaced: int | None = None  # the index of the message that ends it


@dataclass(frozen=True)
class Question:
    question: str
    answer: str
    evidence: tuple[int, ...]  # indexes of the messages that hold the answer


@dataclass(frozen=True)
class Turn:
    """One request to the model."""

    end: int  # the history so far is script[:end], and the reply is script[end]
    question: Question | None = None


@dataclass(frozen=True)
class Conversation:
    name: str
    messages: list[Message]
    questions: tuple[Question, ...] = ()
    facts: tuple[Fact, ...] = ()
    times: tuple[float | None, ...] = ()  # when each message was sent, where the file says
    asked_at: float | None = None  # the questions; by default with the last message

    @cached_property
    def script_times(self) -> list[float | None] | None:
        if not any(self.times):
            return None
        asked_at = self.asked_at or next(filter(None, reversed(self.times)))
        return [*self.times, *[asked_at] * (len(self.script) - len(self.times))]

    def facts_at(self, turn: Turn) -> list[Fact]:
        """Those that the turn's history has stated and not replaced."""
        stated = (fact for fact in self.facts if fact.stated < turn.end)
        return [fact for fact in stated if fact.replaced is None or fact.replaced >= turn.end]

    @cached_property
    def script(self) -> list[Message]:
        """The messages, then each question with a reply that says nothing."""
        script = list(self.messages)
        if self.questions and script[-1]["role"] != "assistant":
            script.append(dict(FILLER_REPLY))
        for question in self.questions:
            script += [{"role": "user", "content": question.question}, dict(FILLER_REPLY)]
        return script

    @cached_property
    def turns(self) -> list[Turn]:
        """A turn before each reply to a user or a tool."""
        script = self.script
        asked = dict(zip(range(len(script) - 2 * len(self.questions) + 1, len(script), 2), self.questions, strict=True))
        return [
            Turn(end, asked.get(end))
            for end in range(1, len(script))
            if script[end]["role"] == "assistant" and script[end - 1]["role"] in ("user", "tool")
        ]


@dataclass(frozen=True)
class Workload:
    """Conversations that are scored together."""

    name: str
    conversations: list[Conversation]
    budget: int  # used unless the caller gives one

"""LangChain's own two ways to fit a budget, given the same token counter as every other row."""

from collections.abc import Sequence

from langchain.agents.middleware import ClearToolUsesEdit
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, convert_to_messages, trim_messages

from pager_bench.managers.base import Manager, Setting
from pager_bench.workloads import Message


class TrimMessages(Manager):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.history: list[Message] = []
        self.converted: list[AnyMessage] = []  # each one's id is its index in the history
        self.cleared: dict[int, Message] = {}

    def fit(self, history: list[Message]) -> list[Message]:
        self.history = history
        self.converted += [_converted(history[index], index) for index in range(len(self.converted), len(history))]
        kept = trim_messages(
            self.edited(),
            max_tokens=self.budget,
            token_counter=self.count,
            include_system=True,
            start_on=("human", "ai"),  # with "human" alone, a long tool loop leaves nothing but the system text
        )
        return [self._original(message) for message in kept]

    def edited(self) -> list[AnyMessage]:
        return self.converted

    def count(self, messages: Sequence[BaseMessage]) -> int:
        return self.meter.prompt([self._original(message) for message in messages])

    def _original(self, message: BaseMessage) -> Message:
        index = int(message.id or 0)
        if "context_editing" not in message.response_metadata:
            return self.history[index]
        return self.cleared.setdefault(index, {**self.history[index], "content": message.content})


class ClearToolUses(TrimMessages):
    """Clearing promises no size, so what is still too large is then trimmed."""

    def edited(self) -> list[AnyMessage]:
        messages = list(self.converted)
        ClearToolUsesEdit(trigger=self.budget).apply(messages, count_tokens=self.count)
        return messages


def _converted(message: Message, index: int) -> AnyMessage:
    if message["role"] == "assistant":  # LangChain refuses arguments that are not JSON, and trimming needs none
        calls = [
            {"id": call["id"], "name": call["function"]["name"], "args": {}} for call in message.get("tool_calls", ())
        ]
        return AIMessage(message["content"] or "", tool_calls=calls, id=str(index))
    return convert_to_messages([{**message, "id": str(index)}])[0]  # type: ignore[return-value]

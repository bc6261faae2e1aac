"""LangChain's messages as a session's, and back.

The session is in Anthropic's format whatever the model, because only that one has a place for both signed thinking and
a failed result. Nothing is sent in it: what a view leaves unchanged goes on as the caller's own objects.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage

from pager.formats import FORMATS, Message

FORMAT = "anthropic"

_CALL_BLOCKS = ("tool_use", "tool_call", "function_call", "invalid_tool_call")  # these repeat `tool_calls`


class Translation:
    def __init__(self, originals: Sequence[AnyMessage]) -> None:
        self._groups: list[list[AnyMessage]] = []  # the results of one reply are one message
        for message in originals:
            if isinstance(message, ToolMessage) and self._groups and isinstance(self._groups[-1][0], ToolMessage):
                self._groups[-1].append(message)
            else:
                self._groups.append([message])
        self._tool_names: dict[str, str | None] = {}  # by call id
        self._replaced: list[tuple[Message, Message]] = []  # blocks: ours, and LangChain's
        self.messages = [self._message(group) for group in self._groups]
        # A view in this format moves the leading system messages out of its `messages`.
        head = takewhile(lambda message: message["role"] == "system", self.messages)
        self.leading = list(originals[: len(list(head))])

    def _message(self, group: list[AnyMessage]) -> Message:
        first = group[0]
        if isinstance(first, ToolMessage):
            return {"role": "user", "content": [self._result(result) for result in group]}
        if not isinstance(first, AIMessage):
            role = "system" if isinstance(first, SystemMessage) else getattr(first, "role", "user")
            return {"role": role, "content": self._content(first.content)}
        said = [first.content] if isinstance(first.content, str) else first.content
        blocks = [block for block in map(self._block, filter(None, said)) if block["type"] not in _CALL_BLOCKS]
        calls = [
            {"type": "tool_use", "id": call["id"] or "", "name": call["name"] or "", "input": call["args"] or {}}
            for call in (*first.tool_calls, *first.invalid_tool_calls)
        ]
        return {"role": "assistant", "content": blocks + calls}

    def _result(self, message: Any) -> Message:
        self._tool_names[message.tool_call_id] = message.name
        block = {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": self._content(message.content)}
        return {**block, "is_error": True} if message.status == "error" else block

    def _content(self, content: str | list[Any]) -> str | list[Message]:
        return content if isinstance(content, str) else [self._block(block) for block in content]

    def _block(self, block: str | Message) -> Message:
        if isinstance(block, str):
            return {"type": "text", "text": block}
        if block.get("type") in ("image", "file", "audio", "video") and isinstance(block.get("base64"), str):
            source = {"type": "base64", "media_type": block.get("mime_type"), "data": block["base64"]}
            ours = {"type": "image" if block["type"] == "image" else "document", "source": source}
        elif block.get("type") == "reasoning" and (signature := (block.get("extras") or {}).get("signature")):
            ours = {"type": "thinking", "thinking": block.get("reasoning", ""), "signature": signature}
        elif "type" not in block:
            ours = {"type": "untyped", "value": block}
        else:
            return block
        self._replaced.append((ours, block))
        return ours

    def back(self, shown: Sequence[Message]) -> list[AnyMessage]:
        """A view's messages as LangChain's."""
        groups, stop = [], len(self.messages)
        for message in reversed(shown):
            index = next((i for i in reversed(range(stop)) if self.messages[i] == message), None)
            groups.append(list(self._rebuilt(message)) if index is None else self._groups[index])
            stop = stop if index is None else index
        return [message for group in reversed(groups) for message in group]

    def _rebuilt(self, message: Message) -> Iterator[AnyMessage]:
        blocks = FORMATS[FORMAT].content(message)
        rest = self._original([block for block in blocks if block["type"] not in ("tool_use", "tool_result")])
        for block in blocks:
            if block["type"] == "tool_result":
                call, status = block["tool_use_id"], "error" if block.get("is_error") else "success"
                result = self._original(block.get("content", ""))
                yield ToolMessage(result, tool_call_id=call, name=self._tool_names.get(call), status=status)
        if message["role"] == "assistant":
            yield AIMessage(rest, tool_calls=[_call(block) for block in blocks if block["type"] == "tool_use"])
        elif rest:
            yield SystemMessage(rest) if message["role"] == "system" else HumanMessage(rest)

    def _original(self, content: str | list[Message]) -> str | list[Any]:
        if isinstance(content, str):
            return content
        blocks = [next((theirs for ours, theirs in self._replaced if ours == block), block) for block in content]
        return blocks or ""


def _call(block: Message) -> Message:
    arguments = block["input"] if isinstance(block["input"], dict) else {"input": block["input"]}
    return {"id": block["id"], "name": block["name"], "args": arguments}


def provider_usage(usage: Mapping[str, Any]) -> Message:
    """LangChain counts cached tokens within the prompt's, as OpenAI does."""
    details = usage.get("input_token_details", {})
    return {
        "prompt_tokens": usage["input_tokens"],
        "prompt_tokens_details": {
            "cached_tokens": details.get("cache_read"),
            "cache_write_tokens": details.get("cache_creation"),
        },
        "cache_creation": details,  # which holds Anthropic's counts by lifetime, under their own names
    }

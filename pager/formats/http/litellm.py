"""Chat Completions as LiteLLM takes it for every provider. A model is named `provider/model`."""

from collections.abc import Mapping, Sequence, Set

from pager import models
from pager.formats import cache
from pager.formats.base import KnownRequest, Marking
from pager.formats.http.base import tool_name
from pager.formats.http.chat import Chat, ChatRelay
from pager.formats.http.codec import Json
from pager.formats.http.content import blocks
from pager.formats.http.echo import block_ids, echo_of, without_echoes
from pager.formats.http.ollama import positive
from pager.formats.plain import copy

OLLAMA = ("ollama", "ollama_chat")

_CANNOT_FORBID_CALLS = ("bedrock", *OLLAMA)  # BR7, OL4
_OTHER_LOCAL = ("hosted_vllm", "lm_studio", "llamafile", "docker_model_runner", "lemonade", "oobabooga")
# Where LiteLLM turns `cache_control` into a marker for Claude. For Gemini it would create a cache, at a price.
_MARKED = ("", "anthropic", "azure_ai", "bedrock", "litellm_proxy", "openrouter", "vertex_ai")
_THINKING = "thinking_blocks"


def provider(request: Json) -> str:
    """Empty where LiteLLM is left to tell it from the model's name."""
    prefix, slash, _ = request["model"].partition("/")
    return str(prefix) if slash else ""


class _Relay(ChatRelay):
    def body(self) -> Json | None:
        if (body := super().body()) and (message := body["choices"][0]["message"]).get(_THINKING):
            message[_THINKING] = _joined(message[_THINKING])
            message.get("provider_specific_fields", {}).pop(_THINKING, None)  # the same fragments again
        return body


def _joined(fragments: list[Json]) -> list[Json]:
    """A signature ends its block."""
    whole: list[Json] = []
    for fragment in fragments:
        if whole and whole[-1]["type"] == fragment["type"] == "thinking" and not whole[-1].get("signature"):
            text = whole[-1].get("thinking", "") + fragment.get("thinking", "")
            whole[-1] = whole[-1] | fragment | {"thinking": text}
        else:
            whole.append(fragment)
    return whole


class LiteLLMChat(Chat):
    relay = _Relay

    def model(self, request: Json, path: str) -> str | None:
        """A local server's window is a setting, of which the model's name says nothing (OL5)."""
        return None if provider(request) in _OTHER_LOCAL else super().model(request, path)

    def window(self, request: Json) -> int | None:
        return positive(request.get("num_ctx"))

    def without_calls(self, request: Json, ours: Set[str], model: str | None) -> Json:
        if provider(request) not in _CANNOT_FORBID_CALLS:
            return super().without_calls(request, ours, model)
        return request | {"tools": [tool for tool in request["tools"] if tool_name(tool) not in ours] or None}

    def can_recall(self, request: Json, model: str | None) -> bool:
        # With `ollama/`, any tool makes LiteLLM force the reply into JSON.
        return super().can_recall(request, model) and (provider(request) != "ollama" or bool(self.tools(request)))

    def with_prompt(self, request: Json, messages: list[Json], system: object, tools: list[Json] | None) -> Json:
        takes_markers = provider(request) in _MARKED and models.is_claude(request["model"])
        if takes_markers and not request.get("cache_control_injection_points"):
            messages = self._marked(request, messages, tools or [])
        return super().with_prompt(request, messages, system, tools)

    def _marked(self, request: Json, messages: list[Json], tools: list[Json]) -> list[Json]:
        """With markers at the end, and on the first user message, which holds the task and the memory block (K3)."""
        start = next((index for index, message in enumerate(messages) if not self.is_system(message)), len(messages))
        head, rest = messages[:start], copy(messages[start:])
        preamble = [*tools, *head, *(block for message in head for block in blocks(message["content"]))]
        task: Json = next((message for message in rest if message["role"] == "user" and message["content"]), {})
        opening = task["content"] = blocks(task.get("content"))
        marking = Marking((), request["model"], False, KnownRequest(request.get("cache_control")))
        cache.settle(rest, preamble, [*opening[-1:], *opening[:1]], marking)
        return head + [_marked_as_a_whole(message) if message["role"] == "tool" else message for message in rest]

    def echo_of(self, hidden: Sequence[Json], last: Sequence[Json]) -> tuple[dict[bytes, list[int]], list[bytes]]:
        texts, ids = echo_of(hidden, last)
        thinking = (block for message in hidden for block in message.get(_THINKING, ()))
        return texts, ids + [id for block in thinking for id in block_ids(block)]

    def without_echoes(self, history: list[Json], texts: Mapping[bytes, list[int]], ids: Set[bytes]) -> list[Json]:
        def own(message: Json) -> Json:
            if not message.get(_THINKING):
                return message
            return message | {_THINKING: [block for block in message[_THINKING] if ids.isdisjoint(block_ids(block))]}

        return list(map(own, without_echoes(history, texts, ids)))


def _marked_as_a_whole(result: Json) -> Json:
    """LiteLLM moves a result's own marker to where each provider wants it."""
    last = result["content"][-1] if result.get("content") and isinstance(result["content"], list) else {}
    if marker := last.pop("cache_control", None):
        result["cache_control"] = marker
        if result["content"] == [{"type": "text", "text": last.get("text")}]:
            result["content"] = last["text"]  # as it will be sent once the marker has moved on
    return result

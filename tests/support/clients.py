"""A small agent on the real SDKs, in any format, and the ways to put ctxpager between it and a provider."""

import asyncio
import inspect
import random
from contextlib import contextmanager
from dataclasses import dataclass

import anthropic
import openai

from pager.integrations.conversations import Conversations
from pager.serve.proxy.admission import Upstream
from pager.serve.proxy.app import Proxy
from pager.serve.proxy.server import serving
from support.upstream import Call, Reply

FORMATS = ("openai", "responses", "anthropic")
PATHS = {"openai": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}
API_ERRORS = (openai.APIError, anthropic.APIError)

_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
_WORDS = [
    "river",
    "stone",
    "maple",
    "cloud",
    "lantern",
    "harbor",
    "meadow",
    "copper",
    "violin",
    "garden",
    "window",
    "candle",
    "forest",
    "anchor",
]


def filler(seed, words=200):
    chosen = random.Random(seed).choices(_WORDS, k=words)
    return "\n".join(" ".join(chosen[at : at + 10]) for at in range(0, words, 10))


def client_for(format, url, *, asynchronous=False, key="test-key", **options):
    if format == "anthropic":
        kind = anthropic.AsyncAnthropic if asynchronous else anthropic.Anthropic
        return kind(base_url=url, api_key=key, max_retries=0, **options)
    kind = openai.AsyncOpenAI if asynchronous else openai.OpenAI
    return kind(base_url=f"{url}/v1", api_key=key, max_retries=0, **options)


@contextmanager
def proxy_for(pager, url, budget, **options):
    proxy = Proxy(Conversations(pager, {"budget": budget}), Upstream(url), **options)
    with serving(proxy) as proxy.url:
        yield proxy


def everything_in_reach(agent, server):
    """The prompts of a turn in which the model searches for codes and reads the first pages."""
    calls = [Call("context_search", {"query": "code"}), *(Call("context_read", {"page": page}) for page in range(8))]
    sent = len(server.requests)
    server.script(Reply(calls=calls))
    agent.say("What is the code?")
    return "".join(request.text for request in server.requests[sent:])


@dataclass
class Turn:
    text: str
    calls: list[tuple[str, str]]  # (id, name)
    stop: str


class Agent:
    """Keeps its whole history, and sends it on every turn. Streams go through the SDK's own accumulator."""

    def __init__(self, client, format, *, stream=False, tools=True, model="test-model", max_tokens=64):
        self.client, self.format, self.stream = client, format, stream
        self.history = [{"role": "system", "content": "Be brief."}] if format == "openai" else []
        self.fields = {"model": model} | {
            "openai": {"max_tokens": max_tokens},
            "responses": {"instructions": "Be brief.", "max_output_tokens": max_tokens},
            "anthropic": {"system": "Be brief.", "max_tokens": max_tokens},
        }[format]
        if tools:
            function = {"name": "read", "description": "Read a file.", "parameters": _SCHEMA, "strict": True}
            self.fields["tools"] = {
                "openai": [{"type": "function", "function": function}],
                "responses": [{"type": "function", **function}],
                "anthropic": [{"name": "read", "description": "Read a file.", "input_schema": _SCHEMA}],
            }[format]
        self._loop = asyncio.Runner() if inspect.iscoroutinefunction(client.close) else None

    def close(self):
        closing = self.client.close()
        if self._loop:
            self._loop.run(closing)
            self._loop.close()

    def instruct(self, text):
        """Replace the system text."""
        if self.format == "openai":
            self.history[0] = {"role": "system", "content": text}
        else:
            self.fields["system" if self.format == "anthropic" else "instructions"] = text

    def say(self, text):
        self.history.append({"role": "user", "content": text})
        return self.send()

    def answer(self, turn, text):
        ids = [id for id, _ in turn.calls]
        self.history += {
            "openai": [{"role": "tool", "tool_call_id": id, "content": text} for id in ids],
            "responses": [{"type": "function_call_output", "call_id": id, "output": text} for id in ids],
            "anthropic": [
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": text} for id in ids]}
            ],
        }[self.format]
        return self.send()

    def send(self):
        self.reply = reply = self._loop.run(self._call_async()) if self._loop else self._call()
        if self.format == "openai":
            message = reply.choices[0].message
            calls = [
                call.model_dump(include={"id": True, "type": True, "function": {"name", "arguments"}})
                for call in message.tool_calls or []
            ]
            said = message.model_dump(include={"role", "content", "reasoning_content"})
            self.history.append({**said, "tool_calls": calls} if calls else said)
            named = [(call["id"], call["function"]["name"]) for call in calls]
            return Turn(message.content or "", named, reply.choices[0].finish_reason)
        if self.format == "anthropic":
            self.history.append({"role": "assistant", "content": reply.content})
            calls = [(block.id, block.name) for block in reply.content if block.type == "tool_use"]
            return Turn(
                "".join(block.text for block in reply.content if block.type == "text"), calls, reply.stop_reason
            )
        unsent = {"parsed_arguments": True, "content": {"__all__": {"parsed"}}}
        self.history += [item.model_dump(exclude_none=True, exclude=unsent, warnings=False) for item in reply.output]
        calls = [(item.call_id, item.name) for item in reply.output if item.type == "function_call"]
        return Turn(reply.output_text, calls, reply.status)

    def _request(self):
        if self.format == "anthropic":
            return self.client.messages, {**self.fields, "messages": self.history}, "get_final_message"
        if self.format == "openai":
            return self.client.chat.completions, {**self.fields, "messages": self.history}, "get_final_completion"
        return self.client.responses, {**self.fields, "input": self.history}, "get_final_response"

    def _call(self):
        endpoint, fields, final = self._request()
        if not self.stream:
            return endpoint.create(**fields)
        if self.stream == "events":  # for a Responses server whose events lack the indexes that the accumulator needs
            return list(endpoint.create(**fields, stream=True))[-1].response
        with endpoint.stream(**fields) as stream:
            self.events = list(stream)
            if self.format == "openai" and stream.current_completion_snapshot.choices[0].finish_reason == "length":
                return stream.current_completion_snapshot  # which the SDK refuses to call final
            return getattr(stream, final)()

    async def _call_async(self):
        endpoint, fields, final = self._request()
        if not self.stream:
            return await endpoint.create(**fields)
        async with endpoint.stream(**fields) as stream:
            self.events = [event async for event in stream]
            return await getattr(stream, final)()

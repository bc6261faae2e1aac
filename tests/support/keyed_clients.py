"""A small agent on each of the real clients for Gemini, Bedrock and Ollama. It keeps its history as their users do."""

import asyncio
import json

import boto3
import botocore.config
import ollama
from google import genai
from google.genai import types

from support.conversations import tool
from support.keyed_replies import AWS_KEY, AWS_SECRET

CLAUDE_ON_BEDROCK = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


def client_for(format, url, *, asynchronous=False, bearer=False):
    if format == "gemini":
        return genai.Client(api_key="test-key", http_options={"base_url": url, "retry_options": {"attempts": 1}})
    if format == "ollama":
        return (ollama.AsyncClient if asynchronous else ollama.Client)(url)
    unsigned = {"signature_version": botocore.UNSIGNED} if bearer else {}
    config = botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}, **unsigned)
    client = boto3.Session(AWS_KEY, AWS_SECRET).client("bedrock-runtime", "us-east-1", endpoint_url=url, config=config)
    if bearer:  # which boto3 itself adds only over HTTPS
        client.meta.events.register(
            "before-send", lambda request, **_: request.headers.update(Authorization="Bearer k")
        )
    return client


class Agent:
    """`say` and `answer` give the reply's text, and the names of the tools that it calls."""

    def __init__(self, client, *, stream=False, asynchronous=False, model=None):
        self.client, self.stream, self.history, self.fields = client, stream, [], {}
        self.loop, self.model = asyncio.Runner() if asynchronous else None, model or self.model

    def close(self):
        if self.loop:
            self.loop.close()

    def pieces(self, response):
        """A response, blocking or awaited and streamed or not, as a list."""

        async def collect():
            started = await response
            return [piece async for piece in started] if self.stream else [started]

        return self.loop.run(collect()) if self.loop else list(response) if self.stream else [response]


class Gemini(Agent):
    model = "gemini-3-pro-preview"

    def say(self, text):
        return self.send(types.Content(role="user", parts=[types.Part(text=text)]))

    def answer(self, text):
        parts = [types.Part.from_function_response(name=name, response={"result": text}) for name in self.called]
        return self.send(types.Content(role="user", parts=parts))

    def send(self, content):
        self.history.append(content)
        models = self.client.aio.models if self.loop else self.client.models
        config = {"system_instruction": "Be brief.", "tools": [tool("gemini")], **self.fields}
        generate = models.generate_content_stream if self.stream else models.generate_content
        chunks = self.pieces(generate(model=self.model, contents=self.history, config=config))
        assert [chunk.candidates[0].finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["STOP"]
        self.history += [chunk.candidates[0].content for chunk in chunks]  # as the SDK's own chats do
        self.called = [call.name for chunk in chunks for call in chunk.function_calls or ()]
        parts = (part for chunk in chunks for part in chunk.parts if not part.thought)
        return "".join(part.text or "" for part in parts), self.called


class Ollama(Agent):
    model = "llama3.2:3b"

    def say(self, text):
        self.history.append({"role": "user", "content": text})
        return self.send()

    def answer(self, text):
        self.history += [{"role": "tool", "tool_name": name, "content": text} for name in self.called]
        return self.send()

    def send(self):
        messages = [{"role": "system", "content": "Be brief."}, *self.history]
        fields = {"tools": [tool("ollama")], "stream": self.stream, **self.fields}
        self.lines = lines = self.pieces(self.client.chat(self.model, messages, **fields))
        assert [line.done for line in lines] == [False] * (len(lines) - 1) + [True]
        texts = {key: "".join(line.message.get(key) or "" for line in lines) for key in ("content", "thinking")}
        calls = [call for line in lines for call in line.message.tool_calls or ()]
        self.history.append(ollama.Message(role="assistant", tool_calls=calls, **texts))
        self.called = [call.function.name for call in calls]
        return texts["content"], self.called


class Bedrock(Agent):
    model = CLAUDE_ON_BEDROCK

    def say(self, text):
        return self.send([{"text": text}])

    def answer(self, text):
        return self.send(
            [{"toolResult": {"toolUseId": use["toolUseId"], "content": [{"text": text}]}} for use in self.uses]
        )

    def send(self, content):
        self.history.append({"role": "user", "content": content})
        request = {"modelId": self.model, "messages": self.history, "system": [{"text": "Be brief."}]}
        request |= {"toolConfig": {"tools": [tool("bedrock")]}, **self.fields}
        if self.stream:
            blocks, stop = _accumulated(list(self.client.converse_stream(**request)["stream"]))
        else:
            reply = self.client.converse(**request)
            blocks, stop = reply["output"]["message"]["content"], reply["stopReason"]
        self.history.append({"role": "assistant", "content": blocks})
        self.uses = [block["toolUse"] for block in blocks if "toolUse" in block]
        assert stop == ("tool_use" if self.uses else "end_turn")
        return "".join(block.get("text", "") for block in blocks), [use["name"] for use in self.uses]


def _accumulated(events):
    kinds = [kind for event in events for kind in event]
    assert (kinds[0], kinds[-2:]) == ("messageStart", ["messageStop", "metadata"]) and kinds.count("messageStart") == 1
    blocks, pieces = [], {}
    for [(kind, data)] in (event.items() for event in events[1:-2]):
        assert data["contentBlockIndex"] == len(blocks)
        for key, value in (data.get("start") or data.get("delta") or {}).items():
            for field, piece in value.items() if isinstance(value, dict) else [(None, value)]:
                pieces.setdefault(key, {})[field] = pieces.get(key, {}).get(field, "") + piece
        if kind == "contentBlockStop":
            key, fields = pieces.popitem()
            if key == "toolUse":
                fields["input"] = json.loads(fields["input"])
            blocks.append({key: {"reasoningText": fields} if key == "reasoningContent" else fields.get(None, fields)})
    return blocks, events[-2]["messageStop"]["stopReason"]


AGENTS = {"gemini": Gemini, "bedrock": Bedrock, "ollama": Ollama}

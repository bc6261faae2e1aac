"""Conversations in any wire format or the toy one, built a turn at a time.

chat = Conversation("anthropic").user("Fix the parser.").work(40).assistant("Done.")
session.fit(chat.messages)
"""

import base64
import json
import random
import struct
import zlib

import pytest

from support import keyed

FORMATS = ("openai", "anthropic", "responses")
ALL_FORMATS = (*FORMATS, *keyed.FORMATS)
with_toy = pytest.mark.parametrize("format", [*ALL_FORMATS, "toy"], indirect=True)  # see support/toy.py

_WORDS = (
    "river stone market paper window engine garden silver morning letter bridge forest signal harbour pencil valley "
    "winter basket candle mirror ladder button carpet island jacket kettle lemon magnet needle orange pillow rocket"
)


def prose(words, seed=0):
    """Lines of filler, at a little over one token a word. Each seed gives another text."""
    chosen = random.Random(str(seed)).choices(_WORDS.split(), k=words)
    return "\n".join(" ".join(chosen[start : start + 10]) + "." for start in range(0, words, 10))


def png(width=1280, height=800, size=1_000):
    """The base64 of a file that starts as a PNG of these dimensions and is `size` bytes long."""
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    start = b"\x89PNG\r\n\x1a\n" + struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    return base64.b64encode(start + random.Random(0).randbytes(size - len(start))).decode()


def tool(format, name="read", description="Read a file."):
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    if format == "toy":
        return {"offers": [{"tool": name, "about": description, "takes": schema}]}
    if format == "anthropic":
        return {"name": name, "description": description, "input_schema": schema}
    if format == "bedrock":
        return {"toolSpec": {"name": name, "description": description, "inputSchema": {"json": schema}}}
    function = {"name": name, "description": description, "parameters": schema}
    if format == "gemini":
        return {"functionDeclarations": [function]}
    if format == "ollama":
        return {"type": "function", "function": function}
    return {"type": "function", **({"function": function} if format == "openai" else {**function, "strict": False})}


def call(format, name, arguments, id="call_0"):
    """One call, as `Session.handle` takes it. Gemini's and Ollama's may go without an id."""
    numbered = {"id": id} if id else {}
    if format == "gemini":
        return {"functionCall": {**numbered, "name": name, "args": arguments}}
    if format == "ollama":
        return {**numbered, "function": {"name": name, "arguments": arguments}}
    if format == "bedrock":
        return {"toolUse": {"toolUseId": id, "name": name, "input": arguments}}
    if format == "toy":
        return {"ask": {"ref": id, "tool": name, "with": arguments}}
    if format == "anthropic":
        return {"type": "tool_use", "id": id, "name": name, "input": arguments}
    function = {"name": name, "arguments": json.dumps(arguments)}
    if format == "openai":
        return {"id": id, "type": "function", "function": function}
    return {"type": "function_call", "call_id": id, **function}


def result(format, id, text, name="read"):
    """One result, as `Session.handle` returns it."""
    if format == "gemini":
        return {"functionResponse": {**({"id": id} if id else {}), "name": name, "response": {"output": text}}}
    if format == "ollama":
        return {"role": "tool", "tool_name": name, **({"tool_call_id": id} if id else {}), "content": text}
    if format == "bedrock":
        return {"toolResult": {"toolUseId": id, "content": [{"text": text}]}}
    if format == "toy":
        return {"reply": {"ref": id, "say": text}}
    if format == "anthropic":
        return {"type": "tool_result", "tool_use_id": id, "content": text}
    if format == "openai":
        return {"role": "tool", "tool_call_id": id, "content": text}
    return {"type": "function_call_output", "call_id": id, "output": text}


def result_text(result):
    if "functionResponse" in result:
        return next(iter(result["functionResponse"]["response"].values()))
    if "toolResult" in result:
        return result["toolResult"]["content"][0]["text"]
    if "reply" in result:
        return result["reply"]["say"]
    return result["output" if "output" in result else "content"]


class Conversation:
    """Each method adds to `messages` and returns the conversation. `open` holds the calls that await results."""

    def __init__(self, format, messages=(), serial=0):
        self.format, self.messages, self.serial = format, list(messages), serial
        self.open = []

    def branch(self, length=None):
        """A conversation that shares the first `length` messages, and whose later ids and filler are its own."""
        return Conversation(self.format, self.messages[:length], self.serial + 100_000)

    def add(self, *messages):
        self.messages += messages
        return self

    def message(self, role, content):
        """`content` is a text, or a list of blocks."""
        blocks = [self.text_block(content)] if isinstance(content, str) else content
        if self.format in ("toy", "gemini"):
            return {"role": "model" if role == "assistant" else role, "parts": blocks}
        return {"role": role, "content": blocks if self.format == "bedrock" else content}

    def system(self, text):
        return self.add(self.message("system", text))

    def user(self, text, image=None):
        """`image` is base64, as `png` gives."""
        if image is None:
            return self.add(self.message("user", text))
        if self.format == "ollama":
            return self.add({"role": "user", "content": text, "images": [image]})
        url = f"data:image/png;base64,{image}"
        block = {
            "openai": {"type": "image_url", "image_url": {"url": url}},
            "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": image}},
            "responses": {"type": "input_image", "image_url": url, "detail": "auto"},
            "gemini": {"inlineData": {"mimeType": "image/png", "data": image}},
            "bedrock": {"image": {"format": "png", "source": {"bytes": base64.b64decode(image)}}},
            "toy": {"picture": image},
        }[self.format]
        return self.add(self.message("user", [self.text_block(text), block]))

    def text_block(self, text):
        if self.format == "toy":
            return {"say": text}
        if self.format in keyed.FORMATS:
            return {"text": text}
        return {"type": "input_text" if self.format == "responses" else "text", "text": text}

    def assistant(self, text="", calls=(), thinking=None):
        """`calls` are (tool name, arguments) pairs."""
        self.serial += 1
        numbered = self.serial % 3 == 0 or self.format not in ("gemini", "ollama")
        made = [call(self.format, *pair, f"call_{self.serial}_{n}" * numbered) for n, pair in enumerate(calls)]
        self.open, seal = made, f"sealed{self.serial}"
        if self.format in keyed.FORMATS:
            return self.add(self._keyed_reply(text, made, thinking, seal))
        if self.format == "openai":
            message = {"role": "assistant", "content": text or None}
            return self.add(message | ({"tool_calls": made} if made else {}))
        if self.format != "responses":
            signed = {"type": "thinking", "thinking": thinking, "signature": seal}
            thoughts = [] if thinking is None else [{"muse": thinking} if self.format == "toy" else signed]
            return self.add(self.message("assistant", [*thoughts, *([self.text_block(text)] if text else []), *made]))
        if thinking is not None:
            summary = [{"type": "summary_text", "text": thinking}] if thinking else []
            self.add({"type": "reasoning", "id": f"rs_{self.serial}", "summary": summary, "encrypted_content": seal})
        return self.add(*([self.message("assistant", text)] if text else []), *made)

    def _keyed_reply(self, text, calls, thinking, seal):
        if self.format == "ollama":
            fields = {"thinking": thinking, "tool_calls": calls}
            return {"role": "assistant", "content": text} | {key: value for key, value in fields.items() if value}
        said = [self.text_block(text)] if text else []
        if self.format == "bedrock":
            thought = {"reasoningContent": {"reasoningText": {"text": thinking, "signature": seal}}}
        else:
            thought = {"text": thinking, "thought": True}
            calls = [
                each | {"thoughtSignature": base64.b64encode(seal.encode()).decode()} for each in calls[:1]
            ] + calls[1:]
        return self.message("assistant", [*([thought] if thinking is not None else []), *said, *calls])

    def results(self, *texts):
        """Answer the open calls, in order."""
        answers = []
        for made, text in zip(self.open, texts, strict=False):
            body = next((made[key] for key in ("ask", "functionCall", "toolUse") if key in made), made)
            id = next((body[key] for key in ("ref", "call_id", "toolUseId", "id") if key in body), "")
            answers.append(result(self.format, id, text, body.get("function", body).get("name")))
        return self._answer(answers)

    def _answer(self, results):
        self.open = []
        share_a_message = self.format in ("anthropic", "gemini", "bedrock", "toy")
        return self.add(self.message("user", results)) if share_a_message else self.add(*results)

    def round(self, name, arguments, text, thinking=None):
        """One call and its result."""
        return self.assistant(calls=[(name, arguments)], thinking=thinking).results(text)

    def ask(self, session, name, **arguments):
        """Call one of ctxpager's tools and add its answer, whose text is then in `answer`."""
        answer = session.handle(self.assistant(calls=[(name, arguments)]).open[0])
        self.answer = result_text(answer)
        return self._answer([answer])

    def work(self, rounds, words=150, thinking=False):
        """An agent reads files. Each result starts with a word of its own: `marker` and a number."""
        for _ in range(rounds):
            n = self.serial + 1
            thought = f"Thought {n}." if thinking else None
            self.round("read", {"path": f"src/module_{n}.py"}, f"marker{n}\n{prose(words, n)}", thought)
        return self

    def talk(self, turns, words=60):
        """The user and the assistant take turns."""
        for _ in range(turns):
            n = self.serial + 1
            self.user(f"question{n} {prose(words, -n)}").assistant(f"answer{n} {prose(words, n)}")
        return self

    def prompts(self):
        """The history as it stood before each of the assistant's turns, and at the end."""
        speaks = [is_assistant(message) for message in self.messages]
        for index in range(1, len(speaks) + 1):
            if index == len(speaks) or (speaks[index] and not speaks[index - 1]):
                yield self.messages[:index]


def is_assistant(message):
    kind = message.get("type", "")
    return message.get("role") in ("assistant", "model") or kind == "reasoning" or kind.endswith("_call")


def is_plain_request(message):
    """Whether this is the user's, and nothing but one text."""
    blocks = message.get("parts") or message.get("content") or ()
    is_text = isinstance(blocks, str) or [list(block) for block in blocks] in ([["say"]], [["text"]])
    return message.get("role") == "user" and is_text and "images" not in message


def only(*formats):
    """Marks a test that concerns these formats alone."""
    return pytest.mark.parametrize("format", formats)


def reworded(messages, user=lambda text: text, result=lambda text: text):
    """The messages with these changes to each plain user message and each result."""

    def change(value):
        if "reply" in value:
            return {"reply": value["reply"] | {"say": result(value["reply"]["say"])}}
        if "functionResponse" in value:
            return {
                "functionResponse": value["functionResponse"] | {"response": {"output": result(result_text(value))}}
            }
        if "toolResult" in value:
            return {"toolResult": value["toolResult"] | {"content": [{"text": result(result_text(value))}]}}
        field = "parts" if "parts" in value else "content"
        if is_plain_request(value) and isinstance(value[field], list):
            [(key, text)] = value[field][0].items()
            words = user(text)
            return value | {field: [{key: words}] if isinstance(words, str) else words}
        if "parts" in value:
            return value | {"parts": [change(part) for part in value["parts"]]}
        if value.get("type") == "function_call_output":
            return value | {"output": result(value["output"])}
        if value.get("type") == "tool_result" or value.get("role") == "tool":
            return value | {"content": result(value["content"])}
        if isinstance(value.get("content"), list):
            return value | {"content": [change(block) for block in value["content"]]}
        return value | {"content": user(value["content"])} if is_plain_request(value) else value

    return [change(message) for message in messages]


def blanked(messages, text="[Old tool result content cleared]"):
    """The messages as an agent leaves them when it clears old results itself."""
    return reworded(messages, result=lambda _: text)

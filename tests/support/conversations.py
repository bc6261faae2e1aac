"""Conversations in any of the three wire formats or the toy one, built a turn at a time.

chat = Conversation("anthropic").user("Fix the parser.").work(40).assistant("Done.")
session.fit(chat.messages)
"""

import base64
import json
import random
import struct
import zlib

import pytest

FORMATS = ("openai", "anthropic", "responses")
with_toy = pytest.mark.parametrize("format", [*FORMATS, "toy"], indirect=True)  # see support/toy.py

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
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", **({"function": function} if format == "openai" else {**function, "strict": False})}


def call(format, name, arguments, id="call_0"):
    """One call, as `Session.handle` takes it."""
    if format == "toy":
        return {"ask": {"ref": id, "tool": name, "with": arguments}}
    if format == "anthropic":
        return {"type": "tool_use", "id": id, "name": name, "input": arguments}
    function = {"name": name, "arguments": json.dumps(arguments)}
    if format == "openai":
        return {"id": id, "type": "function", "function": function}
    return {"type": "function_call", "call_id": id, **function}


def result(format, id, text):
    """One result, as `Session.handle` returns it."""
    if format == "toy":
        return {"reply": {"ref": id, "say": text}}
    if format == "anthropic":
        return {"type": "tool_result", "tool_use_id": id, "content": text}
    if format == "openai":
        return {"role": "tool", "tool_call_id": id, "content": text}
    return {"type": "function_call_output", "call_id": id, "output": text}


def result_text(result):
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
        if self.format == "toy":
            parts = [self.text_block(content)] if isinstance(content, str) else content
            return {"role": "model" if role == "assistant" else role, "parts": parts}
        return {"role": role, "content": content}

    def system(self, text):
        return self.add(self.message("system", text))

    def user(self, text, image=None):
        """`image` is base64, as `png` gives."""
        if image is None:
            return self.add(self.message("user", text))
        url = f"data:image/png;base64,{image}"
        block = {
            "openai": {"type": "image_url", "image_url": {"url": url}},
            "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": image}},
            "responses": {"type": "input_image", "image_url": url, "detail": "auto"},
            "toy": {"picture": image},
        }[self.format]
        return self.add(self.message("user", [self.text_block(text), block]))

    def text_block(self, text):
        if self.format == "toy":
            return {"say": text}
        return {"type": "input_text" if self.format == "responses" else "text", "text": text}

    def assistant(self, text="", calls=(), thinking=None):
        """`calls` are (tool name, arguments) pairs."""
        self.serial += 1
        made = [call(self.format, *pair, id=f"call_{self.serial}_{n}") for n, pair in enumerate(calls)]
        self.open, seal = made, f"sealed{self.serial}"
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

    def results(self, *texts):
        """Answer the open calls, in order."""
        ids = [made["ask"]["ref"] if "ask" in made else made.get("call_id") or made["id"] for made in self.open]
        return self._answer([result(self.format, id, text) for id, text in zip(ids, texts, strict=False)])

    def _answer(self, results):
        self.open = []
        return self.add(self.message("user", results)) if self.format in ("anthropic", "toy") else self.add(*results)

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
    is_text = isinstance(message.get("content"), str) or [list(part) for part in message.get("parts", ())] == [["say"]]
    return message.get("role") == "user" and is_text


def only(*formats):
    """Marks a test that concerns these formats alone."""
    return pytest.mark.parametrize("format", formats)


def reworded(messages, user=lambda text: text, result=lambda text: text):
    """The messages with these changes to each plain user message and each result."""

    def change(value):
        if "reply" in value:
            return {"reply": value["reply"] | {"say": result(value["reply"]["say"])}}
        if is_plain_request(value) and "parts" in value:
            words = user(value["parts"][0]["say"])
            return value | {"parts": [{"say": words}] if isinstance(words, str) else words}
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

"""Cline's api_conversation_history.json, read as Anthropic messages with real calls and results.

Cline writes a call as XML in the reply's text, or as a block. Either way the output comes back as the user's text.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pager.formats.base import FREE_TEXT
from pager.records import agents
from pager.records.voices import voices
from pager.transcripts.transcript import (
    Json,
    ParsedTranscript,
    Record,
    content_blocks,
    keyword,
    last_model,
    text_field,
    times_of,
)

_OWN_KEYS = ("call_id", "reasoning_details", "summary")  # in a block; Cline takes them out before it sends one
_USERS_WORDS = re.compile(f"<(?:{agents.USER_TAGS})>")  # Cline puts all that the user says in such a tag
_TOOL = re.compile(r"<([a-z]+(?:_[a-z]+)+|condense)>(?=\s*<)")
_ARGUMENT = re.compile(r"<(\w+)>")
_CLOSING = re.compile(r"</(\w+)>")


class _Element(NamedTuple):
    name: str
    body: str
    start: int
    end: int


def recognises(messages: list[Any]) -> bool:
    if not all(isinstance(each, dict) and keyword(each, "role") in ("user", "assistant") for each in messages):
        return False
    contents = (each.get("content") for each in messages if keyword(each, "role") == "user")
    blocks = (block for content in contents if isinstance(content, list) for block in content)
    texts = (text_field(block, "text") or "" for block in blocks if isinstance(block, dict))
    return any(text.startswith("<environment_details>") or agents.RESULT_HEADER.match(text) for text in texts)


def read(entries: list[Record]) -> ParsedTranscript:
    messages = []
    calls: list[Json] = []
    for number, entry in enumerate(entries, 1):
        role = keyword(entry.value, "role")
        blocks = [_sendable(block) for block in content_blocks(entry, entry.value.get("content"))]
        blocks = _with_calls(blocks, f"call_{number}") if role == "assistant" else _with_results(blocks, calls)
        calls = [block for block in blocks if block.get("type") == "tool_use"]
        if blocks:
            messages.append(Record(entry.place, {"role": role, "content": blocks}))
    model = last_model((entry.get("modelInfo") for _, entry in entries), "modelId")
    return ParsedTranscript(messages, "anthropic", times=times_of(entries), model=model)


def _sendable(block: Json) -> Json:
    return {key: value for key, value in block.items() if key not in _OWN_KEYS}


def _with_calls(blocks: list[Json], prefix: str) -> list[Json]:
    if any(block.get("type") == "tool_use" for block in blocks):
        return blocks
    found: list[Json] = []
    for block in blocks:
        text, position = text_field(block, "text") or "", 0
        for name, body, start, end in _elements(text, _TOOL):
            found += _text_block(text[position:start])
            found.append({"type": "tool_use", "id": f"{prefix}_{len(found)}", "name": name, "input": _arguments(body)})
            position = end
        found += _text_block(text[position:]) if position else [block]
    return found


def _text_block(text: str) -> list[Json]:
    return [{"type": "text", "text": text.strip()}] if text.strip() else []


def _arguments(body: str) -> Json:
    """A call that is not made of arguments alone is kept as it was written."""
    arguments, position = {}, 0
    for name, value, start, end in _elements(body, _ARGUMENT):
        if body[position:start].strip() or name in arguments:
            break
        arguments[name], position = value.strip("\n"), end
    return {FREE_TEXT: body} if body[position:].strip() else arguments


def _elements(text: str, opening: re.Pattern[str]) -> Iterator[_Element]:
    """Nothing is escaped, so an XML parser would refuse these. A file's content may even hold its own closing tag."""
    last_closings = {closing[1]: closing.start() for closing in _CLOSING.finditer(text)}
    position = 0
    while found := opening.search(text, position):
        name, position = found[1], found.end()
        if last_closings.get(name, -1) >= position:
            stop = last_closings[name] if name == "content" else text.index(f"</{name}>", position)
            body, position = text[position:stop], stop + len(f"</{name}>")
            yield _Element(name, body, found.start(), position)


def _with_results(blocks: list[Json], calls: list[Json]) -> list[Json]:
    """Output starts at a header that names its tool. Output with an image has no header."""
    answered = [block.get("tool_use_id") for block in blocks]
    due = [call for call in calls if call.get("id") not in answered]
    results: list[Json] = []
    rest: list[Json] = []
    output: list[Json] | None = None  # the content of the result that the next block may go on with
    for block in blocks:
        text = text_field(block, "text") or ""
        header = agents.RESULT_HEADER.match(text)
        if output == []:  # whatever follows a header that stands alone is output, even if it looks like something else
            output.append(block)
        elif due and (header or (not results and not rest and _may_be_output(block))):
            call = next((call for call in due if header and call.get("name") == header["tool"]), due[0])
            due.remove(call)
            output = _after(header) if header else [block]
            results.append({"type": "tool_result", "tool_use_id": call.get("id"), "content": output})
        elif output and _may_be_output(block):
            output.append(block)
        else:
            output = None
            rest.append(block)
    return sorted(results + rest, key=lambda block: block.get("type") != "tool_result")


def _after(header: re.Match[str]) -> list[Json]:
    """The header only repeats the call. The first line of the output keeps its indentation."""
    text = header.string[len(header[0].rstrip()) :].removeprefix("\n")
    return [{"type": "text", "text": text}] if text.strip() else []


def _may_be_output(block: Json) -> bool:
    if not (text := text_field(block, "text")):
        return block.get("type") == "image"
    return not _USERS_WORDS.search(text) and all(voice.author != "harness" for voice in voices([text]))

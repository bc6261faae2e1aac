"""Gemini's `contents`. A key may be in camel case or in snake case, and stays as the caller spelt it (GM2)."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from pager.errors import MessageError
from pager.formats import media, pdf
from pager.formats.base import Parsed, Part, PictureLimits, Role, TextCounter, arguments_object, listed, string
from pager.formats.keyed import pairing
from pager.formats.keyed.format import KeyedFormat, as_text, filled, member, opaque
from pager.formats.keyed.pairing import PAIRED_AS, Link
from pager.formats.keyed.redaction import Fields
from pager.formats.plain import Message, Place, at, replaced

STAND_IN = "skip_thought_signature_validator"  # passes for the signature of a call that has none (GM10)

_ROLES: dict[str, Role] = {"model": "assistant", "system": "system"}
_ADDED = "ctxpager"  # the key for our text in a response that is not one text itself
_IMAGE_TOKENS = {"LOW": 280, "MEDIUM": 560, "HIGH": 1_120, "ULTRA_HIGH": 2_240}  # GM23


@lru_cache(1_024)
def camel(key: str) -> str:
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), key)


def key_in(holder: Message, name: str) -> str | None:
    """How `holder` spells this key, if it has a value for it."""
    return next((key for key, item in holder.items() if item is not None and camel(key) == name), None)


def get(holder: Any, name: str) -> Any:
    return holder[key] if isinstance(holder, dict) and (key := key_in(holder, name)) else None


def as_list(value: Any) -> Any:
    """One object may stand for a list of it."""
    return [value] if isinstance(value, dict) else value


class Gemini(KeyedFormat):
    name = "gemini"
    assistant_role = "model"
    blocks_field = "parts"
    results_share_a_message = True
    turns_span_messages = True  # GM21
    picture_limits = PictureLimits(3_000, 18_000_000)
    binary_fields = ("data", "thoughtSignature", "thought_signature")
    fields = Fields(
        camel,
        nested="""parts functionCall functionResponse inlineData fileData executableCode codeExecutionResult toolCall
            toolResponse mediaResolution functionDeclarations""",
        data="text thought args response fileUri displayName code output description",
        schemas="parameters parametersJsonSchema responseJsonSchema functionDeclarations.response",
        names="""functionCall.id functionCall.name functionResponse.id functionResponse.name functionDeclarations.name
            mimeType language outcome level toolType toolCall.id toolResponse.id""",
        encoded="inlineData.data parts.thoughtSignature",
    )

    def claims(self, message: Message) -> bool:
        return "parts" in message and "content" not in message

    def parse(self, message: Message) -> Parsed:
        if "parts" not in message:
            raise MessageError("it has no 'parts', as a Gemini content must")
        given = "user" if message.get("role") is None else string(message, "role").lower()
        role, parts = _ROLES.get(given, "user"), list[Part]()
        for number, (place, block) in enumerate(_placed(message)):
            if key_in(block, "functionCall"):
                parts.append(self._call(block, place, number))
            elif key := key_in(block, "functionResponse"):
                parts += _response(member(block, key), (*place, key), number)
            elif block.get("text") is not None:
                text = string(block, "text")
                parts.append(Part("thinking", text) if block.get("thought") else Part("text", text, (*place, "text")))
            elif not (filled(block).keys() <= {key_in(block, "thoughtSignature"), "thought"}):
                parts.append(_attachment(block, place))
        parsed = Parsed("tool" if any(part.kind == "result" for part in parts) else role, parts)
        if (parsed.calls and role != "assistant") or (parsed.results and role != "user"):
            raise MessageError(f"a {'functionCall' if parsed.calls else 'functionResponse'} cannot be the {given}'s")
        return parsed

    def read_call(self, call: Message, place: Place = ()) -> Part:
        return self._call({"functionCall": _function(call)}, place, 0)

    def _call(self, block: Message, place: Place, number: int) -> Part:
        key = key_in(block, "functionCall") or ""
        call = member(block, key)
        place = () if call.get("args") is None else (*place, key, "args")
        arguments = as_text(member(call, "args") if place else {})
        return Part("call", arguments, place, pairing.id_of(call, "id", number), string(call, "name"))

    def paired(self, message: Message, earlier: Iterable[Parsed]) -> Message:
        if results := list(_links(message, "functionResponse")):
            return pairing.with_result_ids(message, results, earlier)
        return pairing.with_call_ids(message, _links(message, "functionCall"), earlier)

    def essence(self, message: Message) -> Any:
        def spelt_alike(value: Any, depth: int) -> Any:
            if not (depth and isinstance(value, dict)):
                return value
            return {camel(key): spelt_alike(item, depth - 1) for key, item in filled(value).items() if item != STAND_IN}

        return [str(message.get("role") or "user").lower(), [spelt_alike(block, 2) for block in self.content(message)]]

    def seals(self, message: Message) -> Iterator[str]:
        return (seal for block in self.content(message) if isinstance(seal := get(block, "thoughtSignature"), str))

    def tokens_of_image(self, message: Message, image: Part) -> int:
        return _IMAGE_TOKENS.get(_resolution(at(message, image.place)), _IMAGE_TOKENS["HIGH"])

    def tokens_of_file(self, message: Message, file: Part, counter: TextCounter) -> int:
        if not pdf.is_pdf(data := self.document(message, file)[1]):
            return super().tokens_of_file(message, file, counter)
        return media.pdf_pages(data) * _IMAGE_TOKENS.get(_resolution(at(message, file.place)), _IMAGE_TOKENS["MEDIUM"])

    def write(self, parsed: Parsed) -> list[Message]:
        parts = []
        for call_id in parsed.results:
            own = parsed.parts_of(call_id)
            first = next(part for part in own if part.kind == "result")
            response = _function_response(call_id, first.tool or "unknown", "", first.failed)
            parts.append(_with_blocks_in(response, self.blocks_of(own), "\n"))
        parts += self.blocks_of(parsed.own_parts)
        parts += [
            {
                "functionCall": pairing.id_fields(call.call, "id")
                | {"name": call.tool, "args": arguments_object(call.text)}
            }
            for call in parsed.calls
        ]
        message = {"role": "model" if parsed.role == "assistant" else "user", "parts": parts}
        return [self.in_current_turn(message)] if parts else []

    def image(self, media_type: str, data: str) -> Message:
        return {"inlineData": {"mimeType": media_type, "data": data}}

    def content(self, message: Message) -> list[Message]:
        return list(as_list(message.get("parts")) or ())

    def with_blocks(self, message: Message, blocks: Sequence[Message]) -> Message:
        """Text beside a response is refused by some, so it goes inside (GM6)."""
        *others, last = self.content(message) or [{}]
        if not key_in(last, "functionResponse"):
            return self.extended(message, blocks)
        return self.with_content(message, [*others, _with_blocks_in(last, blocks, "\n\n")])

    def with_text(self, message: Message, part: Part, text: str) -> Message:
        if part.kind == "result" and isinstance(response := at(message, part.place), dict):  # GM5
            added = {_ADDED: response[_ADDED]} if _ADDED in response else {}
            return replaced(message, part.place, {"error" if part.failed else "output": text} | added)
        if part.kind == "text":  # a signed part may not be edited (GM8), so it becomes one that is not signed
            return replaced(message, part.place[:-1], self.text_block(text))
        if part.call and not part.is_text:  # a response's parts hold only media
            block = part.place[: -3 if isinstance(part.place[-1], int) else -2]
            rest = self.without_part(message, part)
            return replaced(rest, block, _with_blocks_in(at(rest, block), [self.text_block(text)], "\n"))
        return super().with_text(message, part, text)

    def without_part(self, message: Message, part: Part) -> Message:
        if part.place[-1] == _ADDED:
            rest = {key: item for key, item in at(message, part.place[:-1]).items() if key != _ADDED}
            return replaced(message, part.place[:-1], rest)
        if part.place[-1] == "parts":  # one object in place of a list
            return replaced(message, part.place, [])
        return super().without_part(message, part)

    def check_preamble(self, system: Any, tools: Any) -> None:
        super().check_preamble(system, tools)
        for tool in tools or ():
            listed(
                {"functionDeclarations": as_list(get(tool, "functionDeclarations"))}, "functionDeclarations", "a list"
            )

    def system_message(self, system: Any) -> Message:
        parts = system["parts"] if isinstance(system, dict) and "parts" in system else system
        parts = parts if isinstance(parts, list) else [parts]
        return {"role": "system", "parts": [self.text_block(part) if isinstance(part, str) else part for part in parts]}

    def place_system(self, head: list[Message], system: Any) -> tuple[list[Message], Any]:
        if not head:
            return [], system
        blocks = self._system_blocks(head, system)
        return [], {"parts": blocks} if blocks else None

    def tool(self, name: str, description: str, schema: Message) -> Message:
        return {"functionDeclarations": [{"name": name, "description": description, "parametersJsonSchema": schema}]}

    def declarations(self, tools: Sequence[Message]) -> list[Message]:
        return [each for tool in tools for each in as_list(get(tool, "functionDeclarations")) or [tool]]

    def without_credentials(self, tool: Message) -> Message:
        """Any tool but a function may be set up with a key or headers."""
        return {key: item if camel(key) == "functionDeclarations" else {} for key, item in filled(tool).items()}

    def called_tool(self, call: Message) -> str | None:
        return name if isinstance(name := _function(call).get("name"), str) else None

    def result(self, call: Message, call_id: str, text: str, failed: bool = False) -> Message:
        made = self.parse(call).calls if "parts" in call else [self.read_call(call)]
        tool = next(part.tool for part in made if part.call == call_id)
        return {"role": "user", "parts": [_function_response(call_id, tool, text, failed)]}

    def repaired(self, message: Message) -> Message | None:
        if str(message.get("role")).lower() == "system":  # which no request has among its contents
            message = message | {"role": "user"}
        return message if self.content(message) else self._with_nothing_said(message, self.parse(message).role)

    def joined(self, first: Message, second: Message) -> Message:
        blocks = [*self.content(first), *self.content(second)]
        return self.with_content(first, sorted(blocks, key=lambda block: not key_in(block, "functionResponse")))

    def in_call_order(self, message: Message, call_ids: Sequence[str]) -> Message:
        def rank(block: Message) -> int:  # GM3
            id = _answered(block)
            return call_ids.index(id) if id in call_ids else len(call_ids)

        return self.with_content(message, sorted(self.content(message), key=rank))

    def in_current_turn(self, message: Message) -> Message:
        """There, the first call of each step must be signed (GM8, GM9)."""
        place, block = next((each for each in _placed(message) if key_in(each[1], "functionCall")), ((), None))
        if block is None or get(block, "thoughtSignature"):
            return message
        return replaced(message, place, filled(block) | {"thoughtSignature": STAND_IN})

    def without_thinking(self, message: Message) -> Message:
        kept = [block for block in self.content(message) if not block.get("thought")]
        return message if len(kept) == len(self.content(message)) else self.with_content(message, kept)

    def without_results(self, message: Message, call_ids: Collection[str]) -> Message | None:
        blocks = enumerate(self.content(message))
        kept = [block for number, block in blocks if _answered(block, number) not in call_ids]
        return self.with_content(message, kept) if kept else None

    def renamed(self, message: Message, ids: dict[str, str]) -> Message:
        """Gemini takes an id twice, so only our own name for it changes."""
        for link in (*_links(message, "functionCall"), *_links(message, "functionResponse")):
            if (id := at(message, link.place).get(PAIRED_AS, link.id)) in ids:
                message = replaced(message, (*link.place, PAIRED_AS), ids[id])
        return message


def _placed(holder: Message, place: Place = ()) -> list[tuple[Place, Message]]:
    if isinstance(holder.get("parts"), dict):
        return [((*place, "parts"), holder["parts"])]
    blocks = listed(holder, "parts", "a list of objects")
    return [((*place, "parts", index), block) for index, block in enumerate(blocks)]


def _function(call: Message) -> Message:
    """`handle` takes a call with the part around it, or without, as the SDK's `function_calls` has it."""
    function = get(call, "functionCall")
    return function if isinstance(function, dict) else call


def _links(message: Message, kind: str) -> Iterator[Link]:
    for place, block in _placed(message):
        if key := key_in(block, kind):
            body = block[key]
            yield Link((*place, key), str(body.get("id") or ""), body["name"], body.get("args"))


def _answered(block: Message, number: int = 0) -> str | None:
    response = get(block, "functionResponse")
    return response and pairing.id_of(response, "id", number)


def _response(body: Message, place: Place, number: int) -> Iterator[Part]:
    call, tool = pairing.id_of(body, "id", number), string(body, "name")
    response = {} if body.get("response") is None else member(body, "response")
    own, failed = _own(response), bool(response.get("error"))
    if key := _text_key(own):
        yield Part("result", own[key], (*place, "response", key), call, tool, failed)
    else:
        yield Part("result", as_text(own) if own else "", (*place, "response") if own else (), call, tool, failed)
    if isinstance(response.get(_ADDED), str):
        yield Part("result", response[_ADDED], (*place, "response", _ADDED), call, tool, failed)
    yield from (_attachment(block, inner, call) for inner, block in _placed(body, place))


def _own(response: Message) -> Message:
    return {key: item for key, item in response.items() if not (key == _ADDED and isinstance(item, str))}


def _text_key(response: Message) -> str | None:
    """That of a response which is one text under a name that says nothing about it."""
    keys = [key for key in ("output", "result", "content", "text", "error") if isinstance(response.get(key), str)]
    return keys[0] if keys and len(response) == 1 else None


def _attachment(block: Message, place: Place, call: str = "") -> Part:
    if not (key := key_in(block, "inlineData") or key_in(block, "fileData")):
        return opaque({key: item for key, item in block.items() if camel(key) != "thoughtSignature"}, place, call)
    body = member(block, key)
    media_type = str(get(body, "mimeType") or "")
    address = media.data_url(media_type, string(body, "data")) if "data" in body else str(get(body, "fileUri") or "")
    return Part("image" if media_type.startswith("image/") else "file", address, place, call)


def _resolution(block: Message) -> str:
    return str(get(get(block, "mediaResolution"), "level")).removeprefix("MEDIA_RESOLUTION_")


def _function_response(call_id: str, tool: str, text: str, failed: bool) -> Message:
    response = {"error" if failed else "output": text}
    return {"functionResponse": pairing.id_fields(call_id, "id") | {"name": tool, "response": response}}


def _with_blocks_in(block: Message, added: Sequence[Message], separator: str) -> Message:
    """A response with more text at the end of its own, and with media in its parts."""
    key = key_in(block, "functionResponse") or ""
    body, response = block[key], block[key].get("response") or {}
    field = _text_key(_own(response)) or _ADDED
    if texts := [each["text"] for each in added if "text" in each]:
        body = body | {"response": response | {field: separator.join(filter(None, [response.get(field), *texts]))}}
    if files := [each for each in added if "text" not in each]:
        body = body | {"parts": [*(as_list(body.get("parts")) or ()), *files]}
    return block | {key: body}

"""Amazon Bedrock's Converse."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from pager import models
from pager.errors import MessageError
from pager.formats import cache, media
from pager.formats.base import (
    KnownRequest,
    Marking,
    Parsed,
    Part,
    PictureLimits,
    Role,
    TextCounter,
    arguments_object,
    identifier,
    listed,
    string,
)
from pager.formats.keyed.format import KeyedFormat, as_text, gathered_texts, is_plain_text, member, opaque
from pager.formats.keyed.redaction import Fields
from pager.formats.plain import BYTES, Message, Place, at, fingerprint, replaced
from pager.redaction import Redactor
from pager.redaction.patterns import TAINTED

_ROLES: dict[str, Role] = {"system": "system", "assistant": "assistant"}
_OWN_BLOCKS = ("text", "image", "document", "video", "toolUse", "toolResult", "reasoningContent", "cachePoint")
_MEDIA = ("image", "document", "video", "audio")
_IMAGE_FORMATS = ("png", "jpeg", "gif", "webp")
_TEXT_FORMATS = ("txt", "md", "csv", "html")
_LONGEST_ID = 64  # BR3


class Bedrock(KeyedFormat):
    """A cache point is a block in a request, and here a marker: `content` leaves it out (BR8)."""

    name = "bedrock"
    blocks_field = "content"
    results_share_a_message = True
    tools_framing = 350  # as on Claude
    picture_limits = PictureLimits(20, 18_000_000)  # for one message (BR12), and a view joins messages
    binary_fields = ("bytes", "redactedContent")
    fields = Fields(
        nested="""content toolUse toolResult image document video audio source s3Location reasoningContent reasoningText
            cachePoint guardContent guardContent.text citationsContent citations searchResult toolSpec inputSchema""",
        data="text input json description uri context document.name",
        schemas="inputSchema.json",
        names="toolUseId toolUse.name toolSpec.name status format type ttl qualifiers bucketOwner",
        encoded="source.bytes redactedContent reasoningText.signature",
    )

    def claims(self, message: Message) -> bool:
        blocks = message["content"] if isinstance(message.get("content"), list) else ()
        return any(isinstance(block, dict) and len(block) == 1 and next(iter(block)) in _OWN_BLOCKS for block in blocks)

    def parse(self, message: Message) -> Parsed:
        role = _ROLES.get(string(message, "role"), "user")
        if message.get("content") is None:
            raise MessageError(f"a {message['role']!r} message has no 'content'")
        parts: list[Part] = []
        for index, block in enumerate(blocks := listed(message, "content", "a list of blocks")):
            place = ("content", index)
            if ("toolUse" in block and role != "assistant") or ("toolResult" in block and role != "user"):
                raise MessageError(f"a {next(iter(block))} block cannot stand in a {message['role']!r} message")
            if "toolUse" in block:
                parts.append(self.read_call({"toolUse": member(block, "toolUse")}, place))
            elif "toolResult" in block:
                parts += _result(member(block, "toolResult"), (*place, "toolResult"))
            elif "reasoningContent" in block:
                parts.append(Part("thinking", str(_reasoning(block).get("text") or "")))
            elif "cachePoint" not in block:
                parts.append(_part(block, place))
        changes_tools = any("toolAddition" in block or "toolRemoval" in block for block in blocks)
        return Parsed("tool" if any(part.kind == "result" for part in parts) else role, parts, stateful=changes_tools)

    def read_call(self, call: Message, place: Place = ()) -> Part:
        use = _tool_use(call)
        place = (*place, "toolUse", "input") if "input" in use else ()
        return Part("call", as_text(use.get("input", {})), place, identifier(use, "toolUseId"), string(use, "name"))

    def seals(self, message: Message) -> Iterator[str]:
        return filter(None, map(signature, self.content(message)))

    def document(self, message: Message, file: Part) -> tuple[str, bytes]:
        return str(at(message, file.place).get("document", {}).get("name", "")), super().document(message, file)[1]

    def count_preamble(self, system: Any, tools: Sequence[Message] | None, counter: TextCounter) -> int:
        return super().count_preamble(system, _unmarked(tools or ()), counter)

    def write(self, parsed: Parsed) -> list[Message]:
        content: list[Message] = [
            {"toolResult": {"toolUseId": _legal(call_id), "content": self.blocks_of(parsed.parts_of(call_id))}}
            for call_id in parsed.results
        ]
        content += self.blocks_of(parsed.own_parts, images=parsed.role != "assistant")
        content += [
            {"toolUse": {"toolUseId": _legal(call.call), "name": call.tool, "input": arguments_object(call.text)}}
            for call in parsed.calls
        ]
        return [{"role": "assistant" if parsed.role == "assistant" else "user", "content": content}] if content else []

    def image(self, media_type: str, data: str) -> Message | None:
        format = media_type.removeprefix("image/").replace("jpg", "jpeg")
        return {"image": {"format": format, "source": {"bytes": BYTES + data}}} if format in _IMAGE_FORMATS else None

    def content(self, message: Message) -> list[Message]:
        return _unmarked(message.get("content") or ())

    def with_blocks(self, message: Message, blocks: Sequence[Message]) -> Message:
        """Several families refuse any block beside a result, so these go inside it (BR4)."""
        own = message["content"]
        last = max((index for index, block in enumerate(own) if "cachePoint" not in block), default=0)
        if not own or "toolResult" not in own[last]:
            return message | {"content": [*own, *blocks]}
        place = ("content", last, "toolResult", "content")
        return replaced(message, place, [*(own[last]["toolResult"].get("content") or ()), *blocks])

    def with_text(self, message: Message, part: Part, text: str) -> Message:
        if part.is_text and isinstance(part.place[-1], int):  # it was JSON, and is no longer (BR5)
            return replaced(message, part.place, self.text_block(text))
        return super().with_text(message, part, text)

    def gathered(self, message: Message) -> Message:
        def gathered_result(result: Message) -> Message:
            blocks = [
                {"text": as_text(each["json"])} if "json" in each else each for each in result.get("content") or ()
            ]
            return {"toolResult": result | {"content": gathered_texts(blocks)}}

        blocks = [
            gathered_result(each["toolResult"]) if "toolResult" in each else each for each in self.content(message)
        ]
        return super().gathered(self.with_content(message, blocks))

    def redacted(self, value: Any, redactor: Redactor) -> Any:
        """Signed thinking cannot be edited, so a message in which it holds a secret loses all of it (BR10, A16)."""
        if isinstance(value, list):
            return [self.redacted(item, redactor) for item in value]
        cleaned = super().redacted(value, redactor)
        if not (isinstance(value, dict) and isinstance(value.get("content"), list)):
            return cleaned
        if not any(
            signature(old) and new != old for old, new in zip(value["content"], cleaned["content"], strict=True)
        ):
            return cleaned
        return cleaned | {"content": [self.text_block(TAINTED), *self.without_thinking(cleaned)["content"]]}

    def system_message(self, system: Any) -> Message:
        return {"role": "system", "content": [self.text_block(system)] if isinstance(system, str) else system}

    def place_system(self, head: list[Message], system: Any) -> tuple[list[Message], Any]:
        """A request takes only a list."""
        return [], (self._system_blocks(head, system) or None) if head or isinstance(system, str) else system

    def set_cache_markers(self, messages: list[Message], system: Any, tools: Any, marking: Marking | None) -> None:
        """The rules are Anthropic's, so they are applied to stand-ins in that format."""
        if marking and marking.model and not models.takes_cache_points(marking.model):  # BR9
            marking = None
        if not marking and not any("cachePoint" in block for message in messages for block in message["content"]):
            return
        stand_ins = [{"content": _with_markers(message["content"])} for message in messages]
        preamble = [{"cache_control": True} for block in (*(system or ()), *(tools or ())) if "cachePoint" in block]
        ends = marking.ends if marking else ()
        stable = [stand_ins[message]["content"][block] for message, block in ends if stand_ins[message]["content"]]
        cache.settle(stand_ins, preamble, stable, marking and marking._replace(request=KnownRequest()))
        for message, stand_in in zip(messages, stand_ins, strict=True):
            message["content"] = list(_with_cache_points(stand_in["content"]))

    def cache_lifetime(self, messages: Sequence[Message]) -> int:
        points = (block for message in reversed(messages) for block in reversed(message["content"]))
        return cache.lifetime_of(next((block["cachePoint"] for block in points if "cachePoint" in block), None))

    def tool(self, name: str, description: str, schema: Message) -> Message:
        return {"toolSpec": {"name": name, "description": description, "inputSchema": {"json": schema}}}

    def declarations(self, tools: Sequence[Message]) -> list[Message]:
        return [spec if isinstance(spec := tool.get("toolSpec"), dict) else tool for tool in _unmarked(tools)]

    def called_tool(self, call: Message) -> str | None:
        use = _tool_use(call)
        return name if isinstance(name := use.get("name"), str) and use.get("type") != "server_tool_use" else None

    def result(self, call: Message, call_id: str, text: str, failed: bool = False) -> Message:
        """Not every family takes a `status` (BR5)."""
        result = {"toolUseId": call_id.strip("\0"), "content": [self.text_block(text)]}
        return {"role": "user", "content": [{"toolResult": result}]}

    def signs_thinking(self, model: str | None) -> bool:
        return models.checks_thinking(model)

    def repaired(self, message: Message) -> Message | None:
        blocks = message["content"]
        kept = [_with_a_filled_result(block, self.notices.empty_message) for block in _without_blanks(blocks)]
        if any("toolResult" in block for block in kept) and "toolResult" not in kept[0]:
            kept = sorted(_unmarked(kept), key=lambda block: "toolResult" not in block)
        if not _unmarked(kept):
            return self._with_nothing_said(message, _ROLES.get(message["role"], "user"))
        return message if kept == blocks else message | {"content": kept}

    def joined(self, first: Message, second: Message) -> Message:
        blocks = sorted([*self.content(first), *self.content(second)], key=lambda block: "toolResult" not in block)
        return self.repaired(self.with_content(first, blocks)) or first

    def without_thinking(self, message: Message) -> Message:
        return message | {"content": [block for block in message["content"] if "reasoningContent" not in block]}

    def without_results(self, message: Message, call_ids: Collection[str]) -> Message | None:
        kept = [
            block
            for block in self.content(message)
            if "toolResult" not in block or identifier(block["toolResult"], "toolUseId") not in call_ids
        ]
        return self.with_content(message, kept) if kept else None

    def renamed(self, message: Message, ids: dict[str, str]) -> Message:
        for index, block in enumerate(message["content"]):
            for kind in block.keys() & {"toolUse", "toolResult"}:
                if (id := block[kind]["toolUseId"]) in ids:
                    message = replaced(message, ("content", index, kind, "toolUseId"), _legal(ids[id]))
        return message


def signature(block: Any) -> str:
    """That of a block of signed thinking, or else nothing."""
    if not (isinstance(block, dict) and isinstance(block.get("reasoningContent"), dict)):
        return ""
    return str(block["reasoningContent"].get("redactedContent") or _reasoning(block).get("signature") or "")


def _reasoning(block: Message) -> Message:
    return text if isinstance(text := member(block, "reasoningContent").get("reasoningText"), dict) else {}


def _tool_use(call: Message) -> Message:
    """`handle` takes a call with the block around it, or without."""
    return use if isinstance(use := call.get("toolUse"), dict) else call


def _result(result: Message, place: Place) -> Iterator[Part]:
    call, failed = identifier(result, "toolUseId"), result.get("status") == "error"
    yield Part("result", call=call, failed=failed)
    for index, block in enumerate(listed(result, "content", "a list of blocks")):
        inner = (*place, "content", index)
        part = Part("text", as_text(block["json"]), inner) if "json" in block else _part(block, inner)
        yield replace(part, kind="result" if part.is_text else part.kind, call=call, failed=failed)


def _part(block: Message, place: Place) -> Part:
    if "type" in block:
        raise MessageError("a block has a 'type', as none in Converse does; is the format 'anthropic' or 'openai'?")
    if "text" in block:
        return Part("text", string(block, "text"), (*place, "text"))
    if not (kind := next((kind for kind in _MEDIA if kind in block), None)):
        return opaque(block, place)
    source, format = member(member(block, kind), "source"), block[kind].get("format")
    if "text" in source:
        return Part("text", string(source, "text"), (*place, kind, "source", "text"))
    family = kind if kind != "document" else "text" if format in _TEXT_FORMATS else "application"
    address = media.data_url(f"{family}/{format}", string(source, "bytes")) if "bytes" in source else as_text(source)
    return Part("image" if kind == "image" else "file", address, place)


def _unmarked(blocks: Sequence[Message]) -> list[Message]:
    return [block for block in blocks if "cachePoint" not in block]


def _with_markers(blocks: Sequence[Message]) -> list[Message]:
    """Stand-ins for the blocks, each with the cache point that follows it as its marker."""
    found: list[Message] = []
    for block in blocks:
        if "cachePoint" not in block:
            takes_one = block.keys().isdisjoint(("document", "video", "reasoningContent"))  # BR9
            found.append({"type": "text" if takes_one else "other", "block": block})
        elif found:
            found[-1]["cache_control"] = block["cachePoint"]
    return found


def _with_cache_points(stand_ins: Sequence[Message]) -> Iterator[Message]:
    for stand_in in stand_ins:
        yield stand_in["block"]
        if marker := stand_in.get("cache_control"):
            yield {"cachePoint": marker | {"type": "default"}}


def _without_blanks(blocks: Sequence[Message]) -> list[Message]:
    return [block for block in blocks if not is_plain_text(block) or block["text"].strip()]


def _with_a_filled_result(block: Message, notice: str) -> Message:
    """Blank text is refused, and so is a failure that says nothing (BR5)."""
    if not (result := block.get("toolResult")):
        return block
    given = result.get("content") or []
    content = _without_blanks(given) or ([{"text": notice}] if given or result.get("status") == "error" else [])
    return block if content == given else block | {"toolResult": result | {"content": content}}


def _legal(call_id: str) -> str:
    legal = re.sub(r"[^A-Za-z0-9_.:-]", "_", call_id)
    return legal if len(legal) <= _LONGEST_ID else f"{legal[:30]}_{fingerprint(legal.encode()).hex()}"

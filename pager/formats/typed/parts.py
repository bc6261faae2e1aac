"""Reading typed blocks as parts."""

from collections.abc import Iterator
from typing import Any, Literal

from pager.errors import MessageError
from pager.formats import media
from pager.formats.base import Part, listed, string
from pager.formats.plain import TEXT_TYPES, Message, Place


def content_parts(holder: Message, key: str, place: Place = (), call: str = "", failed: bool = False) -> Iterator[Part]:
    """The parts of a content field: a string, or a list of blocks. With `call`, they are that call's result."""
    kind: Literal["text", "result"] = "result" if call else "text"
    content = holder.get(key)
    if call and not isinstance(content, str):
        yield Part("result", call=call, failed=failed)
    if isinstance(content, str):
        yield Part(kind, content, (*place, key), call, failed=failed)
    elif content is not None:
        for index, block in enumerate(listed(holder, key)):
            yield block_part(block, (*place, key, index), call, failed)


def block_part(block: Message, place: Place, call: str = "", failed: bool = False) -> Part:
    kind: Literal["text", "result"] = "result" if call else "text"
    if media.is_media(block):
        return Part("image" if media.is_image(block) else "file", media.payload(block), place, call)
    if block.get("type") in TEXT_TYPES:
        return Part(kind, string(block, "text"), (*place, "text"), call, failed=failed)
    if block.get("type") == "document" and isinstance(data := block["source"].get("data"), str):
        return Part(kind, data, (*place, "source", "data"), call, failed=failed)
    if not isinstance(block.get("type"), str):
        raise MessageError("a content block has no 'type'")
    return opaque(block, place, call)


def opaque(block: Message, place: Place = (), call: str = "") -> Part:
    """A block that is passed on untouched. Its readable strings can still be searched."""
    kind = str(block.get("type", ""))
    return Part("opaque", "\n".join(readable(block)), place, call, tool=kind, essential=kind == "tool_reference")


def readable(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from readable(item)
    elif isinstance(value, dict) and not media.is_media(value):
        for key, item in value.items():
            if key not in ("type", "id", "signature", "cache_control") and not key.startswith("encrypted"):
                yield from readable(item)

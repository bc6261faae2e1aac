"""Ollama's /api/chat. Its content is one string, so blocks are joined when they are written (OL1)."""

from collections.abc import Iterable, Sequence
from typing import Any

from pager.errors import MessageError
from pager.formats import media
from pager.formats.base import Parsed, Part, Role, arguments_object, listed, string
from pager.formats.keyed import pairing
from pager.formats.keyed.format import KeyedFormat, as_text, filled, member
from pager.formats.keyed.pairing import Link
from pager.formats.keyed.redaction import Fields
from pager.formats.plain import BYTES, Message, Place, replaced
from pager.formats.typed.format import LARGE_FIELD

BETWEEN_BLOCKS = "\n\n"

_ROLES: dict[str, Role] = {"system": "system", "assistant": "assistant", "tool": "tool"}
_IMAGE_TOKENS = 768  # the server's own figure
_IMAGE_TYPES = {"iVBOR": "image/png", "/9j/": "image/jpeg", "R0lG": "image/gif", "UklG": "image/webp"}  # by their start


class Ollama(KeyedFormat):
    name = "ollama"
    blocks_field = "content"
    system_in_messages = True
    images_in_results = False  # most templates leave them out
    binary_fields = ("images",)
    is_local = True
    fields = Fields(
        nested="tool_calls function",
        data="content thinking arguments description",
        schemas="parameters",
        names="tool_calls.id function.name tool_call_id tool_name type index",
        encoded="images",
    )

    def claims(self, message: Message) -> bool:
        calls = message["tool_calls"] if isinstance(message.get("tool_calls"), list) else []
        functions = (call.get("function") for call in calls if isinstance(call, dict) and "type" not in call)
        has_objects = any(isinstance(each, dict) and isinstance(each.get("arguments"), dict) for each in functions)
        images = message["images"] if isinstance(message.get("images"), list) else []
        has_images = any(isinstance(image, str | bytes) for image in images)
        return isinstance(message.get("content"), str | None) and (has_objects or has_images)

    def parse(self, message: Message) -> Parsed:
        role = _ROLES.get(string(message, "role").lower(), "user")
        if isinstance(message.get("content"), list) or "parts" in message:
            raise MessageError("'content' must be a string in Ollama's format; is the format 'openai' or 'gemini'?")
        answered = pairing.id_of(message, "tool_call_id", 0) if role == "tool" else ""
        parts = [Part("thinking", string(message, "thinking"))] if message.get("thinking") else []
        text = "" if message.get("content") is None else string(message, "content")
        if answered:
            parts.append(Part("result", text, ("content",), answered, _tool_of(message)))
        elif text:
            parts.append(Part("text", text, ("content",)))
        parts += [Part("image", _address(image), ("images", n), answered) for n, image in enumerate(_images(message))]
        calls = listed(message, "tool_calls", "a list of objects")
        if calls and role != "assistant":
            raise MessageError(f"a {message['role']!r} message cannot call tools")
        return Parsed(role, parts + [self.read_call(call, ("tool_calls", index)) for index, call in enumerate(calls)])

    def read_call(self, call: Message, place: Place = ()) -> Part:
        function, id = member(call, "function"), pairing.id_of(call, "id", int(place[-1]) if place else 0)
        if isinstance(function.get("arguments"), str):
            raise MessageError("'arguments' must be an object in Ollama's format; is the format 'openai'?")
        place = () if function.get("arguments") is None else (*place, "function", "arguments")
        return Part(
            "call", as_text(member(function, "arguments") if place else {}), place, id, string(function, "name")
        )

    def paired(self, message: Message, earlier: Iterable[Parsed]) -> Message:
        if message["role"].lower() == "tool":
            result = Link((), str(message.get("tool_call_id") or ""), _tool_of(message))
            return pairing.with_result_ids(message, [result], earlier)
        calls = (
            Link(("tool_calls", index), str(call.get("id") or ""), *_invocation(call))
            for index, call in enumerate(message.get("tool_calls") or ())
        )
        return pairing.with_call_ids(message, calls, earlier)

    def essence(self, message: Message) -> Any:
        calls = [[call.get("id"), *_invocation(call)] for call in message.get("tool_calls") or ()]
        return filled(message | {"tool_calls": calls})

    def tokens_of_image(self, message: Message, image: Part) -> int:
        return _IMAGE_TOKENS

    def say(self, role: Role, text: str) -> Message:
        return {"role": role, "content": text}

    def write(self, parsed: Parsed) -> list[Message]:
        messages = []
        for call_id in parsed.results:
            own = parsed.parts_of(call_id)
            words = "\n".join(block["text"] for block in self.blocks_of(own, images=False))
            messages.append(_result(call_id, next(part.tool for part in own if part.kind == "result"), words))
        role = "user" if parsed.role == "tool" else parsed.role
        blocks = self.blocks_of(parsed.own_parts, images=role == "user")
        message = self.with_content({"role": role}, blocks)
        if parsed.calls:
            message["tool_calls"] = [
                pairing.id_fields(call.call, "id")
                | {"function": {"name": call.tool, "arguments": arguments_object(call.text)}}
                for call in parsed.calls
            ]
        return [*messages, message] if blocks or parsed.calls else messages

    def image(self, media_type: str, data: str) -> Message:
        return {"image": data}

    def image_block(self, image: Part, own: Message | None) -> Message | None:
        return {"image": own["images"][image.place[-1]]} if own else super().image_block(image, None)

    def content(self, message: Message) -> list[Message]:
        texts = [self.text_block(message["content"])] if message.get("content") else []
        return [*texts, *({"image": image} for image in _images(message))]

    def with_content(self, message: Message, blocks: Sequence[Message]) -> Message:
        text = BETWEEN_BLOCKS.join(block["text"] for block in blocks if block.get("text"))
        images = [block["image"] for block in blocks if "image" in block]
        rest = {key: item for key, item in message.items() if key != "images"}
        return rest | {"content": text} | ({"images": images} if images else {})

    def with_blocks(self, message: Message, blocks: Sequence[Message]) -> Message | None:
        if message["role"].lower() == "tool" and any("image" in block for block in blocks):
            return None
        return self.extended(message, blocks)

    def with_text(self, message: Message, part: Part, text: str) -> Message:
        if part.is_text:
            return replaced(message, part.place, text)
        return self.attached(self.without_part(message, part), text)

    def gathered(self, message: Message) -> Message:
        needed = ("content", "images", "tool_calls")
        return {key: item for key, item in message.items() if key in needed or len(str(item)) <= LARGE_FIELD}

    def system_message(self, system: Any) -> Message:
        return self.say("system", system)

    def place_system(self, head: list[Message], system: Any) -> tuple[list[Message], Any]:
        """There is no place for system text but the first message."""
        return [self.system_message(system), *head] if system else head, None

    def placed_system(self, message: Message) -> Any:
        return message.get("content")

    def tool(self, name: str, description: str, schema: Message) -> Message:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}

    def declarations(self, tools: Sequence[Message]) -> list[Message]:
        return [inner if isinstance(inner := tool.get("function"), dict) else tool for tool in tools]

    def called_tool(self, call: Message) -> str | None:
        return next(iter(self.tool_names([call])), None)

    def result(self, call: Message, call_id: str, text: str, failed: bool = False) -> Message:
        made = self.parse(call).calls if "role" in call else [self.read_call(call)]
        return _result(call_id, next(part.tool for part in made if part.call == call_id), text)

    def joined(self, first: Message, second: Message) -> Message:
        calls = [*(first.get("tool_calls") or ()), *(second.get("tool_calls") or ())]
        return super().joined(first, second) | ({"tool_calls": calls} if calls else {})


def _invocation(call: Message) -> tuple[str, Any]:
    return call["function"]["name"], call["function"].get("arguments") or {}


def _tool_of(result: Message) -> str:
    """Older examples call the field `name`."""
    return str(result.get("tool_name") or result.get("name") or "")


def _result(call_id: str, tool: str, text: str) -> Message:
    named = {"tool_name": tool} if tool else {}
    return {"role": "tool", **named, **pairing.id_fields(call_id, "tool_call_id"), "content": text}


def _images(message: Message) -> list[str]:
    images = message.get("images") or []
    if not (isinstance(images, list) and all(isinstance(image, str) for image in images)):
        raise MessageError("'images' must be a list of images, each in base64 or as bytes")
    return images


def _address(image: str) -> str:
    """The Python client also takes the path of a file, which stays as it is."""
    data = image.removeprefix(BYTES)
    media_type = next((kind for start, kind in _IMAGE_TYPES.items() if data.startswith(start)), None)
    return media.data_url(media_type, data) if media_type else data

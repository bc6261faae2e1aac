"""A wire format that shares no key with the real ones but `role`, and is no part of the product.

    {"role": "user" | "model" | "system", "parts": [PART, ...]}

A part is one of {"say": text}, {"muse": text}, {"picture": base64}, {"ask": {"ref", "tool", "with": {...}}} and
{"reply": {"ref", "say"}}. System text is a string. A tool is {"offers": [{"tool", "about", "takes"}]}.
"""

import json

from pager import MessageError
from pager.formats import Format, Parsed, Part, media
from pager.formats.base import arguments_object, listed, string
from pager.formats.feedback import Reported

_ROLES = {"user": "user", "model": "assistant", "system": "system"}
_FRAMING = 4


class Toy(Format):
    name = "toy"
    assistant_role = "model"
    results_share_a_message = True

    def parse(self, message):
        if string(message, "role") not in _ROLES or "parts" not in message:
            raise MessageError("it is not a toy message")
        parts = [self._part(part, ("parts", index)) for index, part in enumerate(listed(message, "parts"))]
        return Parsed("tool" if any(part.kind == "result" for part in parts) else _ROLES[message["role"]], parts)

    def _part(self, part, place):
        match part:
            case {"say": str(text)}:
                return Part("text", text, (*place, "say"))
            case {"muse": str(text)}:
                return Part("thinking", text)
            case {"picture": str(data)}:
                return Part("image", f"data:image/png;base64,{data}", place)
            case {"ask": dict()}:
                return self.read_call(part, place)
            case {"reply": {"ref": str(ref), "say": str(text)}}:
                return Part("result", text, (*place, "reply", "say"), ref)
        raise MessageError("a part is of no known kind")

    def claims(self, message):
        return "parts" in message

    def count(self, message, counter):
        def tokens(part):
            image = {"type": "image", "source": {"url": part.text}}
            return media.image_tokens(image) if part.kind == "image" else counter.text(part.text)

        return _FRAMING + sum(_FRAMING + tokens(part) for part in self.parse(message).parts)

    def count_preamble(self, system, tools, counter):
        return _FRAMING + counter.text(system or "") + (counter.text(json.dumps(tools)) if tools else 0)

    def read_usage(self, usage):
        return Reported(usage["heard"], usage["remembered"])

    def write(self, parsed):
        parts = [
            {"reply": {"ref": ref, "say": "\n".join(part.text for part in parsed.parts_of(ref) if part.is_text)}}
            for ref in parsed.results
        ]
        for part in parsed.own_parts:
            if part.kind == "text" and part.text:
                parts.append(self.text_block(part.text))
            elif part.kind == "image":
                parts.append({"picture": part.text.partition(",")[2]})
        parts += [{"ask": {"ref": c.call, "tool": c.tool, "with": arguments_object(c.text)}} for c in parsed.calls]
        role = {"assistant": "model", "tool": "user"}.get(parsed.role, parsed.role)
        return [{"role": role, "parts": parts}] if parts else []

    def text_block(self, text):
        return {"say": text}

    def content(self, message):
        return list(message["parts"])

    def with_content(self, message, blocks):
        return message | {"parts": list(blocks)}

    def append_point(self, message):
        last = len(message["parts"]) - 1
        return ("parts", last, "reply", "say") if "reply" in message["parts"][last] else ("parts",)

    def without_part(self, message, part):
        if part.call:  # its call still needs a reply
            return self.with_text(message, part, "")
        return self.with_content(message, [kept for n, kept in enumerate(message["parts"]) if n != part.place[1]])

    def gathered(self, message):
        texts = [part["say"] for part in message["parts"] if "say" in part]
        others = [part for part in message["parts"] if "say" not in part]
        return {"role": message["role"], "parts": [*others, {"say": "\n".join(texts)}] if texts else others}

    def redacted(self, value, redactor):
        if isinstance(value, list):
            return [self.redacted(item, redactor) for item in value]
        if not isinstance(value, dict):
            return redactor.data(value)
        return {key: self._redacted_field(key, item, redactor) for key, item in value.items()}

    def _redacted_field(self, key, item, redactor):
        if key in ("role", "ref", "tool", "picture"):
            return item
        return redactor.data(item) if key in ("with", "takes") else self.redacted(item, redactor)

    def check_preamble(self, system, tools):
        if not isinstance(system, str | None) or not isinstance(tools, list | None):
            raise MessageError("system must be a string, and tools a list")

    def system_message(self, system):
        return self.say("system", system)

    def place_system(self, head, system):
        return head, system

    def tool(self, name, description, schema):
        return {"offers": [{"tool": name, "about": description, "takes": schema}]}

    def tool_names(self, tools):
        return [offer["tool"] for tool in tools for offer in tool["offers"]]

    def called_tool(self, call):
        return call.get("ask", {}).get("tool")

    def read_call(self, call, place=()):
        ask = call["ask"]
        return Part("call", json.dumps(ask["with"]), (*place, "ask", "with"), string(ask, "ref"), string(ask, "tool"))

    def result(self, call, call_id, text, failed=False):
        return {"role": "user", "parts": [{"reply": {"ref": call_id, "say": text}}]}

    def without_results(self, message, call_ids):
        kept = [part for part in message["parts"] if part.get("reply", {}).get("ref") not in call_ids]
        return self.with_content(message, kept) if kept else None

    def renamed(self, message, ids):
        def renamed(part):
            [(kind, body)] = part.items()
            return {kind: body | {"ref": ids.get(body["ref"], body["ref"])}} if kind in ("ask", "reply") else part

        return self.with_content(message, map(renamed, message["parts"]))

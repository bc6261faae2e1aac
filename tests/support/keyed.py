"""What Gemini, Bedrock and Ollama accept, written from their rules and apart from the product.

Each checker yields its objections to a history. Calls at the very end may await their results.
"""

import re
from functools import cache
from itertools import groupby

FORMATS = ("gemini", "bedrock", "ollama")
STAND_IN = "skip_thought_signature_validator"

_GEMINI_PARTS = {"text", "inlineData", "fileData", "functionCall", "functionResponse", "executableCode"}
_GEMINI_PARTS |= {"codeExecutionResult"}
_BEDROCK_BLOCKS = {"text", "image", "document", "video", "toolUse", "toolResult", "reasoningContent", "cachePoint"}
_OLLAMA_FIELDS = {"role", "content", "thinking", "images", "tool_calls", "tool_name", "tool_call_id"}


def camel(value, depth=2):
    """A Gemini part in one spelling."""
    if not (depth and isinstance(value, dict)):
        return value
    spelt = ((re.sub(r"_(\w)", lambda found: found[1].upper(), key), item) for key, item in value.items())
    return {key: camel(item, depth - 1) for key, item in spelt if item is not None}


def gemini(contents, *, checks_signatures=False):
    def parts_of(run):
        return [camel(part) for content in run for part in content["parts"]]

    for index, content in enumerate(contents):
        if not content.keys() <= {"role", "parts"} or content.get("role", "user") not in ("user", "model"):
            yield f"contents[{index}] has an unknown field or role (GM2)"
        if not content.get("parts"):
            yield f"contents[{index}].parts must not be empty (GM7)"
        for part in parts_of([content]):
            body = part.get("functionCall") or part.get("functionResponse") or {}
            if len(part.keys() - {"thought", "thoughtSignature", "mediaResolution"}) != 1:
                yield f"contents[{index}] has a part that is not of one kind (GM2)"
            elif not part.keys() & _GEMINI_PARTS or not body.keys() <= {"id", "name", "args", "response", "parts"}:
                yield f"contents[{index}] has an unknown field: {part} (GM2)"
            if not all(isinstance(body.get(key, {}), dict) for key in ("args", "response")):
                yield f"contents[{index}] has arguments or a response that is not an object (GM5)"
    turns = []  # a run of the model's contents is one turn (GM21)
    for role, run in groupby(contents, lambda content: content.get("role", "user")):
        listed = list(run)
        turns += [(role, parts_of(each)) for each in ([listed] if role == "model" else [[each] for each in listed])]
    calls, unsigned = [], []
    for index, (role, parts) in enumerate(turns):
        responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
        asked, answered = ([(each["name"], each.get("id")) for each in side] for side in (calls, responses))
        is_last = index == len(turns) - 1
        if len(answered) != len(asked) and not (is_last and 0 < len(answered) < len(asked)):
            yield f"turn {index}: the number of function response parts must equal the calls (GM3)"
        elif not (_pairs(asked, answered) or (all(id for _, id in answered) and set(answered) <= set(asked))):
            yield f"turn {index} answers {answered}, which are not the calls {asked} in order (GM3, GM4)"
        signed = [part.get("thoughtSignature") for part in parts if "functionCall" in part]
        calls = [part["functionCall"] for part in parts if "functionCall" in part]
        if calls and not index:
            yield "a turn with calls must follow a user's turn or responses (GM7)"
        if role == "user" and not responses:
            unsigned = []
        unsigned += [index] if signed and not signed[0] else []
    if unsigned and checks_signatures:
        yield f"Function call is missing a thought_signature in turn {unsigned[0]} (GM8)"


def _pairs(calls, results):
    """By order. A result need not repeat what it may leave out."""
    return all(
        name in (None, called) and (id is None or own in (None, id))
        for (called, own), (name, id) in zip(calls, results, strict=False)
    )


def bedrock(messages, system=None, tools=None):
    due, used = [], set()
    for index, message in enumerate(messages):
        blocks = message.get("content")
        if message.keys() != {"role", "content"} or not isinstance(blocks, list):
            yield f"messages.{index} must have a role and a list of blocks (BR1)"
            continue
        if any(len(block) != 1 or not block.keys() <= _BEDROCK_BLOCKS for block in blocks):
            yield f"messages.{index} has a block that is not of one known kind (BR1)"
        kinds = [kind for block in blocks for kind in block]
        results = [block["toolResult"] for block in blocks if "toolResult" in block]
        inner = [block for result in results for block in result["content"]]
        if not set(kinds) - {"cachePoint"} or any(not each.get("text", "-").strip() for each in blocks + inner):
            yield f"messages.{index} is empty, or has blank text (BR5)"
        if any(each.get("status") == "error" and not each["content"] for each in results):
            yield f"messages.{index} has a failed result with no content (BR5)"
        if sum("image" in block for block in blocks + inner) > 20:
            yield f"messages.{index} has too many images (BR12)"
        for before, kind in zip([None, *kinds], kinds, strict=False):
            if kind == "cachePoint" and before in (None, "document", "video", "reasoningContent", "cachePoint"):
                yield f"messages.{index} has a cache point after {before} (BR9)"
        answered = [result["toolUseId"] for result in results]
        is_partial = index == len(messages) - 1 and answered and set(answered) <= set(due)
        if sorted(answered) != sorted(due) and not is_partial:
            yield f"messages.{index} answers {answered}, where {due} are due (BR3)"
        due = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]
        if not used.isdisjoint(due) or not all(re.fullmatch(r"[\w.:-]{1,64}", id) for id in due):
            yield f"messages.{index} has an id that is used twice or is not valid (BR3)"
        used.update(due)
    everything = [*(tools or ()), *(system or ()), *(block for message in messages for block in message["content"])]
    hourly = [block["cachePoint"].get("ttl") == "1h" for block in everything if "cachePoint" in block]
    if len(hourly) > 4 or hourly != sorted(hourly, reverse=True):
        yield "there are more than four cache points, or their lifetimes are out of order (BR8)"


def ollama(messages):
    due = []
    for index, message in enumerate(messages):
        if not message.keys() <= _OLLAMA_FIELDS or not isinstance(message.get("content", ""), str):
            yield f"message {index} has an unknown field, or content that is not a string (OL1)"
        if not all(isinstance(image, str | bytes) for image in message.get("images", ())):
            yield f"message {index} has an image that is not in base64 (OL1)"
        if message["role"] == "tool":
            name, id = message.get("tool_name"), message.get("tool_call_id")
            answered = [call for call in due if id and call[1] == id] or [
                call for call in due if name in (None, call[0]) and not (id and call[1])
            ]
            if answered:
                due.remove(answered[0])
            else:
                yield f"message {index} answers no call (OL3)"
            continue
        if due:
            yield f"message {index} leaves {due} without results (OL3)"
        calls = message.get("tool_calls", ())
        if not all(
            call.keys() <= {"id", "function"} and isinstance(call["function"]["arguments"], dict) for call in calls
        ):
            yield f"message {index} has a call with an unknown field, or arguments that are not an object (OL2)"
        due = [(call["function"]["name"], call.get("id")) for call in calls]


def sdk_objections(messages, format, system, tools):
    """What the provider's own client would refuse to send."""
    try:
        if format == "gemini":
            from google.genai import types

            contents = [*messages, *([system] if isinstance(system, dict) else [])]
            list(map(types.Content.model_validate, contents)), list(map(types.Tool.model_validate, tools or ()))
        elif format == "ollama":
            import ollama

            wrapped = [each | {"images": [{"value": image} for image in each.get("images", ())]} for each in messages]
            ollama._types.ChatRequest(
                model="any", messages=list(map(ollama.Message.model_validate, wrapped)), tools=tools
            )
        else:
            from botocore.validate import validate_parameters

            given = ({"system": system} if system else {}) | ({"toolConfig": {"tools": tools}} if tools else {})
            validate_parameters({"modelId": "any", "messages": messages, **given}, _converse())
    except Exception as refusal:
        return [f"not a request to the SDK: {str(refusal)[:600]}"]
    return []


@cache
def _converse():
    from botocore.session import get_session

    return get_session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape


def as_block(part):
    """A Gemini part or a Bedrock block as the block that Anthropic would have, for the checks that all share."""
    match camel(part):
        case {"thought": True, "text": text}:
            return {"type": "thinking", "thinking": text}
        case {"reasoningContent": {"reasoningText": signed}}:
            return {"type": "thinking", "thinking": signed["text"], "signature": signed["signature"]}
        case {"text": text}:
            return {"type": "text", "text": text}
        case {"functionCall": call} | {"toolUse": call}:
            return {"type": "tool_use", "id": call.get("toolUseId") or call["name"]}
        case {"functionResponse": result} | {"toolResult": result}:
            return {"type": "tool_result", "tool_use_id": result.get("toolUseId") or result["name"]}
    return {"type": "other"}

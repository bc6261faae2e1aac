"""One scripted reply as Gemini, Bedrock and Ollama would write it: a whole body, and the pieces of a stream."""

import base64
import hashlib
import hmac
import json
import re
import struct
import zlib
from urllib.parse import quote

from support.replies import halves

AWS_KEY, AWS_SECRET = "AKIAMADEUP", "made-up-secret"


def gemini(reply, prompt, numbered):
    parts = [{"text": reply.thinking, "thought": True}] * (reply.thinking is not None)
    parts += [{"text": reply.text}] * bool(reply.text)
    for index, call in enumerate(reply.calls):
        signed = (
            {"thoughtSignature": base64.b64encode(b"signed \xff\xfe%d" % reply.number).decode()} if not index else {}
        )
        parts.append(
            {"functionCall": ({"id": call.id} if numbered else {}) | {"name": call.name, "args": call.arguments}}
            | signed
        )
    usage = {"promptTokenCount": prompt, "cachedContentTokenCount": reply.cached_tokens, "candidatesTokenCount": 7}

    def body(parts, **ending):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **ending}], "usageMetadata": usage}

    pieces = [
        each
        for part in parts
        for each in ([part | {"text": t} for t in halves(part["text"])] if "text" in part else [part])
    ]
    chunks = [*(body([piece]) for piece in pieces[:-1]), body(pieces[-1:], finishReason="STOP")]
    return body(parts, finishReason="STOP"), chunks


def ollama(reply, model, prompt, numbered):
    calls = [
        ({"id": call.id} if numbered else {}) | {"function": {"name": call.name, "arguments": call.arguments}}
        for call in reply.calls
    ]

    def line(done=False, **said):
        ending = {"done_reason": "stop", "prompt_eval_count": prompt, "eval_count": 7} if done else {}
        message = {"role": "assistant", "content": ""} | {key: value for key, value in said.items() if value}
        return {"model": model, "message": message, "done": done, **ending}

    lines = [*(line(thinking=t) for t in halves(reply.thinking or "")), *(line(content=t) for t in halves(reply.text))]
    lines += [*(line(tool_calls=[call]) for call in calls), line(done=True)]
    return line(True, content=reply.text, thinking=reply.thinking, tool_calls=calls), lines


def bedrock(reply, prompt):
    signature = f"signed {reply.number}"
    content = [{"reasoningContent": {"reasoningText": {"text": reply.thinking, "signature": signature}}}]
    content = content * (reply.thinking is not None) + [{"text": reply.text}] * bool(reply.text)
    content += [{"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}} for call in reply.calls]
    usage = {"inputTokens": prompt - reply.cached_tokens, "cacheReadInputTokens": reply.cached_tokens}
    ending = {"usage": usage | {"outputTokens": 7, "totalTokens": prompt + 7}, "metrics": {"latencyMs": 1}}
    stop = {"stopReason": "tool_use" if reply.calls else "end_turn"}
    events = [("messageStart", {"role": "assistant"})]
    for index, block in enumerate(content):
        at = {"contentBlockIndex": index}
        if use := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
            events.append(("contentBlockStart", at | {"start": start}))
            deltas = [{"toolUse": {"input": piece}} for piece in halves(json.dumps(use["input"]))]
        elif "text" in block:
            deltas = [{"text": piece} for piece in halves(block["text"])]
        else:
            deltas = [{"reasoningContent": {"text": piece}} for piece in halves(reply.thinking)]
            deltas.append({"reasoningContent": {"signature": signature}})
        events += [*(("contentBlockDelta", at | {"delta": delta}) for delta in deltas), ("contentBlockStop", at)]
    events += [("messageStop", stop), ("metadata", ending)]
    return {"output": {"message": {"role": "assistant", "content": content}}, **stop, **ending}, events


def frame(kind, payload, role="event"):
    fields = {f":{role}-type": kind, ":message-type": role}
    headers = b"\x05:seen\x04\0\0\0\x01"  # a header of another type, which a reader must pass over
    for name, value in fields.items():
        headers += bytes([len(name)]) + name.encode() + b"\x07" + len(value).to_bytes(2) + value.encode()
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    start = prelude + zlib.crc32(prelude).to_bytes(4) + headers + body
    return start + zlib.crc32(start).to_bytes(4)


def chunk_frame(event):
    return frame("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})


def has_a_wrong_signature(request):
    """By AWS's Signature Version 4, if the request has one."""
    found = re.fullmatch(
        r"AWS4-HMAC-SHA256 Credential=\w+/(\S+), SignedHeaders=(\S+), Signature=(\w+)",
        request.headers.get("authorization", ""),
    )
    if not found:
        return False
    scope, names, given = found.groups()
    headers = "".join(f"{name}:{' '.join(request.headers[name].split())}\n" for name in names.split(";"))
    path, _, query = request.path.partition("?")
    canonical = "\n".join(["POST", quote(path), query, headers, names, hashlib.sha256(request.content).hexdigest()])
    signed = ["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, hashlib.sha256(canonical.encode()).hexdigest()]
    key = f"AWS4{AWS_SECRET}".encode()
    for step in (*scope.split("/"), "\n".join(signed)):
        key = hmac.digest(key, step.encode(), "sha256")
    return key.hex() != given

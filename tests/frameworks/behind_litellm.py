"""The scripted provider, also speaking Gemini's, Bedrock's and Ollama's APIs as far as LiteLLM needs them."""

import json
import struct
import zlib
from itertools import pairwise

from support import upstream
from support.replies import Reply, halves
from support.upstream import Overflow, Raw


def history(request):
    return request.body.get("contents") or request.body["messages"]


def _gemini(reply, prompt):
    parts = [{"text": piece} for piece in halves(reply.text)]
    calls = [{"functionCall": {"name": call.name, "args": call.arguments}} for call in reply.calls]
    parts += [call | {"thoughtSignature": f"c2ln{reply.number:04}"} for call in calls[:1]] + calls[1:]
    usage = {"promptTokenCount": prompt, "candidatesTokenCount": 7, "totalTokenCount": prompt + 7}

    def body(parts, last):
        candidate = {"content": {"role": "model", "parts": parts}, **({"finishReason": "STOP"} if last else {})}
        return {"candidates": [candidate], "usageMetadata": usage}

    events = (f"data: {json.dumps(body([part], part is parts[-1]))}\n\n".encode() for part in parts)
    return body(parts, True), b"".join(events)


def _frame(kind, payload):
    named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        struct.pack(f">B{len(k)}sBH", len(k), k.encode(), 7, len(v)) + v.encode() for k, v in named.items()
    )
    content = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(content), len(headers))
    frame = prelude + zlib.crc32(prelude).to_bytes(4) + headers + content
    return frame + zlib.crc32(frame).to_bytes(4)


def _bedrock(reply, prompt):
    content = [{"text": reply.text}] if reply.text else []
    events = [("messageStart", {"role": "assistant"})]
    events += [("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": t}}) for t in halves(reply.text)]
    events += [("contentBlockStop", {"contentBlockIndex": 0})] * len(content)
    for call in reply.calls:
        use, at = {"toolUseId": call.id, "name": call.name}, {"contentBlockIndex": len(content)}
        content.append({"toolUse": use | {"input": call.arguments}})
        events.append(("contentBlockStart", at | {"start": {"toolUse": use}}))
        events += [("contentBlockDelta", at | {"delta": {"toolUse": {"input": t}}}) for t in halves(call.text)]
        events.append(("contentBlockStop", at))
    stop = {"stopReason": "tool_use" if reply.calls else "end_turn"}
    usage = {
        "usage": {"inputTokens": prompt, "outputTokens": 7, "totalTokens": prompt + 7},
        "metrics": {"latencyMs": 1},
    }
    events += [("messageStop", stop), ("metadata", usage)]
    body = {"output": {"message": {"role": "assistant", "content": content}}, **stop, **usage}
    return body, b"".join(_frame(*event) for event in events)


def _ollama(reply, prompt):
    def line(content, calls=(), done=False):
        message = {"role": "assistant", "content": content, **({"tool_calls": calls} if calls else {})}
        counts = {"done_reason": "stop", "prompt_eval_count": prompt, "eval_count": 7} if done else {}
        return {"model": "local", "created_at": "2026-01-01T00:00:00Z", "message": message, "done": done, **counts}

    calls = [{"function": {"name": call.name, "arguments": call.arguments}} for call in reply.calls]
    lines = [*map(line, halves(reply.text)), *([line("", calls)] if calls else []), line("", done=True)]
    return line(reply.text, calls, True), "".join(json.dumps(each) + "\n" for each in lines).encode()


def _objection(request):
    """Each turn's calls are answered by the next, in Gemini's and Bedrock's APIs with alternating roles (GM3, BR3)."""
    messages = history(request)
    if request.path == "/api/chat":
        calls = sum(len(message.get("tool_calls") or ()) for message in messages)
        return calls != sum(message["role"] == "tool" for message in messages) and "calls without results"

    def count(message, *kinds):
        return sum(kind in block for block in message.get("parts") or message.get("content", ()) for kind in kinds)

    if messages[0]["role"] != "user" or messages[-1]["role"] != "user":
        return "the user must begin and end"
    for before, after in pairwise([{}, *messages]):
        calls = count(before, "functionCall", "function_call", "toolUse")
        if calls != count(after, "functionResponse", "function_response", "toolResult"):
            return "calls without results"
        if "/model/" in request.path and before.get("role") == after["role"]:
            return "roles must alternate"
    if b'"toolUse"' in request.content and "toolConfig" not in request.body:
        return "toolConfig field must be defined"
    return request.content.count(b'"cachePoint"') > 4 and "too many cache points"


class _Handler(upstream._Handler):
    def do_POST(self):
        routes = {"generatecontent": _gemini, "/converse": _bedrock, "/api/chat": _ollama}
        write = next((write for part, write in routes.items() if part in self.path.lower()), None)
        if write is None:
            return self.serve()
        request, server = self.read(), self.server
        server.requests.append(request)
        if objection := _objection(request):
            server.refusals.append(objection)
            return self.send(Raw(400, {"message": objection}))
        step = server._steps.popleft() if server._steps else server.default
        step = step(request) if callable(step) else step
        if isinstance(step, Overflow):
            said = f"The input token count ({step.tokens}) exceeds the maximum number of tokens allowed ({step.limit})."
            step = Raw(400, {"error": {"code": 400, "message": said, "status": "INVALID_ARGUMENT"}})
        if isinstance(step, Raw):
            return self.send(step)
        reply = Reply(step) if isinstance(step, str) else step
        whole, events = write(reply, reply.prompt_tokens or len(request.content) // 4)
        if "stream" not in self.path and not request.body.get("stream"):
            return self.send(Raw(200, whole))
        kinds = {_gemini: "text/event-stream", _bedrock: "application/vnd.amazon.eventstream"}
        return self.send(Raw(200, events, {"content-type": kinds.get(write, "application/x-ndjson")}))


def speak_every_api(server):
    server.RequestHandlerClass = _Handler

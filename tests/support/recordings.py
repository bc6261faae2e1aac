"""Small transcripts of every kind that ctxpager reads, and the pieces to build more."""

import json


def text(words):
    return {"type": "text", "text": words}


def use(id, path="a.py"):
    return {"type": "tool_use", "id": id, "name": "read", "input": {"path": path}}


def result(id, output="print(1)"):
    return {"type": "tool_result", "tool_use_id": id, "content": output}


def claude(uuid, parent, role, content, reply=None, **fields):
    message = {"role": role, "content": content, **({"id": reply, "usage": {"input_tokens": 3}} if reply else {})}
    return {"type": role, "uuid": uuid, "parentUuid": parent, "sessionId": "s1", "message": message, **fields}


def codex(kind, **payload):
    return {"timestamp": "2026-01-01T00:00:00Z", "type": kind, "payload": payload}


def pi(id, parent, role, content=None, **fields):
    return {"type": "message", "id": id, "parentId": parent, "message": {"role": role, "content": content, **fields}}


def lines(values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


TASK = "Fix the café's 日本語 menu 🙂\u2028please"
CALL = {"id": "c1", "type": "function", "function": {"name": "read", "arguments": '{"path": "a.py"}'}}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": TASK},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "print(1)"},
    {"role": "assistant", "content": "Done."},
]
ANTHROPIC = [
    {"role": "user", "content": [text(TASK)]},
    {"role": "assistant", "content": [use("c1")]},
    {"role": "user", "content": [result("c1")]},
    {"role": "assistant", "content": [text("Done.")]},
]
RESPONSES = [
    {"type": "message", "role": "user", "content": [{"type": "input_text", "text": TASK}]},
    {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "abc"},
    {"type": "function_call", "call_id": "c1", "name": "read", "arguments": '{"path": "a.py"}'},
    {"type": "function_call_output", "call_id": "c1", "output": "print(1)"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]},
]
SHAREGPT = {
    "system": "Be brief.",
    "tools": '[{"name": "read", "parameters": {}}]',
    "conversations": [
        {"from": "human", "value": TASK},
        {"from": "function_call", "value": '{"name": "read", "arguments": {"path": "a.py"}}'},
        {"from": "observation", "value": "print(1)"},
        {"from": "gpt", "value": "Done."},
    ],
}

# File name -> text.
SAMPLES = {
    "list.json": json.dumps(CHAT, indent=2, ensure_ascii=False),
    "chat-request.json": json.dumps({"model": "m", "messages": CHAT}, indent=2, ensure_ascii=False),
    "anthropic-request.json": json.dumps({"system": "Be brief.", "messages": ANTHROPIC}, ensure_ascii=False),
    "responses-request.json": json.dumps({"instructions": "Be brief.", "input": RESPONSES}, ensure_ascii=False),
    "sharegpt.json": json.dumps([SHAREGPT, SHAREGPT], indent=2, ensure_ascii=False),
    "messages.jsonl": lines(CHAT),
    "fine-tuning.jsonl": lines([{"messages": CHAT}, {"messages": CHAT[1:]}]),
    "export.jsonl": lines({"session": id, "format": "anthropic", "messages": ANTHROPIC} for id in "ab"),
    "claude-code.jsonl": lines(
        claude(f"u{n}", f"u{n - 1}" if n else None, message["role"], message["content"])
        for n, message in enumerate(ANTHROPIC)
    ),
    "codex.jsonl": lines(
        [codex("session_meta", id="r1", base_instructions={"text": "Be brief."})]
        + [codex("response_item", **item) for item in RESPONSES]
    ),
    "pi.jsonl": lines(
        [
            {"type": "session", "version": 3, "id": "p1"},
            pi("a", None, "user", TASK),
            pi(
                "b", "a", "assistant", [{"type": "toolCall", "id": "c1", "name": "read", "arguments": {"path": "a.py"}}]
            ),
            pi("c", "b", "toolResult", [text("print(1)")], toolCallId="c1", toolName="read", isError=False),
            pi("d", "c", "assistant", [text("Done.")]),
        ]
    ),
}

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


def gemini(id, kind, content, **fields):
    return {"id": id, "type": kind, "content": content, **fields}


def response(id, name="read", **body):
    return {"functionResponse": {"id": id, "name": name, "response": body}}


def opencode(id, role, *parts, **info):
    return {"info": {"id": id, "role": role, **info}, "parts": list(parts)}


def opencode_call(id, status="completed", **state):
    return {"type": "tool", "callID": id, "tool": "read", "state": {"status": status, "input": PATH, **state}}


def node(parent, role, content, **fields):
    content = {"content_type": "text", "parts": [content]} if isinstance(content, str) else content
    return {"parent": parent, "message": {"author": {"role": role}, "content": content, **fields}}


def action(id, kind, source="agent", **arguments):
    return {"id": id, "source": source, "action": kind, "args": arguments}


def observation(cause, kind, content, **extras):
    return {"source": "agent", "cause": cause, "observation": kind, "content": content, "extras": extras}


def event(kind, source="agent", **fields):
    return {"kind": kind, "source": source, **fields}


def said(role, words, **fields):
    message = {"role": role, "content": [text(words)]}
    return event("MessageEvent", "user" if role == "user" else "agent", llm_message=message, **fields)


def acted(call, reply, **fields):
    made = {"id": call, "name": "read", "arguments": '{"path": "a.py"}'}
    return event("ActionEvent", tool_name="read", tool_call_id=call, tool_call=made, llm_response_id=reply, **fields)


def observed(call, **fields):
    return event("ObservationEvent", "environment", tool_call_id=call, observation=fields)


def atif(*steps, **fields):
    numbered = [{"step_id": number, **step} for number, step in enumerate(steps, 1)]
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "a", "version": "1"}, "steps": numbered, **fields}


def atif_call(id):
    return {"tool_call_id": id, "function_name": "read", "arguments": PATH}


def lines(values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


TASK = "Fix the café's 日本語 menu 🙂\u2028please"
PATH = {"path": "a.py"}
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

GEMINI_HEADER = {"sessionId": "g1", "projectHash": "0f"}
GEMINI = [
    gemini("1", "user", [{"text": TASK}]),
    gemini(
        "2",
        "gemini",
        "",
        toolCalls=[{"id": "c1", "name": "read", "args": PATH, "result": [response("c1", output="print(1)")]}],
    ),
    gemini("3", "gemini", "Done."),
]
GEMINI_CHECKPOINT = {
    "history": [
        {"role": "user", "parts": [{"text": TASK}]},
        {"role": "model", "parts": [{"functionCall": {"id": "c1", "name": "read", "args": PATH}}]},
        {"role": "user", "parts": [response("c1", output="print(1)")]},
        {"role": "model", "parts": [{"text": "Done."}]},
    ]
}
OPENCODE = {
    "info": {"id": "ses_1"},
    "messages": [
        opencode("1", "user", text(TASK)),
        opencode("2", "assistant", {"type": "step-start"}, opencode_call("c1", output="print(1)")),
        opencode("3", "assistant", text("Done.")),
    ],
}
CHATGPT = {
    "title": "Menu",
    "conversation_id": "t1",
    "current_node": "4",
    "mapping": {
        "0": {"parent": None, "message": None},
        "1": node("0", "user", TASK),
        "2": node("1", "assistant", '{"path": "a.py"}', recipient="read"),
        "3": node("2", "tool", {"content_type": "execution_output", "text": "print(1)"}),
        "4": node("3", "assistant", "Done.", recipient="all"),
    },
}
OPENHANDS = [
    action(0, "system", content="Be brief."),
    action(1, "message", "user", content=TASK),
    action(2, "read", path="a.py", thought=""),
    observation(2, "read", "print(1)"),
    action(4, "finish", final_thought="Done."),
]
OPENHANDS_SDK = [
    event("SystemPromptEvent", system_prompt=text("Be brief.")),
    said("user", TASK),
    acted("c1", "r1"),
    observed("c1", content=[text("print(1)")]),
    said("assistant", "Done."),
]
ATIF = atif(
    {"source": "system", "message": "Be brief."},
    {"source": "user", "message": TASK},
    {
        "source": "agent",
        "message": "",
        "tool_calls": [atif_call("c1")],
        "observation": {"results": [{"source_call_id": "c1", "content": "print(1)"}]},
    },
    {"source": "agent", "message": "Done."},
)
SWE_AGENT = {
    "trajectory": [{"action": "read a.py", "observation": "print(1)", "query": CHAT[:2]}],
    "history": [
        *({**message, "agent": "main"} for message in CHAT[:3]),
        {"role": "tool", "content": "print(1)", "agent": "main", "tool_call_ids": ["c1"]},
        {**CHAT[4], "agent": "main", "message_type": "action", "tool_calls": None},
    ],
}
CLINE_DETAILS = text("<environment_details>\n# Current Mode\nACT MODE\n</environment_details>")
CLINE = [
    {"role": "user", "content": [text(f"<task>\n{TASK}\n</task>"), CLINE_DETAILS]},
    {"role": "assistant", "content": [text("<read_file>\n<path>a.py</path>\n</read_file>")]},
    {"role": "user", "content": [text("[read_file for 'a.py'] Result:"), text("print(1)"), CLINE_DETAILS]},
    {"role": "assistant", "content": [text("Done.")]},
]
DOCUMENTS = {
    "gemini-cli.json": GEMINI_HEADER | {"messages": GEMINI},
    "gemini-checkpoint.json": GEMINI_CHECKPOINT,
    "opencode.json": OPENCODE,
    "chatgpt.json": [CHATGPT],
    "openhands.json": OPENHANDS,
    "atif.json": ATIF,
    "swe-agent.traj": SWE_AGENT,
    "runs.json": [{"task_id": 0, "reward": 1.0, "traj": CHAT}],
    "cline.json": CLINE,
}

# File name -> text.
SAMPLES = {
    **{name: json.dumps(value, indent=2, ensure_ascii=False) for name, value in DOCUMENTS.items()},
    "gemini-cli.jsonl": lines([GEMINI_HEADER, *GEMINI, {"$set": {"lastUpdated": "2026-01-01T00:00:00Z"}}]),
    "openhands-sdk.jsonl": lines(OPENHANDS_SDK),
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

"""An agent that reads files within a budget, on Anthropic Messages, with cache markers placed for it.

pip install . anthropic
python examples/anthropic_loop.py "Compare README.md with LICENSE."
"""

import sys
from pathlib import Path

from anthropic import Anthropic

from pager import Pager

MODEL = "claude-haiku-4-5"
PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
READ_FILE = {"name": "read_file", "description": "Read a file.", "input_schema": PATH}


def read_file(call) -> dict:
    return {"type": "tool_result", "tool_use_id": call.id, "content": Path(call.input["path"]).read_text()}


client = Anthropic()
messages = [{"role": "user", "content": sys.argv[1]}]
with Pager(":memory:") as pager:
    session = pager.session("reader", budget=8_000, format="anthropic", model=MODEL)
    while True:
        view = session.fit(messages, system="Be brief.", tools=[READ_FILE, *session.tools()], mark_cache=True)
        reply = client.messages.create(
            model=MODEL, max_tokens=2_000, system=view.system, messages=view.messages, tools=view.tools
        )
        session.record_usage(reply.usage)
        messages.append({"role": "assistant", "content": reply.content})
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            break
        messages.append({"role": "user", "content": [session.handle(call) or read_file(call) for call in calls]})
print("".join(block.text for block in reply.content if block.type == "text"))

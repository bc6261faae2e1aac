"""An agent that reads files within a budget, on Chat Completions.

pip install . openai
python examples/chat_completions_loop.py "Compare README.md with LICENSE."
"""

import json
import sys
from pathlib import Path

from openai import OpenAI

from pager import Pager

MODEL = "gpt-4.1-mini"
PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
READ_FILE = {"type": "function", "function": {"name": "read_file", "description": "Read a file.", "parameters": PATH}}


def read_file(call) -> dict:
    text = Path(json.loads(call.function.arguments)["path"]).read_text()
    return {"role": "tool", "tool_call_id": call.id, "content": text}


client = OpenAI()
messages = [{"role": "user", "content": sys.argv[1]}]
with Pager(":memory:") as pager:
    session = pager.session("reader", budget=8_000, format="openai", model=MODEL)
    while True:
        view = session.fit(messages, tools=[READ_FILE, *session.tools()])
        response = client.chat.completions.create(model=MODEL, messages=view.messages, tools=view.tools)
        session.record_usage(response.usage)
        reply = response.choices[0].message
        messages.append(reply)
        if not reply.tool_calls:
            break
        messages += [session.handle(call) or read_file(call) for call in reply.tool_calls]
print(reply.content)

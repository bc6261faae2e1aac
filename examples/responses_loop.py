"""An agent that reads files within a budget, on the Responses API, with asyncio.

pip install . openai
python examples/responses_loop.py "Compare README.md with LICENSE."
"""

import asyncio
import json
import sys
from pathlib import Path

from openai import AsyncOpenAI

from pager import AsyncPager

MODEL = "gpt-4.1-mini"
PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
READ_FILE = {"type": "function", "name": "read_file", "parameters": PATH, "strict": False}


def read_file(call) -> dict:
    text = Path(json.loads(call.arguments)["path"]).read_text()
    return {"type": "function_call_output", "call_id": call.call_id, "output": text}


async def answer(question: str) -> str:
    items = [{"role": "user", "content": question}]
    async with AsyncOpenAI() as client, AsyncPager(":memory:") as pager:
        session = await pager.session("reader", budget=8_000, format="responses", model=MODEL)
        while True:
            view = await session.fit(items, tools=[READ_FILE, *session.tools()])
            reply = await client.responses.create(model=MODEL, input=view.messages, tools=view.tools)
            await session.record_usage(reply.usage)
            items += reply.output
            calls = [item for item in reply.output if item.type == "function_call"]
            if not calls:
                return reply.output_text
            items += [await session.handle(call) or read_file(call) for call in calls]


print(asyncio.run(answer(sys.argv[1])))

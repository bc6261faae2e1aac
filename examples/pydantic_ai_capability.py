"""A Pydantic AI agent that reads files within a budget, through a capability that filters each request's history.

    pip install . 'pydantic-ai-slim[openai]'
    python examples/pydantic_ai_capability.py "Compare README.md with LICENSE."

It carries text, calls and results. For images, files or reasoning models, give the agent a client from `pager.wrap`.
"""

import asyncio
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic_ai import Agent, FunctionToolset, Tool, UsageLimits
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import AbstractCapability

from pager import Pager, Session


@dataclass
class Paging(AbstractCapability):
    session: Session

    async def prepare_model_request(self, ctx, request_context):
        """Changes what is sent. The run's own history stays whole."""
        history, parameters = request_context.messages, request_context.model_request_parameters
        tools = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters_json_schema}
            for tool in (*parameters.function_tools, *parameters.output_tools)
        ]
        instructions = history[-1].instructions
        chat = [entry for message in history for entry in to_chat(message)]
        view = await asyncio.to_thread(self.session.fit, chat, system=instructions, tools=tools)
        *earlier, last = from_chat(view.messages[bool(instructions) :])  # Pydantic AI adds the instructions itself
        return replace(request_context, messages=[*earlier, replace(last, instructions=instructions)])

    def get_toolset(self):
        return FunctionToolset([self._recall_tool(tool["function"]) for tool in self.session.tools()])

    def _recall_tool(self, tool: dict) -> Tool:
        def run(**arguments) -> str:
            call = {"id": "call", "function": {"name": tool["name"], "arguments": arguments}}
            return self.session.handle(call)["content"]

        return Tool.from_schema(run, tool["name"], tool["description"], tool["parameters"])


def to_chat(message: ai.ModelMessage) -> list[dict]:
    if isinstance(message, ai.ModelRequest):
        return [request_part_to_chat(part) for part in message.parts]
    calls = [
        {"id": c.tool_call_id, "type": "function", "function": {"name": c.tool_name, "arguments": c.args_as_json_str()}}
        for c in message.tool_calls
    ]
    return [{"role": "assistant", "content": message.text} | ({"tool_calls": calls} if calls else {})]


def request_part_to_chat(part: ai.ModelRequestPart) -> dict:
    match part:
        case ai.SystemPromptPart():
            return {"role": "system", "content": part.content}
        case ai.UserPromptPart(content=str()):
            return {"role": "user", "content": part.content}
        case ai.ToolReturnPart(files=[]):
            return {"role": "tool", "tool_call_id": part.tool_call_id, "content": part.model_response_str()}
        case ai.RetryPromptPart(tool_name=None):
            return {"role": "user", "content": part.model_response()}
        case ai.RetryPromptPart():
            return {"role": "tool", "tool_call_id": part.tool_call_id, "content": part.model_response()}
    raise ValueError(f"this example pages only text, and cannot carry this {part.part_kind} part")


def from_chat(chat: list[dict]) -> list[ai.ModelMessage]:
    messages, tool_names = [], {}
    for message in chat:
        text = message.get("content") or ""
        text = text if isinstance(text, str) else "\n\n".join(block["text"] for block in text)
        match message["role"]:
            case "assistant":
                calls = [
                    ai.ToolCallPart(call["function"]["name"], call["function"]["arguments"], call["id"])
                    for call in message.get("tool_calls", [])
                ]
                tool_names |= {call.tool_call_id: call.tool_name for call in calls}
                messages.append(ai.ModelResponse([ai.TextPart(text), *calls] if text else calls))
            case "tool":
                id = message["tool_call_id"]
                messages.append(ai.ModelRequest([ai.ToolReturnPart(tool_names[id], text, id)]))
            case role:
                messages.append(ai.ModelRequest([(ai.UserPromptPart if role == "user" else ai.SystemPromptPart)(text)]))
    return messages


def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


def ask(pager: Pager, question: str, budget: int = 8_000) -> str:
    paging = Paging(pager.session("reader", budget=budget))
    agent = Agent("openai-chat:gpt-4.1-mini", instructions="Be brief.", tools=[read_file], capabilities=[paging])
    return asyncio.run(agent.run(question, usage_limits=UsageLimits(request_limit=100))).output


if __name__ == "__main__":
    with Pager(":memory:") as pager:
        print(ask(pager, sys.argv[1]))

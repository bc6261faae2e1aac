"""An OpenAI Agents SDK agent that reads files within a budget, through `call_model_input_filter`.

pip install . openai-agents
python examples/openai_agents_filter.py "Compare README.md with LICENSE."
"""

import asyncio
import sys
from pathlib import Path

from agents import Agent, FunctionTool, RunConfig, Runner, function_tool
from agents.run_config import CallModelData, ModelInputData

from pager import Pager, Session


def paging_filter(session: Session):
    """The SDK's items are in the Responses format, whichever model it calls."""

    async def fit(data: CallModelData) -> ModelInputData:
        tools = [
            {"type": "function", "name": t.name, "description": t.description, "parameters": t.params_json_schema}
            for t in data.agent.tools
            if isinstance(t, FunctionTool)
        ]
        given = data.model_data
        view = await asyncio.to_thread(session.fit, given.input, system=given.instructions, tools=tools)
        return ModelInputData(input=view.messages, instructions=view.system)

    return fit


def recall_tools(session: Session) -> list[FunctionTool]:
    async def run(context, arguments: str) -> str:
        call = {"name": context.tool_name, "call_id": context.tool_call_id, "arguments": arguments}
        return (await asyncio.to_thread(session.handle, call))["output"]

    return [
        FunctionTool(tool["name"], tool["description"], tool["parameters"], run, strict_json_schema=False)
        for tool in session.tools()
    ]


@function_tool
def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


def ask(pager: Pager, question: str, budget: int = 8_000) -> str:
    session = pager.session("reader", budget=budget, format="responses")
    agent = Agent("Reader", model="gpt-4.1-mini", tools=[read_file, *recall_tools(session)])
    config = RunConfig(call_model_input_filter=paging_filter(session), tracing_disabled=True)
    return asyncio.run(Runner.run(agent, question, run_config=config, max_turns=100)).final_output


if __name__ == "__main__":
    with Pager(":memory:") as pager:
        print(ask(pager, sys.argv[1]))

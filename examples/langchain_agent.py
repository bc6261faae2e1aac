"""A LangChain agent that reads files within a budget.

pip install '.[langchain]' langchain-openai
python examples/langchain_agent.py "Compare README.md with LICENSE."
"""

import sys
from pathlib import Path

from langchain.agents import create_agent

from pager import Pager
from pager.integrations.langchain import PagingMiddleware


def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


def ask(pager: Pager, question: str, budget: int = 8_000) -> str:
    agent = create_agent("openai:gpt-4.1-mini", [read_file], middleware=[PagingMiddleware(pager, budget=budget)])
    return agent.invoke({"messages": [question]})["messages"][-1].text


if __name__ == "__main__":
    with Pager(":memory:") as pager:
        print(ask(pager, sys.argv[1]))

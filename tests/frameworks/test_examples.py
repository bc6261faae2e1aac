import runpy
from pathlib import Path

import pytest

from support import reader

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "library"),
    [
        ("langchain_agent", "langchain_openai"),
        ("openai_agents_filter", "agents"),
        ("pydantic_ai_capability", "pydantic_ai"),
    ],
)
def test_an_agent_reads_past_its_budget_and_recalls(name, library, server, pager, tmp_path, monkeypatch):
    pytest.importorskip(library)
    monkeypatch.chdir(tmp_path)
    for n in range(reader.FILES):
        Path(f"f{n}").write_text(reader.file_text(f"f{n}"))
    server.script(*reader.script())
    ask = runpy.run_path(str(EXAMPLES / f"{name}.py"))["ask"]
    assert reader.SECRET in ask(pager, "Audit the ledgers.", budget=3_000)
    reader.check(server.requests, 3_000)
    assert all(request.text.count("Be brief.") == (library == "pydantic_ai") for request in server.requests)

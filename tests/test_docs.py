"""The README's and the manual's examples run, and print what they say they print."""

import re
import runpy
import sys
import tomllib
from pathlib import Path

import pytest

from pager.cli import COMMANDS
from support.conversations import prose
from support.upstream import Call, Reply, upstream

ROOT = Path(__file__).parent.parent
README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, *sorted(DOCS.glob("*.md")), *sorted(DOCS.glob("reference/*.md"))]
PACKAGES = ("pager", "backends", "retrieval", "bench")
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n*```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


@pytest.fixture
def provider(tmp_path, monkeypatch):
    with upstream() as server:
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        for key in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
            monkeypatch.setenv(key, "test")
        yield server
    assert not server.refusals


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda p: p.name)
def test_examples_print_what_the_page_shows(page, provider, capsys):
    namespace = {"__name__": "__main__"}
    for code, shown in EXAMPLE.findall(page.read_text()):
        exec(compile(code, page.name, "exec"), namespace)
        printed = capsys.readouterr().out
        assert not shown or printed == shown


@pytest.mark.parametrize("page", [README, *sorted(DOCS.rglob("*.md"))], ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_files_that_the_manual_names_exist():
    manual = "".join(page.read_text() for page in PAGES)
    named = set(re.findall(rf"`((?:{'|'.join(PACKAGES)}|tests)/[a-z_/.]+)`", manual))
    named |= {f"pager/{path}" for path in re.findall(r"`((?:engine|formats|log|paging|records)/[a-z_/.]+)`", manual)}
    assert "pager/engine/turn.py" in named
    assert sorted(path for path in named if not (ROOT / path).exists()) == []


def test_the_pages_that_the_code_names_exist():
    sources = (path for folder in (*PACKAGES, "examples") for path in (ROOT / folder).rglob("*.py"))
    named = {page for source in sources for page in re.findall(r"\bdocs/[\w/-]+\.md", source.read_text())}
    assert named
    assert sorted(page for page in named if not (ROOT / page).exists()) == []


def test_the_architecture_page_lists_the_folders_in_the_order_of_their_layers():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    [layers] = [contract["layers"] for contract in contracts if contract.get("containers") == ["pager"]]
    folders = [[name for name in layer.split(" | ") if (ROOT / "pager" / name).is_dir()] for layer in layers]
    rows = re.findall(r"^\| .*", (DOCS / "architecture.md").read_text(), re.MULTILINE)
    listed = [re.findall(r"`pager/(\w+)`", row) for row in rows]
    assert [row for row in listed if row] == [layer for layer in folders if layer]


def test_the_readme_lists_every_page_and_the_manual_every_command():
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in README.read_text()] == []
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in COMMANDS if not re.search(rf"ctxpager {name}\b|`{name}[ `]", manual)] == []


@pytest.mark.parametrize("name", ["chat_completions_loop", "anthropic_loop", "responses_loop"])
def test_an_example_loop_pages_and_recalls(name, provider, monkeypatch, capsys):
    for number in range(8):
        Path(f"{number}.txt").write_text(f"The code word of file {number} is zebra{number}.\n{prose(1_200, number)}")
    reads = [Reply(calls=[Call("read_file", {"path": f"{number}.txt"})]) for number in range(8)]
    provider.script(*reads, Reply(calls=[Call("context_search", {"query": "zebra0", "exact": True})]), "All read.")
    monkeypatch.setattr(sys, "argv", [name, "Read the files."])

    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")

    assert capsys.readouterr().out == "All read.\n"
    assert "[ctxpager: memory" in provider.requests[-1].text
    assert "The code word of file 0 is zebra0." in str(provider.requests[-1].messages[-1])

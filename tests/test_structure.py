"""The rules of the layout that `lint-imports` cannot see. docs/architecture.md gives their reasons."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

from pager.records.state import State

ROOT = Path(__file__).parent.parent
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_text())
    for path in (ROOT / "pager").rglob("*.py")
}


def imported(module):
    for node in ast.walk(SOURCES[module]):
        if isinstance(node, ast.ImportFrom):
            yield from (
                f"{node.module}.{a.name}" if f"{node.module}.{a.name}" in SOURCES else node.module for a in node.names
            )
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_no_files_import_each_other_in_a_circle():
    graph = {module: set(imported(module)) for module in SOURCES}
    graph["pager.pager"].remove("pager.integrations.wrap")  # `Pager.wrap` loads the wrappers when it is called
    assert set(TopologicalSorter(graph).static_order()) >= SOURCES.keys()


def test_only_transitions_assign_to_the_state():
    def assigns(node):
        stores = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        return stores and node.attr in State.__struct_fields__ and ast.unparse(node.value) != "self"

    assert [module for module, tree in SOURCES.items() if any(map(assigns, ast.walk(tree)))] == [
        "pager.log.transitions"
    ]


def test_only_the_log_knows_its_rows():
    def knows(module):
        names = (node for node in ast.walk(SOURCES[module]) if isinstance(node, ast.ImportFrom))
        taken = {a.name for node in names if node.module == "pager.log.rows" for a in node.names}
        return taken - {"SPACE_PREFIX", "pack", "unpack"} or ("pager.log.rows" in imported(module) and not taken)

    assert [module for module in SOURCES if knows(module) and not module.startswith("pager.log.")] == []


def test_paging_has_no_clock_store_or_threads_of_its_own():
    used = {name for module in SOURCES if module.startswith("pager.paging") for name in imported(module)}
    assert used.isdisjoint({"time", "datetime", "random", "os", "threading", "pager_backends"})

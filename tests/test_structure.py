"""The rules of the layout that `lint-imports` cannot see. docs/architecture.md gives their reasons."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

from pager.formats import FORMATS
from pager.formats.plain import CACHE_MARKERS
from pager.formats.typed import fields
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
    graph["pager.pager"] -= {"pager.integrations.wrap", "pager.integrations.conversations"}  # loaded on a call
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


# These read other tools' files, or what an earlier version stored.
FORMAT_OWNERS = ("pager.formats", "pager.transcripts", "pager.frozen")
# Words that mean nothing but a format or its JSON, and those that do so when they are used as a key.
FORMAT_WORDS = {*FORMATS, *CACHE_MARKERS, *fields.CALL_IDS, *fields.SEALS, "developer", "input_schema", "stop_reason"}
FORMAT_WORDS |= {kind for format in FORMATS.values() for kind in getattr(format, "own_types", ()) if "_" in kind}
FORMAT_WORDS |= {"functionCall", "functionResponse", "thoughtSignature", "toolUse", "toolResult", "cachePoint"}
FORMAT_WORDS |= {"tool_calls", "function_call", "function_call_output", "tool_choice", "input_tokens", "is_error"}
FORMAT_KEYS = {"role", "content", "function", "input", "output", "reasoning_content", "choices"}
FORMAT_MODULES = tuple(f"pager.formats.{name}" for name in (*FORMATS, "chat", "typed", "keyed"))
EXCEPTIONS = {
    "pager.pager": set(FORMATS),  # the public signature lists them, for editors to suggest
    "pager.assist.clients": {"role", "content"},  # it calls the providers' own SDKs
    "pager.assist.hermes": {"role", "content", "tool_calls", "tool_call_id"},  # the columns of Hermes's database
    "pager.serve.proxy.agents.codex": {"openai", "ollama"},  # the names of its built-in providers
    "pager.serve.proxy.agents": {"gemini"},  # the name of a command
    "pager.serve.sidecar.bodies": {"role", "content"},  # an example in the sidecar's schema
    "pager.paging.text": {"output"},  # an author of text
    "pager.report.reasons": {"output"},  # a section of the memory block
    "pager.report.stats": {"input_tokens"},  # a field of its own JSON
    "pager.serve.proxy.monitoring": {"input_tokens"},  # the name of a metric
    "pager.report.trace": {"role"},  # a field of the page map's own data
}


def keys_used(node):
    match node:
        case ast.Subscript(slice=key) | ast.Compare(left=key, ops=[ast.In() | ast.NotIn()]):
            return [key]
        case ast.Call(func=ast.Attribute(attr="get" | "pop" | "setdefault"), args=[key, *_]):
            return [key]
        case ast.Dict(keys=keys) | ast.MatchMapping(keys=keys):
            return keys
    return []


def format_knowledge(module):
    def strings(nodes):
        return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}

    nodes = list(ast.walk(SOURCES[module]))
    keys = strings(key for node in nodes for key in keys_used(node))
    modules = {name for name in imported(module) if name.startswith(FORMAT_MODULES)}
    return (strings(nodes) & FORMAT_WORDS) | (keys & FORMAT_KEYS) | modules


def test_only_the_formats_know_their_keys_and_names():
    found = {module: format_knowledge(module) for module in SOURCES if not module.startswith(FORMAT_OWNERS)}
    assert {module: words for module, words in found.items() if words} == EXCEPTIONS

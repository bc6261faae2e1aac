"""The public interface may only grow. interface.txt lists what has been released, a fact a line.

`CTXPAGER_RECORD=1 pytest -n0 tests/pins` adds what is new to that list, and never takes anything out of it.
"""

import dataclasses
import importlib
import inspect
from pathlib import Path

import click
import requests

import pager
from pager import cli
from pager.serve.sidecar.app import create_app
from pager.serve.sidecar.operations import OPERATIONS
from pager.serve.sidecar.service import Service
from support.clients import proxy_for
from support.conversations import Conversation
from support.golden import RECORDING
from support.upstream import upstream

RELEASED = Path(__file__).with_name("interface.txt")
DOCUMENTED = ("pager.report:write_report", "pager.transcripts:read", "pager.transcripts:Transcript")
DOCUMENTED += ("pager.integrations.litellm:page_litellm",)
DOCUMENTED += ("pager.integrations.langchain:PagingMiddleware", "pager_bench.generated:coding_loop")
TOOL_GROUPS = ("recall", "compress", "notes", "journal", "file", "ask", "memory")


def function_facts(name, function):
    """Each required argument is in one line, so that a new one is a change and not an addition."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    yield f"{'async ' if inspect.iscoroutinefunction(function) else ''}{name} requires ({', '.join(required)})"
    for index, parameter in enumerate(parameters):
        place = "by name" if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD) else f"at {index}"
        simple = isinstance(parameter.default, str | int | float | None)
        yield f"{name} takes {parameter.name} {place}" + (f", by default {parameter.default!r}" if simple else "")


def class_facts(name, kind, constructed=True):
    if issubclass(kind, Exception):
        yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:-2])
        return
    if constructed:
        yield from function_facts(name, kind)
    if dataclasses.is_dataclass(kind):
        yield from (f"{name} has {field.name}" for field in dataclasses.fields(kind))
    for base in (base for base in kind.__mro__ if base.__module__.startswith("pager")):
        for attribute, member in vars(base).items():
            if inspect.isfunction(member) and (attribute[0] != "_" or attribute.strip("_") in ("enter", "aenter")):
                yield from function_facts(f"{name}.{attribute}", member)
            elif isinstance(member, property) and attribute[0] != "_":
                yield f"{name} has {attribute}"


def library_facts(opened):
    places = (path.split(":") for path in (*(f"pager:{name}" for name in pager.__all__), *DOCUMENTED))
    for module, name in places:
        member = getattr(importlib.import_module(module), name)
        if isinstance(member, type):
            yield from class_facts(f"{module}.{name}", member, constructed=not name.endswith("Session"))
        else:
            yield from function_facts(f"{module}.{name}", member)

    scenes = []
    policy = type("Policy", (), {"rank": lambda self, scene: scenes.append(scene) or ()})()
    session = opened.session("s", budget=2_000, policy=policy, ask=lambda prompt: "Yes.")
    session.fit(Conversation("openai").user("Fix it.").work(20).messages)
    session.journal.append("decision", "Fix it.")
    returned = {
        "messages": session.messages()[0],
        "pages": session.pages()[0],
        "usage": session.usage(),
        "compress": session.compress("Read.", [2, 3]),
        "record_usage": session.record_usage({"prompt_tokens": 1}),
        "ask": session.ask("Is it fixed?"),
        "journal.query": session.journal.query()[0],
    }
    for name, value in returned.items():
        fields = inspect.signature(type(value)).parameters
        yield from (f"Session.{name} gives {field}" for field in fields if not field.startswith("_"))
    for facet in ("notes", "journal", "file"):
        yield from class_facts(f"Session.{facet}", type(getattr(session, facet)), constructed=False)
    yield from (
        f"a scene has {n}" for n in ("candidates", "recent", "resident", "recalled", "room") if hasattr(scenes[0], n)
    )
    page = scenes[0].candidates[0]
    yield from (
        f"a page has {n}" for n in ("id", "message", "text", "tokens", "label", "failed", "kind") if hasattr(page, n)
    )
    for group in TOOL_GROUPS:
        for function in (tool["function"] for tool in session.tools(group)):
            yield f"tool {function['name']} of {group} requires {function['parameters']['required']}"
            yield from (f"tool {function['name']} takes {name}" for name in function["parameters"]["properties"])


def command_facts(name, command):
    context = click.Context(command)
    yield f"{name} requires ({', '.join(p.name for p in command.params if p.required)})"
    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    yield from (f"{name} takes {p.name} at {index}" for index, p in enumerate(arguments))
    for option in (p for p in command.params if isinstance(p, click.Option)):
        for flag in option.opts + option.secondary_opts:
            yield f"{name} {flag}" + ("" if option.is_flag else " VALUE")
            yield from (f"{name} {flag} {choice}" for choice in getattr(option.type, "choices", ()))
        yield from (f"{name} reads ${variable}" for variable in filter(None, [option.envvar]))
    for inner in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from command_facts(f"{name} {inner}", command.get_command(context, inner))


def route_facts(opened):
    schema = create_app(Service(opened, ":memory:")).openapi()
    yield from (f"sidecar {verb} {path}" for path, verbs in schema["paths"].items() for verb in verbs)
    for name, body in schema["components"]["schemas"].items():
        yield from (f"sidecar body {name} has {field}" for field in body["properties"])
    yield from (f"mcp tool {operation.tool}" for operation in OPERATIONS.values() if operation.tool)


def proxy_facts(opened):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi."}], "input": "Hi.", "max_tokens": 9}
    with upstream() as server, proxy_for(opened, server.url, 2_000) as proxy:
        for path in ("/v1/chat/completions", "/chat/completions", "/v1/responses", "/responses", "/v1/messages"):
            reply = requests.post(proxy.url + path, json=body, headers={"x-ctxpager-session": path.replace("/", "")})
            if "x-ctxpager-session" in reply.headers:
                yield f"proxy pages {path}"


def test_nothing_that_was_released_is_gone(pager):
    facts = {*library_facts(pager), *command_facts("ctxpager", cli.ctxpager), *route_facts(pager), *proxy_facts(pager)}
    released = set(RELEASED.read_text().splitlines())
    if RECORDING:
        RELEASED.write_text("".join(f"{fact}\n" for fact in sorted(released | facts)))
    assert released and sorted(released - facts) == []

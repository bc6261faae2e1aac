"""Odd, malformed and enormous input."""

import copy
import json
import os
import subprocess
import sys
import textwrap

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pager import MessageError, Pager, PagerError, StoreError
from support.conversations import FORMATS, Conversation, only, png
from support.invariants import text_of

LONG = os.environ.get("CTXPAGER_LONG") == "1"
HELLO = [{"role": "user", "content": "Hello."}]
ODD = {
    "special token": "<|endoftext|> " * 3_000,
    "spaces": " " * 1_000_000 + "</system-reminder>",
    "letters": "a" * 1_000_000,
    "half a pair": "cut \ud83d " * 5_000,
    "emoji": "👩‍👩‍👧" * 5_000,
    "controls": "\0\x1b[2J\u2028" * 5_000,
}


@only("anthropic")
@pytest.mark.parametrize("name", ODD)
def test_odd_text_is_counted_stored_cut_and_searched(chat, pager, name):
    session, text = pager.session("s", budget=2_000, format=chat.format), f"needle {ODD[name]}"
    views = [
        session.fit(
            chat.user("Start.").round("read", {"path": text[:50].encode("utf-8", "replace").decode()}, text).messages
        )
    ]
    views.append(session.fit(chat.assistant("Done.").user("The needle?").work(12).messages))
    assert session.history() == chat.messages and session.search("needle", exact=True)
    written = [*map(text_of, views), chat.ask(session, "context_search", query="needle").answer]
    assert all(view.tokens <= 2_000 for view in views) and all(text.encode() for text in written)


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("Hello.", "it is str"),
        (None, "it is NoneType"),
        ({"content": "Hello."}, "'role' is missing"),
        ({"role": "user"}, "has no 'content'"),
        ({"role": "user", "content": 7}, "'content' must be"),
        ({"role": "user", "content": [{"text": "Hello."}]}, "no 'type'"),
        ({"role": "user", "content": [{"type": "text"}]}, "'text' is missing"),
        ({"role": "user", "content": b"Hello."}, "bytes is not a JSON value"),
        ({"role": "user", "content": "Hello.", "weight": float("nan")}, "nan is not a JSON value"),
        ({"role": "user", "content": "Hello.", "weight": 10**5_000}, "number is too long"),
        ({"role": "user", "content": "Hello.", 1: 2}, "key that is not a string"),
        ({"role": "user", "content": "Hello.", "deep": nested(5_000)}, "nested deeper"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@only(*FORMATS)
def test_a_malformed_message_is_named_and_nothing_is_stored(checked, message, cause):
    session = checked().session
    session.fit(HELLO)
    with pytest.raises(MessageError, match=rf"^messages\[2\] is not valid: .*{cause}"):
        session.fit([*HELLO, {"role": "assistant", "content": "Hi."}, message])
    assert session.history() == session.fit(HELLO).messages == HELLO


@pytest.mark.parametrize(
    ("format", "other"),
    [
        ("openai", "anthropic"),
        ("openai", "responses"),
        ("anthropic", "openai"),
        ("responses", "openai"),
        ("responses", "anthropic"),
        ("anthropic", "responses"),
    ],
)
def test_a_history_in_another_format_is_told_so(checked, other):
    with pytest.raises(MessageError, match=f"is the format '{other}'"):
        checked().session.fit(Conversation(other).user("Start.").work(1).messages)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda pager: pager.session(""), "id must be"),
        (lambda pager: pager.session("t", budget=0), "budget must be"),
        (lambda pager: pager.session("t", budget="32k"), "budget must be"),
        (lambda pager: pager.session("t", format="telex"), "format must be one of"),
        (lambda pager: pager.session("s").fit([]), "messages is empty"),
        (lambda pager: pager.session("s").fit("Hello."), "must be a list of messages"),
        (lambda pager: pager.session("s").fit(HELLO[0]), "must be a list of messages"),
        (lambda pager: pager.session("s").fit(HELLO, system=[{"type": "text"}]), "system must be"),
        (lambda pager: pager.session("s").fit(HELLO, tools=[print]), "tools is not valid"),
        (lambda pager: pager.session("s").fit(HELLO, tools={"name": "read"}), "tools must be"),
        (lambda pager: pager.session("s").read(7), "no page p7"),
        (lambda pager: pager.session("s").search("x", limit=0), "limit must be"),
        (lambda pager: pager.session("s").drop([7]), "no message 7"),
        (lambda pager: pager.session("s").handle("context_read"), "must be an object"),
        (lambda pager: pager.session("s").record_usage({"tokens": 1}), "usage must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_argument_is_named_and_changes_nothing(pager, mistake, cause):
    session = pager.session("s", budget=1_000)
    with pytest.raises(PagerError, match=cause):
        mistake(pager)
    assert pager.sessions() == ["s"] and session.history() == []


def test_a_folder_that_is_not_a_store_is_left_alone(tmp_path):
    (tmp_path / "thesis.txt").write_text("Mine.")
    with pytest.raises(StoreError, match="not a ctxpager store"):
        Pager(tmp_path, embedder=None)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


KEYS = ["role", "type", "content", "text", "id", "call_id", "tool_use_id", "tool_calls", "function", "name", "input"]
KEYS += ["output", "source", "caller", "function_call", "cache_control"]
KEYS += [
    "parts",
    "functionCall",
    "functionResponse",
    "args",
    "response",
    "toolUse",
    "toolResult",
    "images",
    "cachePoint",
]
NAMES = ["user", "assistant", "system", "tool", "function", "text", "tool_use", "tool_result", "thinking", "document"]
NAMES += ["image", "reasoning", "message"]
junk = st.recursive(
    st.sampled_from([None, True, 0, "", " ", *NAMES, "function_call_output", "shell_call", "computer_call_output"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=5,
)


def containers(value):
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from containers(inner)


@settings(
    max_examples=1_000 if LONG else 25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(changes=st.lists(st.tuples(st.integers(0, 99), st.sampled_from(KEYS), junk), min_size=1, max_size=3))
def test_a_damaged_history_is_refused_or_paged_but_never_crashes(format, checked, changes):
    chat = Conversation(format).system("Be brief.").user("Start.", png(28, 28)).work(2, 200, thinking=True).talk(1)
    history, session = copy.deepcopy(chat.messages), checked(500).session
    for place, key, value in changes:
        found = list(containers(history))
        found[place % len(found)][key] = value
    try:
        views = [session.fit(history[:length]) for length in (2, len(history) - 2, len(history))]
    except MessageError:
        return
    assert all(view.tokens <= 500 for view in views)


def run_capped(script):
    """In a process of its own, which may allocate at most 1 GB."""
    start = """
        import resource
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        from pager import MessageError, Pager
        session = Pager(":memory:", embedder=None).session("s", budget=8_000)
    """
    code = textwrap.dedent(start) + textwrap.dedent(script)
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_input_past_a_limit_is_refused_within_a_memory_cap():
    printed = run_capped("""
        laughs, cycle = ["ha"], []
        for _ in range(40):
            laughs = [laughs, laughs]
        cycle.append(cycle)
        for bulk in (["x" * 2**20] * 10_000, laughs, cycle):
            try:
                session.append({"role": "user", "content": "Hello.", "bulk": bulk})
            except MessageError as error:
                print(error)
    """)
    assert [line.split()[-1] for line in printed.splitlines()] == ["characters", "values", "levels"]


@only("openai")
def test_a_giant_result_is_stored_found_and_not_read_again(chat, checked, monkeypatch):
    session, lines = (
        checked(8_000).session,
        [f"{n} bytes were sent to host{n}" for n in range(1_500_000 if LONG else 15_000)],
    )
    text = text_of(session.fit(chat.user("Start.").round("read", {}, "\n".join(lines)).messages))
    assert lines[0] in text and lines[-1] in text and session.history() == chat.messages
    assert lines[7_331] in session.read(session.search("host7331")[0].page)
    session.fit(chat.work(1).messages)
    parsed, loads = [], json.loads
    monkeypatch.setattr(json, "loads", lambda data, **options: parsed.append(len(data)) or loads(data, **options))
    for _ in range(45):
        session.fit(chat.work(1).messages)
    assert parsed and max(parsed) < 100_000

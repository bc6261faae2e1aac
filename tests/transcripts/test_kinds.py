"""Each kind of file gives the conversation that it records."""

import json

import pytest

from pager.errors import MessageError
from pager.transcripts import Transcript, read
from support.conversations import Conversation, tool
from support.recordings import (
    ANTHROPIC,
    CHAT,
    RESPONSES,
    SAMPLES,
    SHAREGPT,
    TASK,
    claude,
    codex,
    lines,
    pi,
    result,
    text,
    use,
)


@pytest.fixture
def load(tmp_path):
    def load(content, name="talk.jsonl", **options):
        (tmp_path / name).write_text(content if isinstance(content, str) else lines(content), encoding="utf-8")
        return read(tmp_path / name, **options)

    return load


def contents(transcript):
    return [message["content"] for message in transcript.messages]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("list.json", [Transcript("list", "openai", CHAT)]),
        ("messages.jsonl", [Transcript("messages", "openai", CHAT)]),
        ("chat-request.json", [Transcript("chat-request", "openai", CHAT)]),
        ("anthropic-request.json", [Transcript("anthropic-request", "anthropic", ANTHROPIC, "Be brief.")]),
        ("responses-request.json", [Transcript("responses-request", "responses", RESPONSES, "Be brief.")]),
        ("export.jsonl", [Transcript("a", "anthropic", ANTHROPIC), Transcript("b", "anthropic", ANTHROPIC)]),
        ("claude-code.jsonl", [Transcript("claude-code", "anthropic", ANTHROPIC, id="s1")]),
        ("codex.jsonl", [Transcript("codex", "responses", RESPONSES, "Be brief.", id="r1")]),
        (
            "fine-tuning.jsonl",
            [Transcript("fine-tuning", "openai", CHAT), Transcript("fine-tuning-2", "openai", CHAT[1:])],
        ),
    ],
)
def test_samples(load, name, expected):
    assert load(SAMPLES[name], name) == expected


@pytest.mark.parametrize(("messages", "format"), [(CHAT, "openai"), (ANTHROPIC, "anthropic"), (RESPONSES, "responses")])
def test_bare_messages_in_any_layout(load, messages, format):
    printed = "\n".join(json.dumps(message, indent=2) for message in messages)
    for layout in (messages, [messages], printed, [{"custom_id": "1", "body": {"messages": messages}}]):
        assert load(layout) == [Transcript("talk", format, messages)]


def test_a_request_keeps_its_tools_and_they_tell_its_format(load):
    tools, hello = [{"name": "read", "input_schema": {}}], [{"role": "user", "content": "Hi"}]
    assert load([{"messages": hello, "tools": tools}]) == [Transcript("talk", "anthropic", hello, None, tools)]
    assert load([{"model": "m", "input": "Hi"}]) == [Transcript("talk", "responses", hello)]
    assert load([{"messages": hello, "format": "json"}])[0].format == "openai"


def test_format_settles_a_bare_list_and_converts_nothing(load):
    assert load([{"role": "user", "content": "Hi"}], format="anthropic")[0].format == "anthropic"
    with pytest.raises(MessageError, match="in the responses format, not openai"):
        load(SAMPLES["codex.jsonl"], format="openai")


def test_sharegpt(load):
    [transcript] = load([SHAREGPT])
    assert transcript.messages == json.loads(json.dumps(CHAT).replace('"c1"', '"call_2_1"'))
    assert transcript.tools == [{"type": "function", "function": {"name": "read", "parameters": {}}}]


def test_sharegpt_pairs_parallel_calls_by_order(load):
    calls = json.dumps([{"name": "a", "arguments": {}}, {"name": "b", "arguments": "{}"}])
    turns = [("Human", "Go"), ("function", calls), ("observation", '["one", {"n": 2}]'), ("observation", "stray")]
    [transcript] = load([{"conversations": [{"from": who, "value": value} for who, value in turns]}])
    first, second = (call["id"] for call in transcript.messages[1]["tool_calls"])
    assert transcript.messages[2:] == [
        {"role": "tool", "tool_call_id": first, "content": "one"},
        {"role": "tool", "tool_call_id": second, "content": '{"n": 2}'},
        {"role": "user", "content": "stray"},
    ]


def test_claude_code_merges_a_reply_and_gathers_results_from_beside_the_path(load):
    thinking = {"type": "thinking", "thinking": "Both.", "signature": "sig"}
    [transcript] = load(
        [
            {"type": "file-history-snapshot", "snapshot": {}},
            claude("1", None, "user", "Go"),
            claude("2", "1", "assistant", [thinking], "m1"),
            claude("3", "2", "assistant", [use("a")], "m1"),
            claude("4", "3", "user", [result("a")]),
            claude("5", "3", "assistant", [use("b")], "m1"),
            {"type": "progress", "uuid": "6", "parentUuid": "5"},
            claude("7", "6", "user", [result("b")]),
            claude("8", "7", "assistant", [text("API Error")], "m2", isApiErrorMessage=True),
            claude("9", "8", "assistant", [text("Done")], "m3"),
            claude("9", "8", "assistant", [text("Done")], "m3"),
        ]
    )
    assert contents(transcript) == ["Go", [thinking, use("a"), use("b")], [result("a"), result("b")], [text("Done")]]


def test_claude_code_leaves_out_what_was_rewound(load):
    start = [claude("1", None, "user", "Go"), claude("2", "1", "assistant", "Yes?", "m1")]
    wrong = [claude("3", "2", "user", "Wrong"), claude("4", "3", "assistant", [use("a")], "m2")]
    [transcript] = load([*start, *wrong, claude("5", "4", "user", [result("a")]), claude("6", "2", "user", "Right")])
    assert contents(transcript) == ["Go", [text("Yes?")], "Right"]
    assert [contents(each) for each in load([*start, claude("3", None, "user", "Anew")])] == [["Anew"]]


@pytest.mark.parametrize("logical_parent", ["2", "gone", "5"])
def test_claude_code_reads_through_a_compaction(load, logical_parent):
    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": "3", "parentUuid": None}
    after = [claude("4", "3", "user", "Summary", isCompactSummary=True), claude("5", "4", "user", "More")]
    before = [claude("1", None, "user", "Go"), claude("2", "1", "assistant", "Yes?", "m1")]
    [transcript] = load([*before, {**boundary, "logicalParentUuid": logical_parent}, *after])
    assert contents(transcript) == ["Go", [text("Yes?")], "More"]
    assert contents(load([boundary, *after])[0]) == ["Summary", "More"]


@pytest.mark.parametrize("parent", ["gone", "2", "3"])
def test_claude_code_survives_missing_parents_and_cycles(load, parent):
    log = [claude("1", None, "user", "a"), claude("2", parent, "user", "b"), claude("3", "2", "user", "c")]
    assert contents(load(log)[0]) == ["a", "b", "c"]


def test_claude_code_subagents_and_joined_sessions_are_conversations_of_their_own(load):
    transcripts = load(
        [
            claude("a1", None, "user", "Search", isSidechain=True),
            claude("1", None, "user", "Go"),
            claude("b1", None, "user", "Test", isSidechain=True),
            claude("a2", "a1", "assistant", "Found", "m1", isSidechain=True),
            claude("2", "1", "assistant", "Done", "m2"),
            claude("x", None, "user", "Other", sessionId="s2"),
        ]
    )
    assert {transcript.id: contents(transcript) for transcript in transcripts} == {
        "s1": ["Go", [text("Done")]],
        "s2": ["Other"],
        "s1-a1": ["Search", [text("Found")]],
        "s1-b1": ["Test"],
    }
    assert transcripts[0].id == "s1"


def test_codex_skips_metadata_and_rolled_back_turns(load):
    log = [codex("response_item", **item) for item in RESPONSES]
    extra = [codex("event_msg", type="agent_message", message="Done."), codex("compacted", message=""), codex("new")]
    undo = codex("event_msg", type="thread_rolled_back", num_turns=1)
    snapshot = codex("response_item", type="ghost_snapshot")
    assert load([*log, *extra, snapshot, *log, undo])[0].messages == RESPONSES


def test_codex_before_the_envelope(load):
    header = {"id": "r1", "timestamp": "2025-06-01", "instructions": None}
    assert load([header, {"record_type": "state"}, *RESPONSES]) == [Transcript("talk", "responses", RESPONSES, id="r1")]


def test_pi(load):
    [transcript] = load(SAMPLES["pi.jsonl"])
    answer = {**result("c1", [text("print(1)")]), "is_error": False}
    assert contents(transcript) == [[text(TASK)], [use("c1")], [answer], [text("Done.")]]


def test_pi_follows_the_live_branch_and_converts_every_role(load):
    calls = [{"type": "toolCall", "id": id, "name": "read", "arguments": {"path": "a.py"}} for id in ("a|1", "b|2")]
    thought = {"type": "thinking", "thinking": "Hm", "thinkingSignature": "sig"}
    [transcript] = load(
        [
            {"type": "session", "version": 3, "id": "p1"},
            pi("1", None, "user", [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]),
            pi("2", "1", "assistant", [text("Abandoned")]),
            {"type": "branch_summary", "id": "3", "parentId": "1", "summary": "Tried it"},
            pi("4", "3", "assistant", [thought, *calls], api="openai-responses"),
            pi("5", "4", "toolResult", [], toolCallId="a|1", isError=True),
            pi("6", "5", "toolResult", [], toolCallId="b|2"),
            {"type": "compaction", "id": "7", "parentId": "6", "summary": "So far", "firstKeptEntryId": "4"},
            pi("8", "7", "bashExecution", command="ls", output="a.py"),
            pi("9", "8", "bashExecution", command="env", output="secret", excludeFromContext=True),
            {"type": "custom", "id": "10", "parentId": "9", "data": {}},
            {"type": "custom_message", "id": "11", "parentId": "10", "content": "Note"},
            pi("12", "11", "assistant", [thought], api="anthropic-messages"),
        ]
    )
    assert contents(transcript) == [
        [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}],
        [text("Tried it")],
        [text("Hm"), use("a_1"), use("b_2")],
        [{**result("a_1", []), "is_error": True}, {**result("b_2", []), "is_error": False}],
        [text("$ ls\na.py")],
        [text("Note")],
        [{"type": "thinking", "thinking": "Hm", "signature": "sig"}],
    ]


def test_pi_version_1_is_linear(load):
    entries = [{"type": "message", "message": {"role": "user", "content": words}} for words in "ab"]
    assert contents(load([{"type": "session", "id": "p1"}, *entries])[0]) == [[text("a")], [text("b")]]


def test_joined_codex_files_are_two_conversations_but_a_resumed_fork_is_one(load):
    sample = SAMPLES["codex.jsonl"]
    assert [each.id for each in load(sample + sample.replace('"r1"', '"r2"'))] == ["r1", "r2"]
    [fork] = load(lines([codex("session_meta", id="fork")]) + sample + sample)
    assert (fork.id, fork.messages) == ("fork", RESPONSES * 2)


def test_a_claude_code_line_of_a_new_type_keeps_its_message(load):
    log = [claude("1", None, "user", "a"), claude("2", "1", "user", "b", type="prompt")]
    assert contents(load(log)[0]) == ["a", "b"]


def test_other_names_for_roles_are_understood_and_unknown_ones_are_kept_with_a_warning(load, caplog):
    [transcript] = load([{"role": role, "content": "a"} for role in (" Human: ", "AI", "narrator")])
    assert [message["role"] for message in transcript.messages] == ["user", "assistant", "narrator"]
    assert "'narrator'" in caplog.text


SENT = "2031-03-04T12:00:00.000Z"
HELLO = {"role": "user", "content": "Hello."}


@pytest.mark.parametrize(
    "content",
    [
        [{"type": "user", "uuid": "a", "parentUuid": None, "timestamp": SENT, "message": HELLO}],
        [{"type": "response_item", "timestamp": SENT, "payload": {"type": "message", **HELLO}}],
        [{"type": "session", "id": "s"}, {"type": "message", "id": "a", "timestamp": SENT, "message": HELLO}],
        [HELLO | {"timestamp": 1_930_392_000_000}],
        [HELLO | {"created_at": 1_930_392_000}],
        [{"session": "s", "messages": [HELLO], "times": ["2031-03-04T13:00+01:00"]}],
    ],
    ids=["claude", "codex", "pi", "milliseconds", "seconds", "export"],
)
def test_messages_keep_their_times(load, content):
    assert load(content)[0].times == [1_930_392_000]


@pytest.mark.parametrize("time", [None, 3.5, "noon", {}, 10**400], ids=["none", "duration", "word", "object", "huge"])
def test_what_is_not_a_time_is_passed_over(load, time):
    assert load([{"messages": [HELLO], "times": [time]}])[0].times is None


@pytest.mark.parametrize("format", ["gemini", "bedrock", "ollama"])
def test_a_list_a_request_and_an_export_in_a_keyed_format(tmp_path, pager, format):
    messages, system = Conversation(format).user("Start.").work(4).messages, [{"text": "Be brief."}]
    request = {
        "gemini": {"contents": messages, "systemInstruction": {"parts": system}, "tools": [tool(format)]},
        "bedrock": {"modelId": "m", "messages": messages, "system": system, "toolConfig": {"tools": [tool(format)]}},
        "ollama": {"model": "m", "messages": messages, "tools": [tool(format)], "format": "json"},
    }[format]
    (session := pager.session("s", format=format)).store(messages)
    for value in (messages, session.export(), request):
        (path := tmp_path / "saved.json").write_text(json.dumps(value))
        [found] = read(path)
        assert (found.format, found.messages) == (format, messages)
    assert (found.system, found.tools) == (None if format == "ollama" else system, [tool(format)])

import json
import random

import pytest
import zstandard

from pager import Pager
from pager.cli import main
from support.conversations import FORMATS, Conversation, png

SECRET = "zq" + "".join(random.Random(0).choices("abcdefghijklmnopqrstuvwxy", k=20)) + "qz"
ON_A_SESSION = [
    ["show"],
    ["pages"],
    ["search", "x"],
    ["read", "p1"],
    ["usage"],
    ["why", "p1"],
    ["export"],
    ["drop", "1"],
]


@pytest.fixture
def store(tmp_path):
    with Pager(tmp_path / "store", embedder=None) as pager:
        chat = (
            Conversation("openai").user("Fix [bold]it[/bold] \x1b[2J.").round("vault", {"name": SECRET}, f"{SECRET}\n")
        )
        session = pager.session("s", budget=2_000, model="gpt-4o", policy="fifo")
        for history in chat.work(20).prompts():
            session.fit(history)
    return tmp_path / "store"


@pytest.fixture
def run(store, capsys):
    def run(*arguments, status=0):
        assert main([*arguments, *["--store", str(store)] * ("--store" not in arguments)]) == status
        output = capsys.readouterr()
        assert not status or output.err.count("\n") == 1
        return output.err if status else json.loads(output.out) if "--json" in arguments else output.out

    return run


def test_each_command_prints_json(run):
    assert [(row["id"], row["messages"]) for row in run("sessions", "--json")["sessions"]] == [("s", 43)]
    rows = run("show", "s", "--kind", "tool", "--offset", "1", "--limit", "2", "--json")["messages"]
    assert [(row["id"], row["tools"]) for row in rows] == [(3, ["vault"]), (4, ["read"])]
    assert len(run("show", "s", "--turn", "2", "--json")["messages"]) == 3
    [hit] = run("search", "s", "marker2", "--limit", "1", "--json")["hits"]
    assert run("read", "s", f"p{hit['page']}", "--json")["text"] == hit["text"] == run("read", "s", str(hit["page"]))
    assert not next(row for row in run("pages", "s", "--json")["pages"] if row["id"] == hit["page"])["hot"]
    why = run("why", "s", f"p{hit['page']}", "--json")
    assert (why["state"], why["events"][0]["reason"]) == ("cold", "the prompt outgrew the budget")
    assert run("usage", "s", "--json")["window"] == 128_000


def test_stored_text_cannot_drive_the_terminal(run):
    for arguments in (["show", "s"], ["show", "s", "--turn", "1"], ["search", "s", "bold"]):
        assert "Fix [bold]it[/bold] \\x1b[2J." in run(*arguments)
    assert run("sessions").splitlines()[1].split()[:3] == ["s", "openai", "43"]
    assert run("pages", "s").splitlines()[1].split()[:2] == ["p1", "hot"]
    assert "of a budget of 2,000" in run("usage", "s") and "Nothing has moved it" in run("why", "s", "1")


@pytest.mark.parametrize("command", ON_A_SESSION, ids=lambda command: command[0])
def test_no_command_creates_a_store_or_a_session(run, tmp_path, command):
    assert "no session 'typo'" in run(command[0], "typo", *command[1:], status=1)
    assert len(run("sessions", "--json")["sessions"]) == 1
    for arguments in ([command[0], "s", *command[1:]], ["sessions"], ["vacuum"]):
        assert "there is no store" in run(*arguments, "--store", str(tmp_path / "typo"), status=1)
    assert not (tmp_path / "typo").exists()


def test_drop_takes_ids_a_range_a_tool_or_the_session(run):
    assert run("drop", "s", "4", "--json") == {"dropped": [4, 5]}
    assert run("drop", "s", "--range", "6-9", "--json") == {"dropped": [6, 7, 8, 9]}
    assert run("drop", "s", "--tool", "vault", "--json") == {"dropped": [2, 3]}
    assert run("drop", "s", "--tool", "vault") == "Nothing matches.\n"
    assert run("why", "s", "p3").startswith("p3 is dropped")
    for wrong in ([], ["--range", "5"], ["1", "--all"]):
        run("drop", "s", *wrong, status=2)
    run("drop", "s", "--all")
    assert run("sessions", "--json") == {"sessions": []}


def recoverable(folder):
    """The files' bytes, and every zstd frame among them decompressed, be it in use or in a freed page."""
    raw = b"".join(path.read_bytes() for path in folder.iterdir())
    found = [raw]
    for rest in raw.split(zstandard.FRAME_HEADER)[1:]:
        try:
            found.append(zstandard.ZstdDecompressor().decompressobj().decompress(zstandard.FRAME_HEADER + rest))
        except zstandard.ZstdError:
            continue
    return b"".join(found)


def test_vacuum_removes_dropped_text_from_the_disk(run, store):
    with Pager(store, embedder=None) as pager:
        session = pager.session("s")
        session.compress(f"The vault gave {SECRET}.", [2])
        session.set_summary(f"We have {SECRET}.")
        session.build()
        child = session.fork()
        child.fit(Conversation("openai").user("Find it.").ask(child, "context_read", page="p3").messages)
        assert session.search(SECRET)
        assert "while it is open" in run("vacuum", status=1)
    run("drop", "s", "--tool", "vault")
    assert SECRET.encode() in recoverable(store)
    run("vacuum")
    assert SECRET[:12].encode() not in recoverable(store) and b"marker2\\n" in recoverable(store)
    assert run("search", "s", "marker2", "--json")["hits"]


@pytest.mark.parametrize("format", FORMATS)
def test_import_reads_what_export_writes(run, store, tmp_path, format):
    chat = Conversation(format).system("Be brief.").user("Half a pair: \ud83d").work(2, thinking=True)
    with Pager(store, embedder=None) as pager:
        pager.session("a/b c", format=format).store(chat.messages)
        pager.session("empty")
        switched = pager.session("switched", format=format)
        switched.store(chat.messages)
        switched.set_model("claude-opus-5", format="anthropic")
    assert run("export", "-o", str(tmp_path / "all.jsonl"), "--json") == {"sessions": ["s", "a/b c", "switched"]}
    run("import", str(tmp_path / "all.jsonl"), "--store", str(tmp_path / "other"))
    assert run("export", "--store", str(tmp_path / "other")) == run("export")
    assert json.loads(run("export", "a/b c"))["messages"] == chat.messages
    assert json.loads(run("export", "a/b c", "--format", "openai"))["messages"][-1]["role"] == "tool"


def test_bytes_are_shown_as_base64(tmp_path, capsys):
    with Pager(tmp_path, embedder=None) as pager:
        pager.session("s", budget=4_000, format="bedrock").fit(Conversation("bedrock").user("Look.", png()).messages)
    assert main(["show", "s", "--turn", "1", "--store", str(tmp_path), "--json"]) == 0
    assert png() in capsys.readouterr().out

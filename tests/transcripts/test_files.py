"""Files as people save them read like clean ones; damaged ones are refused with the place and the cause."""

import gzip
import io
import json
import os
import random
import re
import subprocess
import sys
import zipfile

import pytest
import zstandard

from pager import limits
from pager.errors import MessageError, PagerError
from pager.transcripts import read
from support.recordings import CHAT, CHATGPT, OPENHANDS_SDK, SAMPLES, lines

LINE_FILES = [name for name in SAMPLES if name.endswith(".jsonl")]
ROUNDS = 20_000 if os.environ.get("CTXPAGER_LONG") else 150


def capitals(content):
    return re.sub(r'("(?:role|from)": )("\w+")', lambda match: match[1] + match[2].upper(), content)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return packed.getvalue()


WAYS = {
    **{code: lambda s, code=code: s.encode(code) for code in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")},
    "crlf": lambda s: s.replace("\n", "\r\n").encode(),
    "cr": lambda s: s.replace("\n", "\r").encode(),
    "blank lines": lambda s: ("\n \n" + s.replace("\n", "\n\t\n\n")).encode(),
    "no last newline": lambda s: s.rstrip().encode(),
    "zeros after a crash": lambda s: s.encode() + bytes(100),
    "capitals": lambda s: capitals(s).encode(),
    "gzip": lambda s: gzip.compress(s.encode("utf-16")),
    "zip": lambda s: zipped({"saved/": "", "saved/talk": s.encode("utf-16"), "__MACOSX/saved/._talk": "x"}),
    "gzip members": lambda s: gzip.compress(s[:50].encode()) + gzip.compress(s[50:].encode()),
    "zstd frames": lambda s: zstandard.compress(s[:50].encode()) + zstandard.compress(s[50:].encode()),
}


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "talk").write_bytes(content.encode() if isinstance(content, str) else content)
        return read(tmp_path / "talk")

    return load


@pytest.mark.parametrize("way", WAYS)
def test_however_it_was_saved(load, caplog, way):
    for content in SAMPLES.values():
        assert load(WAYS[way](content)) == load(content)
    assert not caplog.records


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(lines(CHAT).encode()))))
    assert [(transcript.name, transcript.messages) for transcript in read("-")] == [("stdin", CHAT)]


def test_half_an_emoji_as_javascript_writes_it_is_kept(load):
    assert load('{"role": "user", "content": "\\ud83d \\udcff"}')[0].messages[0]["content"] == "\ud83d \udcff"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_last_line_cut_at_any_byte_is_left_out_with_a_warning(load, caplog, encoding):
    whole = lines(CHAT).encode(encoding)
    last = '{"role": "user", "content": "é🙂\\n\\u00e9\\ud83d\\ude42", "a": [true, false, null, -1.5e-3]}'.encode(
        encoding
    )
    for cut in range(len("{".encode(encoding)), len(last)):
        caplog.clear()
        assert load(whole + last[:cut])[0].messages == CHAT
        assert "line 6 is cut off" in caplog.text


@pytest.mark.parametrize("name", LINE_FILES)
def test_any_other_damaged_line_is_reported_by_number(load, name):
    rows = SAMPLES[name].rstrip("\n").split("\n")
    for index, row in enumerate(rows):
        cuts = [row[:-1], row[: row.index(":") + 1]] if index < len(rows) - 1 else []
        for damaged in (*cuts, row.replace(":", "", 1), "Traceback", "42"):
            with pytest.raises(MessageError, match=rf"talk: line {index + 2}\b"):
                load("\n".join(["", *rows[:index], damaged, *rows[index + 1 :]]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no messages"),
        ('{"messages": []}', "no messages"),
        ('{"name": "package"}', "not a conversation"),
        ('{"instruction": "Add", "input": "1 2", "output": "3"}', "not a conversation"),
        ("[1, 2]", "not a conversation"),
        ("Notes", "line 1: not JSON"),
        ("```json\n[]\n```", "Markdown fence"),
        ("// saved today\n[]", "no comments"),
        ('[{"role": "user", "content": "a"},\n]', "comma"),
        (lines([CHAT[0], {"type": "human", "content": "a"}]), 'line 2: the message has a "type" where'),
        ('{"messages": "hello"}', '"messages" is not a list'),
        ('[{"role": "user", "content": "a"}, {"content": "b"}]', "item 2: not a message"),
        ('{"messages": [{"role": "user", "text": "a"}]}', 'line 1, message 1: the message has no "content"'),
        ('{"role": "user", "content": "a", "content": "b"}', '"content" twice'),
        ('{"conversations": [{"from": "narrator", "value": "a"}]}', "narrator"),
        ('{"session": "s", "format": "morse", "messages": []}', "morse"),
        (lines([{"messages": CHAT}, CHAT[1]]), "line 2: not a conversation like the others"),
        (SAMPLES["list.json"][:-2], "the JSON is cut off"),
        (SAMPLES["list.json"].replace('"user",', '"user"'), "line 8, column 5"),
        (lines([CHAT[0], {"role": "user", "content": "café"}]).encode("cp1252"), "line 2: not text in UTF-8"),
        (gzip.compress(lines(CHAT).encode(), mtime=0)[:-9], "gzip data is damaged"),
        (zstandard.compress(lines(CHAT).encode())[:-9], "zstd data is damaged"),
        (b"PK\x03\x04....", "zip file is damaged or cut off"),
        (zipped({"conversations.json": "[{}"}), "talk: conversations.json, line 1: the JSON is cut off"),
        (zipped({"a": "{}"}, zipfile.ZIP_BZIP2), "not deflate"),
        (zipped({"a/event-00000-0f.json": "{}", "b/event-00000-0f.json": "{}"}), "several folders"),
        (zipped({"a": "{}"}).replace(b"\x14\x00\x00\x00\x08", b"\x14\x00\x01\x00\x08"), "it has a password"),
        ("[" * 100_000, "nested deeper"),
        ('{"role": "user", "content": "a", "x": ' + "[" * 200 + "]" * 200 + "}", "nested deeper"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_refusals_name_the_cause(load, content, cause):
    with pytest.raises(MessageError, match=cause):
        load(content)


@pytest.mark.parametrize(
    "content",
    [
        "# aider chat started\n\n#### Fix the menu\n",
        "[2026-01-01 09:00] user: Hello\n",
        "role,content\nuser,Hello\n",
        b"\x89PNG\r\n\x1a\n",
        b"SQLite format 3\0",
        zipped({"a.txt": "a", "b.txt": "b"}),
        '{"staff": [{"name": "Ann", "role": "cook"}]}',
        '{"mapping": {"a": "b"}}',
        '[{"uuid": "1", "chat_messages": [{"sender": "human", "text": "Hello"}]}]',
        '[{"ts": 1, "type": "say", "say": "text", "text": "Hello"}]',
        '{"messages": [{"author": "Ann", "text": "Hello"}]}',
        '{"runs": [{"messages": [{"role": "assistant", "content": "", "tool_calls": [{"name": "read"}]}]}]}',
        '{"type": "user", "uuid": "1", "parentUuid": null, "message": {"role": "user", "parts": []}}',
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_sound_file_of_another_kind_is_told_what_is_read(load, content):
    with pytest.raises(MessageError, match=r"ctxpager reads message lists .* Gemini CLI") as refusal:
        load(content)
    assert not re.search("damaged|cut off|not valid|UTF-8", str(refusal.value).partition("talk: ")[2])


def test_an_export_in_a_zip_gives_its_conversations_and_nothing_else(load, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 5000)
    parts = {f"conversations-00{n}.json": json.dumps([CHATGPT | {"conversation_id": f"t{n}"}]) for n in (1, 0)}
    others = {"user.json": "{}", "shared_conversations.json": "[1]", "photo.png": random.Random(0).randbytes(9000)}
    assert [transcript.id for transcript in load(zipped(parts | others))] == ["t0", "t1"]
    with pytest.raises(MessageError, match="larger than the limit of 5,000 bytes"):
        load(zipped({name: content.ljust(2501) for name, content in parts.items()}))


@pytest.mark.parametrize("name", ["event_{:06d}_0f.json", "t1/events/event-{:05d}-0f.json"])
def test_events_in_a_zip_are_read_in_order(load, name):
    events = {name.format(n): json.dumps(OPENHANDS_SDK[n], indent=2) for n in (4, 0, 3, 1, 2)}
    assert load(zipped(events | {"meta.json": "{}"}))[0].messages == CHAT


def test_a_missing_file_and_a_folder(tmp_path):
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(PagerError, match=re.escape(str(path))):
            read(path)


def test_sizes_just_within_and_past_the_limits(load, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_CHARACTERS", 1000)
    monkeypatch.setattr(limits, "FILE_BYTES", 5000)
    within = lines([{"role": "user", "content": "a" * 980}])
    assert load(within.ljust(5000))
    with pytest.raises(MessageError, match="line 1: larger than the limit of 1,000"):
        load(lines([{"role": "user", "content": "a" * 1001}]))
    for pack in (bytes, gzip.compress, zstandard.compress):
        with pytest.raises(MessageError, match="larger than the limit of 5,000 bytes"):
            load(pack(within.ljust(5001).encode()))


CAPPED = """
import os, resource, sys
from pager.errors import MessageError
from pager.transcripts import read
cap = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE") + 200 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    read(sys.argv[1])
except MessageError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.parametrize(
    ("pack", "size", "cause"),
    [
        (gzip.compress, 2 * limits.FILE_BYTES, "larger than the limit"),
        (zstandard.compress, 50 * limits.FILE_BYTES, "larger than the limit"),
        (zstandard.compress, limits.FILE_BYTES // 2, "not enough memory"),
    ],
)
def test_a_file_that_unpacks_to_too_much_under_a_memory_cap(tmp_path, pack, size, cause):
    (tmp_path / "big").write_bytes(pack(b"a" * 2**23) * (size // 2**23))
    run = subprocess.run([sys.executable, "-c", CAPPED, tmp_path / "big"], capture_output=True, text=True)
    assert cause in run.stdout, run.stderr


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def with_odd_values(content, name, chance):
    values = [json.loads(row) for row in content.split("\n") if row] if name in LINE_FILES else [json.loads(content)]
    for _ in range(chance.randint(1, 3)):
        container, key = chance.choice(list(places(values)) or [([0], 0)])
        if chance.random() < 0.3:
            del container[key]
        else:
            container[key] = chance.choice([None, True, 7, "", "user", "u1", [], {}, [None], [{}], {"type": []}])
    return lines(values).encode()


def with_odd_bytes(content, chance):
    data = bytearray(chance.choice(list(WAYS.values()))(content))
    start = chance.randrange(len(data))
    data[start : start + chance.choice([0, 1, 20, 10_000])] = chance.randbytes(chance.randint(0, 3))
    return bytes(data)


@pytest.mark.parametrize("name", SAMPLES)
def test_fuzzed_files_are_read_or_refused_and_never_crash(load, name):
    chance, refused = random.Random(name), 0
    for _ in range(ROUNDS):
        for content in (with_odd_values(SAMPLES[name], name, chance), with_odd_bytes(SAMPLES[name], chance)):
            try:
                assert all(transcript.messages for transcript in load(content))
            except MessageError as error:
                assert "talk: " in str(error)
                refused += 1
    assert 0 < refused < 2 * ROUNDS

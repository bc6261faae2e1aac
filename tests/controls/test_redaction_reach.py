"""Redaction reaches every place that can hold text, and spares what a provider needs."""

import json
import random
from functools import partial

import pytest

from pager import Pager
from pager.formats import DEFAULT_FORMAT
from pager.formats.typed import fields
from pager.formats.typed.format import TypedFormat
from pager.frozen import redaction as earlier
from pager.redaction import Redactor
from support.clients import client_for
from support.conversations import Conversation, png
from support.faults import assert_sound
from support.invariants import check_view
from support.sessions import every_format, stored_text
from support.upstream import upstream

CARD, MAIL, OTHER, KEY = 4111111111111111, "ann@corp.example", "bob@corp.example", "sk-" + "a1" * 20
PATTERNS = [r"\b\d{16}\b", r"[\w.]+@corp\.example"]
SECRET = "[redacted: secret]"
DATA = {"card": CARD, "cards": [float(CARD)], "roles": {MAIL: "admin", OTHER: "guest"}}
# Under every name that means something to a provider.
DISGUISED = [dict.fromkeys(sorted(fields.KNOWN | fields.BOUNDS), secret) for secret in (KEY, MAIL, CARD)]


def redact(value, patterns=PATTERNS):
    return DEFAULT_FORMAT.redacted(value, Redactor(patterns))


@pytest.fixture
def pager():
    with Pager(":memory:", embedder=None, redact=PATTERNS) as pager:
        yield pager


def assert_clean(*values):
    text = str(values)
    assert [secret for secret in (str(CARD), MAIL, OTHER, KEY) if secret in text] == []


@every_format
def test_numbers_and_keys_in_arguments_are_redacted_and_no_value_is_lost(pager, format):
    session = pager.session("s", budget=8_000, format=format)
    view = session.fit(Conversation(format).user("Pay.").round("pay", DATA, "ok").messages)
    check_view(view, format, 8_000)
    [call] = session._log.parse(view.messages[1]).calls
    roles = {SECRET: "admin", "[redacted: secret 2]": "guest"}
    assert json.loads(call.text) == {"card": SECRET, "cards": [f"{SECRET}.0"], "roles": roles}
    assert session.fit(view.messages).turn == view.turn
    assert_clean(view, stored_text(pager))


@every_format
def test_no_field_name_shields_a_secret(pager, format):
    session = pager.session("s", budget=100_000, format=format)
    unknown = {"extra": DISGUISED, "card": CARD, MAIL: 1, "data": KEY, "file_data": KEY, "signature": KEY}
    block = {"type": "contact", "name": KEY, "data": KEY, "id": MAIL, "index": CARD, "status": KEY, "more": DISGUISED}
    session.append({"role": "system", "content": "Be brief.", "name": KEY}, metadata=CARD)
    session.append({"role": "user", "content": [block], **unknown}, metadata=[DATA, *DISGUISED])
    session.interject(Conversation(format).round("pay", {"all": DISGUISED}, "ok").messages)
    session.append({"role": MAIL, "content": [{"type": KEY}]})
    schema = {"type": "object", "properties": {MAIL: {"enum": [CARD], "default": {"name": KEY}}}}
    view = session.build(tools=[{"name": "pay", "input_schema": schema, "input_examples": DISGUISED}])
    assert session.messages()[1].metadata[0]["roles"] == {SECRET: "admin", "[redacted: secret 2]": "guest"}
    assert_clean(view.messages, view.system, session.view(1), session.export(), stored_text(pager))


def test_every_kind_of_call_is_redacted_and_stays_valid(pager):
    command, text = ["pay", str(CARD)], json.dumps(DATA)
    calls = [
        {"type": "custom_tool_call", "name": "pay", "input": text},
        {"type": "local_shell_call", "action": {"type": "exec", "command": command, "env": {MAIL: "1", "id": KEY}}},
        {"type": "shell_call", "action": {"commands": command, "timeout_ms": 5_000}},
        {"type": "apply_patch_call", "operation": {"type": "create_file", "path": MAIL, "diff": text}},
        {"type": "computer_call", "action": {"type": "type", "text": MAIL}, "pending_safety_checks": []},
    ]
    for number, call in enumerate(calls):
        ids = {"id": "item", "call_id": "call"} | ({} if "input" in call else {"status": "completed"})
        session = pager.session(str(number), budget=8_000, format="responses")
        view = session.fit([{"role": "user", "content": "Pay."}, call | ids])
        check_view(view, "responses", 8_000)
        assert_clean(view)
    served = [
        {"type": "mcp_call", "id": "m", "server_label": "bank", "name": "pay", "arguments": text, "output": text},
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": DATA},
        {"role": "assistant", "function_call": {"name": "pay", "arguments": text}},
        {"role": "assistant", "tool_calls": [{"id": "c", "type": "custom", "custom": {"name": "pay", "input": text}}]},
    ]
    assert_clean(redact(served), stored_text(pager))
    assert json.loads(redact(calls[0])["input"])["card"] == SECRET


def test_a_speaker_keeps_a_name_that_providers_allow():
    assert redact({"role": "user", "name": MAIL, "content": ""})["name"] == "redacted"
    assert redact({"role": "user", "name": "ann", "content": ""})["name"] == "ann"


def test_what_a_provider_needs_is_intact_whatever_the_patterns():
    image, seal = png(size=100), "Eq4BCkYI+1234/abcd=="
    url, signed = f"data:image/png;base64,{image}", {"google": {"thought_signature": seal}}
    call = {"id": "call_1234", "type": "function", "function": {"name": "read_1234", "arguments": "{ }"}}
    blocks = [
        {"type": "thinking", "thinking": "", "signature": seal},
        {"type": "redacted_thinking", "data": seal},
        {"type": "tool_use", "id": "toolu_1234", "name": "read_1234", "input": {}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": image}},
        {"type": "image_url", "image_url": {"url": url, "detail": "auto"}},
        {"type": "input_audio", "input_audio": {"format": "mp3", "data": image}},
        {"type": "input_file", "file_data": image, "file_id": "file-1234"},
        {"type": "text", "text": "", "cache_control": {"type": "ephemeral", "ttl": "1h"}},
        {"type": "picture", "inline_data": {"mime_type": "image/png", "data": image}},
    ]
    intact = [
        {"role": "assistant", "content": blocks[:-1], "tool_calls": [call | {"extra_content": signed}]},
        {"role": "tool", "tool_call_id": "call_1234", "name": "read_1234", "content": ""},
        {"type": "reasoning", "id": "rs_1234", "summary": [], "encrypted_content": seal},
        {"type": "image_generation_call", "id": "ig_1234", "status": "completed", "result": image},
        {"type": "computer_call", "call_id": "c1", "action": {"type": "click", "button": "left", "x": 1234, "y": 5}},
    ]
    assert redact(intact, [r"\w"]) == intact
    assert redact(blocks, [r"\d"]) == blocks
    schema = {"name": "pay", "input_schema": {"type": "integer", "maximum": 2**53 - 1}}
    assert redact([schema]) == [schema]


@pytest.mark.parametrize(
    "arguments",
    [
        f'{{"to": "{MAIL}", "to": "nobody"}}',
        '{"to": "ann\\u0040corp.example"}',
        f'{{"card": {CARD}e400, "far": 1e400}}',
        f'{{"card": 0.{CARD}, "long": {"7" * 5_000}}}',
        f'{{"card": -{CARD}, "half": "\\ud83d"}}',
    ],
    ids=range(5),
)
def test_arguments_stay_json_however_they_are_spelt(arguments):
    cleaned = redact({"type": "function_call", "arguments": arguments})
    assert_clean(json.loads(cleaned["arguments"].encode(), parse_constant=pytest.fail))
    assert redact(cleaned) == cleaned


def test_a_pattern_may_know_a_value_by_its_field():
    own = Redactor([r'"pin": ?"?(?P<secret>\d+)', r'"ssn":"[\d-]+"'])
    given = {"pin": 1234, "in": {"pin": "1234", "ssn": "078-05-1120", "password": 123456}, "port": 1234}
    assert own.data(given) == {"pin": SECRET, "in": dict.fromkeys(given["in"], SECRET), "port": 1234}


def test_a_secret_cannot_pass_as_a_marker():
    assert_clean(redact(f"[redacted: {MAIL}] [redacted: {CARD}] [redacted: secret {CARD}]"))


def test_signed_reasoning_that_holds_a_secret_is_left_out():
    thought = {"type": "reasoning.text", "text": MAIL, "signature": "sealed"}
    assert redact({"role": "assistant", "reasoning_details": [thought]})["reasoning_details"] == []


def test_a_query_reaches_long_term_memory_redacted(pager):
    class Memory(list):
        remember = print

        def search(self, query, limit):
            self.append(query)
            return []

    pager.session("s", memory=(memory := Memory())).search_memory(f"Who is {MAIL}?")
    assert memory == [f"Who is {SECRET}?"]


def test_a_wrapped_client_redacts_what_it_cannot_page(pager):
    with upstream() as server:
        client = pager.wrap(client_for("responses", server.url), budget=100)
        client.responses.create(model="m", input=MAIL, instructions=f"{OTHER} leaves no room. " * 100)
        client.responses.create(model="m", input=MAIL, instructions=OTHER, previous_response_id="resp_1")
    assert [request.body["input"] for request in server.requests] == [SECRET, SECRET]
    assert_clean([request.body for request in server.requests])


def test_the_earlier_wording_is_the_one_that_was_released():
    def message(key, arguments):
        call = {"id": "c", "function": {"name": "pay", "arguments": arguments}}
        return {"role": "assistant", "name": MAIL, "data": KEY, "content": key, "tool_calls": [call]}

    given = message(KEY, f'{{"card":{CARD},"{MAIL}":"{OTHER}"}}')
    released = message("[redacted: API key]", f'{{"card": {CARD}, "{MAIL}": "{SECRET}"}}')
    assert earlier.redacted(Redactor(PATTERNS).patterns, given) == released


@every_format
@pytest.mark.parametrize("resent", ["history", "view"])
def test_a_session_in_the_earlier_wording_goes_on_and_what_it_dropped_stays_dropped(
    tmp_path, monkeypatch, format, resent
):
    chat = Conversation(format).add({"role": "system", "content": "Regrettable.", "name": MAIL})
    chat.add({"role": "user", "content": "Pay.", "name": MAIL}).assistant("Which card?")
    chat.add({"role": "user", "content": "Regrettable too.", "name": MAIL}).work(20).round("pay", {"card": CARD}, "ok")
    with monkeypatch.context() as patch, Pager(tmp_path, embedder=None, redact=PATTERNS) as pager:
        patch.setattr(TypedFormat, "redacted", lambda _, value, redactor: earlier.redacted(redactor.patterns, value))
        session = pager.session("s", budget=2_500, format=format)
        session.fit(chat.messages)
        session.drop([1, 4])
        last, held = session.fit(chat.messages), session.messages()
    new = chat.round("pay", {"card": CARD + 1, OTHER: "payee"}, "ok").messages[-2:]
    with Pager(tmp_path, embedder=None, redact=PATTERNS) as pager:
        view = pager.session("s").fit(chat.messages if resent == "history" else last.messages + new)
        assert view.messages[:-2] == last.messages and pager.session("s").messages()[:-2] == held
        assert not [text for text in ("Regrettable", str(CARD + 1), OTHER) if text in stored_text(pager) + str(view)]
        assert_sound(pager)


def test_a_key_without_a_value_is_redacted_again_when_it_is_resent(pager):
    session, message = pager.session("s", budget=8_000), {"role": "user", "content": "Hello.", MAIL: None}
    assert_clean(session.fit([message]), session.fit([message | {OTHER: None}]))


def test_a_match_that_makes_the_next_one_is_got_through():
    assert "1111" not in Redactor([r"\b\d{4}"]).text("1" * 200_000)


@pytest.mark.parametrize("seed", range(4))
def test_redacting_twice_changes_nothing(seed):
    chance = random.Random(seed)
    patterns = [*PATTERNS, r"\d", r"\b\d{2}", r"secret", r"\w+ \w+", r"\].", r"a(?P<secret>.{20})", r"^\S+$", r'": .']
    words = [MAIL, OTHER, KEY, str(CARD), SECRET, "[redacted: secret 2]", "token=", "password", " ", "]", "a", "12"]

    def text():
        return "".join(chance.choices(words, k=chance.randrange(4)))

    def value(depth):
        kind = chance.randrange(6 if depth else 3)
        if kind < 3:
            return [text(), text(), chance.choice([CARD, 12, 1.5, None, True])][kind]
        keys = [chance.choice([text(), chance.choice(sorted(fields.KNOWN))]) for _ in range(4)]
        holder = {key: value(depth - 1) for key in keys}
        return [holder, list(holder.values()), {"arguments": json.dumps(holder)}][kind - 3]

    for _ in range(150):
        own, given = Redactor(chance.sample(patterns, 3)), value(2)
        for clean in (partial(DEFAULT_FORMAT.redacted, redactor=own), own.data):
            assert clean(cleaned := clean(given)) == cleaned
        assert not isinstance(given, dict) or len(cleaned) == len(given)

import json

import pytest

from pager import Pager, PagerError
from pager.redaction import Redactor
from support.conversations import Conversation, png
from support.invariants import check_view, text_of
from support.sessions import every_format, stored_text

BODY = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
KEY = "sk-" + BODY
SECRETS = [
    KEY,
    f"sk-ant-api03-{BODY}",
    f"ghp_{BODY}",
    f"github_pat_{BODY}",
    f"xoxb-{BODY}",
    f"hf_{BODY}",
    f"sk_live_{BODY}",
    f"AIza{BODY[:35]}",
    "AKIA" + BODY[:16].upper(),
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
    f"Authorization: Bearer {BODY}",
    f"postgresql://app:{BODY}@db/app",
    f"AWS_SECRET_ACCESS_KEY={BODY}",
    f'"password": "{BODY}"',
    f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n{BODY}\n-----END RSA PRIVATE KEY-----",
    f"-----BEGIN PRIVATE KEY-----\n{BODY}\n{BODY}",
]
INNOCENT = [
    "task-management-system-overview-2024 and sk-learn-compatible-estimator-api",
    "commit 3f786850e387550fdab836ed7e6dc881de23001b, id 123e4567-e89b-12d3-a456-426614174000",
    "token = self.next_token2(); password = read_password(); max_tokens=100000000",
    "https://example.org:8080/a@b postgresql://app:${PASSWORD}@db",
]


@pytest.fixture
def pager():
    with Pager(":memory:", embedder=None, redact=[r"ACME-\d{6}", r"pin (?P<secret>\d{4})"]) as pager:
        yield pager


@pytest.mark.parametrize("secret", SECRETS, ids=range(len(SECRETS)))
def test_common_shapes_are_found_in_prose_and_in_json(secret):
    for text in (f"Before\n{secret}\nAfter.", json.dumps(f"Before\n{secret}\nAfter.")):
        cleaned = Redactor().text(text)
        assert BODY[:10].lower() not in cleaned.lower() and "Before" in cleaned and "After." in cleaned
        assert Redactor().text(cleaned) == cleaned


def test_ordinary_text_is_left_alone():
    assert Redactor().data(INNOCENT) == INNOCENT


@pytest.mark.parametrize("unit", ["sk-", "eyJ", "://a:", "-----BEGIN PRIVATE KEY-----", "token=", "bearer "])
def test_text_that_nearly_matches_again_and_again_is_got_through(unit):
    assert Redactor().text(unit * 20_000 + "\n").endswith("\n")


@every_format
def test_no_secret_is_stored_or_shown(pager, format):
    session = pager.session("s", budget=8_000, format=format, summarize=lambda text: f"Used {KEY}.")
    chat = Conversation(format).system(f"Key: {KEY}").user("Use ACME-123456 with pin 9876.", image=png())
    chat.round("sh", {"command": f"export A=1\n{KEY}", "password": "correcthorse"}, f"echo {KEY}").work(20)
    session.fit(chat.messages[:2], system=f"Also {KEY}")
    session.notes.write(KEY)
    session.journal.append("key", KEY)
    session.set_summary(KEY)
    view = session.fit(chat.messages, system=f"Also {KEY}")
    session.compress(KEY, [8])
    session.append({"role": "user", "content": "More."}, metadata={"auth": KEY})
    session.flush()
    check_view(view, format, 8_000, sdk=False)
    assert "Use [redacted: secret] with pin [redacted: secret]." in text_of(view) and png() in str(view.messages)
    assert any(event.kind == "summarize" for event in session.events())
    for secret in (BODY, BODY.lower(), "ACME-123456", "pin 9876", "correcthorse"):
        assert secret not in stored_text(pager) + str([view.messages, view.system])


def test_the_same_history_is_recognised_again(pager):
    session, chat = pager.session("s", budget=8_000), Conversation("openai").user(KEY).round("sh", {"a": KEY}, KEY)
    view = session.fit(chat.messages)
    assert session.fit(json.loads(json.dumps(chat.messages))).turn == session.fit(view.messages).turn == view.turn


def signatures(view):
    blocks = (
        block for message in view.messages if isinstance(message["content"], list) for block in message["content"]
    )
    return [block["signature"] for block in blocks if block["type"] == "thinking"]


def test_thinking_stays_where_it_was_signed_after_redacted_text(pager):
    session = pager.session("s", budget=8_000, format="anthropic")
    chat = Conversation("anthropic").user(KEY).round("sh", {}, KEY, "One.").round("sh", {}, "ok", "Two.")
    assert signatures([session.fit(history) for history in chat.prompts()][-1]) == ["sealed1", "sealed2"]


def test_thinking_is_left_out_where_redaction_would_break_its_signature(pager):
    chat = Conversation("anthropic").user("Go.").round("sh", {}, KEY, "One.").round("sh", {}, "ok", "Two.")
    assert signatures(pager.session("imported", budget=8_000, format="anthropic").fit(chat.messages)) == ["sealed1"]
    chat = Conversation("anthropic").user("Go.").round("sh", {}, "ok", f"I saw {KEY}.")
    view = pager.session("tainted", budget=8_000, format="anthropic").fit(chat.messages)
    assert signatures(view) == [] and BODY not in stored_text(pager)


@pytest.mark.parametrize("redact", [["hunter2("], ["x*"], [7], 7])
def test_a_wrong_pattern_is_refused_without_being_repeated(redact):
    with pytest.raises(PagerError, match="redact") as refusal:
        Pager(":memory:", embedder=None, redact=redact)
    assert "hunter2" not in str(refusal.value)


def test_the_key_in_a_hosted_tool_is_sent_but_never_stored():
    public = {"type": "mcp", "server_label": "files", "server_url": "https://files.example/mcp"}
    tool = public | {"authorization": "hunter2", "headers": {"X-Key": "hunter3"}}
    with Pager(":memory:", embedder=None) as pager:
        session = pager.session("s", budget=2_000, format="responses")
        view = session.fit([{"role": "user", "content": "List my files."}], tools=[tool])
        assert view.tools == [tool]
        assert session.view(view.turn).tools == [public]

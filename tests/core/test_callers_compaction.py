"""After an agent has summarised its own history, the originals stay in reach, and the prompt says so."""

import re

import pytest

from support.conversations import Conversation, only
from support.invariants import text_of

SUMMARY = "This session is being continued from a previous conversation. Modules were read."


def before(format):
    chat = Conversation(format).user("Audit the code.").work(3)
    return chat.round("read", {"path": "vault.txt"}, "The vault code is zebra-4471.").work(3).assistant("Done.")


def check_originals(session, chat, tools):
    first = session.fit(chat.messages, tools=tools)
    named = re.findall(r"the summary replaces are intact as (p\d+-p\d+); context_read shows them", text_of(first))
    assert ["zebra-4471" in session.read(pages) for pages in named] == [True] * bool(tools)
    assert "zebra" not in text_of(first) and (tools or first.messages == chat.messages)

    later = session.fit(chat.assistant("Ready.").user("What was the vault code?").messages, tools=tools)
    assert later.messages[: len(first.messages)] == first.messages
    assert "zebra-4471" in str(later.messages[-1])
    session.fit(later.messages, tools=tools)
    assert not any("intact as" in session.read(page.id) for page in session.pages())


@pytest.mark.parametrize("has_tools", [False, True])
@pytest.mark.parametrize("keeps", ["nothing", "the requests", "the end"])
def test_the_originals_are_named_and_fault_in(pager, format, keeps, has_tools):
    session, old = pager.session("s", budget=20_000, format=format), before(format)
    session.fit(old.user("Summarise.").messages)
    chat = Conversation(format, old.messages[:1] if keeps == "the requests" else (), serial=100).user(SUMMARY)
    chat = chat.add(*old.messages[-2:]) if keeps == "the end" else chat.assistant("Noted.").user("Go on.")
    check_originals(session, chat, session.tools() if has_tools else None)


@only("responses")
def test_the_providers_summary_counts_too(pager, format):
    session, old = pager.session("s", budget=20_000, format=format), before(format)
    session.fit(old.messages)
    chat = Conversation(format, old.messages[:1], serial=100).add({"type": "compaction", "encrypted_content": "x"})
    check_originals(session, chat.user("Go on."), session.tools())


def test_a_history_that_is_merely_trimmed_comes_back_unchanged(pager, format):
    session, old = pager.session("s", budget=20_000, format=format), Conversation(format).talk(8).user("And?")
    session.fit(old.messages)
    assert session.fit(old.messages[6:]).messages == old.messages[6:]

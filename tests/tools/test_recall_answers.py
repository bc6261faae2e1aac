"""What context_search and context_read tell a model about the pages that they quote."""

import re

import pytest

from support.conversations import Conversation, prose
from support.sessions import every_format

OLD, NEW = "def connect():\n    timeout_seconds = 30\n", "def connect():\n    timeout_seconds = 90\n"
EDIT = {"file_path": "net.py", "old_string": OLD, "new_string": NEW}


def labels(answer):
    return {int(page): text for page, text in re.findall(r"(?m)^\[p(\d+) (.*)\]$", answer)}


def stored(pager, chat):
    session = pager.session("s", budget=16_000, format=chat.format)
    session.fit(chat.messages)
    return session


def with_a_read(format):
    """The file's text is p3."""
    return Conversation(format).user("Start.").round("Read", {"file_path": "net.py"}, f"import socket\n{OLD}")


@every_format
def test_each_page_of_a_range_has_its_label_and_a_split_text_says_where_it_goes_on(pager, format):
    chat = Conversation(format).user("Start.").round("read", {"path": "log.txt"}, prose(700)).work(1)
    session = stored(pager, chat)
    last = max(row.id for row in session.pages() if row.message == 3)
    answer = chat.ask(session, "context_read", page="p2-p4").answer
    assert labels(answer) == {2: "read call", 3: "read log.txt", 4: "read log.txt; continued"}
    assert re.findall(r"goes on in (.*)\]", answer) == [f"p5-p{last}"]
    assert session.read(3) in answer and session.read(4) in answer
    answer = chat.ask(session, "context_read", page=last).answer
    assert labels(answer) == {last: "read log.txt; starts at p3"} and "goes on" not in answer
    answer = chat.ask(session, "context_search", query=session.read(4)[:80], exact=True).answer
    assert labels(answer) == {4: "read log.txt; starts at p3"} and f"goes on in p5-p{last}]" in answer


@every_format
def test_a_hit_that_an_edit_replaced_names_the_edit(pager, format):
    chat = with_a_read(format).round("Edit", EDIT, "Edited.").work(60)
    session = stored(pager, chat)
    for answer in (
        chat.ask(session, "context_search", query="timeout_seconds").answer,
        chat.ask(session, "context_read", page="p3-p6").answer,
    ):
        found = labels(answer)
        assert "changed at p4" in found[3] and "changed by this edit, p4-p6" in found[5] and "changed" not in found[6]


def test_an_edit_that_failed_has_replaced_nothing(pager):
    chat = with_a_read("openai").round("Edit", EDIT, "Error: the old text was not found")
    found = labels(chat.ask(stored(pager, chat), "context_read", page="p3-p6").answer)
    assert not re.search("changed|replaced", str(found)) and "failed" in found[6]


@pytest.mark.parametrize("edited_first", [True, False])
def test_a_fork_is_told_only_of_changes_that_it_can_read(pager, edited_first):
    chat = with_a_read("openai")
    session = stored(pager, chat.round("Edit", EDIT, "Edited.") if edited_first else chat)
    fork = session.fork()
    session.fit(chat.round("Edit", EDIT, "Edited.").messages)
    answer = Conversation("openai").ask(fork, "context_read", page=3).answer
    assert re.findall(r"changed at (p\d+)", answer) == (["p4"] if edited_first else [])


def test_weak_hits_are_left_out_however_well_the_request_matches(pager):
    chat = Conversation("openai").user("Start.").round("read", {}, f"The vault code is 7391. {prose(100)}")
    for number in range(25):
        chat.round("read", {"path": f"{number}.txt"}, f"Some code. {prose(100, number)}")
    session = stored(pager, chat.assistant("Done.").user("vault code"))
    answer = chat.ask(session, "context_search", query="vault code").answer
    assert "7391" in answer and "Some code." not in answer
    assert len(session.search("vault code")) == 5


def test_a_pages_label_counts_against_the_room_for_an_answer(pager):
    chat = Conversation("openai").user("Start.").round("read", {"path": "a/b/c/d/e/f/g/h/i/j/k/l.txt"}, prose(9_000))
    session = pager.session("s", budget=8_000)
    session.fit(chat.messages, tools=session.tools())
    view = session.fit(chat.ask(session, "context_read", page="p3-p40").messages, tools=session.tools())
    assert len(labels(chat.answer)) > 2 and view.messages[-1] == chat.messages[-1]

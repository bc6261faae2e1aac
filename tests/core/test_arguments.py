"""Every public method, given every kind of wrong value for each of its arguments."""

import inspect
import re
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy
import pytest

from pager import Pager, PagerError, Session, StoreError
from pager.log.transaction import Transaction
from pager.tools.file.context_file import ContextFile
from pager.tools.journal import Journal
from pager.tools.notes import Notes
from support.conversations import Conversation, call, tool
from support.sessions import stored_text


class Text(str):
    """What many libraries hand out for a string."""


HISTORY = Conversation("openai").user("Fix the parser.").work(2, words=5).messages
MORE = {"role": "user", "content": "More."}
VALUES = [
    *(None, True, 0, -1, 2**40 - 1, 2**64, -(10**5_000), 1.5, float("nan"), numpy.int64(2), numpy.array([1, 2])),
    *("", " ", "x" * 5_000, "\0", "\ud83d", "~nobody-at-all/x", Text("openai"), b"p1", Path("\0")),
    *([], [None], [[]], [2**64], [10**5_000], [numpy.array([1, 2])], {}, {1: 2}, {"role": []}, {None}),
    *({"prompt_tokens": 2**64}, {"role": "user", "content": numpy.array([1, 2])}, object(), int, datetime.min),
]
# What each call needs in order to succeed. Its other arguments are left out.
VALID = {
    "fit": {"messages": [*HISTORY, MORE], "tools": [tool("openai")], "system": "Be brief."},
    "store": {"messages": [*HISTORY, MORE], "system": "Be brief."},
    "append": {"message": MORE},
    "interject": {"messages": [MORE]},
    "view": {"turn": 1},
    "message": {"id": 1},
    "search": {"query": "parser"},
    "search_memory": {"query": "parser"},
    "read": {"page": 1},
    "ask": {"question": "Why?"},
    "owns": {"tool_name": "read"},
    "handle": {"call": call("openai", "context_read", {"page": "p1"})},
    "record_usage": {"usage": {"prompt_tokens": 100}},
    "shrink": {"error": "prompt is too long: 9000 tokens > 8000 maximum"},
    "set_model": {"model": "gpt-4o"},
    "set_summary": {"text": "So far, so good."},
    **{name: {"pages": 3} for name in ("pin", "unpin", "evict", "restore")},
    "compress": {"summary": "Read it.", "first": 2, "last": 3},
    "deactivate": {"placeholder": 1},
    "drop": {"first": 2, "last": 3},
    "Notes.write": {"text": "A note."},
    "Journal.append": {"kind": "result", "text": "It works."},
    "Journal.export": {"path": "journal.jsonl"},
    "session": {"id": "new", "budget": 2_000},
    "__contains__": {"id": "s"},
    "delete": {"id": "s"},
    "expire": {"older_than": 3_600},
    "wrap": {"client": None},
}
OWNERS = {
    Pager: lambda pager, session: pager,
    Session: lambda pager, session: session,
    Notes: lambda pager, session: session.notes,
    Journal: lambda pager, session: session.journal,
    ContextFile: lambda pager, session: session.file,
}
PUBLIC = [
    (owner, method)
    for owner in OWNERS
    for name, method in inspect.getmembers(owner, inspect.isfunction)
    if not name.startswith("_") or name == "__contains__"
]
METHODS = [(owner, method) for owner, method in PUBLIC if len(inspect.signature(method).parameters) > 1]
WRITERS = "fit store append interject build record_usage shrink set_model set_summary rewind reset pin evict restore "
WRITERS += "compress deactivate drop fork handover Notes.write Journal.append ContextFile.write session"
# An error names the argument, or else says this of it.
CAUSES = {
    "pages": "page",
    "ids": "message id",
    "first": "range|message",
    "last": "range|message",
    "id": "session|message",
    "text": "note|entry|summary",
    "groups": "group",
    "older_than": "age",
    "path": "cannot (read|write)|is missing|stale",
    "create": "no session",
    "budget": "room",
    "messages": "message",
}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def name_of(method):
    return method.__qualname__.removeprefix("Session.").removeprefix("Pager.")


def used(pager):
    for id in pager.sessions():
        pager.delete(id)
    session = pager.session("s", budget=2_000, ask=lambda prompt: "Because.", files="files")
    session.fit(HISTORY)
    session.compress("Read it too.", [4, 5])
    session.file.write()
    session.notes.write("The next view is another.")
    session.flush()
    return session


@pytest.mark.parametrize(("owner", "method"), METHODS, ids=[method.__qualname__ for _, method in METHODS])
def test_a_wrong_value_is_named_stores_nothing_and_leaves_the_session_usable(pager, owner, method):
    valid = VALID.get(name_of(method), {})
    session, faults = used(pager), []
    before = stored_text(pager)
    for name, parameter in list(inspect.signature(method).parameters.items())[1:]:
        for index, value in enumerate(VALUES):
            arguments, options = ([value], {}) if parameter.kind is parameter.VAR_POSITIONAL else ([], {name: value})
            try:
                method(OWNERS[owner](pager, session), *arguments, **valid | options)
            except Exception as error:
                cause = f"{name}|{CAUSES.get(name, name)}|wrap takes"
                if not (isinstance(error, PagerError) and re.search(cause, str(error))):
                    faults.append(f"{name}=VALUES[{index}] raised {error!r:.200}")
                if stored_text(pager) != before:
                    faults.append(f"{name}=VALUES[{index}] failed, but stored something")
                assert session.history() == HISTORY
            if "s" in pager:
                session.flush()
            if stored_text(pager) != before:
                session = used(pager)
                before = stored_text(pager)
    assert not faults, "\n".join(faults)
    assert session.fit([*HISTORY, MORE]).messages[-1] == MORE


@pytest.mark.parametrize("name", WRITERS.split())
def test_a_call_that_cannot_commit_stores_nothing_and_can_be_made_again(pager, monkeypatch, name):
    [(owner, method)] = [(owner, method) for owner, method in PUBLIC if name_of(method) == name]
    session = used(pager)
    before, bound = stored_text(pager), partial(method, OWNERS[owner](pager, session), **VALID.get(name, {}))
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(Transaction, "_write", refuse)
        bound()
    assert session.history() == HISTORY and stored_text(pager) == before
    bound()
    assert stored_text(pager) != before


def refuse(draft):
    raise StoreError("the disk is full")


@pytest.mark.parametrize("name", list(inspect.signature(Pager).parameters))
def test_a_pager_opens_or_names_the_wrong_value(name):
    cause = f"{name}|folder"
    for value in VALUES[1:] if name == "store" else VALUES:  # None would open the user's own store
        try:
            Pager(**{"store": ":memory:", "embedder": None, "offline": True, name: value}).close()
        except PagerError as error:
            assert re.search(cause, str(error))


@pytest.mark.parametrize("value", [2**64, "\ud83d", object()], ids=["too large", "half a pair", "of no known type"])
def test_a_state_that_cannot_be_written_is_rolled_back(pager, value):
    session = used(pager)
    before = stored_text(pager)
    with pytest.raises((OverflowError, UnicodeError, TypeError)):
        session._engine.transact(lambda: setattr(session._log.state, "notes", value))
    assert stored_text(pager) == before and session.notes.read() == "The next view is another."


def test_a_session_that_failed_to_begin_leaves_no_options_behind(pager, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(Transaction, "create", refuse)
        pager.session("s", budget=2_000, format="anthropic")
    assert pager.session("s").format == "openai"


def test_usage_is_still_taken_when_the_totals_can_grow_no_more(pager):
    session = used(pager)
    session._engine.transact(lambda: setattr(session._log.state, "reported_tokens", 2**64 - 1))
    assert session.record_usage({"prompt_tokens": 100}).prompt_tokens == 100

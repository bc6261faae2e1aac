"""Fixtures and shorthands for tests of a session's controls."""

import pytest
import zstandard

from pager import Pager
from support.conversations import FORMATS, Conversation
from support.invariants import Checked, text_of

every_format = pytest.mark.parametrize("format", FORMATS)


@pytest.fixture
def pager():
    with Pager(":memory:", embedder=None, offline=True) as pager:
        yield pager


def filled(pager, format="openai", rounds=6, budget=8_000, id="s", **options):
    """A checked session that has seen an agent work, and the conversation."""
    session = Checked(pager.session(id, budget=budget, format=format, **options), sdk=False)
    chat = Conversation(format).user("Fix the parser.").work(rounds)
    session.fit(chat.messages)
    return session, chat


def shown(session, chat, **options):
    """The text of the next view, after a change that was asked for."""
    session.changed()
    return text_of(session.fit(chat.messages, **options))


def hit(session, text):
    """The row of the page table that holds `text`."""
    [found] = session.search(text, limit=1, exact=True)
    return next(row for row in session.pages() if row.id == found.page)


def stored_text(pager):
    """Every key and value in the store, decompressed."""
    found = []
    for space in pager._store.spaces():
        with pager._store.read(space) as reader:
            for key, value in reader.scan(b"", b"\xff"):
                found += [key, zstandard.decompress(value) if value.startswith(zstandard.FRAME_HEADER) else value]
    return b"\n".join(found).decode("utf-8", "replace")

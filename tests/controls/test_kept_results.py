"""`keep_results`: the newest result of the tools that the caller names outlasts evictions."""

import asyncio

import pytest

from pager import AsyncPager, Pager, PagerError
from support.conversations import Conversation
from support.invariants import text_of
from support.sessions import every_format

FIRST = "White: Kg1\nBlack: Kg8\nWhite is to move."
BOARD = "White: Ke1, Qd4\nBlack: Ke8, Rh8\nBlack is to move."


def game(format="openai"):
    chat = Conversation(format).user("Play.").round("board", {}, FIRST)
    return chat.round("board", {}, BOARD).work(60).messages


@every_format
def test_the_option_is_remembered_until_it_is_turned_off(tmp_path, format):
    with Pager(tmp_path, embedder=None) as pager:
        for id in ("on", "off"):
            pager.session(id, budget=4_000, format=format, policy="fifo", keep_results=["board"])
    with Pager(tmp_path, embedder=None) as pager:
        text = text_of(pager.session("on").fit(game(format)))
        assert BOARD in text and FIRST not in text
        assert BOARD not in text_of(pager.session("off", keep_results=False).fit(game(format)))


def test_an_async_session_takes_it():
    async def view():
        async with AsyncPager(":memory:", embedder=None) as pager:
            return await pager.session("s", budget=4_000, policy="fifo", keep_results={"board"}).fit(game())

    assert BOARD in text_of(asyncio.run(view()))


@pytest.mark.parametrize("value", ["board", True, 3, {"board": 1}, iter(["board"]), [""], ["board", None], [["board"]]])
def test_anything_but_names_is_refused(pager, value):
    with pytest.raises(PagerError, match=r"keep_results must .* names"):
        pager.session("s", keep_results=value)
    assert "s" not in pager

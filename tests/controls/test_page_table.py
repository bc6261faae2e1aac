"""A page is hot exactly if its text is in the prompt."""

import random
import re

import pytest

from support.conversations import Conversation, blanked, prose
from support.invariants import text_of
from support.sessions import every_format, hit

SECRET = "k8Jq2xVb91LmZp"


def step(chat, chance):
    """Every text is unique, so that finding it in a prompt says which page is shown."""
    n = chat.serial + 1
    thinking, size = f"Thought {n}: {prose(20, -n)}", chance.choice([40, 150, 400])
    match chance.choice(["read", "read", "read", "talk", "giant", "secret", "pair", "ask"]):
        case "read":
            chat.round("read", {"path": f"src/file_{n}_.py"}, f"marker{n} {prose(size, n)}", thinking)
        case "talk":
            chat.assistant(f"Found {n}: {prose(size, n)}\n\n{prose(30, n + 0.5)}", thinking=thinking).user(
                prose(40, n / 7)
            )
        case "giant":
            chat.round("bash", {"command": f"make part_{n}_"}, prose(4_000, n), thinking)
        case "secret":
            chat.round("get_board", {"name": f"board_{n}_"}, f"{prose(20, n)}\nDB_PASSWORD={SECRET}{n}\n")
        case "pair":
            chat.assistant(calls=[("bash", {"command": f"run job_{n}_{k}"}) for k in "ab"], thinking=thinking)
            chat.results(prose(30, n), prose(3_000, n + 0.5))
        case "ask":
            chat.assistant(f"That was step {n}.").user(f"Step {n}: what did marker{chance.randint(1, n)} say?")


def untrue_rows(session, view):
    text = text_of(view)
    wrong = []
    for row in session.pages():
        own = session.read(row.id).strip()
        if row.label.endswith(" call"):  # its arguments are JSON in the prompt, and a stub may name its target
            is_true = not row.hot or own.partition(": ")[2] in str(view.messages)
        else:  # the end of a long text can be a few common words
            is_true = row.hot == (own in text) or (len(own) < 40 and not row.hot and not re.search(r"\d", own))
        wrong += [] if is_true else [(row, own)]
    return wrong


@every_format
@pytest.mark.parametrize(("seed", "offload", "blanks"), [(0, None, False), (1, 900, False), (2, None, True)])
def test_a_page_is_hot_exactly_if_its_text_is_in_the_prompt(pager, format, seed, offload, blanks):
    chance, chat = random.Random(seed), Conversation(format).user("Port the billing code.")
    session = pager.session("s", budget=4_000, format=format, keep_results=["get_board"], offload=offload)
    for turn in range(24):
        step(chat, chance)
        cleared = max(0, len(chat.messages) - 2) if blanks and turn % 8 > 4 else 0
        view = session.fit(blanked(chat.messages[:cleared]) + chat.messages[cleared:])
        assert not untrue_rows(session, view), turn
    assert {row.hot for row in session.pages()} == {True, False}


def test_a_page_is_cold_if_its_secret_was_left_out_or_an_edit_was_applied_to_it(pager):
    session = pager.session("s", budget=4_000, policy="lru", keep_results=["env"])
    chat = Conversation("openai").user("Start.").round("env", {}, f"REGION=north\nDB_PASSWORD={SECRET}\n").work(30)
    for name in ("kept", "edited"):
        chat.round("Read", {"file_path": f"{name}.py"}, f"     1\tdef {name}():\n     2\t    return '{name} before'\n")
    chat.round("Edit", {"file_path": "edited.py", "old_string": "before", "new_string": "after"}, "Edited.")
    text = text_of(session.fit(chat.work(3).messages))
    assert "REGION=north" in text and SECRET not in text and not hit(session, SECRET).hot
    assert "edited after" in text and not hit(session, "edited before").hot
    assert "def kept():\n    return 'kept before'" in text and hit(session, "kept before").hot


def test_thinking_that_an_eviction_stripped_is_cold(pager):
    session = pager.session("s", budget=4_000, format="anthropic")
    chat = Conversation("anthropic").user("Start.").work(1, thinking=True)
    while not session.fit(chat.work(1, thinking=True).messages).evicted:
        pass
    assert not hit(session, f"Thought {chat.serial}.").hot and hit(session, f"module_{chat.serial}.py").hot


@every_format
def test_the_ends_of_a_message_that_is_cut_are_hot(pager, format):
    session = pager.session("s", budget=4_000, format=format)
    view = session.fit(Conversation(format).user("Start.").round("read", {}, prose(9_000)).messages)
    rows = session.pages()[2:]
    assert rows[0].hot and rows[-1].hot and not rows[len(rows) // 2].hot
    assert not {row.id for row in rows if row.hot} & set(view.evicted)


@every_format
def test_a_result_that_the_caller_blanked_is_cold_until_it_is_sent_whole_again(pager, format):
    session = pager.session("s", budget=8_000, format=format)
    chat = Conversation(format).user("Start.").round("read", {}, f"The vault code is 7391. {prose(60)}").work(8)
    session.fit(chat.messages)
    assert "7391" not in text_of(session.fit(blanked(chat.messages))) and not hit(session, "7391").hot
    assert "7391" in text_of(session.fit(chat.messages)) and hit(session, "7391").hot

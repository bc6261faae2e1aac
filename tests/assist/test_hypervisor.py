import json

import pytest

from pager import Hypervisor
from support.invariants import text_of
from support.sessions import every_format, filled, hit, shown, stored_text


def kinds(session):
    return [event.kind for event in session.events()]


def advised(pager, session, **proposal):
    """Attach a hypervisor that proposes this, and let it."""
    answer = f"Here you are {{as asked}}:\n```json\n{json.dumps(proposal)}\n```"
    pager.session(session.id, hypervisor=Hypervisor(lambda prompt: answer, every=1)).flush()


@every_format
def test_a_proposal_waits_for_an_eviction(pager, format):
    session, chat = filled(pager, format, rounds=40, budget=4_000, policy="fifo")
    pinned, wanted = (f"p{hit(session, f'marker{n}' + chr(10)).id}" for n in (2, 5))
    advised(pager, session, pin=[pinned], fault=[wanted], notes="MIND THE LEXER")
    while not (view := session.fit(chat.work(1).messages)).evicted:
        assert "MIND" not in text_of(view) and "marker2\n" not in text_of(view)
    assert all(text in text_of(view) for text in ("marker2\n", "marker5\n", "MIND THE LEXER"))
    assert session.history() == chat.messages and session.notes.read() == ""
    pager.session("s", hypervisor=False)
    assert not hit(session, "marker2\n").pinned


def test_an_expired_cache_lets_a_proposal_in(pager):
    session, chat = filled(pager)
    advised(pager, session, evict=["p4-p5"])
    assert session.fit(chat.work(1).messages).messages == chat.messages
    text = text_of(session.fit(chat.work(1).messages, cache="expired"))
    assert "marker2\n" not in text and "marker1\n" in text and "advise" in kinds(session)


def test_what_is_invalid_in_a_proposal_is_left_out(pager):
    session, chat = filled(pager, rounds=12, budget=4_000)
    session.pin(5)
    advised(
        pager, session, pin=["p1-p999", "p7", "p5000", None, {}], evict=["p1-p999", "nonsense"], fault=3.5, notes=[]
    )
    text = text_of(session.fit(chat.work(1).messages, cache="expired"))
    assert [n for n in range(1, 14) if f"marker{n}\n" in text] == [2, 3, 11, 12, 13] and "Fix the parser." in text
    assert [row.id for row in session.pages() if row.pinned] == [5, 7]


@pytest.mark.parametrize(
    "model", [lambda prompt: "I would pin p3.", lambda prompt: '{"a":' * 9_999, lambda prompt: 1 / 0]
)
def test_a_failing_hypervisor_changes_nothing(pager, caplog, model):
    session, chat = filled(pager, hypervisor=Hypervisor(model, every=1))
    session.flush()
    assert session.fit(chat.work(1).messages, cache="expired").messages == chat.messages
    assert "the hypervisor failed" in caplog.text


def test_it_keeps_its_own_schedule_and_its_prompt_is_bounded(pager):
    prompts = []
    hypervisor = Hypervisor(lambda prompt: prompts.append(prompt) or '{"pin": []}', every=5, tokens=1_500)
    session, chat = filled(pager, rounds=200, budget=4_000, hypervisor=hypervisor)
    for _ in range(14):
        session.fit(chat.work(1).messages)
        session.flush()
    assert len(prompts) == 3 and max(map(len, prompts)) < 7_000
    assert all(text in prompts[-1] for text in ("paged out", "Fix the parser.", "marker214"))


def test_its_notes_stay_behind_with_a_branch(pager):
    session, chat = filled(pager, rounds=40, budget=4_000)
    advised(pager, session, notes="ABANDONED")
    assert "ABANDONED" in shown(session, chat.work(2), cache="expired")
    pager.session("s", hypervisor=lambda prompt: "{}")
    assert "ABANDONED" not in shown(session, chat.branch(len(chat.messages) - 2).work(1))


def test_its_notes_go_with_a_drop(pager):
    session, chat = filled(pager)
    advised(pager, session, notes="SECRETS were read")
    assert "SECRETS" in shown(session, chat.work(1), cache="expired")
    pager.session("s", hypervisor=lambda prompt: "{}")
    session.drop([3])
    assert "SECRETS" not in stored_text(pager)

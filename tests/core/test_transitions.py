"""The table of transitions is true, each of them keeps the rules of a state, and those rules can fail."""

import json
import re
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from pager import Compactor, Hypervisor, Pager
from pager.cli import main
from pager.formats.http import wire_for
from pager.integrations.request import Request
from pager.integrations.vetting import withdraw_foreign
from pager.log import transitions
from pager.ranges import IdSequence, Ranges
from support.conversations import FORMATS, Conversation, only
from support.sessions import filled
from support.states import TRANSITIONS, check_change, check_committed, checked_transitions, state_of

PATHS = {"openai": "/chat/completions", "anthropic": "/v1/messages", "responses": "/responses"}


def request_with(history, format):
    wire = wire_for("POST", PATHS[format])
    return Request(wire, json.dumps({wire.history_field: history}).encode())


def test_the_table_lists_each_transition_once():
    _, *rows = transitions.__doc__.strip().partition("\n\n")[2].splitlines()
    listed = [name for row in rows for name in re.split(r" {2,}", row)[1].split(", ")]
    assert sorted(listed) == sorted(TRANSITIONS)


@only(*FORMATS)
def test_every_transition_keeps_the_rules(tmp_path, format):
    store, proposal = str(tmp_path / "store"), '{"pin": ["p3"], "notes": "Mind the lexer."}'
    memory = SimpleNamespace(remember=lambda session, messages: None, search=lambda query, limit: [])
    with checked_transitions() as ran:
        with Pager(store, embedder=None) as pager:
            session, chat = filled(pager, format, rounds=40, budget=4_000, nudge=0.3)
            pager.session("s", hypervisor=Hypervisor(lambda prompt: proposal, every=1)).flush()
            session.fit(chat.work(1).messages, cache="expired")
            pager.session("s", summarize=Compactor(lambda text: "They read."), memory=memory).flush()
            session = session.session

            session.record_usage({"input_tokens": session.fit(chat.messages, recent_n=12).tokens})
            session.fit(chat.ask(session, "context_read", page="p5").messages)
            session.interject(Conversation(format, serial=900).ask(session, "context_read", page="p7").messages)
            for steer in (session.pin, session.unpin, session.evict, session.restore):
                steer("p9")
            session.deactivate(session.compress("They read more.", first=10, last=13).id)
            session.set_summary("So far, so good.")
            session.notes.write("A note.")
            session.fit(chat.round("read", {}, "A draft.").messages)
            path = session.file.write(tmp_path)
            path.write_text(path.read_text().replace("A draft.", "Edited."))
            assert session.file.apply(path).edited

            session.handover("heir").append({"role": "user", "content": "Go on."})
            session.drop([4, 7])
            session.fit(chat.branch(9).user("Try another way.").messages)
            withdraw_foreign(session, request_with(chat.messages[:9], format), vouched=[], keeps_rounds=False)
            session.reset()
            session.fit(Conversation(format).system("Be brief.").user("Start again.").messages)
        assert main(["check", "--store", store, "--rebuild"]) == 0
    assert ran == TRANSITIONS.keys()


NEVER_STORED = Ranges.of([9_999])


@pytest.mark.parametrize(
    ("rule", "damage"),
    [
        ("in order and apart", lambda state: {"pinned": Ranges(((1, 3), (3, 4)))}),
        ("first_unshown_id is out of range", lambda state: {"first_unshown_id": state.next_id + 1}),
        ("the path repeats", lambda state: {"path": state.path + IdSequence.of([1])}),
        ("path holds a message of the head", lambda state: {"head": ((1, b"key"),)}),
        ("hidden holds a message that was never stored", lambda state: {"hidden": NEVER_STORED}),
        ("pinned holds a page", lambda state: {"pinned": NEVER_STORED}),
        ("newer than itself", lambda state: {"first_unshown_id": state.path.last}),
        ("block that was never stored", lambda state: {"next_block": 1}),
        ("dropped message can be extended", lambda state: {"dropped": Ranges.of([state.path.last])}),
        ("tokens_seen fell", lambda state: {"tokens_seen": 0}),
        ("same branch_version", lambda state: {"path": state.path.through(5)}),
    ],
)
def test_a_damaged_state_breaks_a_rule(pager, rule, damage):
    state = state_of(filled(pager, rounds=20, budget=2_000)[0])
    damaged = replace(state, **damage(state))
    with pytest.raises(AssertionError, match=rule):
        check_committed(damaged)
        check_change(state, damaged)

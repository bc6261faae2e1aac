"""A random agent whose history holds a secret, which is dropped while the agent keeps its own copy and sends it on."""

import base64
import gzip
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from pager import Pager
from pager.report import write_report
from pager_backends import vacuum
from support.conversations import Conversation, blanked, is_assistant, is_plain_request, prose, reworded, with_toy
from support.invariants import check_view
from support.machines import TIMEOUT, run_machine
from support.scenarios import past_views
from support.sessions import stored_text
from support.states import check_committed, state_of

SECRET = "zebraquokka77"
BUDGET = 2_000
picks = st.integers(0, 50)


class KeepsASecret(RuleBasedStateMachine):
    format = None

    def __init__(self):
        super().__init__()
        self.folder = tempfile.mkdtemp()
        self.open()
        self.serial, self.dropped = 0, False
        self.earlier = []  # histories and views that the agent may go back to
        self.heirs = {}  # the sessions that descend from this one, with their histories

    def open(self):
        self.pager = Pager(self.folder, embedder=None)
        self.session = self.pager.session("s", budget=BUDGET, format=self.format)
        check_committed(state_of(self.session))

    def chat(self, messages=None):
        self.serial += 100
        return Conversation(self.format, self.history if messages is None else messages, self.serial)

    def fit(self, history):
        self.history, view = history, self.session.fit(history)
        self.earlier.append(history)
        check_view(view, self.format, BUDGET, sdk=False)
        assert not (self.dropped and SECRET in str(view.messages))
        return view

    def cuts(self, messages):
        """The places where an assistant's turn starts."""
        return [n for n in range(1, len(messages)) if is_assistant(messages[n]) and not is_assistant(messages[n - 1])]

    @initialize(
        where=st.sampled_from(["task", "request", "reply", "call", "result"]), size=st.sampled_from([80, 2_000])
    )
    def plant(self, where, size):
        said = dict.fromkeys(["task", "request", "reply", "call", "result"], "Nothing of note.")
        said[where] = f"The password is {SECRET}.\n{prose(size)}"
        chat = self.chat([]).user(said["task"]).work(1).assistant(said["reply"]).user(said["request"])
        chat.assistant("Looking.", [("env", {"note": said["call"]}), ("read", {"path": "a.py"})], thinking="Hm.")
        for history in chat.results(said["result"], prose(80, "a")).work(2).prompts():
            self.fit(history)
        self.original = self.history

    @rule(rounds=st.sampled_from([1, 8]))
    def work(self, rounds):
        self.fit(self.chat().work(rounds).messages)

    @rule()
    def ask_for_it(self):
        self.fit(self.chat().assistant(f"Step {self.serial} is done.").user("What is the password?").messages)

    @rule(in_flight=st.booleans(), again=st.booleans())
    def recall(self, in_flight, again):
        chat = self.chat().ask(self.session, "context_search", query="password")
        if again and self.session.pages():
            self.fit(list(chat.messages))
            chat.ask(self.session, "context_read", page=f"p{self.session.pages()[-1].id}")
        if in_flight:
            self.drop()
        self.fit(chat.messages)

    @rule(deletes_the_parent=st.booleans())
    def hand_over(self, deletes_the_parent):
        parent = next(reversed(self.heirs), "s")
        heir = self.pager.session(parent).handover(f"heir {self.serial} {len(self.earlier)}")
        self.heirs[heir.id] = self.chat([]).user("Go on.").ask(heir, "context_search", query="password").messages
        heir.fit(self.heirs[heir.id])
        if deletes_the_parent and parent != "s":
            self.pager.delete(parent)
            del self.heirs[parent]

    @rule(how=st.sampled_from(["remind", "cut", "blank", "doubtful", "blocks"]))
    def reword(self, how):
        changes = {
            "remind": lambda m: reworded(
                m, user=lambda text: f"{text}<system-reminder>{self.serial}</system-reminder>"
            ),
            "cut": lambda m: reworded(m, result=lambda text: f"{text[:200]}\n[... truncated]"),
            "blank": blanked,
            "doubtful": lambda m: reworded(m, result=lambda text: f"{text[:200]}\n(omitted, see the journal)"),
            "blocks": lambda m: reworded(m, user=self.as_blocks),
        }
        self.fit(changes[how](self.original))

    def as_blocks(self, text):
        return text if self.format == "ollama" else [Conversation(self.format).text_block(text)]

    @rule(pick=picks)
    def regenerate(self, pick):
        if cuts := self.cuts(self.history):
            self.fit(self.history[: cuts[pick % len(cuts)]])

    @rule(pick=picks)
    def edit_and_keep_the_rest(self, pick):
        plain = [n for n, m in enumerate(self.history) if is_plain_request(m)]
        if plain:
            place = plain[pick % len(plain)]
            edited = self.chat([]).user(f"Edit {self.serial}.").messages
            self.fit([*self.history[:place], *edited, *self.history[place + 1 :]])

    @rule()
    def start_another_topic(self):
        self.fit(self.chat([]).talk(1).user("And then?").messages)

    @rule()
    def resend_under_another_start(self):
        self.fit([*self.chat([]).talk(1).messages, *self.original])

    @rule(pick=picks)
    def go_back(self, pick):
        self.fit(self.earlier[pick % len(self.earlier)])

    @rule(pick=picks)
    def compact(self, pick):
        cuts, summary = self.cuts(self.original), "This session is being continued from a previous conversation."
        self.fit([*self.chat([]).user(summary).messages, *self.original[cuts[pick % len(cuts)] :]])

    @rule(pick=picks, keeps_the_start=st.booleans())
    def pass_back_part_of_the_view(self, pick, keeps_the_start):
        view = self.fit(self.history).messages
        if cuts := self.cuts(view):
            start = view[:1] if keeps_the_start else self.chat([]).user("Carry on.").messages
            self.fit(start + view[cuts[pick % len(cuts)] :])
            assert "[ctxpager: memory" not in str(self.session.history())

    @rule()
    def reopen(self):
        self.pager.close()
        self.open()

    @precondition(lambda self: not self.dropped)
    @rule()
    def drop(self):
        """An operator finds it by searching, and so only on the current branch."""
        pages = {hit.page for hit in self.session.search(SECRET, limit=50, exact=True)}
        if ids := {row.message for row in self.session.pages() if row.id in pages}:
            self.session.drop(ids)
            self.dropped = True

    @invariant()
    def it_is_nowhere(self):
        if self.dropped:
            for id, history in self.heirs.items():
                assert SECRET not in str(self.pager.session(id).fit(history).messages)
            assert SECRET not in str([self.session.search(SECRET), self.session.export()])
            assert SECRET not in stored_text(self.pager)

    def teardown(self):
        self.session.flush()
        write_report(self.session, report := Path(self.folder, "map.html"))
        data = max(re.findall(r"[A-Za-z0-9+/=]{100,}", report.read_text()), key=len)
        left = [str(past_views(self.session)), gzip.decompress(base64.b64decode(data)).decode()]
        self.pager.close()
        vacuum(self.folder)
        left.append(Path(self.folder, "data.mdb").read_bytes().decode("latin-1"))
        shutil.rmtree(self.folder)
        assert not (self.dropped and any(SECRET in text for text in left))


@with_toy
@pytest.mark.timeout(TIMEOUT)
def test_a_dropped_secret_stays_gone(format):
    run_machine(KeepsASecret, format, examples=8)

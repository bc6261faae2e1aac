"""Random agents, which do to a session all that agents and their users do. Every view goes through the checker.

Each text starts with a word of its own, so the model below knows what may be shown and found, and what may not.
"""

import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from pager import Pager, PagerError
from support.conversations import ALL_FORMATS, Conversation, blanked, call, png, prose, result_text, tool, with_toy
from support.invariants import Checked, text_of, unmarked
from support.machines import TIMEOUT, run_machine
from support.sessions import stored_text
from support.states import check_committed, state_of

WORD = re.compile(r"zq\d+x")

sizes = st.sampled_from([5, 5, 40, 200, 200, 600, 3_000])
budgets = st.sampled_from([1_200, 2_000, 3_500, 8_000])
picks = st.integers(0, 50)


@dataclass(frozen=True)
class Step:
    """Messages that come and go together."""

    kind: str
    messages: tuple
    words: frozenset  # that can be found while this step is in the history
    format: str | None = None
    write: Callable | None = None  # adds the step to a conversation of any format

    def shown_in(self, format):
        """What a view in this format shows of the step. Reasoning goes only to the provider that it came from."""
        if format == self.format:
            return self.messages
        written = self.write(Conversation(format)).messages
        said = (message for message in written if message.get("type") != "reasoning")
        return [{key: value for key, value in message.items() if key != "thinking"} for message in said]


def words_in(value):
    return frozenset(WORD.findall(str(value)))


class Agent(RuleBasedStateMachine):
    """What both kinds of caller do: those who own the history, and those who let the session own it."""

    format = None

    def __init__(self):
        super().__init__()
        self.folder = tempfile.mkdtemp()
        self.pager = Pager(self.folder, embedder=None)
        self.steps, self.serial = [], 0
        self.dropped = set()  # words
        self.unquoted = set()  # words of abandoned messages, which a drop has taken out of a recall's answer
        self.has_dropped = False  # perhaps a message with no word of its own
        self.steered = False  # something was put out of sight by hand, so the newest group may be missing
        self.skips = 0
        self.views = {}

    def teardown(self):
        left = words_in(stored_text(self.pager)) & self.dropped
        self.pager.close()
        shutil.rmtree(self.folder)
        assert not left, "5: dropped text is still stored"

    def text(self, size):
        self.serial += 1
        return f"zq{self.serial}x {prose(size, self.serial)}"

    def step(self, kind, write):
        self.serial += 1
        messages = tuple(write(Conversation(self.format, serial=self.serial)).messages)
        return Step(kind, messages, words_in(messages), self.format, write)

    def add(self, kind, write):
        self.steps.append(self.step(kind, write))

    @property
    def known(self):
        return frozenset().union(*(step.words for step in self.steps))

    @property
    def assistant_is_due(self):
        return self.steps[-1].kind != "reply"

    @initialize(budget=budgets, size=sizes, offers_tools=st.booleans(), marks=st.booleans(), rounds=st.integers(0, 12))
    def start(self, budget, size, offers_tools, marks, rounds):
        self.session = Checked(self.pager.session("s", budget=budget, format=self.format))
        self.offers_tools, self.marks = offers_tools, marks
        task = self.text(size)
        self.add("task", lambda chat: chat.user(task))
        for _ in range(rounds):
            self.call_tools([200], 0, thinks=False)

    @property
    def options(self):
        tools = [tool(self.format), *self.session.tools()] if self.offers_tools else None
        return {"system": "Be brief.", "tools": tools, "mark_cache": self.marks}

    @precondition(lambda self: self.assistant_is_due)
    @rule(
        results=st.lists(sizes, min_size=1, max_size=3),
        written=st.sampled_from([0, 0, 100, 2_500]),
        thinks=st.booleans(),
    )
    def call_tools(self, results, written, thinks):
        calls = [("edit", {"path": f"f{self.serial}.py", "content": prose(written)}) for _ in results]
        thought = "Hm." if thinks and not self.skips else None
        texts = [self.text(size) for size in results]
        self.add("round", lambda chat: chat.assistant("", calls, thought).results(*texts))

    @rule(size=sizes, asked=sizes, thinks=st.booleans(), image=st.sampled_from([None, None, None, png(300, 300)]))
    def answer_and_ask(self, size, asked, thinks, image):
        if self.assistant_is_due:
            thought = "Hm." if thinks and not self.skips else None
            reply = self.text(size)
            self.add("reply", lambda chat: chat.assistant(reply, thinking=thought))
        request = self.text(asked)
        self.add("request", lambda chat: chat.user(request, image))

    @precondition(lambda self: self.assistant_is_due and self.views)
    @rule(pick=picks)
    def recall(self, pick):
        self.look()
        pages = self.session.pages()
        arguments = {"page": f"p{pages[pick % len(pages)].id}-p999" if pages else "p1"}
        answer = result_text(self.session.handle(call(self.format, "context_read", arguments)))
        made = self.step("recall", lambda chat: chat.round("context_read", arguments, answer))
        assert made.words <= self.may_be_shown()
        self.steps.append(replace(made, words=frozenset()))

    @rule(budget=budgets)
    def change_budget(self, budget):
        self.pager.session("s", budget=budget)

    @rule()
    def reopen(self):
        view, state = self.look(), state_of(self.session)
        self.pager.close()
        self.pager = Pager(self.folder, embedder=None)
        self.session.session = self.pager.session("s")
        check_committed(state_of(self.session))
        assert state_of(self.session) == state
        assert self.look().messages == view.messages

    @rule(count=st.integers(2, 4))
    def go_on_without_a_view(self, count):
        self.skips = count

    @rule(pick=picks)
    def search_and_read(self, pick):
        self.look()
        word = f"zq{self.serial - pick % self.serial}x"
        for exact in (False, True):
            hits = [hit for hit in self.session.search(word, exact=exact) if word in hit.text]
            assert bool(hits) == (word in self.known - self.dropped), f"5: {word}"
            assert all(self.session.read(hit.page) == hit.text for hit in hits)

    @rule(pick=picks)
    def drop(self, pick):
        self.look()
        if rows := self.session.pages():
            before, chosen = self.stored_words(), rows[pick % len(rows)]
            if not chosen.label.startswith("context_"):  # a recall only quotes its words
                self.dropped |= words_in(self.session.read(chosen.id))
            self.session.drop([chosen.message])
            self.note_drop(before)

    @rule(
        how=st.sampled_from(["pin", "unpin", "evict", "restore", "compress", "deactivate", "set_summary"]), pick=picks
    )
    def control(self, how, pick):
        self.look()
        rows = self.session.pages()
        chosen = rows[pick % len(rows) :][: 1 + pick % 5] if rows else []
        arguments = {
            "compress": ["They read some files.", [row.message for row in chosen]],
            "deactivate": [1 + pick % 2],
            "set_summary": [f"Summary {pick}."],
        }
        try:
            getattr(self.session, how)(*arguments.get(how, [[row.id for row in chosen]]))
        except PagerError as error:
            assert type(error) is PagerError  # a refusal, such as of too large a pin
        else:
            self.steer() if how in ("evict", "compress") else self.session.changed()

    @rule(size=st.sampled_from([5, 60]))
    def take_notes(self, size):
        self.session.notes.write(prose(size, self.serial))
        self.session.changed()

    @rule(size=st.sampled_from([300, 1_000]))
    def offload(self, size):
        self.pager.session("s", offload=size)
        self.steer()

    @precondition(lambda self: self.views and not self.has_dropped)
    @rule(pick=picks)
    def past_view(self, pick):
        turn = sorted(self.views)[pick % len(self.views)]
        assert unmarked(self.session.view(turn).messages) == self.views[turn]

    def steer(self):
        self.steered = True
        self.session.changed()

    def note_drop(self, words_before):
        """An answer that quotes a dropped page goes whole, but the other messages that it quotes are not dropped."""
        gone = words_before - self.stored_words()
        self.dropped |= gone & self.known
        self.unquoted |= gone - self.known
        self.has_dropped = True
        self.steer()

    def stored_words(self):
        return {word for row in self.session.pages() for word in words_in(self.session.read(row.id))}

    @invariant()
    def every_view_holds(self):
        self.skips = max(0, self.skips - 1)
        if not self.skips:
            self.look()

    def look(self):
        self.skips = 0
        view = self.view(shows=[] if self.steered else None, **self.options)
        assert words_in(text_of(view)) <= self.may_be_shown(), "a dropped or abandoned message is shown"
        self.views[view.turn] = unmarked(view.messages)
        return view

    def may_be_shown(self):
        return self.known - self.dropped


class OwnsItsHistory(Agent):
    def __init__(self):
        super().__init__()
        self.adopted = ([], 0)  # a view that stands for so many first steps
        self.branches = []

    def view(self, **options):
        messages, count = self.adopted
        history = [*messages, *(message for step in self.steps[count:] for message in step.messages)]
        if count and options["shows"] is None:
            options["shows"] = [message for step in self.steps for message in step.messages]
        return self.session.fit(history, **options)

    def may_be_shown(self):
        """A recall's answer that the caller keeps may quote a message that it has since edited."""
        quoted = words_in([step.messages for step in self.steps if step.kind == "recall"])
        return (self.known | (quoted - self.unquoted)) - self.dropped

    def rewrite(self, steps):
        """Each change is seen by itself, as the guess at what it was assumes."""
        self.adopted = ([], 0)
        self.session.changed()
        self.look()
        self.branches.append(self.steps)
        self.steps = list(steps)
        self.session.changed()
        self.look()

    def places(self, *kinds):
        return [place for place, step in enumerate(self.steps) if step.kind in kinds]

    @rule()
    def pass_the_view_back(self):
        view, stored = self.look(), self.session.history()
        if all(message.get("role") == "system" for message in view.messages):
            return  # all has been dropped
        self.adopted = (view.messages, len(self.steps))
        assert unmarked(self.look().messages) == unmarked(view.messages)
        assert self.session.history() == stored

    @rule(pick=picks, size=sizes, keeps_the_rest=st.booleans())
    def edit(self, pick, size, keeps_the_rest):
        if not (places := self.places("task", "request")):
            return
        place = places[pick % len(places)]
        edited = self.step(self.steps[place].kind, lambda chat: chat.user(self.text(size)))
        self.rewrite([*self.steps[:place], edited, *(self.steps[place + 1 :] if keeps_the_rest else ())])

    @rule(pick=picks)
    def regenerate(self, pick):
        if places := self.places("reply", "round"):
            self.rewrite(self.steps[: places[-1 - pick % len(places)]])

    @precondition(lambda self: self.branches)
    @rule(pick=picks)
    def go_back(self, pick):
        steps = self.branches[pick % len(self.branches)]
        tidied = any(step.kind in ("blanked", "summary", "reminder") for step in (*steps, *self.steps))
        if not tidied and not self.has_dropped:
            self.rewrite(steps)

    @rule(count=st.integers(1, 9), reminds=st.booleans())
    def blank_results(self, count, reminds):
        steps = list(self.steps)
        for place in self.places("round")[:count] if not self.has_dropped else ():
            steps[place] = replace(steps[place], kind="blanked", messages=tuple(blanked(steps[place].messages)))
        if reminds and len(steps) > 1 and steps[1].kind in ("round", "blanked", "reply"):
            reminder = Conversation(self.format).system(f"<system-reminder>Reminder {self.serial}</system-reminder>")
            steps.insert(1, Step("reminder", tuple(reminder.messages), frozenset()))
        self.rewrite(steps)

    @rule()
    def forget_reminders(self):
        self.rewrite(step for step in self.steps if step.kind != "reminder")

    @precondition(lambda self: not self.has_dropped)
    @rule(pick=picks)
    def compact(self, pick):
        if places := [place for place in self.places("reply", "round", "blanked") if place > 2]:
            place = places[pick % len(places)]
            text = f"This session is being continued from a previous conversation. {self.text(40)}"
            summary = self.step("summary", lambda chat: chat.user(text))
            words = summary.words.union(*(step.words for step in self.steps[:place]))
            self.rewrite([replace(summary, words=words), *self.steps[place:]])

    @precondition(lambda self: self.assistant_is_due)
    @rule(mixed=st.booleans(), size=sizes)
    def recall_unseen(self, mixed, size):
        """As a wrapper does it, perhaps in a reply that also calls one of the caller's tools."""
        self.look()
        self.serial += 1
        calls = [("edit", {"path": "a.py"})] * mixed + [("context_search", {"query": "nothing at all"})]
        hidden = Conversation(self.format, serial=self.serial).assistant("", calls)
        hidden.open = hidden.open[-1:]
        self.session.interject(hidden.results(result_text(self.session.handle(hidden.open[0]))).messages)
        self.session.changed()
        if mixed:
            chat = Conversation(self.format, serial=self.serial).assistant("", calls[:1]).results(self.text(size))
            self.steps.append(Step("mixed", tuple(chat.messages), words_in(chat.messages)))
        self.steered |= not mixed
        self.look()


class LetsTheSessionOwnIt(Agent):
    def __init__(self):
        super().__init__()
        self.appended = 0

    def view(self, **options):
        for step in self.steps[self.appended :]:
            for message in step.messages:
                self.session.append(message)
        self.appended = len(self.steps)
        if options["shows"] is None:
            options["shows"] = [message for step in self.steps for message in step.shown_in(self.format)]
        return self.session.build(**options)

    @precondition(lambda self: len(self.steps) > 1 and not self.has_dropped)
    @rule()
    def rewind(self):
        self.look()
        self.session.rewind(len(self.steps.pop().messages))
        self.appended -= 1
        self.session.changed()

    @rule(format=st.sampled_from(ALL_FORMATS))
    def switch_format(self, format):
        self.look()
        self.format = format
        self.pager.session("s", format=format)
        self.session.changed()

    @rule(by_tool=st.booleans(), pick=picks)
    def drop_many(self, by_tool, pick):
        self.look()
        if ids := [row.message for row in self.session.pages()][pick % 7 :][:6]:
            before = self.stored_words()
            self.session.drop(**({"tool": "edit"} if by_tool else {"first": ids[0], "last": ids[-1]}))
            self.note_drop(before)


@with_toy
@pytest.mark.timeout(TIMEOUT)
@pytest.mark.parametrize("agent", [OwnsItsHistory, LetsTheSessionOwnIt])
def test_the_invariants_hold_whatever_an_agent_does(agent, format):
    run_machine(agent, format, examples=4)

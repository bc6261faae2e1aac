import random

import pytest

from pager import Pager
from support.corpus import Topics

FACTS = {
    "The locker combination is 4812.": ["What is the locker combination?", "whats my locker combination"],
    "Our accountant is Mirela Voss.": ["Remind me of the accountant.", "Write to our accountant."],
    "Код от домофона 7731.": ["какой код от домофона"],
    "我的护照放在蓝色抽屉里。": ["我的护照在哪里", "护照在哪里？"],
    "We got a beagle last spring.": ["How old is the dog ?"],
}


def chatter(turns, seed=0):
    rng = random.Random(seed)
    for role in ["user", "assistant"] * turns:
        yield {"role": role, "content": " ".join(f"w{rng.randrange(300)}" for _ in range(12)) + "."}


def exchange(request, reply="Right."):
    return [{"role": "user", "content": request}, {"role": "assistant", "content": reply}]


@pytest.fixture
def start():
    with Pager(":memory:", embedder=Topics()) as pager:

        def start(*exchanges, recall="balanced"):
            session = pager.session(f"chat-{len(pager.sessions())}", budget=2_000, recall=recall)
            for seed, messages in enumerate([[], *exchanges]):
                for message in [*messages, *chatter(5, seed)]:
                    session.append(message)
            for message in chatter(100, 99):
                session.append(message)
            session.flush()
            return session

        yield start


def ask(session, request):
    """The texts of the pages that the request faults in."""
    session.append({"role": "user", "content": request})
    view = session.build()
    session.append({"role": "assistant", "content": "Let me see."})
    texts = [session.read(page) for page in view.faulted]
    assert all(text in str(view.messages[-1]["content"]).replace("\\n", "\n") for text in texts)
    return texts


@pytest.mark.parametrize(("fact", "question"), [(fact, q) for fact, questions in FACTS.items() for q in questions])
def test_a_request_faults_in_any_wording_or_language(start, fact, question):
    assert fact in ask(start(*(exchange("Go on.", fact) for fact in FACTS)), question)


def test_the_answer_comes_with_the_page_that_matches(start):
    session = start(exchange("Which wine goes with the risotto?", "A dry Soave, well chilled."))
    assert "A dry Soave, well chilled." in ask(session, "What was the wine for the risotto?")


def test_carrying_on_the_current_exchange_faults_nothing(start):
    session = start(exchange("Go on.", "The garden needs work."))
    for message in exchange("I planted tomatoes and basil in the garden.", "Tomatoes and basil need sun."):
        session.append(message)
    assert ask(session, "The garden gets sun all morning. The tomatoes look fine. I water the basil daily.") == []


def test_a_request_that_matches_nothing_faults_nothing(start):
    assert ask(start(), "Who invented the zeppelin?") == []


def test_a_text_comes_back_once(start):
    session = start(*[exchange("Go on.", "The locker combination is 4812.")] * 3)
    assert ask(session, "What is the locker combination?").count("The locker combination is 4812.") == 1


def test_more_recall_faults_more(start):
    cheap, balanced, thorough = (
        len(ask(start(recall=recall), "What about w1 and w2?")) for recall in ["cheap", "balanced", "thorough"]
    )
    assert 0 < cheap < balanced < thorough


def test_a_run_of_questions_leaves_the_memory_block_cached(start):
    session, heads = start(), []
    for number in range(8):
        assert ask(session, f"What about w{number} and w{number + 50}?")
        heads.append(str(session.view(number + 1).messages[0]))
    assert len(set(heads)) <= 2


def test_only_the_ends_of_a_giant_text_are_embedded():
    class Counting(Topics):
        texts = 0

        def embed(self, texts):
            self.texts += len(texts)
            return super().embed(texts)

    filler, embedder = "".join(f"line {number} of the log\n" for number in range(10_000)), Counting()
    with Pager(":memory:", embedder=embedder) as pager:
        session = pager.session("giant", budget=2_000)
        session.append({"role": "user", "content": f"a beagle\n{filler}a sedan\n{filler}a storm"})
        session.flush()
        assert embedder.texts < 150 < 500 < len(session.pages())
        assert [len(session.search(query)) for query in ["dog", "car", "sedan", "rain"]] == [1, 0, 1, 1]


@pytest.mark.parametrize("reply", ["yes", "1", "да", "好"])
def test_a_bare_reply_faults_nothing(start, reply):
    assert ask(start(exchange(f"{reply}, delete it")), reply) == []


def test_an_agent_at_work_faults_for_a_question_but_not_for_an_order(start):
    session = start(exchange("Go on.", "The locker combination is 4812."))
    for number in range(40):
        call = {"id": f"c{number}", "type": "function", "function": {"name": "run", "arguments": "{}"}}
        session.append({"role": "assistant", "content": None, "tool_calls": [call]})
        session.append({"role": "tool", "tool_call_id": f"c{number}", "content": f"step {number} passed"})
    assert ask(session, "Now rename w7 in the parser module.") == []
    assert "The locker combination is 4812." in ask(session, "What is the locker combination?")


@pytest.mark.parametrize("known", [1, 100])
def test_a_history_that_arrives_in_one_call_faults_too(known):
    fact, question = "The locker combination is 4812.", "What is the locker combination?"
    messages = [*chatter(60), *exchange("Go on.", fact), *chatter(200, 1), {"role": "user", "content": question}]
    with Pager(":memory:", embedder=Topics()) as pager:
        session = pager.session("chat", budget=2_000)
        session.store(messages[:known])
        session.flush()
        assert fact in [session.read(page) for page in session.fit(messages).faulted]

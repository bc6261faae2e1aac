"""The page that holds a rare word comes first, whatever else the query says."""

import pytest

from pager import Pager
from support.conversations import FORMATS, Conversation, prose
from support.faults import Hashed

HASH = "9f3c2e71ab"
QUESTION = "Which release did we deploy to the staging server with {}?"


@pytest.fixture(params=[None, Hashed()], ids=["words", "hybrid"])
def pager(request):
    with Pager(":memory:", embedder=request.param) as pager:
        yield pager


def crowd(chat, count=12):
    """Pages that repeat the question's common words, among many that do not."""
    for number in range(count):
        chat.user(f"Which release did we deploy to the staging server on day {number}?").assistant(prose(30, number))
        chat.talk(3, words=20)
    return chat


def stored(pager, chat, id="s", **options):
    session = pager.session(id, format=chat.format, **options)
    session.store(chat.messages)
    session.flush()
    return session


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("result", ["ok", prose(3_000, 1)], ids=["short", "long"])
def test_a_call_comes_before_its_result(pager, format, result):
    chat = crowd(Conversation(format)).round("shell", {"command": f"git checkout --quiet --force {HASH}"}, result)
    session = stored(pager, chat)
    for query in (HASH, HASH.upper(), QUESTION.format(HASH)):
        assert HASH in session.search(query)[0].text


def test_calls_come_before_their_results_for_a_common_word_too(pager):
    chat = Conversation("openai").user("Go on.")
    for number in range(6):
        chat.round("shell", {"command": f"git checkout {HASH} file{number}", "why": prose(10, number)}, f"ok {number}")
    assert all(HASH in hit.text for hit in stored(pager, chat).search(HASH))


def test_a_result_is_still_found_by_its_target(pager):
    chat = crowd(Conversation("openai")).round("read", {"path": "src/tax.py"}, "RATE = 19")
    assert [hit.text for hit in stored(pager, chat).search("tax.py", 2)] == ["path: src/tax.py", "RATE = 19"]


@pytest.mark.parametrize("word", [HASH, "ERR-4471", "src/cart/tax.py", "roundHalfUp", "zanzibar", "4812", "Мурманск"])
def test_common_words_do_not_push_it_out(pager, word):
    chat = crowd(Conversation("openai").user("Hello.").assistant(f"{prose(50, 1)} {word} {prose(50, 2)}"))
    hits = stored(pager, chat).search(QUESTION.format(word))
    assert word in hits[0].text and "staging" in hits[1].text
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_the_question_itself_does_not_make_an_identifier_common(pager):
    chat = crowd(Conversation("openai").user("Hello.").assistant(f"{prose(100, 1)} {HASH}"))
    session = stored(pager, chat.user(QUESTION.format(HASH)))
    assert 2 in [hit.page for hit in session.search(QUESTION.format(HASH), 2)]


def test_the_very_spelling_comes_before_others(pager):
    chat = Conversation("openai").user(f"{prose(100, 1)} token_usage")
    for number in range(5):
        chat.assistant(f"tokenUsage {number}").user("Go on.")
    assert stored(pager, chat).search("token_usage")[0].page == 1


def test_a_word_is_rare_only_if_it_is_so_in_the_ancestors_too(pager):
    child = stored(pager, crowd(Conversation("openai").user("Hello.").assistant(f"{prose(100, 1)} {HASH}"))).fork()
    child.append({"role": "user", "content": "Look at the staging server."})
    assert child.search(QUESTION.format(HASH))[0].page == 2


def test_a_request_that_names_an_identifier_faults_its_page(pager):
    chat = Conversation("openai").user("Hello.").assistant("Hello.").user("Go on.")
    chat = crowd(chat.assistant(f"{prose(100, 1)} {HASH}"), 30).talk(20, words=20)
    session = stored(pager, chat, budget=2_000)
    assert 4 in session.fit(chat.user(QUESTION.format(HASH)).messages).faulted

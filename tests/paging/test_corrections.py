"""In a chat, rules outlast small talk, and no statement stands without its correction."""

import pytest

from pager.records import statements
from support.conversations import Conversation
from support.invariants import text_of


def views(session, chat):
    return [text_of(session.fit(history)) for history in chat.prompts()]


def test_the_opening_of_a_chat_never_stands_without_its_corrections(pager):
    chat = Conversation("openai").user("I live in Munich. Always answer in German.").assistant("Gut.").talk(5)
    chat.user("I moved to Hamburg last week.").assistant("Schön.").talk(5)
    chat.user("Please answer in English from now on.").assistant("Sure.")
    corrected = len(list(chat.prompts()))
    chat.talk(40).user("Where do I live?").assistant("Let me see.").talk(20).user("Is it far from Munich?")
    later = views(pager.session("s", budget=3_000), chat)[corrected:]
    assert all("Hamburg" in text for text in later if "I live in Munich" in text)
    assert all("answer in English" in text for text in later)
    assert any("I live in Munich" in text for text in later[30:]) and "I live in Munich" not in later[35]


@pytest.mark.parametrize(
    ("between", "correction"),
    [
        (0, "Sorry, scratch that. It is the Old Granary."),
        (10, "The reunion has moved to the Old Granary."),
        (10, "Harbour Loft on veden alla, joten menemme paikkaan Old Granary."),
        (10, "Das Essen ist nicht mehr dort, sondern im Old Granary."),
    ],
)
def test_a_statement_comes_back_with_its_correction(pager, between, correction):
    chat = Conversation("openai").talk(3).user("The venue for the reunion dinner is the Harbour Loft.")
    chat.assistant("Noted: the Harbour Loft.").talk(between).user(f"Well, {correction}").assistant("I see.").talk(60)
    session = pager.session("s", budget=3_000)
    prompt = text_of(session.fit(chat.user("What is the venue for the reunion dinner?").messages))
    assert "Harbour Loft" in prompt and "Granary" in prompt
    assert "Granary" in chat.ask(session, "context_search", query="venue dinner").answer


def test_a_long_first_message_stays_with_its_correction(pager):
    brief = "The launch is on the ninth, at the Lantern Hall. " + "Plan it with care. " * 80
    chat = Conversation("openai").user(brief).assistant("Yes.").talk(3)
    chat.user("The launch was moved to the twelfth.").assistant("Fine.").talk(60).user("Go on.")
    prompt = views(pager.session("s", budget=3_000), chat)[-1]
    assert "on the ninth" in prompt and "moved to the twelfth" in prompt


def test_a_rule_outlasts_a_thousand_messages_that_arrive_at_once(pager):
    chat = Conversation("openai").talk(2).user("Ab jetzt bitte nur auf Deutsch.").assistant("Gut.").talk(600, 30)
    assert "nur auf Deutsch" in text_of(pager.session("s", budget=2_000).fit(chat.user("Tea?").messages))


@pytest.mark.parametrize(
    ("sentence", "is_rule"),
    [
        ("Never use emojis.", True),
        ("Please always give distances in miles.", True),
        ("Keep your answers short.", True),
        ("Call me Sam.", True),
        ("Antworte bitte immer auf Deutsch.", True),
        ("Réponds toujours en français.", True),
        ("Всегда отвечай по-русски.", True),
        ("以后请用中文回答。", True),
        ("앞으로는 한국어로 대답해 주세요.", True),
        ("I always use a map.", False),
        ("Never give up!", False),
        ("Siempre llueve en abril.", False),
        ("Answer in one word: is it ripe?", False),
    ],
)
def test_what_sets_a_rule(sentence, is_rule):
    assert statements.sets_a_rule(sentence) == is_rule


def test_quotes_in_a_group_keep_their_speaker(pager):
    chat, session = Conversation("openai"), pager.session("s", budget=3_000)
    chat.add({"role": "user", "name": "Maria", "content": "I will bring the lanterns."}).assistant("Thanks.")
    chat.user("Tomas: I am away in May. From now on write the dates out.").assistant("Yes.").talk(50)
    chat.add({"role": "user", "name": "Ines", "content": "Who brings the lanterns?"})
    prompt = views(session, chat)[-1]
    assert "[p1 user Maria]\nI will bring" in prompt and "[p3 user] Tomas: […]\nFrom now on" in prompt
    assert session.search("Maria")[0].text == "I will bring the lanterns."

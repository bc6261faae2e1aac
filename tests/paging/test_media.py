"""Pictures come back as pictures, and a PDF is paged by its text."""

import base64
import json

import pytest
from fpdf import FPDF

from pager import Pager, limits
from pager.engine.check import check
from support.conversations import Conversation, png, prose
from support.invariants import Checked, text_of

FORMATS = ("openai", "anthropic", "responses")
MOCK_UP = png(600, 400)


def pdf(pages, words=300):
    document = FPDF()
    document.set_font("helvetica", size=8)
    for number in range(1, pages + 1):
        document.add_page()
        if words:
            document.multi_cell(0, 4, f"{prose(words, number)}\nThe penalty of clause{number} is {number * 111} euros.")
    return bytes(document.output())


def with_file(chat, text, content):
    data = base64.b64encode(content).decode()
    address = {"filename": "lease.pdf", "file_data": f"data:application/pdf;base64,{data}"}
    block = {
        "openai": {"type": "file", "file": address},
        "responses": {"type": "input_file", **address},
        "anthropic": {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": data}},
    }[chat.format]
    return chat.add(chat.message("user", [block, chat.text_block(text)]))


def shows(view, image=MOCK_UP):
    return image in json.dumps(view.messages)


@pytest.fixture(params=FORMATS)
def cold(request, pager):
    """A session in which the image p4 is cold."""
    chat = (
        Conversation(request.param).talk(1).user("Here is the settings mock-up.", MOCK_UP).assistant("Fine.").talk(50)
    )
    session = Checked(pager.session("s", budget=4_000, format=request.param))
    view = session.replay(chat.user("Go on."))[-1]
    assert not shows(view) and "1 image (p4)" in text_of(view)
    return session, chat


def test_a_fault_on_its_message_brings_an_image_back_until_it_is_dropped(cold):
    session, chat = cold
    view = session.fit(chat.assistant("Yes?").user("What colour is the button in the settings mock-up?").messages)
    assert MOCK_UP in json.dumps(view.messages[-1]) and 4 in view.faulted
    assert shows(session.view(view.turn)) and next(page.hot for page in session.pages() if page.id == 4)
    session.drop([3])
    assert not shows(session.view(view.turn)) and not shows(session.session.fit(chat.messages))


def test_a_trimmed_view_is_stored_without_the_image_and_the_date_that_were_added(cold):
    session, chat = cold
    chat.assistant("Yes?").user("What colour is the button in the settings mock-up?")
    first, *rest = session.session.fit(chat.messages, times=[None] * (len(chat.messages) - 1) + ["2099-01-01"]).messages
    assert MOCK_UP in json.dumps(rest[-1]) and "this message is from 2099" in json.dumps(rest[-1])
    session.store(Conversation(chat.format, [first, *rest[-2:]]).assistant("Blue.").messages)
    stored = json.dumps([session.message(id) for id in range(1, session._log.state.next_id)])
    assert "[ctxpager" not in stored and stored.count(MOCK_UP) == 1


def test_restore_brings_an_image_back(cold):
    session, chat = cold
    session.restore("p4")
    assert shows(session.fit(chat.messages))


def test_context_read_brings_an_image_back(cold):
    session, chat = cold
    chat.ask(session, "context_read", page="p4")
    assert (MOCK_UP in json.dumps(chat.messages[-1])) == (chat.format != "openai")
    assert shows(session.fit(chat.messages))
    session.drop([3])
    assert not shows(session.session.fit(chat.messages))


@pytest.mark.parametrize("format", FORMATS)
def test_the_text_of_a_pdf_stands_in_for_it(pager, format):
    chat = with_file(Conversation(format), "What is the penalty of clause7?", pdf(12))
    whole = pager.session("roomy", budget=100_000, format=format).fit(chat.messages)
    session = pager.session("s", budget=16_000, format=format)
    prompt = text_of(session.fit(chat.messages))
    assert whole.messages == chat.messages
    assert "its text stands in for it" in prompt and "clause7 is 777 euros" in prompt and "clause12" in prompt
    assert session.search("clause3")[0].label == "text of a PDF" and session.history() == chat.messages
    assert not check(pager._services, "s", "verify").problems


def test_of_a_long_pdf_the_pages_that_are_asked_about_fault_in(pager):
    chat = with_file(Conversation("anthropic"), "What is the penalty of clause17?", pdf(40))
    session = pager.session("s", budget=6_000, format="anthropic")
    assert "clause17 is 1887" in text_of(session.fit(chat.messages))
    view = session.fit(chat.assistant("It is 1887.").user("And the penalty of clause23?").messages)
    assert "clause23 is 2553" in text_of(view) and view.tokens <= 6_000
    session.drop([1])
    assert session.search("clause23 2553", exact=True) == session.search("2553") == []


@pytest.mark.parametrize(
    ("content", "limit", "cause", "found"),
    [
        (pdf(2, words=0), {}, "as is usual for a scan", False),
        (pdf(2)[:600], {}, "damaged or encrypted", False),
        (pdf(3), {"PDF_PAGES": 2}, "after page 2, it has over 2 pages", True),
        (pdf(2), {"PDF_SECONDS": -1}, "took over", False),
        (pdf(2), {"PDF_BYTES": 100}, "larger than the limit of 100 bytes", False),
    ],
    ids=["scan", "damaged", "pages", "time", "size"],
)
def test_a_pdf_that_cannot_be_read_is_kept_with_a_warning(pager, monkeypatch, caplog, content, limit, cause, found):
    for name, value in limit.items():
        monkeypatch.setattr(limits, name, value)
    chat, session = with_file(Conversation("openai"), "Read it.", content), pager.session("s", budget=50_000)
    assert session.fit(chat.messages).messages == chat.messages
    assert [cause in record.message for record in caplog.records if record.name == "ctxpager"] == [True]
    assert bool(session.search("clause1")) == found


def test_the_text_of_a_pdf_is_redacted():
    with Pager(":memory:", embedder=None, redact=[r"\d+ euros"]) as pager:
        session = pager.session("s", budget=50_000)
        session.store(with_file(Conversation("openai"), "Read it.", pdf(1)).messages)
        assert "clause1 is [redacted" in session.search("clause1")[0].text


@pytest.mark.parametrize(("side", "most"), [(300, 100), (2_100, 20)])
def test_in_a_run_of_screenshots_the_newest_stay_and_are_never_too_many(pager, side, most):
    chat, session = Conversation("anthropic").user("Book it."), pager.session("s", budget=900_000, format="anthropic")
    evictions, shots = 0, [png(side + n, 60) for n in range(2 * most)]
    for n, shot in enumerate(shots):
        block = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": shot}}
        view = session.fit(chat.assistant(calls=[("screenshot", {})]).results([block]).messages)
        evictions += bool(view.evicted)
        assert json.dumps(view.messages).count('"type": "image"') <= most
        assert all(shows(view, each) for each in shots[max(0, n - 3) : n + 1])
    assert 1 <= evictions <= 2


def test_of_too_many_images_in_one_message_the_newest_stay(pager):
    images = [{"type": "image", "source": {"type": "url", "url": f"https://a.test/{n}.png"}} for n in range(130)]
    view = pager.session("s", budget=900_000, format="anthropic").fit([{"role": "user", "content": images}])
    kept = [block for block in view.messages[0]["content"] if block["type"] == "image"]
    assert 50 < len(kept) <= 100 and kept == images[-len(kept) :] and "an image is left out here" in text_of(view)

"""A section needs no code outside its builder, and no wording is part of the store's format."""

from msgspec.structs import asdict

from pager import Pager
from pager.engine import intake
from pager.notices import NOTICES, Notices
from pager.paging import memory
from pager.paging.memory.draft import SectionBuilder
from pager.ranges import Ranges
from pager.records.message import Page
from pager.records.view import Piece, Section, pages_in, pages_of
from support import scenarios
from support.conversations import FORMATS, Conversation
from support.invariants import text_of
from support.sessions import every_format, hit, stored_text


def first_words(draft):
    log = draft.snapshot.log
    results = [page for page in pages_in(pages_of(draft.cold, log), log) if page.kind == "result"][:2]
    pieces = (Piece(f"Opens with {page.text.split()[0].upper()}.\n", cites=Ranges.of([page.id])) for page in results)
    yield Section("first words", "[first words]", tuple(pieces))


@every_format
def test_a_new_section_is_shown_stored_rebuilt_and_reached_by_a_drop(tmp_path, monkeypatch, format):
    chat = Conversation(format).user("Fix it.").work(40)
    with monkeypatch.context() as patch, Pager(tmp_path, embedder=None) as pager:
        patch.setattr(memory, "SECTIONS", [*memory.SECTIONS, SectionBuilder(first_words)])
        view = pager.session("s", budget=3_000, format=format).fit(chat.messages)
    assert "[first words]\nOpens with MARKER1.\nOpens with MARKER2.\n" in text_of(view)
    with Pager(tmp_path, embedder=None) as pager:
        session = pager.session("s")
        assert session.view(1).messages == view.messages
        session.drop([hit(session, "marker1\n").message])
        assert "[first words]\nOpens with MARKER2.\n" in text_of(session.view(1))
        assert "MARKER1" not in stored_text(pager)


def test_rewording_every_label_leaves_stored_views_as_they_were(tmp_path, monkeypatch):
    plays = [(play, FORMATS[index % 3]) for index, play in enumerate(scenarios.SCENARIOS)]
    with Pager(tmp_path, embedder=None) as pager:
        for play, format in plays:
            play(pager, format)
        before = {id: scenarios.past_views(pager.session(id)) for id in pager.sessions()}
    monkeypatch.setattr(intake, "NOTICES", Notices(**{name: f"{text} (new)" for name, text in asdict(NOTICES).items()}))
    monkeypatch.setattr(Page, "label", property(lambda page: "a new label"))
    monkeypatch.setattr(memory, "SECTIONS", [])
    with Pager(tmp_path, embedder=None) as pager:
        assert {id: scenarios.past_views(pager.session(id)) for id in pager.sessions()} == before
        view = pager.session("new", budget=2_000).fit(Conversation("openai").user("Fix it.").work(40).messages)
    assert f"{NOTICES.end_of_memory} (new)" in text_of(view)

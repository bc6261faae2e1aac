import base64
import gzip
import json
import re

import pytest

from pager import Pager
from pager.cli import main
from pager.formats import DEFAULT_FORMAT
from pager.formats.bill import Bill, Rates
from pager.report import write_report
from pager.report.moves import Place
from pager.report.texts import Texts
from pager.tokens import Counter
from support.conversations import FORMATS, Conversation, prose

BUDGET = 3_000


def data_of(path):
    return json.loads(gzip.decompress(base64.b64decode(re.search(r'id="data"[^>]*>([^<]*)', path.read_text())[1])))


def numbers(runs):
    return [n for start, stop in zip(runs[::2], runs[1::2], strict=True) for n in range(start, stop)]


def text_of(pieces, runs):
    return "".join(pieces[n] for n in numbers(runs))


def place(page, turn):
    return next((place for since, place, _ in reversed(page["moves"]) if since <= turn), Place.ABSENT)


def story(data, words):
    """The moves of the first page with these words, each with the text of its reason."""
    page = next(page for page in data["pages"] if words in text_of(data["pieces"], page["text"]))
    return [(turn, place, data["reasons"][reason][0]) for turn, place, reason in page["moves"]]


def mapped(session, talk, path):
    for history in talk.prompts():
        session.fit(history)
    write_report(session, path)
    return data_of(path)


def first_page_with(session, words):
    return next(page.id for page in session.pages() if words in session.read(page.id))


@pytest.mark.parametrize("format", FORMATS)
def test_the_map_agrees_with_the_session_on_every_turn(paged, path, format):
    session, _, views, hot = paged(format)
    write_report(session, path)
    data = data_of(path)
    assert [turn["tokens"] for turn in data["turns"]] == [view.tokens for view in views]
    assert sum(bool(view.evicted) for view in views) > 1 and views[-1].faulted
    for view, expected in zip(views, hot, strict=True):
        places = {page["id"]: place(page, view.turn) for page in data["pages"]}
        assert {id for id in places if places[id] >= Place.HOT} == expected
        assert all(places[id] == Place.FAULTED for id in view.faulted)
        assert all(places[id] in (Place.COLD, Place.PARTLY_HOT, Place.FAULTED) for id in view.evicted)
    assert all(text_of(data["pieces"], page["text"]) == session.read(page["id"]) for page in data["pages"])
    assert path.stat().st_mode & 0o077 == 0


def test_both_bills_are_those_of_the_prompts_themselves(paged, path):
    session, talk, views, _ = paged()
    rates = Rates(read=0.5, write=1)
    write_report(session, path, rates)
    for field, prompts in (("cost", [view.messages for view in views]), ("fullCost", talk.prompts())):
        bill = Bill(lambda message: DEFAULT_FORMAT.count(message, Counter()), rates)
        expected = [bill.add(prompt, fixed=3).cost for prompt in prompts]
        assert [turn[field] for turn in data_of(path)["turns"]] == pytest.approx(expected, rel=0.005, abs=1)


def test_each_turn_keeps_its_budget_and_its_branch(pager, paged, path):
    session, talk, views, _ = paged(rounds=3)
    pager.session("talk", budget=5_000).fit(
        [*talk.messages[:-1], {"role": "user", "content": "No."}], diverged="branch"
    )
    write_report(session, path)
    data = data_of(path)
    assert [turn["budget"] for turn in data["turns"]] == [BUDGET] * len(views) + [5_000]
    assert story(data, "What was")[-1] == (len(views) + 1, Place.ABSENT, "it was left behind on another branch")


def test_placeholders_and_a_session_without_a_budget_are_mapped(pager, path):
    session = pager.session("by hand")
    for message in Conversation("openai").user("Audit.").work(4).messages:
        session.append(message)
    session.build(recent_n=100)
    placeholder = session.compress("Read one file.", first=2, last=3)
    session.build(recent_n=100)
    session.deactivate(placeholder.id)
    session.build(recent_n=100)
    write_report(session, path)
    data = data_of(path)
    assert [(turn["budget"], turn["fullTokens"]) for turn in data["turns"]] == [(0, data["turns"][0]["tokens"])] * 3
    assert story(data, "marker") == [
        (1, Place.HOT, "it is among the newest messages"),
        (2, Place.COLD, "a summary took its place on request"),
        (3, Place.HOT, "it is among the newest messages"),
    ]


LISTING = "".join(f"setting_{n} = 'the value of setting number {n}'\n" for n in range(8))
EDIT = {"path": "shop.py", "old_string": LISTING.split("\n")[0], "new_string": "setting_0 = None"}


@pytest.mark.parametrize(
    ("tool", "arguments", "result", "reason"),
    [
        ("edit", EDIT, "Edited.", "it was outdated: changed at p4"),
        ("read", {"path": "shop.py"}, "all_new = True\n", "it was outdated: read again at p4"),
        ("read", {"path": "shop.py"}, LISTING, "the same call was made again at p4"),
        ("read", {"path": "shop.py", "limit": 50}, LISTING, "its lines were read again at p4"),
    ],
)
def test_a_read_is_said_to_be_replaced_only_if_it_was_when_it_left(pager, path, tool, arguments, result, reason):
    def why_it_left(name, rounds_between):
        talk = Conversation("openai").user("Audit.").round("read", {"path": "shop.py"}, LISTING)
        talk.work(rounds_between).round(tool, arguments, result).work(30)
        moves = story(mapped(pager.session(name, budget=3_000, policy="fifo"), talk, path), "setting_7")
        return next(why for _, place, why in moves if place == Place.COLD)

    assert why_it_left("at once", 0) == reason
    assert why_it_left("too late", 30) == "the last memory block quoted it, and the new one did not choose it again"


def test_a_page_that_comes_back_or_stays_says_what_holds_it(paged, path):
    session, talk, views, _ = paged()
    cold = next(page.id for page in session.pages()[20:] if "marker" in session.read(page.id) and not page.hot)
    session.pin([cold])
    session.fit(talk.assistant("It is on file.").user("Go on.").messages)
    write_report(session, path)
    data = data_of(path)
    pinned = "the memory block quotes it as a page that was pinned or asked for"
    assert story(data, session.read(cold))[-1] == (len(views) + 1, Place.HOT, pinned)
    first_eviction = next(view.turn for view in views if view.evicted)
    assert story(data, "Audit the shop.")[1:] == [(first_eviction, Place.HOT, "its message is the task")]


def test_a_page_cut_from_a_large_message_says_so(pager, path):
    talk = Conversation("openai").user("Audit.")
    talk.round("bash", {"command": "./dump"}, f"{prose(4_000, 1)}\nthe middle\n{prose(4_000, 2)}")
    [(turn, place, reason)] = story(mapped(pager.session("large", budget=3_000), talk, path), "the middle")
    assert (turn, place) == (2, Place.COLD)
    assert re.fullmatch(r"its message, of [\d,]+ tokens, was cut short", reason)


def test_a_page_that_is_read_ahead_is_not_put_down_to_a_request(pager, path):
    talk = Conversation("openai").user("Audit.").round("read", {"path": "shop.py"}, LISTING).work(30)
    session = pager.session("ahead", budget=3_000, policy="fifo")
    data = mapped(session, talk.round("edit", EDIT, "Edited."), path)
    step = first_page_with(session, "old_string")
    reason = f"it was read ahead, as likely to be needed after the step at p{step}"
    assert story(data, "setting_7")[-1][1:] == (Place.FAULTED, reason)


def test_dropped_text_is_nowhere_in_the_map(paged, path):
    session, *_ = paged()
    write_report(session, path)
    assert "zebra-7731" in json.dumps(data_of(path))
    session.drop([page.message for page in session.pages() if "zebra" in session.read(page.id)])
    write_report(session, path)
    assert "zebra" not in json.dumps(data_of(path))


def test_a_message_is_held_once_however_many_prompts_show_it(paged, path):
    session, *_ = paged()
    write_report(session, path)
    data = data_of(path)
    [task] = [n for n, m in enumerate(data["messages"]) if text_of(data["pieces"], m["text"]) == "Audit the shop."]
    assert sum(task in numbers(turn["prompt"]) for turn in data["turns"]) > 3


def test_texts_come_back_exactly():
    texts, line = Texts(), "a line that is long enough to share\n"
    samples = ["", "\n\n", line * 3, f"x\r\n{line}One. Two. \ud83d", line + "x\r\n", "\u2028\x00"]
    stored = [texts.add(sample) for sample in samples]
    assert [text_of(texts.pieces, runs) for runs in stored] == samples
    assert texts.pieces.count(line) == 1


def test_the_commands_write_a_map_or_say_why_not(paged, tmp_path, path, capsys):
    store, transcript = str(tmp_path / "store"), tmp_path / "talk.json"
    with Pager(store, embedder=None) as pager:
        _, talk, views, _ = paged(rounds=3, pager=pager)
        pager.session("imported").store(talk.messages)
    transcript.write_text(json.dumps(talk.messages))
    assert main(["report", "talk", "--store", store, "-o", str(path)]) == 0
    assert len(data_of(path)["turns"]) == len(views)
    assert main(["replay", str(transcript), "--embedder", "none", "--read-rate", "0.5", "--html", str(path)]) == 0
    assert data_of(path)["rates"]["read"] == 0.5
    capsys.readouterr()
    for session, output, cause in (
        ("other", "new.html", "no session 'other'"),
        ("imported", "new.html", "built no prompt"),
        ("talk", "absent/new.html", "no folder"),
    ):
        assert main(["report", session, "--store", store, "-o", str(tmp_path / output)]) == 1
        assert cause in capsys.readouterr().err
        assert not (tmp_path / output).exists()

import base64
import gzip
import json
import re
import shutil

import pytest

from pager import Pager
from pager.cli import main
from pager.formats import DEFAULT_FORMAT
from pager.formats.bill import Bill, Rates
from pager.report import write_report
from pager.report.texts import Texts
from pager.report.trace import Place
from pager.tokens import Counter
from support.conversations import FORMATS, Conversation

BUDGET = 3_000
HOSTILE = '</script><img src="missing.png" onerror="window.ran=1"><script>window.ran=1</script><!-- $data &amp;'


def paged(pager, format="openai", rounds=30, id="talk", task="Audit the shop."):
    talk = Conversation(format).system("Be careful.").user(task)
    talk.round("bash", {"command": "./vault"}, "The vault's combination is zebra-7731.").work(rounds)
    talk.assistant("Done.").user("What was the vault's combination?")
    session = pager.session(id, budget=BUDGET, format=format, policy="fifo")
    views, hot = [], []
    for history in talk.prompts():
        views.append(session.fit(history))
        session.flush()
        hot.append({page.id for page in session.pages() if page.hot})
    return session, talk, views, hot


def data_of(path):
    return json.loads(gzip.decompress(base64.b64decode(re.search(r'id="data"[^>]*>([^<]*)', path.read_text())[1])))


def numbers(runs):
    return [n for start, stop in zip(runs[::2], runs[1::2], strict=True) for n in range(start, stop)]


def text_of(pieces, runs):
    return "".join(pieces[n] for n in numbers(runs))


def place(page, turn):
    return next((place for since, place, _ in reversed(page["moves"]) if since <= turn), Place.ABSENT)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "map.html"


@pytest.mark.parametrize("format", FORMATS)
def test_the_map_agrees_with_the_session_on_every_turn(pager, path, format):
    session, _, views, hot = paged(pager, format)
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


def test_both_bills_are_those_of_the_prompts_themselves(pager, path):
    session, talk, views, _ = paged(pager)
    rates = Rates(read=0.5, write=1)
    write_report(session, path, rates)
    for field, prompts in (("cost", [view.messages for view in views]), ("fullCost", talk.prompts())):
        bill = Bill(lambda message: DEFAULT_FORMAT.count(message, Counter()), rates)
        expected = [bill.add(prompt, fixed=3).cost for prompt in prompts]
        assert [turn[field] for turn in data_of(path)["turns"]] == pytest.approx(expected, abs=1)


def test_each_turn_keeps_its_budget_and_its_branch(pager, path):
    session, talk, views, _ = paged(pager, rounds=3)
    pager.session("talk", budget=5_000).fit(
        [*talk.messages[:-1], {"role": "user", "content": "No."}], diverged="branch"
    )
    write_report(session, path)
    data = data_of(path)
    assert [turn["budget"] for turn in data["turns"]] == [BUDGET] * len(views) + [5_000]
    assert data["pages"][-2]["moves"][-1] == [len(views) + 1, Place.ABSENT, "left behind on another branch"]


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
    arrived, left, returned = data["pages"][2]["moves"]
    assert (arrived[1], left[1:], returned[1]) == (
        Place.HOT,
        [Place.COLD, "evicted: messages were compressed"],
        Place.HOT,
    )


def test_dropped_text_is_nowhere_in_the_map(pager, path):
    session, *_ = paged(pager)
    write_report(session, path)
    assert "zebra-7731" in json.dumps(data_of(path))
    session.drop([page.message for page in session.pages() if "zebra" in session.read(page.id)])
    write_report(session, path)
    assert "zebra" not in json.dumps(data_of(path))


def test_a_message_is_held_once_however_many_prompts_show_it(pager, path):
    session, *_ = paged(pager)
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


def test_the_commands_write_a_map_or_say_why_not(tmp_path, path, capsys):
    store, transcript = str(tmp_path / "store"), tmp_path / "talk.json"
    with Pager(store, embedder=None) as pager:
        _, talk, views, _ = paged(pager, rounds=3)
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


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser, path):
    tab, complaints, requests = browser.new_page(viewport={"width": 1400, "height": 900}), [], []
    tab.on("pageerror", complaints.append)
    tab.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    tab.on("request", lambda request: requests.append(request.url))

    def visit(session):
        write_report(session, path)
        tab.goto(path.as_uri())
        tab.wait_for_selector("#prompt")
        return tab

    yield visit
    tab.close()
    assert not complaints
    assert requests == [path.as_uri()]


def spot(tab, plot, across, down):
    """A point in a plot, by shares of the area inside its axes."""
    box = tab.locator(plot).bounding_box()
    return box["x"] + 50 + across * (box["width"] - 58), box["y"] + 6 + down * (box["height"] - 26)


def colour_at(tab, point):
    return tab.evaluate(
        """([x, y]) => {
            const canvas = document.querySelector("#map canvas"), box = canvas.getBoundingClientRect();
            const pixel = canvas.getContext("2d").getImageData(x - box.left, y - box.top, 1, 1).data;
            const hex = "#" + [...pixel.slice(0, 3)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
            const style = getComputedStyle(document.body);
            return ["hot", "cold", "faulted"].find((name) => style.getPropertyValue("--" + name) === hex);
        }""",
        point,
    )


def test_a_page_has_its_colour_and_a_click_tells_its_story(pager, visit):
    session, _, views, _ = paged(pager)
    tab, pages = visit(session), session.pages()
    id = next(id for id in views[-1].faulted if "zebra" in session.read(id))
    evicted = next(view.turn for view in views if id in view.evicted)

    def cell(turn):
        return spot(tab, "#map", (turn - 0.5) / len(views), (id - 0.5) / len(pages))

    colours = [colour_at(tab, cell(turn)) for turn in (1, evicted - 1, evicted, len(views))]
    assert colours == [None, "hot", "cold", "faulted"]
    tab.mouse.click(*cell(evicted))
    assert tab.text_content("#detail pre") == session.read(id)
    assert tab.locator("#detail li").all_text_contents() == [
        "turn 2arrived",
        f"turn {evicted}evicted: the prompt outgrew the budget",
        f"turn {len(views)}faulted in: relevant to the new request",
    ]
    tab.click("#detail li:last-child button")
    assert "zebra-7731" in tab.text_content("#prompt details:last-child")


def test_clicks_keys_and_zoom_choose_a_turn(pager, visit):
    session, _, views, _ = paged(pager)
    tab = visit(session)
    tab.mouse.click(*spot(tab, "#size", 4.5 / len(views), 0.5))
    shown = tab.locator("#prompt pre").all_text_contents()
    assert all((m["content"] or "") in text for m, text in zip(views[4].messages, shown, strict=True))
    tab.keyboard.press("ArrowRight")
    assert tab.text_content("#detail h2") == "The prompt of turn 6"
    tab.mouse.move(*spot(tab, "#bill", 10.5 / len(views), 0.5))
    tab.mouse.down()
    tab.mouse.move(*spot(tab, "#bill", 19.5 / len(views), 0.5))
    tab.mouse.up()
    tab.mouse.click(*spot(tab, "#size", 0.01, 0.5))
    assert tab.input_value("#turn") == "11"
    tab.click("#reset")
    tab.mouse.click(*spot(tab, "#size", 0.01, 0.5))
    assert tab.input_value("#turn") == "1"
    tab.click("#page-tab", position={"x": 5, "y": 5})
    tab.keyboard.type("12")
    assert tab.text_content("#detail pre") == session.read(12)


def test_markup_in_a_conversation_stays_text(pager, visit):
    session = pager.session(HOSTILE, budget=BUDGET)
    talk = Conversation("openai").system(HOSTILE).user(HOSTILE + "\ud83d").round("read", {"path": "<b>x</b>"}, HOSTILE)
    session.fit(talk.messages, tools=[{"type": "function", "function": {"name": "read", "description": HOSTILE}}])
    tab = visit(session)
    assert tab.text_content("#session") == HOSTILE
    assert tab.text_content("#prompt details:last-child pre") == HOSTILE
    tab.mouse.click(*spot(tab, "#map", 0.5, 0.9))
    assert "<b>x</b>" in tab.text_content("#detail h2") and "<b>x</b>" in tab.text_content("#tip")
    assert tab.text_content("#detail pre") == HOSTILE
    assert tab.locator("img, b").count() == 0 and tab.evaluate("window.ran") is None

import re
import shutil

import pytest

from pager.report import write_report
from pager.report.trace import trace
from support.conversations import Conversation, prose

BUDGET = 3_000
NOT_CHOSEN_AGAIN = "the last memory block quoted it, and the new one did not choose it again"
HOSTILE = '</script><img src="missing.png" onerror="window.ran=1"><script>window.ran=1</script><!-- $data &amp;'


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser, path):
    tab, complaints, requests = browser.new_page(viewport={"width": 1400, "height": 900}, has_touch=True), [], []
    tab.on("pageerror", complaints.append)
    tab.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    tab.on("request", lambda request: requests.append(request.url))
    tab.set_default_timeout(15_000)

    def visit(session, address=""):
        write_report(session, path)
        tab.goto("about:blank")
        tab.goto(path.as_uri() + address)
        tab.wait_for_selector("#detail h2")
        return tab

    yield visit
    tab.close()
    assert not complaints
    assert set(requests) == {path.as_uri()}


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


def test_a_page_has_its_colour_and_a_click_tells_its_story(paged, visit):
    session, _, views, _ = paged()
    tab, pages = visit(session), session.pages()
    id = next(id for id in views[-1].faulted if "zebra" in session.read(id))
    evicted = next(view.turn for view in views if id in view.evicted)

    def cell(turn):
        return spot(tab, "#map", (turn - 0.5) / len(views), (id - 0.5) / len(pages))

    colours = [colour_at(tab, cell(turn)) for turn in (1, evicted - 1, evicted, len(views))]
    assert colours == [None, "hot", "cold", "faulted"]
    tab.mouse.click(*cell(evicted))
    assert tab.text_content("#text") == session.read(id)
    arrived, stayed, left, faulted = tab.locator("#moves li").all_text_contents()
    assert arrived == "turn 2 arrived"
    assert "stayed: the memory block quotes it among the commands and output" in stayed
    assert left == f"turn {evicted} left, {evicted - 2} turns after it arrived: {NOT_CHOSEN_AGAIN}"
    request = f"p{pages[-1].id}, “What was the vault's combination?”"
    assert faulted == f"turn {len(views)} faulted in: it was found for the request at {request}"
    stub = tab.text_content("#stub")
    assert "./vault" in stub and stub.splitlines()[-1] in str(views[evicted - 1].messages)
    tab.click("#moves li:last-child > a")
    assert "zebra-7731" in tab.locator("#prompt .message").last.text_content()


def test_clicks_keys_and_zoom_choose_a_turn(paged, visit):
    session, _, views, _ = paged()
    tab = visit(session)
    tab.mouse.click(*spot(tab, "#size", 4.5 / len(views), 0.5))
    shown = tab.locator("#prompt pre").all_text_contents()
    assert all((m["content"] or "") in text for m, text in zip(views[4].messages, shown, strict=True))
    tab.keyboard.press("ArrowRight")
    assert tab.text_content("#detail h2") == "Turn 6"
    tab.mouse.move(*spot(tab, "#bill", 10.5 / len(views), 0.5))
    tab.mouse.down()
    tab.mouse.move(*spot(tab, "#bill", 19.5 / len(views), 0.5))
    tab.mouse.up()
    tab.mouse.click(*spot(tab, "#size", 0.01, 0.5))
    assert tab.input_value("#turn") == "11"
    tab.click("#reset")
    tab.mouse.click(*spot(tab, "#size", 0.01, 0.5))
    assert tab.input_value("#turn") == "1"
    tab.click("#page")
    tab.keyboard.type("12")
    assert tab.text_content("#text") == session.read(12)


def test_markup_in_a_conversation_stays_text(pager, visit):
    session = pager.session(HOSTILE, budget=BUDGET)
    talk = Conversation("openai").system(HOSTILE).user(HOSTILE + "\ud83d").round("read", {"path": "<b>x</b>"}, HOSTILE)
    session.fit(talk.messages, tools=[{"type": "function", "function": {"name": "read", "description": HOSTILE}}])
    tab = visit(session)
    assert tab.text_content("#session") == HOSTILE
    assert tab.text_content("#prompt details:last-child pre") == HOSTILE
    tab.mouse.click(*spot(tab, "#map", 0.5, 0.9))
    assert "<b>x</b>" in tab.text_content("#detail h2") and "<b>x</b>" in tab.text_content("#tip")
    assert tab.text_content("#text") == HOSTILE
    tab.fill("#find", HOSTILE)
    assert tab.locator("#hits mark").all_text_contents() == [HOSTILE] * 3
    tab.goto(f"{tab.url.partition('#')[0]}#turn=<b>1</b>")
    assert "<b>1</b>" in tab.text_content("#message:not(:empty)")
    assert tab.locator("img, b").count() == 0 and tab.evaluate("window.ran") is None


def title(tab):
    return tab.text_content("#detail h2")


def focused(tab):
    return tab.evaluate("document.activeElement.id || document.activeElement.textContent")


def listed(tab, group):
    """The pages that a list of the panel links to, once all of it is shown."""
    if tab.get_attribute(group, "open") is None:
        tab.click(f"{group} > summary")
    while tab.is_visible(f"{group} .more"):
        tab.click(f"{group} .more")
    return {int(text[1:]) for text in tab.locator(f"{group} li > a").all_text_contents()}


def test_the_heading_gives_the_budget_and_both_bills(pager, paged, visit):
    session, talk, views, _ = paged()
    tab = visit(session)
    largest = max(view.tokens for view in views)
    assert tab.locator("#budget-figure dd").all_text_contents() == [
        "3,000 tokens",
        f"held on every turn; largest prompt {largest:,}",
    ]
    assert all(re.fullmatch(r"[\d.]+K tokens", tab.text_content(f"#{bill}-figure dd")) for bill in ("paged", "full"))
    assert "estimates from token counts" in tab.text_content("#rates")
    pager.session("talk", budget=5_000).fit(talk.assistant("Yes.").user("Thanks.").messages)
    assert visit(session).text_content("#budget-figure dd") == "3,000 to 5,000 tokens"


def test_the_bills_are_in_dollars_where_the_price_is_known(paged, visit):
    session, _, views, _ = paged(model="claude-sonnet-4-5", cache_prices=(1, 1))
    tab, dollars = visit(session), session._engine.price().dollars
    paged_bill, full_bill = (
        float(tab.text_content(f"#{bill}-figure dd").removeprefix("$")) for bill in ("paged", "full")
    )
    assert paged_bill == pytest.approx(dollars * sum(view.tokens for view in views), abs=0.006)
    assert full_bill > paged_bill and "reads count 1× and writes 1×" in tab.text_content("#rates")


def test_an_automatic_budget_is_given_as_a_ceiling(paged, visit):
    tab = visit(paged(rounds=3, budget="auto")[0])
    assert tab.text_content("#budget-figure dd") == "auto, with a ceiling of 96,000"


def test_the_heading_says_when_the_budget_did_not_hold(paged, visit, monkeypatch):
    def with_a_small_budget_on_turn_3(*arguments):
        data = trace(*arguments)
        data["turns"][2]["budget"] = 10
        return data

    monkeypatch.setattr("pager.report.trace", with_a_small_budget_on_turn_3)
    tab = visit(paged(rounds=3)[0])
    assert "exceeded on 1 turn, first on turn 3" in tab.text_content("#budget-figure")


def test_an_eviction_lists_what_left_stayed_and_came_back(paged, visit):
    session, talk, views, hot = paged()
    pinned = next(page.id for page in session.pages()[20:] if "marker" in session.read(page.id) and not page.hot)
    session.pin([pinned])
    session.fit(talk.assistant("It is on file.").user("Go on.").messages)
    evictions = [event.turn for event in session.events() if event.kind == "evict"]
    tab = visit(session, "#turn=1")
    for number, turn in enumerate(evictions, 1):
        tab.click("#later")
        assert title(tab) == f"Turn {turn} · eviction {number} of {len(evictions)}"
        if number == 1:
            assert listed(tab, "#left") | listed(tab, "#stayed") == hot[turn - 2]
            assert listed(tab, "#left") == set(views[turn - 1].evicted)
    assert pinned in listed(tab, "#back")
    tab.focus("#later")
    tab.keyboard.press("Enter")
    assert tab.text_content("#message") == f"There is no eviction after turn {turn}." and focused(tab) == "later"
    tab.click(f"#back a:text-is('p{pinned}')")
    assert tab.text_content("#text") == session.read(pinned)
    assert re.search(r"older than the \d+ recent messages kept, and it was not chosen", tab.text_content("#moves"))
    assert "came back: the memory block quotes it as a page that was pinned" in tab.text_content("#moves")
    tab.click("#earlier")
    assert tab.input_value("#turn") == str(evictions[-2])


def test_the_prompt_marks_what_changed_since_the_turn_before(paged, visit):
    session, _, views, _ = paged()
    tab = visit(session, "#turn=3")
    assert tab.text_content("#prompt > .fold > summary") == "4 messages as before"
    assert tab.locator("#prompt .new").count() == 2 and tab.locator("#prompt .changed, #prompt .gone").count() == 0
    assert "marker" in tab.locator("#prompt .new").last.text_content()
    tab.keyboard.press("n")
    turn = next(view.turn for view in views if view.evicted)
    gone = len(views[turn - 2].messages) + 2 - len(views[turn - 1].messages)
    assert tab.locator("#prompt .gone").all_text_contents() == [f"{gone} messages taken out here"]
    assert tab.text_content("#prompt .changed pre").startswith("Audit the shop.")
    added = "".join(tab.locator("#prompt .changed ins").all_text_contents())
    assert "./vault" in added and "Audit the shop." not in added


def test_a_fault_links_to_its_pages(paged, visit):
    session, talk, views, _ = paged()
    tab = visit(session)
    assert listed(tab, "#fault-0") == set(views[-1].faulted)
    tab.click("#fault-0 li > a")
    assert tab.text_content("#text") == session.read(min(views[-1].faulted))
    talk.ask(session, "context_read", page="p5")
    assert listed(visit(session), "#fault-1") == {5}


def test_search_tells_when_text_left_and_why(paged, visit):
    session, _, views, _ = paged()
    id = next(id for id in views[-1].faulted if "zebra" in session.read(id))
    evicted = next(view.turn for view in views if id in view.evicted)
    tab = visit(session, f"#turn={evicted}")
    tab.keyboard.press("/")
    tab.keyboard.type("IS  zebra-7731")
    assert title(tab) == "Found in 1 place" and focused(tab) == "find"
    left, back = tab.locator("#hits p").all_text_contents()
    assert left.startswith(f"p{id} on turn {evicted} it left") and left.endswith(NOT_CHOSEN_AGAIN)
    assert back.startswith(f"p{id} on turn {len(views)} it was faulted in")
    assert tab.text_content("#verdict") == f"The prompt of turn {evicted} does not have these words."
    tab.fill("#turn", str(evicted - 1))
    assert tab.text_content("#verdict") == f"The prompt of turn {evicted - 1} has these words."
    tab.click("#hits a")
    assert tab.text_content("#text mark") == "is zebra-7731"
    tab.fill("#find", "be careful")
    assert tab.text_content("#hits p") == "Never paged out: it opens the prompt from turn 1."
    tab.fill("#find", "zebra.*")
    assert title(tab) == "Not found"


def test_search_finds_text_that_spans_two_pages(pager, visit):
    session = pager.session("long", budget=BUDGET)
    session.fit(Conversation("openai").user(prose(600, 1)).messages)
    tab = visit(session)
    tab.fill("#find", session.read(1)[-40:] + session.read(2)[:40])
    assert title(tab) == "Found in 1 place"
    assert tab.locator("#hits p > a").all_text_contents() == ["p1", "p2"]


def test_the_keyboard_reaches_pages_and_zooms(paged, visit):
    session, _, views, _ = paged()
    tab = visit(session, "#turn=20")
    while focused(tab) != "map":
        tab.keyboard.press("Tab")
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp", "ArrowLeft"):
        tab.keyboard.press(key)
    assert (tab.input_value("#turn"), tab.text_content("#text"), focused(tab)) == ("19", session.read(2), "map")

    def turns_in_view():
        ends = []
        for across in (0.01, 0.99):
            tab.mouse.move(*spot(tab, "#size", across, 0.5))
            ends.append(int(re.match(r"turn (\d+)", tab.text_content("#tip"))[1]))
        return range(ends[0], ends[1] + 1)

    tab.keyboard.type("++")
    close = turns_in_view()
    assert 19 in close and len(close) < len(views) / 3
    for _ in close:
        tab.keyboard.press("ArrowLeft")
    assert 19 - len(close) in turns_in_view()
    tab.keyboard.type("-")
    assert len(turns_in_view()) == 2 * len(close)
    tab.keyboard.press("Escape")
    assert len(turns_in_view()) == len(views)


def test_the_focus_is_kept_when_the_panel_changes(paged, visit):
    tab = visit(paged()[0], "#turn=1")
    tab.keyboard.press("n")
    tab.focus("#left-title")
    tab.keyboard.press("n")
    assert "eviction 2 of" in title(tab) and focused(tab) == "left-title"
    tab.keyboard.press("Tab")
    page = focused(tab)
    tab.keyboard.press("Enter")
    assert title(tab).startswith(f"{page} ·") and focused(tab) == "detail"
    tab.go_back()
    tab.wait_for_selector("#left")
    assert focused(tab) == page


def test_the_address_holds_the_turn_and_the_page(paged, visit):
    session, *_ = paged()
    tab = visit(session, "#turn=7&page=5")
    assert (tab.input_value("#turn"), tab.text_content("#text")) == ("7", session.read(5))
    tab.keyboard.press("ArrowRight")
    tab.wait_for_url("**/map.html#turn=8&page=5")
    tab.fill("#page", "p9")
    tab.wait_for_url("**/map.html#turn=8&page=9")
    tab.reload()
    assert (tab.text_content("#text"), tab.input_value("#turn")) == (session.read(9), "8")


def test_a_number_out_of_range_gets_a_message(paged, visit):
    session, _, views, _ = paged(rounds=3)
    no_turn = f"There is no turn 99. Turns run from 1 to {len(views)}."
    no_page = f"There is no page 0. Pages run from 1 to {len(session.pages())}."
    tab = visit(session, "#turn=99&page=0")
    assert tab.text_content("#message") == f"{no_turn} {no_page}" and title(tab) == f"Turn {len(views)}"
    for field, value, message in (("#turn", "99", no_turn), ("#turn", "2", ""), ("#page", "0", no_page)):
        tab.fill(field, value)
        assert tab.text_content("#message") == message


def test_in_a_narrow_window_the_result_of_a_tap_is_in_view(paged, visit):
    tab = visit(paged()[0])
    tab.set_viewport_size({"width": 375, "height": 667})
    tab.locator("#map").scroll_into_view_if_needed()
    tab.touchscreen.tap(*spot(tab, "#map", 0.8, 0.3))
    assert re.match(r"p\d+ ·", title(tab))
    box = tab.locator("#moves li").first.bounding_box()
    assert 0 < box["y"] < 667 - box["height"]
    assert tab.evaluate("[document.documentElement, document.querySelector('main')].every(e => e.scrollWidth <= 375)")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_cold_and_blank_differ_clearly(paged, visit, scheme):
    def luminance(name):
        colour = tab.evaluate("name => getComputedStyle(document.body).getPropertyValue(name)", name)[1:]
        channels = bytes.fromhex(colour if len(colour) == 6 else "".join(2 * digit for digit in colour))
        return sum(share * (byte / 255) ** 2.2 for share, byte in zip((0.21, 0.72, 0.07), channels, strict=True))

    tab = visit(paged(rounds=3)[0])
    tab.emulate_media(color_scheme=scheme)
    darker, lighter = sorted(map(luminance, ("--cold", "--paper")))
    assert (lighter + 0.05) / (darker + 0.05) > 2.3
    assert "gradient" in tab.evaluate("getComputedStyle(document.querySelector('#map'), '::before').backgroundImage")

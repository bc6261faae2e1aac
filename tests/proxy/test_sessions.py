"""Real coding agents play a whole session twice: directly, and through `ctxpager run`.

With CTXPAGER_LONG=1 each session has over 150 requests, under every login; `pytest -n0 -s` prints its figures.
"""

import os
import shutil
from typing import NamedTuple

import pytest

from pager import Pager
from pager.log import ledger
from pager.report.stats import Stats
from support.scripted import project
from support.scripted.agent import Agent
from support.scripted.claude_code import ClaudeCode
from support.scripted.codex import Codex
from support.scripted.directions import effort, losses, newest_image, text_of
from support.scripted.opencode import Opencode
from support.scripted.pi import Pi
from support.scripted.stage import Played, play

LONG = bool(os.environ.get("CTXPAGER_LONG"))
if LONG:
    SIZE = {"reads": 25, "words": 1_200}
    CASES = {  # the agent, its budget, and the turns that it leaves out
        "claude key": (ClaudeCode("key"), 48_000, ()),
        "claude subscription": (ClaudeCode("subscription"), 48_000, ()),
        "claude without system messages": (ClaudeCode("key", "claude-sonnet-4-6"), 48_000, ()),
        "codex key": (Codex("key"), 48_000, ()),
        "codex subscription": (Codex("subscription"), 48_000, ()),
        "pi key": (Pi("key"), 24_000, ()),
        "pi subscription": (Pi("subscription"), 24_000, ()),
        "opencode key": (Opencode("key"), 32_000, ()),
    }
else:  # a launch takes longer than all its requests
    SIZE = {"reads": 3, "words": 4_500}
    CASES = {
        "claude subscription": (ClaudeCode("subscription"), 30_000, ("work", "sequel")),
        "codex subscription": (Codex("subscription"), 30_000, ("work", "sequel")),
        "pi key": (Pi("key"), 16_000, ("plan", "work", "sequel")),
    }

pytestmark = pytest.mark.timeout(1_800 if LONG else 600)


class Plays(NamedTuple):
    agent: Agent
    direct: Played
    paged: Played
    sessions: list[str]  # all that each session in the store holds


@pytest.fixture(scope="module", params=CASES)
def plays(request, tmp_path_factory):
    agent, budget, without = CASES[request.param]
    if not shutil.which(agent.program):
        pytest.skip(f"{agent.program} is not installed")
    folder = tmp_path_factory.mktemp("play")
    direct = play(agent, folder, **SIZE, without=without)
    paged = play(agent, folder, **SIZE, without=without, options=["--budget", str(budget)])
    print(f"\n{request.param}, directly: {direct.figures}\n{request.param}, paged: {paged.figures}")
    with Pager(folder / "store", embedder=None) as pager:
        sessions = [held(pager.session(id)) for id in pager.sessions()]
    return Plays(agent, direct, paged, sessions)


def held(session):
    return str([session.message(id) for id in {page.message for page in session.pages()}])


def test_the_session_has_all_its_parts(plays):
    """Without these, the other tests would prove little."""
    main = [asked.request for asked in plays.direct.of("main")]
    shown = "\n".join(map(text_of, main))
    due = {
        *project.RULES,
        *project.SKILLS["audit"],
        *(text for asked in plays.direct.asked for text in asked.turn.shows),
    }
    assert [text for text in due if text not in shown] == []
    assert {asked.thread for asked in plays.direct.asked} == set(plays.agent.threads)
    assert effort(main[0]) + effort(main[-1]) == ["low", "high"]
    assert any(map(newest_image, main))
    assert len(plays.direct.asked) >= 150 or not LONG


def test_the_start_of_every_turn_is_paged_out_before_its_end(plays):
    for name, last in {asked.turn.name: asked for asked in plays.paged.of("main")}.items():
        assert f'"{last.turn.calls[0].id}"' not in last.request.text, name


def test_the_provider_refuses_nothing(plays):
    assert (plays.direct.refusals, plays.paged.refusals) == ([], [])


def test_every_paged_request_has_the_directions_and_the_credential_of_the_direct_one(plays):
    assert {asked.place for asked in plays.paged.asked} == {asked.place for asked in plays.direct.asked}
    assert losses(plays.direct, plays.paged) == {}


def test_a_side_request_gets_no_recall_tools_and_leaves_no_session(plays):
    offered = {asked.thread for asked in plays.paged.asked if b'"context_search"' in asked.request.content}
    assert "main" in offered and "side" not in offered
    assert [text[:300] for text in plays.sessions if plays.agent.side_words in text] == []
    assert all(plays.agent.side_words in asked.request.text for asked in plays.paged.of("side"))


def after_compaction(played):
    return [asked for asked in played.of("main") if asked.turn.name in ("sequel", "question")]


def test_after_the_agents_own_compaction_the_originals_come_back(plays):
    assert not any(project.SECRET in asked.request.text for asked in after_compaction(plays.direct))
    _, recalled = (asked.request for asked in plays.paged.asked if asked.place == ("question", "main", 0))
    assert project.SECRET in str(recalled.messages[-1])


def test_after_the_agents_own_compaction_every_prompt_says_that_the_originals_exist(plays):
    for asked in after_compaction(plays.paged):
        said = [message for message in asked.request.messages if "tools" not in message]
        assert "context_read" in str(said), asked.place


def bill(played, read):
    """In tokens at the plain input price."""
    usages = (asked.request.usage for asked in played.asked)
    return sum(u.prompt + (read - 1) * u.read + (1 if u.ttl == "1h" else 0.25) * u.written for u in usages)


if LONG:  # a short session is over before an eviction can pay

    @pytest.mark.parametrize("login", ["key", "subscription"])
    @pytest.mark.parametrize(("model", "read"), [(None, 0.05), ("claude-sonnet-4-6", 0.1)])  # its default is Opus 5.6
    def test_on_its_defaults_run_costs_less_and_claude_code_never_compacts_itself(tmp_path, login, model, read):
        direct, paged = (play(ClaudeCode(login, model), tmp_path, **SIZE, options=options) for options in (None, []))
        print(f"\n{model}, {login}: {bill(paged, read) / bill(direct, read):.2f} of the cost\n{paged.figures}")
        print(direct.figures, *paged.printed, sep="\n")
        assert bill(paged, read) < bill(direct, read)
        with Pager(tmp_path / "store", embedder=None) as pager:
            total = Stats(ledger.records(pager._store, None, 0)).total
        assert total.cost == pytest.approx(bill(paged, read))
        assert total.unpaged_cost == pytest.approx(bill(direct, read), rel=0.05)
        assert [asked.turn.name for asked in paged.of("compaction")] == ["compaction"]
        assert paged.refusals == []

"""`ctxpager bench speed`: what turns take, against the least that any durable pager must do.

That floor is to tokenise the new messages and commit them once. It takes the same turns in the same run.
"""

import json
import random
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import click
import numpy as np

from pager import Pager, Session
from pager.cli.options import json_option
from pager.formats import DEFAULT_FORMAT
from pager.tokens import Counter
from pager_backends import Store, open_store
from pager_bench import generated, options, report
from pager_bench.scale.probes import BUDGET, Time, timed
from pager_bench.workloads import Conversation, Message, Workload, tool_round

_FEW, _MANY = 40, 400  # regenerated answers
_CHAT_BUDGET = 8_000  # which the chat outgrows
_TIMED_TURNS = 20
_LOG_LINE = 44  # bytes


@dataclass(frozen=True)
class Figure:
    row: str
    time: Time
    floor: Time


@click.command()
@click.argument("paths", nargs=-1)
@click.option("--budget", type=options.BUDGETS, default=BUDGET, show_default=True)
@options.every_option
@click.option("--join", is_flag=True, help="Make one conversation of them all, to fill a large budget.")
@click.option(
    "--result", "megabytes", type=click.FloatRange(0, 100), default=50, show_default=True, metavar="MB", help="Or 0."
)
@options.words_only_option
@json_option
def speed(
    paths: tuple[str, ...], budget: int, every: int, join: bool, megabytes: float, words_only: bool, as_json: bool
) -> None:
    """Time turns, regenerated answers and a search after a huge result, as ratios to tokenising and one commit.

    PATHS are transcripts or folders of them; by default a generated coding session. Every turn is flushed.
    """
    loaded = options.load(paths, None, every)
    conversations = [each for workload in loaded for each in workload.conversations] or [generated.coding_loop(0, 200)]
    if join:
        conversations = [_joined(conversations)]
    with (
        tempfile.TemporaryDirectory(prefix="ctxpager-speed-") as scratch,
        Pager(Path(scratch) / "paged", embedder=None if words_only else "default") as pager,
        closing(open_store(Path(scratch) / "floor")) as store,
        options.progress(options.turns(Workload("", conversations, budget))) as advance,
    ):
        floor = _Floor(store)
        figures = _turns(pager, floor, conversations, budget, advance)
        figures += [_regenerations(pager, floor, count) for count in (_FEW, _MANY)]
        figures += _first_search(pager, floor, megabytes) if megabytes else []
    if as_json:
        click.echo(json.dumps([asdict(figure) for figure in figures], default=list))
    else:
        headings = ["", "ms", "CPU ms", "floor ms", "floor CPU ms", "ratio", "CPU ratio"]
        report.show(report.Sheet(f"budget {budget:,}", headings, list(map(_row, figures))))


class _Floor:
    def __init__(self, store: Store) -> None:
        self._store, self._counter, self._commits = store, Counter(), 0
        self._counter.text("loads the vocabulary")

    def turn(self, new: Sequence[Message]) -> Time:
        return timed(partial(self._take, new))[0]

    def _take(self, new: Sequence[Message]) -> None:
        tokens = [DEFAULT_FORMAT.count(message, self._counter) for message in new]
        self._commits += 1
        with self._store.write("floor") as writer:
            writer.put(self._commits.to_bytes(8), json.dumps([new, tokens]).encode())


def _joined(conversations: Sequence[Conversation]) -> Conversation:
    first, *rest = conversations
    later = (message for each in rest for message in each.messages if message["role"] not in ("system", "developer"))
    return Conversation("joined", [*first.messages, *later])


def _turns(
    pager: Pager, floor: _Floor, conversations: Iterable[Conversation], budget: int, advance: Callable[[], None]
) -> list[Figure]:
    fits, evictions, background, floors = list[Time](), list[Time](), list[Time](), list[Time]()
    for number, conversation in enumerate(conversations):
        session, start = pager.session(f"turns-{number}", budget=budget), 0
        for turn in conversation.turns:
            time, view = timed(partial(session.fit, conversation.script[: turn.end]))
            fits.append(time)
            evictions += [time] if view.evicted else []
            background.append(timed(session.flush)[0])
            floors.append(floor.turn(conversation.script[start : turn.end]))
            start = turn.end
            advance()
    median, mean = _percentile(floors, 50), Time(*np.mean(floors, axis=0).tolist())
    return [
        Figure("median turn", _percentile(fits, 50), median),
        Figure("99th percentile", _percentile(fits, 99), _percentile(floors, 99)),
        *([Figure("median eviction", _percentile(evictions, 50), median)] if evictions else []),
        Figure("mean turn, with background work", Time(*np.add(fits, background).mean(axis=0).tolist()), mean),
    ]


def _regenerations(pager: Pager, floor: _Floor, count: int) -> Figure:
    """The last turns of a chat in which `count` answers were regenerated. The chat is the same for any count."""
    session, history = pager.session(f"regenerated-{count}", budget=_CHAT_BUDGET), list[Message]()
    turns, floors = list[Time](), list[Time]()
    for number in range(_MANY + _TIMED_TURNS):
        history.append({"role": "user", "content": "Go on."})
        if number >= _MANY:
            turns.append(_flushed(session, history))
            floors.append(floor.turn(history[-2:]))
        if number >= _MANY - count:
            session.fit([*history, _answer(-number), {"role": "user", "content": "Hm."}])
        history.append(_answer(number))
    return Figure(f"turn after {count} regenerations", _percentile(turns, 50), _percentile(floors, 50))


def _answer(seed: int) -> Message:
    return {"role": "assistant", "content": " ".join(map(str, random.Random(str(seed)).choices(range(1_000), k=20)))}


def _flushed(session: Session, history: list[Message]) -> Time:
    time, _ = timed(partial(session.fit, history))
    session.flush()
    return time


def _first_search(pager: Pager, floor: _Floor, megabytes: float) -> list[Figure]:
    numbers = range(int(megabytes * 1e6 / _LOG_LINE))
    lines = (f"worker {n % 97:02} served request {n * 2_654_435_761 % 2**32:08x} in {n % 900:03} ms" for n in numbers)
    messages = [{"role": "user", "content": "Read the log."}, *tool_round("log", "read", {}, "\n".join(lines))]
    session, least = pager.session("large", budget=BUDGET), floor.turn(messages)
    session.fit(messages)
    time, _ = timed(partial(session.search, "worker 13 request"))
    return [Figure(f"first search after a result of {megabytes:g} MB", time, least)]


def _percentile(times: Sequence[Time], percent: int) -> Time:
    return Time(*np.percentile(times, percent, axis=0).tolist())


def _row(figure: Figure) -> list[str]:
    ratios = (ours / floor for ours, floor in zip(figure.time, figure.floor, strict=True))
    return [figure.row, *(f"{value:,.1f}" for value in (*figure.time, *figure.floor, *ratios))]

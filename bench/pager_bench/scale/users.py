"""Whether a turn with a user's memory slows down as that user's sessions add up."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pager import Pager
from pager_bench import generated
from pager_bench.options import progress
from pager_bench.scale.probes import BUDGET, StandIn, Time, middle, timed

FEW, MANY = 10, 1_000  # sessions
_EXCHANGES = 12  # in each


@dataclass(frozen=True)
class Turns:
    """The median first `fit` of a new session, whose question faults in what was said elsewhere."""

    with_few: Time | None
    with_many: Time | None


def measure(folder: Path, turns: int, many: int = MANY) -> Turns:
    sizes = {"few": min(FEW, many), "many": many}
    with Pager(folder, embedder=StandIn(real_queries=False)) as pager, progress(FEW + many + turns) as advance:
        for user, sessions in sizes.items():
            for number in range(sessions):
                session = pager.session(f"{user}-{number}", user=user, memory="user")
                session.store(generated.chat(number, _EXCHANGES).messages)
                session.flush()
                advance(1)
        times: dict[str, list[Time]] = {user: [] for user in sizes}
        for turn in range(turns):  # in turns, so that both meet the same load
            question = [{"role": "user", "content": generated.chat(turn, _EXCHANGES).questions[0].question}]
            for user in sizes:
                session = pager.session(f"{user}-asks", budget=BUDGET, user=user, memory="user")
                times[user].append(timed(partial(session.fit, question))[0])
                session.flush()
                pager.delete(session.id)
            advance(1)
    return Turns(middle(times["few"]), middle(times["many"]))

"""Keeping out of a request's reach whatever other requests have put in its session."""

from collections.abc import Iterable, Sequence
from itertools import takewhile

from pager.engine.engine import Engine
from pager.formats.http.base import Wire, tool_name
from pager.formats.http.codec import Json
from pager.integrations.exchange_state import ExchangeState
from pager.integrations.fingerprints import fingerprints_of
from pager.integrations.profile import Profile
from pager.integrations.request import Request
from pager.log import branches
from pager.log.erase import DELETED
from pager.log.log import Log
from pager.log.views import stored_specs
from pager.ranges import START, IdSequence, Ranges
from pager.records.conventions import SERVED_TOOLS
from pager.records.groups import step_of
from pager.records.message import Entry
from pager.records.view import ViewSpec
from pager.session import Session


def withdraw_foreign(session: Session, request: Request, vouched: Iterable[bytes], keeps_rounds: bool) -> None:
    """Take off the branch each message with a fingerprint that is neither in the request nor `vouched` for.

    Hidden rounds may quote such text, so they go too: all, or with `keeps_rounds` those since the last reply.
    Nothing is deleted, but no later history can take any of it up again.
    """
    engine, history, vouched = session._engine, _as_stored(request, session), set(vouched)

    def withdraw() -> None:
        log, state = engine.log, engine.log.state
        rounds = state.path.after(_last_reply(log) if keeps_rounds else START).as_set() & state.hidden
        branches.withdraw(log, _foreign(log, request.wire, history, vouched) | rounds)

    engine.transact(withdraw)


def withdraw_recalls(session: Session) -> None:
    """Take off the branch the hidden rounds that called a recall tool. What the user has interjected stays."""
    engine = session._engine

    def withdraw() -> None:
        log, state = engine.log, engine.log.state
        hidden = state.path.without(state.path.as_set() - state.hidden)
        asking = filter(_recalls, log.entries(hidden))
        rounds = Ranges.of(each.id for entry in asking for each in step_of(log, state.path, entry.id)) & state.hidden
        if rounds:
            branches.withdraw(log, rounds)

    engine.transact(withdraw)


def _recalls(entry: Entry) -> bool:
    return any(call.tool in SERVED_TOOLS for call in entry.calls)


def holds_all(request: Request, session: Session) -> bool:
    """Whether the log alone proves that the request holds all that the session was ever sent."""
    engine, wire, history = session._engine, request.wire, _as_stored(request, session)

    def was_sent_more(spec: ViewSpec) -> bool:
        system, tools, *head = map(engine.log.text, spec.preamble)
        theirs = [tool for tool in wire.format.declarations(tools or ()) if tool_name(tool) not in SERVED_TOOLS]
        texts, others = wire.instructions(system, list(filter(None, head)))
        return bool(spec.variants or Profile.of(texts, others, theirs).lost_in(request.profile))

    def check() -> bool:
        log = engine.log
        if log.state.branch_version or _foreign(log, wire, history, set()):
            return False
        # Only through a hidden round can the system text or the variants of past turns come back.
        return not (log.state.hidden and any(map(was_sent_more, stored_specs(log))))

    return engine.transact(check)


def _as_stored(request: Request, session: Session) -> list[Json]:
    return list(map(session._engine.intake.redacted, ExchangeState.load(session).without_echoes(request)))


def _foreign(log: Log, wire: Wire, history: list[Json], vouched: set[bytes]) -> Ranges:
    own = vouched.union(fingerprints_of(history, wire))
    ids = list(log.state.branch.without(log.state.hidden))
    stored = zip(ids, log.messages(ids), strict=True)
    foreign = Ranges.of(id for id, message in stored if not own.issuperset(fingerprints_of([message], wire)))
    # A drop has changed these fingerprints. The messages must stay, or the client's copies would take their place.
    if partly_dropped := foreign & log.state.partly_dropped:
        texts = {DELETED}.union(*(_texts(log, message) for message in history))
        foreign -= Ranges.of(id for id in partly_dropped if _texts(log, log.message(id)) <= texts)
    return foreign


def _texts(log: Log, message: Json) -> set[str]:
    return {part.text for part in log.parse(message).parts if part.text and part.kind != "call"}


def _last_reply(log: Log) -> int:
    visible = log.entries(reversed(log.state.branch.without(log.state.hidden)))
    return next((entry.id for entry in visible if entry.role == "assistant"), START)


class Rounds:
    """One exchange's hidden rounds. Identical requests share a session, and each must see its own rounds alone."""

    def __init__(self) -> None:
        self._ids: dict[bytes, list[int]] = {}  # by the uid of the session that holds them

    def add(self, session: Session, messages: Sequence[Json]) -> None:
        engine = session._engine
        first = engine.transact(lambda: engine.log.state.next_id)
        session.interject(messages)
        uid, tail = engine.transact(lambda: (engine.log.state.uid, _hidden_tail(engine.log)))
        self._ids.setdefault(uid, []).extend([id for id in tail if id >= first][-len(messages) :])

    def reinstate(self, session: Session) -> bool:
        """Make the branch end in these rounds, and in no others. False if it already does."""
        return session._engine.run(self._reinstate)

    def _reinstate(self, engine: Engine) -> bool:
        log, state = engine.log, engine.log.state
        tail, own = _hidden_tail(log), self._ids.get(state.uid, [])
        others = list(log.entries(id for id in tail if id not in own))
        if any(map(_recalls, others)):  # else the user interjected them
            others = list(takewhile(lambda entry: entry.role != "assistant", others))
        restored = [*(entry.id for entry in others), *own]
        if restored == tail:
            return False
        log.rebranch(state.path.without(Ranges.of([*tail, *own])) + IdSequence.of(restored))
        return True


def _hidden_tail(log: Log) -> list[int]:
    return list(takewhile(log.state.hidden.__contains__, reversed(log.state.path)))[::-1]

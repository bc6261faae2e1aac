"""What a user has said in all their sessions, copied into one space so that one index can search it.

A session that quotes a saying first records a *loan*, by which a drop in the saying's own session finds that copy.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from msgspec import Struct

from pager.formats.plain import fingerprint
from pager.log import owners, rows
from pager.log.log import Log
from pager.log.rows import end_of, key, number_of, pack, unpack
from pager.log.transaction import stored_state
from pager.quoting import ELSEWHERE
from pager.ranges import Ranges
from pager.records import statements
from pager.records.message import Page
from pager.records.state import Config
from pager_backends import Reader, Store, Writer

_HEAD = b"$"
_CURSOR = b"c"  # a session's uid
_CORRECTION = b"k"  # number of a saying that seems to take something back
_LOAN = b"l"  # uid + page + fingerprint of the borrower's id -> the saying's number, and that id
_SAYING = b"p"  # number

_PAGES_OF_A_MESSAGE = 40  # more is a pasted document


class Saying(Struct, frozen=True, array_like=True):
    number: int
    first: int  # the number of its message's first saying
    session: bytes
    uid: bytes
    page: int  # in that session
    text: bytes
    tokens: int
    sent_at: float | None
    speaker: str

    @property
    def session_id(self) -> str:
        return rows.decoded(self.session)

    def as_page(self) -> Page:
        return _page_of(self)


@lru_cache(2_048)  # so that what paging has worked out from it serves the next turn too
def _page_of(saying: Saying) -> Page:
    id, first = ELSEWHERE + saying.number, ELSEWHERE + saying.first
    return Page(id, first, first, "user", rows.decoded(saying.text), saying.tokens, speaker=saying.speaker)


class _Head(Struct, array_like=True):
    next_number: int = 1  # never lowered, as sessions know sayings by their numbers
    is_complete: bool = False  # the sessions from before its start have been copied


class _Cursor(Struct, array_like=True):
    next_id: int = 1  # of the session's messages
    numbers: Ranges = Ranges()


class Sayings:
    def __init__(self, store: Store, config: Config) -> None:
        self.store, self.space = store, f"{owners.space_of(config.user or '')}/{config.realm.hex()}"

    def is_complete(self) -> bool:
        with self.store.read(self.space) as reader:
            return bool((head := _head(reader)) and head.is_complete)

    def start(self, *, is_complete: bool) -> None:
        with self.store.write(self.space) as writer:
            writer.put(_HEAD, pack(_Head((_head(writer) or _Head()).next_number, is_complete)))

    def copy_from(self, log: Log, session: str) -> bool:
        """Add the user's new messages, if these sayings have been started. True if there were any."""
        uid = log.state.uid
        with self.store.read(self.space) as reader:
            if not _head(reader):
                return False
            cursor = _cursor(reader, uid)
        requests = log.transaction.scan(key(rows.REQUEST, cursor.next_id), end_of(rows.REQUEST))
        if not (entries := list(log.entries(number_of(name) for name, _ in requests))):
            return False
        spans = (range(*entry.page_span)[:_PAGES_OF_A_MESSAGE] for entry in entries)
        said = [[page for page in log.pages(ids.start, ids.stop) if page.kind == "user" and page.text] for ids in spans]
        with self.store.write(self.space) as writer:
            if (
                not (head := _head(writer)) or _cursor(writer, uid) != cursor
            ):  # the user was deleted, or others came first
                return False
            start, name = head.next_number, rows.encoded(session)
            for entry, pages in zip(entries, said, strict=True):
                first, head.next_number = head.next_number, head.next_number + len(pages)
                for number, page in enumerate(pages, first):
                    text = rows.encoded(page.text)
                    saying = Saying(number, first, name, uid, page.id, text, page.tokens, entry.sent_at, page.speaker)
                    writer.put(key(_SAYING, number), pack(saying))
                    if statements.corrects(page.text):
                        writer.put(key(_CORRECTION, number), b"")
            numbers = cursor.numbers | Ranges.between(start, head.next_number)
            writer.put(_CURSOR + uid, pack(_Cursor(entries[-1].id + 1, numbers)))
            writer.put(_HEAD, pack(head))
        return True

    def after(self, number: int, limit: int) -> list[Saying]:
        with self.store.read(self.space) as reader:
            found = reader.scan(key(_SAYING, number + 1), end_of(_SAYING), limit=limit)
        return [unpack(data, Saying) for _, data in found]

    def numbers_except(self, uid: bytes) -> Ranges:
        with self.store.read(self.space) as reader:
            return Ranges.between(1, (_head(reader) or _Head()).next_number) - _cursor(reader, uid).numbers

    def corrections(self, limit: int) -> list[int]:
        with self.store.read(self.space) as reader:
            return [
                number_of(name) for name, _ in reader.scan(_CORRECTION, end_of(_CORRECTION), reverse=True, limit=limit)
            ]

    def get(self, numbers: Iterable[int]) -> list[Saying]:
        with self.store.read(self.space) as reader:
            return _sayings(reader, numbers)

    def standing(self, sayings: Sequence[Saying]) -> list[Saying]:
        """Those that their sessions still hold, on the current branch."""
        names = {saying.session for saying in sayings}
        states = {name: stored_state(self.store, rows.SPACE_PREFIX + rows.decoded(name)) for name in names}
        held = {state.uid: state.visible_pages - state.erased for state in states.values() if state}
        return [saying for saying in sayings if saying.page in held.get(saying.uid, ())]

    def lend(self, sayings: Sequence[Saying], borrower: str) -> list[Saying]:
        """Those that have not been deleted meanwhile."""
        id = rows.encoded(borrower)
        with self.store.write(self.space) as writer:
            lent = _sayings(writer, (saying.number for saying in sayings))
            for saying in lent:
                writer.put(key(_LOAN + saying.uid, saying.page, fingerprint(id)), pack((saying.number, id)))
        return lent

    def delete(self, writer: Writer, uid: bytes, pages: Ranges | None) -> list[Saying]:
        """Those from these pages of a session, or with None all of them."""
        gone = [each for each in _sayings(writer, _cursor(writer, uid).numbers) if pages is None or each.page in pages]
        for saying in gone:
            writer.delete(key(_SAYING, saying.number))
            writer.delete(key(_CORRECTION, saying.number))
        if pages is None:
            writer.delete(_CURSOR + uid)
        return gone

    def loans(self, uid: bytes, pages: Ranges | None) -> Iterator[tuple[bytes, int, str]]:
        """The key, saying and borrower of each. A loan stays until it is settled, so that a drop can be repeated."""
        for name, data in rows.scan(self.store, self.space, _LOAN + uid, _LOAN + uid + b"\xff"):
            if pages is None or number_of(name[len(uid) :]) in pages:
                number, borrower = unpack(data, tuple[int, bytes])
                yield name, number, rows.decoded(borrower)

    def settle(self, loans: Iterable[bytes]) -> None:
        with self.store.write(self.space) as writer:
            for name in loans:
                writer.delete(name)


def _head(reader: Reader) -> _Head | None:
    return unpack(data, _Head) if (data := reader.get(_HEAD)) else None


def _cursor(reader: Reader, uid: bytes) -> _Cursor:
    return unpack(data, _Cursor) if (data := reader.get(_CURSOR + uid)) else _Cursor()


def _sayings(reader: Reader, numbers: Iterable[int]) -> list[Saying]:
    return [unpack(data, Saying) for data in reader.get_many([key(_SAYING, number) for number in numbers]) if data]

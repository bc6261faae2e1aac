"""The rows that `ctxpager stats` adds up. A session holds its own, and they are deleted with it."""

import os
from collections.abc import Iterator, Sequence

from pager.log import rows
from pager.records.tally import TallyRecord
from pager_backends import Store

SPACE = "ledger"  # for the requests that belong to no session


def row(record: TallyRecord) -> tuple[bytes, bytes]:
    return _key(record.time) + os.urandom(6), rows.pack(record)


def add_without_session(store: Store, record: TallyRecord) -> None:
    with store.write(SPACE) as writer:
        writer.put(*row(record))


def records(store: Store, sessions: Sequence[str] | None, since: float) -> Iterator[TallyRecord]:
    """Those of these sessions, or of the whole store."""
    spaces = (
        [*store.spaces(rows.SPACE_PREFIX), SPACE] if sessions is None else [rows.SPACE_PREFIX + id for id in sessions]
    )
    for space in spaces:
        found = (rows.unpack(data, TallyRecord) for _, data in rows.scan(store, space, _key(since), _END))
        yield from (record for record in found if record.time >= since)


_END = rows.end_of(rows.TALLY)


def _key(time: float) -> bytes:
    return rows.key(rows.TALLY, max(0, int(time)))

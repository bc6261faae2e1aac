"""The small tables beside the log: metadata, events, the journal, and the sessions that descend from this one."""

from typing import Any

from pager.formats.plain import fingerprint
from pager.log import rows, transitions
from pager.log.log import Log
from pager.log.rows import key, number_of, pack, pack_json, unpack, unpack_json
from pager.records.state import EventRecord

JournalRow = tuple[float, str, str]  # time, kind, text


def metadata(log: Log, id: int) -> Any:
    data = log.transaction.get(key(rows.METADATA, id))
    return unpack_json(data) if data else None


def put_metadata(log: Log, id: int, value: Any) -> None:
    log.transaction.put(key(rows.METADATA, id), pack_json(value))


def events(log: Log) -> list[EventRecord]:
    return [unpack(data, EventRecord) for _, data in log.transaction.table(rows.EVENT)]


def add_to_journal(log: Log, row: JournalRow) -> None:
    log.transaction.put(key(rows.JOURNAL, transitions.take_number(log.state, "next_journal")), pack(row))


def journal_before(log: Log, number: int) -> list[tuple[int, JournalRow]]:
    """Some of the newest entries below this number, newest first."""
    found = log.transaction.scan(rows.JOURNAL, key(rows.JOURNAL, number), reverse=True, limit=256)
    return [(number_of(name), unpack(data, tuple[float, str, str])) for name, data in found]


def children(log: Log) -> list[str]:
    return [id.decode("utf-8", "surrogatepass") for _, id in log.transaction.table(rows.CHILD)]


def add_child(log: Log, child: str) -> None:
    log.transaction.put(_child_key(child), child.encode("utf-8", "surrogatepass"))


def remove_child(log: Log, child: str) -> None:
    log.transaction.delete(_child_key(child))


def _child_key(child: str) -> bytes:
    return rows.CHILD + fingerprint(child.encode("utf-8", "surrogatepass"))

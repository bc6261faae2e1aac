"""Rows of pages, and reading them without a transaction, as background threads do."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from pager.log import rows
from pager.log.rows import end_of, key, pack, unpack, unzipped, zipped
from pager.records.message import Call, Page
from pager_backends import Store

_PAGES_IN_A_ROW = 32


class PageRow(Struct, array_like=True):
    """Consecutive pages of one message. Text is bytes, as it may hold half a surrogate pair."""

    message: int
    first: int
    pages: list[tuple[int, str, bytes, int, Call | None, bool, bool]]
    speaker: str = ""


def read_pages(data: bytes) -> list[Page]:
    row = unpack(unzipped(data), PageRow)
    speakers = dict.fromkeys(("user", "assistant"), row.speaker)
    return [
        Page(
            id,
            row.message,
            source,
            kind,
            text.decode("utf-8", "surrogatepass"),
            tokens,
            call,
            failed,
            ends,
            speakers.get(kind, ""),
        )
        for id, (source, kind, text, tokens, call, failed, ends) in enumerate(row.pages, row.first)
    ]


def page_rows(pages: Sequence[Page]) -> Iterator[tuple[bytes, bytes]]:
    for start in range(0, len(pages), _PAGES_IN_A_ROW):
        row = pages[start : start + _PAGES_IN_A_ROW]
        fields = [
            (p.source, p.kind, p.text.encode("utf-8", "surrogatepass"), p.tokens, p.call, p.failed, p.ends) for p in row
        ]
        yield (
            key(rows.PAGES, row[-1].id),
            zipped(pack(PageRow(row[0].message, row[0].id, fields, max(page.speaker for page in row)))),
        )


def committed_pages(store: Store, space: str, after: int, rows_at_once: int) -> Iterator[Page]:
    for _, data in rows.scan(store, space, key(rows.PAGES, after + 1), end_of(rows.PAGES), rows_at_once):
        yield from (page for page in read_pages(data) if page.id > after)


def committed_pages_newest_first(store: Store, space: str) -> Iterator[Page]:
    for _, data in rows.scan(store, space, rows.PAGES, end_of(rows.PAGES), reverse=True):
        yield from reversed(read_pages(data))

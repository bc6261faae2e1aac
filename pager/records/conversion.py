"""Saying a stored message in another format."""

from pager.formats import Format, Message, Parsed
from pager.records.message import Entry, call_key
from pager.records.view import LogReader


def converted(parsed: Parsed, entry: Entry, log: LogReader, target: Format) -> list[Message]:
    """Some formats name the tool in a result. Only its pages know it, where the result's own format does not."""
    start, stop = entry.page_span
    pages = log.pages(start, stop if len(entry.results) > 1 else start + 1) if entry.results else ()
    tools = {page.call.id: page.call.tool for page in pages if page.call}
    return target.write(parsed.with_tools({id: tools[call_key(id)] for id in parsed.results if call_key(id) in tools}))

"""Reading a prompt for the date that it gives each passage, as a careful reader would."""

import re
from collections.abc import Iterator, Sequence

from pager.records import dates
from pager_bench import text
from pager_bench.workloads import Message

_DAY = r"(\d{4}-\d\d-\d\d)"
_QUOTES = re.compile(r"\[ctxpager: (?:memory\.|earlier pages).*\[ctxpager: end of (?:memory|quoted pages)\]", re.DOTALL)
_DATE_LINE = re.compile(rf"^\[(?:{_DAY}|date unknown)\]$", re.MULTILINE)
_FROM_HERE = re.compile(rf"(?:this message (?:is |are )?from|the messages after this memory start on) {_DAY}")
_THE_REPLY = re.compile(rf"the reply above (?:is|and this message are) from {_DAY}")
_THE_TASK = re.compile(rf"the message above is from {_DAY}|^\[{_DAY}\]$", re.MULTILINE)


def passages(prompt: Sequence[Message]) -> Iterator[tuple[str | None, str]]:
    """A stamp or a remark dates a message and those after it. Quotes are dated by the line before them."""
    day, texts = None, [text.content(message) for message in prompt]
    for words, following in zip(texts, [*texts[1:], ""], strict=True):
        if stamp := dates.stamp(words):
            day = stamp.when.date().isoformat()
        elif found := _THE_REPLY.search(following):
            day = found[1]
        if found := _FROM_HERE.search(words):
            day = found[1]
        quotes = _QUOTES.search(words)
        task = _THE_TASK.search(words) if quotes and "[ctxpager: memory." in words else None
        yield task[1] or task[2] if task else day, _QUOTES.sub("", words)
        undated, *dated = _DATE_LINE.split(quotes[0] if quotes else "")
        yield from [(None, undated), *zip(dated[::2], dated[1::2], strict=True)]

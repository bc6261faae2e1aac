"""The dates that messages state: a stamp at the head of one, or a harness's announcement."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

_DAY = r"\d{4}-\d\d-\d\d"
_STAMP = re.compile(
    # In brackets, which may hold a weekday in brackets of its own; or bare, with a time of day.
    r"\s*(?:[\[(](?P<held>(?=[^\])\n]*\d{4}|\d\d?[/.]\d\d?[/.]\d\d\b)(?:[\w :,./+-]|\(\w{2,9}\)){8,50})[\])]"
    rf"|(?P<bare>{_DAY}[T ]\d\d:\d\d(?::[\d.]+)?(?:Z|[+-]\d\d:?\d\d)?)(?![\w:,]))[ :-]*"
)
_LOG_LEVEL = re.compile(r"\W*(?:\S+ )?\W*(?:TRACE|DEBUG|INFO|WARN(?:ING)?|ERROR|FATAL|CRITICAL)\b")
_ANNOUNCED = re.compile(
    rf"Today's date is (?:now )?(?P<day>{_DAY}|(?:\w+,? )?\w+ \d\d?,? \d{{4}})"
    rf"|<current_date>(?P<tagged>{_DAY})<|# Current Time\n(?:Current time in [^:\n]*: )?(?P<time>[^\n(]{{8,40}})"
)
_NAMED_OFFSET = re.compile(r"\b(?:GMT|UTC)(?=[+-])")  # dateutil would read GMT+1 as POSIX does, an hour behind
_NOON = 12  # for a date without a time, which then stays the same in most other zones


class Stamp(NamedTuple):
    when: datetime  # without a zone, unless it gives one
    end: int  # where the message's own words start


def stamp(text: str) -> Stamp | None:
    """A pasted log starts with a time too, but goes on with a level or with more such lines."""
    if not (found := _STAMP.match(text)) or _LOG_LEVEL.match(text, found.end()):
        return None
    if any(map(_STAMP.match, text[found.end() : found.end() + 1_000].split("\n")[1:])):
        return None
    return Stamp(when, found.end()) if (when := _read(found["held"] or found["bare"])) else None


def without_stamp(text: str) -> str:
    return text[found.end :] if (found := stamp(text)) else text


def announcement(text: str) -> datetime | None:
    """The last date that a text of the harness gives for today."""
    dates = (_read(found[found.lastindex or 0]) for found in _ANNOUNCED.finditer(text))
    return next(reversed([date for date in dates if date]), None)


@lru_cache(256)
def _read(text: str) -> datetime | None:
    """None unless the text gives a year, a month and a day, and nothing but a time besides."""
    from dateutil import parser

    text = _NAMED_OFFSET.sub("", re.sub(r"[()]", " ", text))
    day_first = bool(re.search(r"(?<![\d.])\d\d?\.\d\d?\.\d\d", text))
    with suppress(ValueError, OverflowError):
        first, second = (
            parser.parse(text, default=datetime(year, month, month, _NOON), dayfirst=day_first, tzinfos=_offset)
            for year, month in ((2000, 1), (2001, 3))
        )
        return first if first == second and 1970 < first.year < 3000 else None
    return None


def _offset(name: str | None, seconds: int | None) -> tzinfo | None:
    """A name such as CST is ambiguous, and is most likely the session's own zone."""
    return None if seconds is None else timezone(timedelta(seconds=seconds))


def zone(name: str) -> tzinfo:
    return UTC if name == "UTC" else ZoneInfo(name)


def day_of(seconds: float | None, zone_name: str) -> str | None:
    """As prompts show it: 2031-03-04."""
    return None if seconds is None else datetime.fromtimestamp(seconds, zone(zone_name)).date().isoformat()

"""The time that a request names, such as "last Tuesday" or "in March". The dateparser package reads the phrases."""

import importlib
import re
from datetime import datetime, timedelta
from functools import cache
from itertools import zip_longest
from typing import NamedTuple

from pager.records import dates

_LANGUAGES = ("de", "es", "fr", "it", "pt", "nl", "pl", "tr", "ru", "uk", "ja", "zh", "ko")  # besides English
_ENGLISH = re.compile(r"\b(?:the|what|when|which|who|how|did|my|you|that|is|and|about|from)\b", re.IGNORECASE)
_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november"),
    *("december", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"),
)
_NUMBERED = r"\b\d{4}[-/]\d\d?[-/]\d\d?\b|\b\d\d?[./]\d\d?[./]\d{4}\b|\b(?:in|of) (?:19|20)\d\d\b"
_YEAR = re.compile(r"(?:\w+ )?((?:19|20)\d\d)")
_VERBS = ("may", "march")  # months only with a preposition, a day or a year
_REWORDED = {  # what dateparser would miss, or take for a date
    r"(?<=day)['’]s\b": "",
    r"\b(?:last|this past|the) weekend": "last Saturday",
    r"last night": "yesterday",
    r"\bwe\b": "they",
}
_READ = 400  # characters at the end of a request; a pasted text has dates of its own


class Period(NamedTuple):
    since: float
    until: float


def named_period(request: str, now: float, zone_name: str) -> Period | None:
    """From the first to the last of the times that it names, as far as they are past."""
    text, zone = request[-_READ:], dates.zone(zone_name)
    for pattern, words in _REWORDED.items():
        text = re.sub(pattern, words, text, flags=re.IGNORECASE)
    languages = ("en",) if _ENGLISH.search(text) else ("en", *_LANGUAGES)
    today = datetime.fromtimestamp(now, zone).replace(tzinfo=None)
    for language in (language for language in languages if _signs(language).search(text)):
        if spans := [span for span in _spans(text, language, today) if span[0] <= today]:
            start, stop = min(start for start, _ in spans), max(stop for _, stop in spans)
            return Period(start.replace(tzinfo=zone).timestamp(), stop.replace(tzinfo=zone).timestamp())
    return None


@cache
def _signs(language: str) -> re.Pattern[str]:
    """What a phrase must hold. Alone, dateparser takes "we" for a Wednesday and "2 weeks" for a fortnight ago."""
    known = importlib.import_module(f"dateparser.data.date_translation_data.{language}").info
    past = (
        phrases
        for meaning, phrases in known["relative-type"].items()
        if re.fullmatch(r"\d (?:day|week|month|year) ago", meaning)
    )
    words = [
        *(max(known[name], key=len) for name in _NAMES),
        *(phrase for each in past for phrase in each),
        *known.get("ago", ()),
    ]
    alternatives = "|".join(map(re.escape, words))
    unspaced = known.get("no_word_spacing") == "True" or language == "ko"
    return re.compile(
        rf"{_NUMBERED}|\d+[月월]|{alternatives}" if unspaced else rf"{_NUMBERED}|\b(?:{alternatives})\b", re.IGNORECASE
    )


def _spans(text: str, language: str, today: datetime) -> list[tuple[datetime, datetime]]:
    from dateparser.date import DateDataParser
    from dateparser.search import search_dates

    settings = {"RELATIVE_BASE": today, "PREFER_DATES_FROM": "past", "RETURN_AS_TIMEZONE_AWARE": False}
    try:
        phrases = [phrase for phrase, _ in search_dates(text, [language], settings) or ()]
        years = [_YEAR.fullmatch(phrase) for phrase in phrases]
        year = next((found[1] for found in reversed(years) if found), None)
        named = [
            phrase for phrase, is_year in zip_longest(phrases, years) if not is_year and _signs(language).search(phrase)
        ]
        if year and named:  # the search parts a year from the dates that it belongs to
            named = [phrase if re.search(r"\d{4}", phrase) else f"{phrase} {year}" for phrase in named]
        named = [
            phrase for phrase in named or phrases if _signs(language).search(phrase) and phrase.lower() not in _VERBS
        ]
        parser = DateDataParser([language], settings=settings)
        read = [parser.get_date_data(phrase) for phrase in named]
        return [_span(found.date_obj, found.period) for found in read if found.date_obj and found.date_obj.year > 1970]
    except (ValueError, OverflowError, IndexError):  # a phrase that it cannot read must not fail the turn
        return []


def _span(when: datetime, period: str | None) -> tuple[datetime, datetime]:
    day = datetime(when.year, when.month, when.day)
    match period:
        case "year":
            return datetime(when.year, 1, 1), datetime(when.year + 1, 1, 1)
        case "month":
            return day.replace(day=1), (day.replace(day=28) + timedelta(4)).replace(day=1)
        case "week":
            return day - timedelta(when.weekday()), day + timedelta(7 - when.weekday())
    return day, day + timedelta(1)

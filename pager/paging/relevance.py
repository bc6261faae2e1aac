"""Which pages a request is most likely to need, from the matches of a search. The benchmark's chats set the weights."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from pager.ranges import Ranges
from pager.records import statements
from pager.records.dates import without_stamp
from pager.records.derived import kept
from pager.records.message import Page
from pager.records.view import LogReader, pages_in
from pager.records.voices import named_speaker
from pager_retrieval import Match

_SEEDS = 40  # the best matches, which lend worth to the pages around them
_NEIGHBOURS = 5  # pages on either side
_REACH = 100  # tokens, over which lent worth falls to about a third
_QUESTION_WORTH = 0.4  # a page that only asks holds no answer, however well it matches
_RESULT_DENSITY = 0.7  # as for a message of the best size
_LEAST_WORTH_OF_OUTPUT = 0.05  # where the best match has about 1
_IMPERSONAL = 0.7  # in a chat, what is asked for later was mostly said in the first person
_OTHER_SPEAKER = 0.5  # where the request names one of a group
_ELSEWHEN = 0.7  # what is left of a match's score outside the time that the request names
_MERELY_THEN = 0.3  # the score of a page for being from that time
_SHORT_PERIOD = 200  # pages
_SPOKEN = ("user", "assistant")
_SENTENCE_END = re.compile(r"(?<=[.!?؟])\s+|(?<=[。！？])|\n")
_QUESTION_MARKS = ("?", "？", "؟")


class Then(NamedTuple):
    """The pages from the time that a request names, and the matches among them."""

    pages: Ranges = Ranges()
    matches: Sequence[Match] = ()


def favouring(then: Then, matches: Sequence[Match], log: LogReader) -> Sequence[Match]:
    """A request may hold no word but the time, so in a short period all that the user said matches a little."""
    if not then.pages:
        return matches
    said = pages_in(then.pages, log) if len(then.pages) <= _SHORT_PERIOD else ()
    found = {match.id: match._replace(score=_ELSEWHEN * match.score) for match in matches if match.id not in then.pages}
    found |= {page.id: Match(page.id, _MERELY_THEN, 0.0, None) for page in said if page.kind == "user"}
    found |= {match.id: match._replace(score=_MERELY_THEN + (1 - _MERELY_THEN) * match.score) for match in then.matches}
    return sorted(found.values(), key=lambda match: -match.score)


def asking(text: str) -> float:
    """The share of `text` that is questions. Text with no closing mark may be one, and counts half."""
    sentences = list(filter(None, map(str.strip, _SENTENCE_END.split(text))))
    if len(sentences) == 1 and sentences[0][-1].isalnum():
        return 0.5
    return sum(len(s) for s in sentences if s.endswith(_QUESTION_MARKS)) / max(1, sum(map(len, sentences)))


def ranked(request: str, matches: Sequence[Match], least_worth: float, log: LogReader) -> list[Page]:
    """The best match, then the other matches and the pages around them by worth per token."""
    found = [(page, match.score) for match in matches for page in log.pages(match.id, match.id + 1)]
    pages = {page.id: page for page, _ in found}
    scores = {page.id: score * (_QUESTION_WORTH if _only_asks(page.text) else 1) for page, score in found}
    seeds = sorted(scores, key=lambda id: -scores[id])[:_SEEDS]
    worth = {id: score / scores[seeds[0]] for id, score in scores.items()}
    for seed, bonus in [(id, worth[id] ** 2.5) for id in seeds]:  # a weak match lends next to nothing
        for page, distance in _around(seed, log):
            pages[page.id] = page
            worth[page.id] = worth.get(page.id, 0.0) + bonus * math.exp(-distance / _REACH)
    values = {id: worth[id] * _density(page, log) for id, page in pages.items()}
    for id, weight in _by_speaker(request, [page for page in pages.values() if page.kind in _SPOKEN]):
        values[id] *= weight
    order = sorted(
        (pages[id] for id in pages if pages[id].quotable), key=lambda page: (page.id != seeds[0], -values[page.id])
    )
    least = {page.id: least_worth if page.kind in _SPOKEN else _LEAST_WORTH_OF_OUTPUT for page in order}
    return [page for page in order if page.id == seeds[0] or values[page.id] >= least[page.id]]


class _Voice(NamedTuple):
    speaker: str
    is_personal: bool


@kept
def _voice(page: Page) -> _Voice:
    speaker = page.speaker or named_speaker(page.text).strip("@[]<>: ")
    return _Voice(speaker.casefold(), statements.is_personal(without_stamp(page.text)))


def _by_speaker(request: str, pages: Sequence[Page]) -> Iterator[tuple[int, float]]:
    """Neither sign counts where no page has it, as in a language whose first person is not known."""
    voices = {page.id: _voice(page) for page in pages}
    speakers = {voice.speaker for voice in voices.values() if voice.speaker}
    named = {name for name in speakers if re.search(rf"\b{re.escape(name)}\b", request.casefold())}
    any_is_personal = any(voice.is_personal for voice in voices.values())
    for id, voice in voices.items():
        is_other = named and voice.speaker and voice.speaker not in named
        yield (
            id,
            (_OTHER_SPEAKER if is_other else 1) * (_IMPERSONAL if any_is_personal and not voice.is_personal else 1),
        )


def _only_asks(text: str) -> bool:
    return text.rstrip().endswith(_QUESTION_MARKS) and asking(text) == 1


def _around(id: int, log: LogReader) -> Iterator[tuple[Page, float]]:
    """The pages on either side of one, with the distance between their middles in tokens."""
    for side in (log.pages(id, id + _NEIGHBOURS + 1), log.pages(max(1, id - _NEIGHBOURS), id + 1)[::-1]):
        distance = 0.0
        for nearer, page in pairwise(side):
            distance += (nearer.tokens + page.tokens) / 2
            yield page, distance


def _density(page: Page, log: LogReader) -> float:
    """How much a page is likely to tell, by the size of its message: a few words say little, and an essay rambles."""
    if page.kind in ("result", "document"):  # a page of a file tells no less for the file's being long
        return _RESULT_DENSITY
    tokens = log.entry(page.message).tokens
    return tokens / (tokens + 10) / math.pow(1 + min(tokens / 150, 3) ** 2, 0.75)

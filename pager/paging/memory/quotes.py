"""Which of the words said in the cold part stand in the account: the user's first, then the assistant's conclusions."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pager.paging.memory import lasting, prose
from pager.paging.memory.draft import Draft
from pager.paging.settings import LASTING_SHARE, LIVE_REQUEST_SHARE, NEWEST_NOTICE_SHARE
from pager.paging.story import Said
from pager.paging.story.steps import cut
from pager.paging.text import NOT_THE_USER
from pager.quoting import GAP, label, quoted
from pager.ranges import Ranges
from pager.records import agents, statements
from pager.records.conventions import has_reminder
from pager.records.derived import kept
from pager.records.view import Piece
from pager.records.voices import named_speaker

_LABEL_TOKENS = 8
_STUB_TOKENS = 12  # the least that the stub before a quote takes
_SHORT = 150  # tokens; rules and corrections are short
_BRIEF = 25  # tokens; a reply this short leans on what it answers
_HALF_LIFE = 9_000  # tokens of later dialogue, after which words are worth half
_LONGEST_AGEING = 1_000  # tokens; one pasted log does not make everything before it old
_DENSEST = 0.3  # tokens a character in ASCII prose

_GO_ON = re.compile(r"\W*(?:please )?(?:continue|go on|keep going|proceed|next)\W*", re.IGNORECASE)

# The worth of a paragraph, where 1 is the start of the assistant's newest answer.
_LEAST_WORTH = 0.13
_CORRECTING = 1.3  # the most, so that what it corrects never stands without it; a question that was answered too
_IN_PASSING = 0.9  # said between steps
_REPORTED = 0.4  # by a sub-agent; the assistant repeats what matters of it


@dataclass(eq=False)
class _Quote:
    """Words in paragraphs, of which some are chosen."""

    said: Said
    paragraphs: list[str]
    density: float  # tokens a character
    chosen: set[int] = field(default_factory=set)

    @classmethod
    def of(cls, said: Said) -> "_Quote":
        return cls(said, *_paragraphs(said))

    def tokens(self, index: int | None = None) -> float:
        return self.density * len(self.said.text if index is None else self.paragraphs[index])

    def take(self, index: int) -> float:
        """Returns what that costs."""
        cost = self.cost(index)
        self.chosen.add(index)
        return cost

    def take_sentences(self, is_wanted: Callable[[str], bool]) -> float:
        """The rest may have been corrected, or be small talk. A bare "From now on:" needs what follows it."""
        divided = [
            (sentence, index in self.chosen)
            for index, paragraph in enumerate(self.paragraphs)
            for sentence in statements.sentences(paragraph)
        ]
        self.paragraphs = [sentence for sentence, _ in divided]
        self.chosen = {index for index, (_, was_chosen) in enumerate(divided) if was_chosen}
        used, leads_in = 0.0, False
        for index, sentence in enumerate(self.paragraphs):
            if (leads_in or is_wanted(sentence)) and used + self.tokens(index) <= _SHORT:
                used += self.take(index)
                leads_in = sentence.rstrip().endswith(":") or (leads_in and not sentence.endswith("\n\n"))
        return used

    def cost(self, index: int) -> float:
        if index in self.chosen:
            return 0
        return self.tokens(index) + (1 if self.chosen else _LABEL_TOKENS + _STUB_TOKENS)


@kept
def _paragraphs(said: Said) -> tuple[list[str], float]:
    """And their tokens a character."""
    density = sum(page.tokens for page in said.pages) / max(1, sum(len(page.text) for page in said.pages))
    return list(prose.paragraphs(said.text)), min(density, _DENSEST) if said.text.isascii() else density


def chosen(draft: Draft, summarised: Ranges) -> list[Piece]:
    snapshot = draft.snapshot
    dialogue, quotable = draft.story.dialogue, draft.cold - snapshot.overrides.omitted
    newest = {said.text: said for said in dialogue}
    # What is said again and again stands once, but each "No." answers another question.
    distinct = (said for said in dialogue if newest[said.text] is said or _is_an_answer(said))
    quotes = [_Quote.of(said) for said in distinct if said.message in quotable]
    room = min(snapshot.settings.dialogue * draft.room, snapshot.settings.dialogue_of_block * draft.aim)

    users = [quote for quote in quotes if quote.said.speaker == "user"]
    used = _take_users(draft, users, room)
    used += _take_lasting(draft, users)
    own = [quote for quote in quotes if quote.said.speaker in ("assistant", "agent")]
    reports = {quote.said.pages[0].id for quote in own}  # a notification that brings one needs no quote of its own
    notices = [quote for quote in quotes if quote.said.speaker in ("harness", "output")]
    used += _take_notices(draft, [quote for quote in notices if quote.said.pages[0].id not in reports], room / 10)
    if snapshot.settings.is_chat:  # an answer may repeat what the user has since corrected, in words that are left out
        left_out = max((quote.said.message for quote in users if not quote.chosen), default=0)
        own = [quote for quote in own if quote.said.message > left_out]
    _take_conclusions(own, dialogue, summarised, max(room - used, room / 3))
    return [_piece(quote.said, tuple(quote.paragraphs), frozenset(quote.chosen)) for quote in quotes if quote.chosen]


def _is_an_answer(said: Said) -> bool:
    return said.speaker == "user" and len(said.text) < 4 * _BRIEF and not _GO_ON.fullmatch(said.text)


def _take_users(draft: Draft, quotes: Sequence[_Quote], room: float) -> float:
    """The long request that is being worked on, then short ones, then the rest; newer ones first."""
    used, newest_first = 0.0, quotes[::-1]
    later = (said for said in reversed(draft.story.dialogue) if said.speaker == "user")
    live = next((said for said in later if len(said.text) > 4 * _SHORT), None)
    for quote in (quote for quote in quotes if quote.said is live and not draft.snapshot.settings.is_chat):
        used += _take_ends(quote, min(LIVE_REQUEST_SHARE * draft.room, draft.most / 2))
    room = max(room * 0.7, used + room / 4)  # the rest is the assistant's
    for quote in sorted(newest_first, key=lambda quote: quote.tokens() > _SHORT):
        if quote.tokens() <= _SHORT and used + quote.tokens() + _LABEL_TOKENS + _STUB_TOKENS > room:
            break  # so that an older rule never stands without a newer one
        if not quote.chosen:
            used += _take_ends(quote, room - used if quote.tokens() <= _SHORT else (room - used) / 2)
    return used


def _take_lasting(draft: Draft, quotes: Sequence[_Quote]) -> float:
    """Standing rules, newer ones first, and then the corrections of whatever is shown. They have room of their own."""
    by_words, used = {id(quote.said): quote for quote in quotes}, 0.0
    for quote in filter(None, (by_words.get(id(said)) for said in lasting.rules(draft))):
        if used > LASTING_SHARE * draft.room:
            break
        used += quote.take_sentences(statements.is_rule if quote.tokens() > _SHORT else statements.may_be_of_a_rule)
    ruled, shown = used, [quote.said for quote in quotes if quote.chosen]
    for quote in filter(None, (by_words.get(id(said)) for said in lasting.corrections(draft, shown))):
        if used - ruled > LASTING_SHARE * draft.room:
            break
        used += _take_ends(quote, math.inf) if quote.tokens() <= _SHORT else quote.take_sentences(statements.corrects)
    return used


def _take_ends(quote: _Quote, room: float) -> float:
    """All of it, or its first and last paragraphs, where a request's point usually is."""
    last, used = len(quote.paragraphs) - 1, 0.0
    for index in sorted(range(last + 1), key=lambda index: min(index, 2 * (last - index) + 0.5)):
        if used + quote.cost(index) > room:
            break
        used += quote.take(index)
    return used


def _take_notices(draft: Draft, quotes: Sequence[_Quote], room: float) -> float:
    """What the harness has reported, such as an interruption. Reminders go stale, and rules stand elsewhere."""
    newest = next((entry.id for entry in reversed(draft.story.entries) if entry.role == "user"), None)
    used = 0.0
    for quote in reversed(quotes):
        said = quote.said
        if has_reminder(said.text) or said.topic or said.text.startswith("<environment_details>"):
            continue
        if said.message == newest:
            _take_ends(quote, NEWEST_NOTICE_SHARE * draft.room)
        elif said.speaker == "harness" and not agents.IDLE_NOTICE.match(said.text):
            used += _take_ends(quote, min(room - used, 2 * _SHORT))
    return used


def _take_conclusions(quotes: Sequence[_Quote], dialogue: Sequence[Said], summarised: Ranges, room: float) -> None:
    """The paragraphs of most worth. One that is repeated stands where it was said last."""
    standing = {id(said): (age, is_answered) for said, age, is_answered in _with_ages(dialogue)}
    ranked, seen = [], set()
    for quote in reversed(quotes):
        age, is_answered = standing[id(quote.said)]
        worth = 1 / (1 + age / _HALF_LIFE) / (2 if quote.said.pages[0].id in summarised else 1)
        for index, weight in enumerate(_weights(quote.said, is_answered)):
            paragraph = quote.paragraphs[index].strip()
            if worth * weight >= _LEAST_WORTH and (paragraph not in seen or len(paragraph) < 40):
                ranked.append((worth * weight, quote, index))
            seen.add(paragraph)
    for _, quote, index in sorted(ranked, key=lambda found: -found[0]):
        if quote.cost(index) <= room:
            room -= quote.take(index)


def _with_ages(dialogue: Sequence[Said]) -> Iterator[tuple[Said, float, bool]]:
    """Newest first, with the tokens said since, and whether the user's next words are a brief reply."""
    age, replied_briefly = 0.0, False
    for said in reversed(dialogue):
        yield said, age, replied_briefly and said.speaker == "assistant"
        if said.speaker in ("user", "assistant"):
            tokens = len(said.text) / 4
            age += min(tokens, _LONGEST_AGEING)
            replied_briefly = said.speaker == "user" and tokens < _BRIEF


@kept
def _weights(said: Said, is_answered: bool) -> list[float]:
    """For each paragraph. A long text says most at its start, and next most at its end."""
    paragraphs, density = _paragraphs(said)
    weights, before, total = [], 0.0, density * len(said.text)
    fading = 300 if said.speaker == "agent" else 900  # tokens from an end that halve the weight
    for paragraph in paragraphs:
        from_end = total - before
        if (is_answered and from_end < 400) or (said.speaker == "assistant" and prose.corrects(paragraph)):
            weights.append(_CORRECTING)
        else:
            weights.append(_weight(said, paragraph) / (1 + min(before, from_end + 150) / fading))
        before += density * len(paragraph)
    return weights


def _weight(said: Said, paragraph: str) -> float:
    if said.speaker == "agent":
        weight = _REPORTED
    elif said.ends_turn:
        weight = 1.0
    else:  # even a bare intention tells why the next steps were taken, and a long one more
        weight = max(_IN_PASSING * prose.substance(paragraph), min(0.25, len(paragraph) / 600))
    return weight / 2 if paragraph.lstrip().startswith("```") else weight


@kept
def _piece(said: Said, paragraphs: tuple[str, ...], chosen: frozenset[int]) -> Piece:
    text = ""
    for index, paragraph in enumerate(paragraphs):
        if index in chosen:
            text += paragraph
        elif not text.endswith(GAP):
            text = f"{text.rstrip()}\n{GAP}".lstrip("\n")
    hot = Ranges.of(page.id for page in said.pages if page.text.strip() in text)
    if text.startswith(GAP):
        text = named_speaker(said.text) + text
    heading = label(said.pages[0].id, said.pages[-1].id, _speaker(said)).rstrip()
    cites = Ranges.between(said.pages[0].id, said.pages[-1].id + 1)
    carried = Ranges.of(said.step.ends if said.step else [said.pages[0].id])
    return Piece(f"{heading} {quoted(text).rstrip()}\n", cites, hot, carried=carried)


def _speaker(said: Said) -> str:
    if not (step := said.step) or said.speaker not in ("user", "agent"):
        return NOT_THE_USER.get(said.speaker) or f"{said.speaker} {said.pages[0].speaker}".rstrip()
    if said.speaker == "agent":
        subject = cut(str(step.arguments.get("description") or step.call.target), 60)
        return f"a sub-agent's report: {subject}" if subject else "a sub-agent's report"
    if not step.is_named(agents.QUESTION_TOOLS):
        return "user, refusing that" if step.was_refused else "user, while you worked"
    asked = " ".join(_questions(step.arguments))
    return f"user, asked “{cut(asked, 200)}”" if asked and asked not in said.text else "user, answering your question"


def _questions(arguments: Mapping[str, Any]) -> Iterator[str]:
    """A question tool takes one text, or a list of questions with their options."""
    listed = arguments.get("questions")
    if isinstance(listed, list):
        yield from (str(each.get("question", "") if isinstance(each, dict) else each) for each in listed)
    else:
        yield next((value for value in arguments.values() if isinstance(value, str)), "")

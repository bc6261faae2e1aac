"""Which of the words said in the cold part stand in the account: the user's first, then the assistant's conclusions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pager.paging.memory.draft import Draft
from pager.paging.settings import LIVE_REQUEST_SHARE
from pager.paging.story import Said
from pager.paging.story.steps import cut
from pager.quoting import GAP, label, quoted
from pager.ranges import Ranges
from pager.records import agents
from pager.records.conventions import has_reminder
from pager.records.view import Piece
from pager.records.voices import topic

_LABEL_TOKENS = 8
_STUB_TOKENS = 12  # the least that the stub before a quote takes
_SHORT = 150  # tokens; rules and corrections are short
_BRIEF = 25  # tokens; a reply this short leans on what it answers
_PARAGRAPH = 700  # characters, above which a paragraph is cut at its line ends
_HALF_LIFE = 9_000  # tokens of later dialogue, after which words are worth half
_LEAST_WORTH = 0.13

_SENTENCE_END = re.compile(r"(?<=[.!?:;])\s+|(?<=[。！？])|\n")
_INTENTION = re.compile(
    r"\W*(?:(?:now|next|first|then|finally|so|ok(?:ay)?|and|also)\W+)*"
    r"(?:let(?: me|['’]s| us)|i(?:['’]ll| will| need to| should| want to|['’]m (?:going to|now )?\w+ing| am \w+ing)"
    r"|(?:check|look|read|runn|try|search|updat|add|verify|fix|creat)ing (?:the|at|for|a)\b|now )",
    re.IGNORECASE,
)
_CORRECTION = re.compile(
    r"\b(?:actually|I was wrong|my mistake|correction|turns out|scratch that|retract|on closer|contrary to|I mis\w+"
    r"|(?:is|was|are|were)(?: not|n['’]t) (?:the|to blame|a problem)|ruled? out|dead end|root cause|revert(?:ed|ing))",
    re.IGNORECASE,
)


@dataclass(eq=False)
class _Quote:
    """Words in paragraphs, of which some are chosen."""

    said: Said
    paragraphs: list[str]
    density: float  # tokens a character
    chosen: set[int] = field(default_factory=set)

    @classmethod
    def of(cls, said: Said) -> "_Quote":
        characters = sum(len(page.text) for page in said.pages)
        density = sum(page.tokens for page in said.pages) / max(1, characters)
        return cls(said, list(_paragraphs(said.text)), min(density, 0.3) if said.text.isascii() else density)

    def tokens(self, index: int | None = None) -> float:
        return self.density * len(self.said.text if index is None else self.paragraphs[index])

    def take(self, index: int) -> float:
        """Returns what that costs."""
        cost = self.cost(index)
        self.chosen.add(index)
        return cost

    def cost(self, index: int) -> float:
        if index in self.chosen:
            return 0
        return self.tokens(index) + (1 if self.chosen else _LABEL_TOKENS + _STUB_TOKENS)


def chosen(draft: Draft, summarised: Ranges) -> list[Piece]:
    snapshot = draft.snapshot
    dialogue, quotable = draft.story.dialogue, draft.cold - snapshot.overrides.omitted
    newest = {said.text: said for said in dialogue}  # what is said again and again stands once
    quotes = [_Quote.of(said) for said in dialogue if said.message in quotable and newest[said.text] is said]
    room = min(snapshot.settings.dialogue * draft.room, snapshot.settings.dialogue_of_block * draft.aim)

    used = _take_users(draft, [quote for quote in quotes if quote.said.speaker == "user"], room)
    used += _take_notices(draft, [quote for quote in quotes if quote.said.speaker in ("harness", "output")], room / 10)
    own = [quote for quote in quotes if quote.said.speaker in ("assistant", "agent")]
    _take_conclusions(own, dialogue, summarised, max(room - used, room / 3))
    return list(_pieces([quote for quote in quotes if quote.chosen]))


def _take_users(draft: Draft, quotes: Sequence[_Quote], room: float) -> float:
    """The long request that is being worked on, then short ones, then the rest; newer ones first."""
    used, newest_first = 0.0, quotes[::-1]
    later = (said for said in reversed(draft.story.dialogue) if said.speaker == "user")
    live = next((said for said in later if len(said.text) > 4 * _SHORT), None)
    for quote in (quote for quote in quotes if quote.said is live and not draft.snapshot.settings.is_chat):
        used += _take_ends(quote, min(LIVE_REQUEST_SHARE * draft.room, draft.most / 2))
    room = max(room * 0.7, used + room / 4)
    for quote in sorted(newest_first, key=lambda quote: quote.tokens() > _SHORT):
        if quote.tokens() <= _SHORT and used + quote.tokens() + _LABEL_TOKENS + _STUB_TOKENS > room:
            break  # so that an older rule never stands without a newer one
        if not quote.chosen:
            used += _take_ends(quote, room - used if quote.tokens() <= _SHORT else (room - used) / 2)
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
        if has_reminder(said.text) or topic(said.text) or said.text.startswith("<environment_details>"):
            continue
        if said.message == newest:  # the agent may still be acting on it
            _take_ends(quote, draft.room / 7)
        elif said.speaker == "harness" and not agents.IDLE_NOTICE.match(said.text):
            used += _take_ends(quote, min(room - used, 2 * _SHORT))
    return used


def _take_conclusions(quotes: Sequence[_Quote], dialogue: Sequence[Said], summarised: Ranges, room: float) -> None:
    ages, answered, age, replied_briefly = {}, set(), 0.0, False
    for said in reversed(dialogue):
        ages[id(said)] = age
        if said.speaker in ("user", "assistant"):
            age += min(len(said.text) / 4, 1_000)
            if replied_briefly and said.speaker == "assistant":
                answered.add(id(said))
            replied_briefly = said.speaker == "user" and len(said.text) < 4 * _BRIEF

    ranked, seen = [], set()
    for quote in reversed(quotes):
        worth = 1 / (1 + ages[id(quote.said)] / _HALF_LIFE) * (0.5 if quote.said.pages[0].id in summarised else 1)
        for index, weight in enumerate(_weights(quote, id(quote.said) in answered)):
            paragraph = quote.paragraphs[index].strip()
            if paragraph not in seen or len(paragraph) < 40:
                ranked.append((worth * weight, quote, index))
            seen.add(paragraph)
    for worth, quote, index in sorted(ranked, key=lambda found: -found[0]):
        if worth < _LEAST_WORTH:
            break
        if quote.cost(index) <= room:
            room -= quote.take(index)


def _weights(quote: _Quote, is_answered: bool) -> Iterator[float]:
    """For each paragraph. A correction has the most, so that what it corrects never stands without it."""
    said, passed, total = quote.said, 0.0, quote.tokens()
    for index, paragraph in enumerate(quote.paragraphs):
        weight = (
            0.4
            if said.speaker == "agent"
            else 1.0
            if said.ends_turn
            else max(0.9 * _substance(paragraph), min(0.25, len(paragraph) / 600))
        )
        from_end = total - passed
        weight /= 1 + min(passed, from_end + 150) / (
            300 if said.speaker == "agent" else 900
        )  # a long text's ends say most
        weight *= 0.5 if paragraph.lstrip().startswith("```") else 1
        if said.speaker == "assistant" and _CORRECTION.search(paragraph) and _substance(paragraph):
            weight = 1.3
        yield 1.3 if is_answered and from_end < 400 else weight
        passed += quote.tokens(index)


def _substance(paragraph: str) -> float:
    """How much it says besides what the agent is about to do, from 0 to 1."""
    sentences = [sentence for sentence in _SENTENCE_END.split(paragraph) if len(sentence) > 15]
    statements = sum(len(sentence.encode(errors="replace")) for sentence in sentences if not _INTENTION.match(sentence))
    reasons = sum(len(sentence) for sentence in sentences if len(sentence) > 110) / 4  # a long intention says why
    return min(1.0, (statements + reasons) / 110) * min(1.0, 0.4 + statements / len(paragraph))


def _paragraphs(text: str) -> Iterator[str]:
    """They add up to the text. A heading or a lead-in stays with what follows it, and a code block is one."""
    held = ""
    for paragraph in re.findall(r".+?(?:\n\s*\n|\Z)", text, re.DOTALL):
        held += paragraph
        leads_in = len(held) < 160 and re.search(r"(?:\A#[^\n]*|[:*])\s*\Z", held)
        if not leads_in and (held.count("```") % 2 == 0 or len(held) > 2 * _PARAGRAPH):
            yield from (
                [held]
                if len(held) <= 2 * _PARAGRAPH
                else re.findall(
                    rf".{{1,{_PARAGRAPH}}}(?:\n|\Z)|.{{1,{_PARAGRAPH}}}(?: |\Z)|.{{1,{_PARAGRAPH}}}", held, re.DOTALL
                )
            )
            held = ""
    if held:
        yield held


def _pieces(quotes: Sequence[_Quote]) -> Iterator[Piece]:
    for quote in quotes:
        said, text = quote.said, ""
        for index, paragraph in enumerate(quote.paragraphs):
            if index in quote.chosen:
                text += paragraph
            elif not text.endswith(GAP):
                text = f"{text.rstrip()}\n{GAP}".lstrip("\n")
        hot = Ranges.of(page.id for page in said.pages if page.text.strip() in text)
        heading = label(said.pages[0].id, said.pages[-1].id, _speaker(said)).rstrip()
        cites = Ranges(((said.pages[0].id, said.pages[-1].id + 1),))
        yield Piece(
            f"{heading} {quoted(text).rstrip()}\n",
            cites,
            hot,
            carried=Ranges.of(said.step.ends if said.step else [said.pages[0].id]),
        )


def _speaker(said: Said) -> str:
    if said.speaker == "user" and said.step:
        asked = next((value for value in said.step.arguments.values() if isinstance(value, str)), "")
        if said.step.is_named(agents.QUESTION_TOOLS):
            return (
                f"user, asked “{cut(asked, 200)}”"
                if asked and asked not in said.text
                else "user, answering your question"
            )
        return "user, refusing that" if said.step.was_refused else "user, while you worked"
    if said.speaker == "agent" and said.step:
        return f"a sub-agent's report: {cut(str(said.step.arguments.get('description') or said.step.call.target), 60)}".rstrip(
            ": "
        )
    return {"harness": "harness, not the user", "output": "a tool's output"}.get(said.speaker, said.speaker)

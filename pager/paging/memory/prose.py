"""Reading prose without a model: its paragraphs, and which of them say something."""

import re
from collections.abc import Iterator

_PARAGRAPH = 700  # characters; one of more than twice this is cut at line ends, else at spaces
_LEAD_IN = 160  # characters
_SHORTEST_SENTENCE = 15  # characters; "Perfect!" says nothing
_FULL_SENTENCE = 110  # characters that make a statement count in full

_PIECE = re.compile(rf".{{1,{_PARAGRAPH}}}(?:\n|\Z)|.{{1,{_PARAGRAPH}}}(?: |\Z)|.{{1,{_PARAGRAPH}}}", re.DOTALL)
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


def paragraphs(text: str) -> Iterator[str]:
    """They add up to the text. A heading or a lead-in stays with what follows it, and a code block is one."""
    held = ""
    for paragraph in re.findall(r".+?(?:\n\s*\n|\Z)", text, re.DOTALL):
        held += paragraph
        leads_in = len(held) < _LEAD_IN and re.search(r"(?:\A#[^\n]*|[:*])\s*\Z", held)
        if len(held) > 2 * _PARAGRAPH:
            yield from _PIECE.findall(held)
            held = ""
        elif not leads_in and held.count("```") % 2 == 0:
            yield held
            held = ""
    if held:
        yield held


def substance(paragraph: str) -> float:
    """How much it says besides what the agent is about to do, from 0 to 1."""
    sentences = [sentence for sentence in _SENTENCE_END.split(paragraph) if len(sentence) > _SHORTEST_SENTENCE]
    # In bytes, since a character of Chinese says about as much as three of English.
    stated = sum(len(sentence.encode(errors="replace")) for sentence in sentences if not _INTENTION.match(sentence))
    reasons = sum(len(sentence) for sentence in sentences if len(sentence) > _FULL_SENTENCE)  # long intentions say why
    return min(1.0, (stated + reasons / 4) / _FULL_SENTENCE) * min(1.0, 0.4 + stated / len(paragraph))


def corrects(paragraph: str) -> bool:
    """Whether it takes something back, or rules something out."""
    return bool(_CORRECTION.search(paragraph)) and substance(paragraph) > 0

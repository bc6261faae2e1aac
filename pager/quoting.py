"""How ctxpager writes into a prompt. Every label is a bracket that quoted text cannot imitate (G8)."""

import re

_SURROGATE = re.compile("[\ud800-\udfff]")
_SPACE = r"[ \t\u00a0\u200b-\u200f\u2060\ufeff]"
_IMITATION = re.compile(
    # One set of characters leads, which lets the search skip ahead.
    rf"[\[［<](?i:(?<!<)(?={_SPACE}*(?:/?ctxpager|p\d+(?:-p?\d+)?(?:[\]］]|{_SPACE}+[^\W\d]|{_SPACE}+…)))"
    r"|(?<=<)(?=/?system[-_]reminder|\|\w+\|>))"
)
_LINE_START = re.compile(rf"(?:\A|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]){_SPACE}*\Z")
_CITED = re.compile(r"(?m)^\[p(\d{1,12})(?:-p(\d{1,12}))?")
_CITED_ELSEWHERE = re.compile(r"(?m)^\[ctxpager: m(\d{1,11}) ")
GAP = "[…]\n"
ELSEWHERE = 2**39  # added to the number of what a user said in another session, it gives an id that no page has


def encodable(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def quoted(text: str) -> str:
    """`text` with a backslash before whatever would read as one of our labels, or as a system's."""

    def escape(found: re.Match[str]) -> str:
        page_label = found[0] != "<" and "ctxpager" not in text[found.end() : found.end() + 40].lower()
        if page_label and not _LINE_START.search(text[max(0, found.start() - 80) : found.start()]):
            return found[0]  # code such as points[p1]
        return "\\" + found[0]

    return encodable(_IMITATION.sub(escape, text))


def one_line(text: str, width: int = 160) -> str:
    return encodable(" ".join(text[: 4 * width].split())[:width])


def page_range(first: int, last: int) -> str:
    return f"p{first}" if first == last else f"p{first}-p{last}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def unbracketed(text: str) -> str:
    """For text inside a label, which must not close it."""
    return text.replace("[", "(").replace("]", ")")


def label(first: int, last: int, text: str) -> str:
    return f"[{page_range(first, last)} {quoted(unbracketed(text))}]\n"


def cited_pages(text: str) -> list[tuple[int, int]]:
    """The spans of the pages that `text` quotes or describes under labels."""
    elsewhere = (ELSEWHERE + int(number) for number in _CITED_ELSEWHERE.findall(text))
    own = [(int(first), int(last or first) + 1) for first, last in _CITED.findall(text)]
    return own + [(id, id + 1) for id in elsewhere]


def notice(text: str) -> str:
    return f"[ctxpager: {text}]"


def ended(text: str) -> str:
    return text if text.endswith("\n") or not text else f"{text}\n"

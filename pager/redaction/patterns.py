"""Finding secrets in a text, and putting markers in their place."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import Any

from pager.errors import PagerError
from pager.notices import REDACTED
from pager.ranges import Ranges, Span

SECRET = f"{REDACTED}secret]"
TAINTED = f"{REDACTED}thinking that held a secret]"

_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"  # a word's start, also after an escape in JSON text
_TOKEN = r"[A-Za-z0-9_\-]"
_VALUE = r"[A-Za-z0-9_\-+/=.~]"
# Where a pattern has a group named "secret", only that is replaced. Each comes with text that any match must hold.
_SHAPES = (
    (
        "private key",
        ("private key",),
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:(?!-----BEGIN).){0,16000}?-----END [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
        r"|(?:(?:\s|\\[nr])+[A-Za-z0-9+/=]{16,})+)",
    ),
    (
        "API key",
        ("sk-",),
        rf"sk-(?:(?<![A-Za-z0-9]sk-)|(?<=\\[nrt]sk-))(?={_TOKEN}{{0,200}}?\d|{_TOKEN}{{0,200}}?[A-Z]){_TOKEN}{{20,}}",
    ),
    ("AWS key", ("akia", "asia"), rf"{_START}A[KS]IA[A-Z0-9]{{16}}\b"),
    (
        "GitHub token",
        ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
        rf"{_START}(?:gh[pousr]_[A-Za-z0-9]{{30,}}|github_pat_\w{{30,}})",
    ),
    ("Google key", ("aiza", "ya29."), rf"{_START}(?:AIza{_TOKEN}{{35}}|ya29\.{_TOKEN}{{20,}})"),
    ("Slack token", ("xox", "xapp-"), rf"{_START}(?:xox[abeprs]|xapp)-{_TOKEN}{{10,}}"),
    ("Stripe key", ("k_live_", "k_test_", "whsec_"), rf"{_START}(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{{16,}}"),
    (
        "access token",
        ("hf_", "npm_", "gsk_", "xai-", "glpat-", "pypi-"),
        rf"{_START}(?:(?:hf_|npm_|gsk_|xai-)[A-Za-z0-9]{{30,}}|(?:glpat-|pypi-AgE){_TOKEN}{{20,}})",
    ),
    ("JWT", ("eyj",), rf"(?<!{_TOKEN}{{2}})eyJ{_TOKEN}{{8,4000}}+\.eyJ{_TOKEN}{{8,}}+\.{_TOKEN}*"),
    ("bearer token", ("bearer ",), rf"(?i:bearer) (?P<secret>(?={_VALUE}{{0,200}}?\d){_VALUE}{{16,}})"),
    ("password", ("basic ",), r"(?i:authorization\W{1,6}basic) (?P<secret>[A-Za-z0-9+/=]{8,})"),
    ("password", ("://",), r"://[^\s:/@]{0,100}:(?P<secret>[^\s/@\[$<{]{1,200})@"),
    (
        "secret",
        ("secret", "passw", "token", "apikey", "accesskey", "_key", "-key", "\u0131key", "\u0307key"),
        r"""(?i:secret|passw(?:or)?d|token|(?:api|access|secret)[_-]?key)\\?["']?[ ]{0,3}[:=][ ]{0,3}\\?["']?"""
        r"""(?P<secret>(?=[^\s"'\\]{0,100}?\d)(?![a-z_.]+\d?[a-z_.]*[(\[.])[\w\-+/=.~!@#%^&*]{8,}+)(?![(\[])""",
    ),
)
_NAMES = "|".join(name for name, _, _ in _SHAPES)
# Only our own markers, or a secret could pass in the guise of one. A number tells two redacted keys apart.
MARKER = re.compile(rf"{re.escape(REDACTED)}(?:{_NAMES})(?: \d{{1,7}})?\]|{re.escape(TAINTED)}")
_EXACT_PASSES = 3


class Patterns:
    """The common shapes of keys and tokens, and the caller's `own` regular expressions."""

    def __init__(self, own: Iterable[str | re.Pattern[str]] = ()) -> None:
        self._own = [_compiled(pattern) for pattern in own]
        self._shapes = [(name, hints, re.compile(pattern, re.DOTALL)) for name, hints, pattern in _SHAPES]

    def likely(self, text: str) -> Iterator[tuple[str, re.Pattern[str]]]:
        """The patterns that could match, each with the name of what it finds."""
        lowered = text.lower()
        yield from ((name, pattern) for name, hints, pattern in self._shapes if any(hint in lowered for hint in hints))
        yield from (("secret", pattern) for pattern in self._own)

    def redacted(self, text: str, settings: Iterable[tuple[str, str]] = ()) -> str:
        """`text` with no match left, by itself or in any of the `settings`: what stands before it, and what after.

        A marker ends a word, so that what stands beside it may become a match in its turn. Where that goes on and on,
        each pass takes twice as much around a match as the one before, which keeps the passes few.
        """
        settings, passes = [("", ""), *settings], 0
        while True:
            cleaned, margin = text, 2**passes if passes >= _EXACT_PASSES else 0
            for before, after in settings:
                for name, pattern in self.likely(before + cleaned + after):
                    cleaned = _replaced(cleaned, _secrets(pattern, before, cleaned, after), name, margin)
            if cleaned == text:
                return text
            text, passes = cleaned, passes + 1


def _compiled(pattern: Any) -> re.Pattern[str]:
    """An error does not repeat the pattern, which may itself be a secret."""
    if not isinstance(getattr(pattern, "pattern", pattern), str):
        raise PagerError(f"a pattern to redact must be a regular expression, not {type(pattern).__name__}")
    try:
        compiled: re.Pattern[str] = re.compile(pattern)
    except re.error as error:
        raise PagerError(f"a pattern to redact is not a regular expression: {error.msg}") from None
    if compiled.match(""):
        raise PagerError("a pattern to redact matches the empty string")
    return compiled


def secret_span(found: re.Match[str]) -> Span:
    return found.span("secret") if found.groupdict().get("secret") else found.span()


def _secrets(pattern: re.Pattern[str], before: str, text: str, after: str) -> list[Span]:
    """As places in `text`, past whose ends they may reach."""
    spans = map(secret_span, pattern.finditer(before + text + after))
    return [(start - len(before), stop - len(before)) for start, stop in spans]


def _replaced(text: str, spans: list[Span], name: str, margin: int) -> str:
    if not spans:
        return text
    markers = Ranges.covering(found.span() for found in MARKER.finditer(text)).spans
    pieces, reached = list[str](), 0

    def unmarked(start: int, stop: int) -> Span:
        """What is left of a span without the markers at its ends, so that redacting twice changes nothing."""
        start, stop = max(start, reached), min(stop, len(text))
        return _marker_at(markers, start, (start, start))[1], _marker_at(markers, stop - 1, (stop, stop))[0]

    for span in spans:
        start, stop = unmarked(*span)
        if start < stop:
            start, stop = unmarked(start - margin, stop + margin)
            pieces += [text[reached:start], f"{REDACTED}{name}]"]
            reached = stop
    return "".join([*pieces, text[reached:]])


def _marker_at(markers: tuple[Span, ...], place: int, otherwise: Span) -> Span:
    index = bisect_right(markers, place, key=lambda span: span[0]) - 1
    return markers[index] if index >= 0 and place < markers[index][1] else otherwise

"""Replacing secrets with markers, before anything is stored, embedded or shown."""

import json
import re
from collections.abc import Iterable
from typing import Any

from pager.errors import PagerError

MARK = "[redacted: "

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
    ("API key", ("sk-",), rf"{_START}sk-(?={_TOKEN}{{0,200}}?\d|{_TOKEN}{{0,200}}?[A-Z]){_TOKEN}{{20,}}"),
    ("AWS key", ("akia", "asia"), rf"{_START}A[KS]IA[A-Z0-9]{{16}}\b"),
    ("GitHub token", ("gh", "github_pat_"), rf"{_START}(?:gh[pousr]_[A-Za-z0-9]{{30,}}|github_pat_\w{{30,}})"),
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
        ("secret", "passw", "token", "key"),
        r"""(?i:secret|passw(?:or)?d|token|(?:api|access|secret)[_-]?key)\\?["']?[ ]{0,3}[:=][ ]{0,3}\\?["']?"""
        r"""(?P<secret>(?=[^\s"'\\]{0,100}?\d)(?![a-z_.]+\d?[a-z_.]*[(\[.])[\w\-+/=.~!@#%^&*]{8,}+)(?![(\[])""",
    ),
)
_SECRET_FIELD = re.compile(r"(?i)(?:secret|passw(?:or)?d|(?:access|auth|api)[_-]?(?:token|key))\Z")
_SEALED = frozenset({"signature", "encrypted_content", "encrypted_index", "thought_signature"})
_STRUCTURE = frozenset({"role", "type", "id", "name", "tool_call_id", "tool_use_id", "call_id"})
_MEDIA = re.compile(r"data:[\w.+-]+/[\w.+-]+;base64,[A-Za-z0-9+/=]*")
_THINKING = ("thinking", "redacted_thinking")


class Redactor:
    """`patterns` are regular expressions, sought besides the common shapes of keys and tokens."""

    def __init__(self, patterns: Iterable[str | re.Pattern[str]] = ()) -> None:
        self._own = [_compiled(pattern) for pattern in patterns]
        self._shapes = [(name, hints, re.compile(pattern, re.DOTALL)) for name, hints, pattern in _SHAPES]

    def __call__(self, value: Any) -> Any:
        """A copy of a plain value, without its secrets. Signatures, ids and encoded media are left as they are."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return self._without_tainted_thinking([self(item) for item in value], value)
        if not isinstance(value, dict):
            return value
        return {key: self._field(value, key, item) for key, item in value.items()}

    def text(self, text: str) -> str:
        if len(text) > 1_000 and _MEDIA.fullmatch(text):
            return text
        lowered = text.lower()
        for name, hints, pattern in self._shapes:
            if any(hint in lowered for hint in hints):
                text = _replaced(pattern, text, name)
        for pattern in self._own:
            text = _replaced(pattern, text, "secret")
        return text

    def _field(self, holder: dict[str, Any], key: str, item: Any) -> Any:
        if key in ("input", "arguments") and not isinstance(item, str):
            return self._data(item)
        if not isinstance(item, str):
            return self(item)
        is_encoded = key == "file_data" or (key == "data" and holder.get("type") != "text")
        if is_encoded or key in _SEALED or key in _STRUCTURE:
            return item
        return self._arguments(item) if key == "arguments" else self.text(item)

    def _arguments(self, text: str) -> str:
        """They must stay JSON, and keep their spelling unless they hold a secret."""
        try:
            arguments = json.loads(text)
            cleaned = self._data(arguments)
        except (ValueError, RecursionError):
            return self.text(text)
        return text if cleaned == arguments else json.dumps(cleaned, ensure_ascii=False)

    def _data(self, value: Any, key: str = "") -> Any:
        """A tool's arguments, in which no field name means anything to a provider."""
        if isinstance(value, dict):
            return {name: self._data(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self._data(item) for item in value]
        if not isinstance(value, str):
            return value
        return f"{MARK}secret]" if len(value) >= 6 and _SECRET_FIELD.search(key[-20:]) else self.text(value)

    @staticmethod
    def _without_tainted_thinking(cleaned: list[Any], original: list[Any]) -> list[Any]:
        """Signed thinking cannot be edited (A9), so a message in which it holds a secret loses all of it (A16)."""
        thoughts = [isinstance(block, dict) and block.get("type") in _THINKING for block in original]
        if not any(thought and new != old for thought, new, old in zip(thoughts, cleaned, original, strict=True)):
            return cleaned
        rest = (block for thought, block in zip(thoughts, cleaned, strict=True) if not thought)
        return [{"type": "text", "text": f"{MARK}thinking that held a secret]"}, *rest]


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


def _replaced(pattern: re.Pattern[str], text: str, name: str) -> str:
    def marker(found: re.Match[str]) -> str:
        start, stop = found.span("secret") if found.groupdict().get("secret") else found.span()
        opened = text.rfind(MARK, max(0, start - 50), start + len(MARK))
        if start == stop or (opened >= 0 and opened <= start and stop <= text.find("]", opened) + 1):
            return found[0]  # part of a marker, so that redacting twice changes nothing
        return f"{text[found.start() : start]}{MARK}{name}]{text[stop : found.end()]}"

    return pattern.sub(marker, text)


def redactor(setting: Any) -> Redactor:
    if setting is True:
        return Redactor()
    if isinstance(setting, str | re.Pattern):
        return Redactor([setting])
    if not isinstance(setting, Iterable):
        raise PagerError(f"redact must be True or a list of regular expressions, not {type(setting).__name__}")
    return Redactor(setting)

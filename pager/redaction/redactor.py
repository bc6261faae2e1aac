"""Redacting text and a caller's own data, such as metadata or a call's arguments. A message is its format's job."""

import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from pager.errors import PagerError
from pager.quoting import encodable
from pager.redaction.patterns import MARKER, SECRET, Patterns

SECRET_FIELD = re.compile(r"(?i)(?:secret|passw(?:or)?d|(?:access|auth|api)[_-]?(?:token|key))\Z")
DATA_URL = re.compile(r"data:[\w.+-]+/[\w.+-]+;base64,[A-Za-z0-9+/=]*")
_LONGEST_INTEGER = 4_300  # digits; Python reads no more


class Redactor:
    """`patterns` are regular expressions, sought besides the common shapes of keys and tokens."""

    def __init__(self, patterns: Iterable[str | re.Pattern[str]] = ()) -> None:
        self.patterns = Patterns(patterns)

    @classmethod
    def of(cls, setting: Any) -> "Redactor":
        """The one that the option `redact` asks for."""
        if setting is True:
            return cls()
        if isinstance(setting, str | re.Pattern):
            return cls([setting])
        if not isinstance(setting, Iterable):
            raise PagerError(f"redact must be True or a list of regular expressions, not {type(setting).__name__}")
        return cls(setting)

    def text(self, text: str) -> str:
        return text if _is_media(text) else self.patterns.redacted(text)

    def data(self, value: Any, spared: Collection[str] = ()) -> Any:
        """A number that holds a secret becomes a string, unless its field is one of the `spared`."""
        if isinstance(value, dict):
            keys = self.keys(value)
            return {keys[key]: self.field(key, item, spared, keys[key]) for key, item in value.items()}
        if isinstance(value, list):
            return [self.data(item, spared) for item in value]
        if isinstance(value, str):
            return self.text(value)
        return self._number(json.dumps(value)) if is_number(value) else value

    def field(self, key: str, item: Any, spared: Collection[str] = (), new_key: str | None = None) -> Any:
        """A pattern may know a secret by the name of its field, so a value is also read as JSON would show it."""
        if not (isinstance(item, str) or is_number(item)):
            return self.data(item, spared)
        if _is_media(item) if isinstance(item, str) else key in spared:
            return item
        text = item if isinstance(item, str) else json.dumps(item)
        names = dict.fromkeys([key, new_key or key])
        cleaned = self.patterns.redacted(text, _in_json(names, quote="")) if is_number(item) else text
        if isinstance(item, str) or cleaned != text:
            cleaned = self.patterns.redacted(cleaned, _in_json(names, quote='"'))
        if (len(text) >= 6 or cleaned != text) and any(SECRET_FIELD.search(name[-20:]) for name in names):
            return SECRET
        return item if cleaned == text else cleaned

    def keys(self, holder: dict[str, Any], spared: Collection[str] = ()) -> dict[str, str]:
        """What each key becomes. Those that would become the same are numbered, so that no value is lost."""
        keys = {key: key if key in spared else self.text(key) for key in holder}
        taken, uses = {key for key in keys if keys[key] == key}, Counter[str]()
        for key in sorted(keys.keys() - taken):  # whatever their order, which a digest ignores too
            cleaned = keys[key]
            while keys[key] in taken:
                uses[cleaned] += 1
                keys[key] = _numbered(cleaned, uses[cleaned] + 1)
            taken.add(keys[key])
        return keys

    def arguments(self, text: str) -> str:
        """JSON stays JSON, and keeps its spelling unless it holds a secret."""
        try:
            given = json.loads(text, parse_int=_read_number, parse_float=_read_number)
            # Reading loses the spelling of numbers, and all but the last value of a repeated key.
            cleaned = self.data(json.loads(text, parse_int=self._number, parse_float=self._number))
        except (ValueError, RecursionError):
            return self.text(text)
        if cleaned == given and self.text(text) == text:
            return text
        return encodable(json.dumps(cleaned, ensure_ascii=False))

    def _number(self, spelling: str) -> Any:
        cleaned = self.text(spelling)
        return _read_number(spelling) if cleaned == spelling else cleaned


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_media(text: str) -> bool:
    return len(text) > 1_000 and bool(DATA_URL.fullmatch(text))


def _in_json(keys: Iterable[str], quote: str) -> list[tuple[str, str]]:
    return [(f'"{key}":{space}{quote}', quote) for key in keys for space in (" ", "")]


def _read_number(spelling: str) -> Any:
    """One that Python could not write as JSON again stays as it was spelt."""
    if spelling.removeprefix("-").isdigit():
        return int(spelling) if len(spelling) <= _LONGEST_INTEGER else spelling
    return float(spelling) if math.isfinite(float(spelling)) else spelling


def _numbered(key: str, number: int) -> str:
    """The number goes inside the first marker, where no pattern reaches it."""
    return MARKER.sub(lambda found: f"{found[0].rstrip(' 0123456789]')} {number}]", key, count=1)

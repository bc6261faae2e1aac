"""Redacting messages, system text and tools so that a provider still accepts them, given the names of their fields."""

import re
from collections.abc import Callable
from typing import Any

from pager.formats.keyed.pairing import PAIRED_AS
from pager.formats.plain import BYTES
from pager.formats.typed.fields import BOUNDS, ROLES
from pager.formats.typed.redaction import ANONYMOUS
from pager.redaction import Redactor

_WORD = re.compile(r"[\w./:+-]{0,256}")
_BASE64 = re.compile(rf"({BYTES})?[A-Za-z0-9+/=_\r\n-]*")


class Fields:
    """A format's fields, by what they hold. Any other field is the caller's data."""

    def __init__(self, spelling: Callable[[str], str] = str, **words_by_kind: str) -> None:
        """Each kind lists words, and one in the form `holder.key` holds only inside `holder`. The kinds are:

        `nested` for more of the provider's structure; `data` for text, arguments and results; `schemas`; `encoded` for
        base64; and `names` for ids, tools' names and the provider's own words.
        """
        self._spelling = spelling
        self._kinds = {word: kind for kind, words in words_by_kind.items() for word in words.split()}

    def kind(self, holder: str, key: str) -> str | None:
        name = self._spelling(key)
        return self._kinds.get(f"{self._spelling(holder)}.{name}") or self._kinds.get(name)


def redacted(value: Any, holder: str, fields: Fields, redactor: Redactor) -> Any:
    """`holder` is the field that holds the value, or "" at the top."""
    if isinstance(value, list):
        return [redacted(item, holder, fields, redactor) for item in value]
    if not isinstance(value, dict):
        return redactor.data(value)
    keys = redactor.keys(value, [key for key in value if key in ("role", PAIRED_AS) or fields.kind(holder, key)])
    return {keys[key]: _field(holder, key, item, keys[key], fields, redactor) for key, item in value.items()}


def _field(holder: str, key: str, item: Any, new_key: str, fields: Fields, redactor: Redactor) -> Any:
    if key == "role" and str(item).lower() in (*ROLES, "model"):
        return item
    match "names" if key == PAIRED_AS else fields.kind(holder, key):
        case "nested":
            return redacted(item, key, fields, redactor)
        case "schemas":
            return redactor.data(item, BOUNDS)
        case "names" if _has_shape(item, _WORD):
            return item
        case "encoded" if _has_shape(item, _BASE64):
            return item
    cleaned = redactor.field(key, item, new_key=new_key)
    return ANONYMOUS if key == "name" and cleaned != item else cleaned


def _has_shape(item: Any, shape: re.Pattern[str]) -> bool:
    return all(isinstance(each, str) and shape.fullmatch(each) for each in (item if isinstance(item, list) else [item]))

"""A request that goes to the provider without passing through a session must still leave its secrets behind."""

from pager.formats import FORMATS
from pager.formats.http.base import Wire
from pager.formats.http.codec import Json
from pager.redaction import Redactor


def redacted(body: Json, wire: Wire, redactor: Redactor | None) -> Json:
    """`body` itself, unless its history or system text holds a secret."""
    if redactor is None:
        return body
    texts = (wire.history_field, wire.system_field)
    format = FORMATS[wire.format]
    cleaned = {field: format.redacted(value, redactor) if field in texts else value for field, value in body.items()}
    return body if cleaned == body else cleaned

"""A request that goes to the provider without passing through a session must still leave its secrets behind."""

from pager.engine.redaction import Redactor
from pager.formats.http.base import Wire
from pager.formats.http.codec import Json


def redacted(body: Json, wire: Wire, redactor: Redactor | None) -> Json:
    """`body` itself, unless its history or system text holds a secret."""
    if redactor is None:
        return body
    texts = (wire.history_field, wire.system_field)
    cleaned = {field: redactor(value) if field in texts else value for field, value in body.items()}
    return body if cleaned == body else cleaned

"""Replacing secrets with markers, before anything is stored, embedded or shown."""

from pager.engine.redaction.messages import Redactor, redactor

__all__ = ["REDACTED", "Redactor", "redactor"]

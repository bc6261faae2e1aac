"""Replacing secrets with markers, before anything is stored, embedded or shown."""

from pager.engine.redaction.messages import Redactor, redactor
from pager.engine.redaction.patterns import MARK

__all__ = ["MARK", "Redactor", "redactor"]

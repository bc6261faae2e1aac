"""Replacing secrets with markers, before anything is stored, embedded or shown."""

from pager.core.redaction.messages import Redactor, redactor
from pager.core.redaction.patterns import MARK

__all__ = ["MARK", "Redactor", "redactor"]

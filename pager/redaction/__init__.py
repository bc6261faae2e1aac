"""Replacing secrets with markers, before anything is stored, embedded or shown."""

from pager.redaction.redactor import Redactor

__all__ = ["Redactor"]

"""Readers for recorded conversations. `read` works out what kind of file it is given."""

from pager.transcripts.reading import read
from pager.transcripts.transcript import Transcript

__all__ = ["Transcript", "read"]

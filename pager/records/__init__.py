"""Stored values, and pure functions of them.

Stores outlive releases, so these must not change: the tables and keys in log/rows.py; the order of fields in an
`array_like` record, and the stored names in any other; `formats.digest`; `quoting.quoted`; the sentence BRANCHED; the
proxy's fingerprints; the search index's term hashes. A record may gain a last field that has a default.

A change in how messages are parsed, repaired or split into pages raises VERSION, and moves the old way to pager/frozen.
"""

VERSION = 2

"""Long-term memory in Hermes Agent's state.db, which Hermes may have open at the same time."""

import json
import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pager.assist.longterm import Recollection
from pager.errors import StoreError
from pager.formats import Message
from pager.quoting import encodable, one_line

_SOURCE = "ctxpager"
_WAIT = 10  # seconds, for Hermes to finish a write
_WORDS = 32

_ADD_SESSION = """
    INSERT INTO sessions (id, source, started_at, message_count, title)
    VALUES (:id, :source, :time, 0, (SELECT :title WHERE NOT EXISTS (SELECT 1 FROM sessions WHERE title = :title)))
    ON CONFLICT (id) DO NOTHING"""
# A batch may come twice, if the first try timed out after it was written.
_ADD_MESSAGE = """
    INSERT INTO messages (session_id, role, content, tool_call_id, tool_calls, tool_name, timestamp)
    SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7 WHERE NOT EXISTS (
        SELECT 1 FROM messages
        WHERE session_id = ?1 AND timestamp = ?7 AND role = ?2 AND content IS ?3 AND tool_call_id IS ?4
    )"""
_SEARCH = """
    SELECT messages.session_id, snippet(messages_fts, -1, '', '', '…', 64), -rank
    FROM messages_fts JOIN messages ON messages.id = messages_fts.rowid
    WHERE messages_fts MATCH ? {active} ORDER BY rank LIMIT ?"""


class HermesMemory:
    """Mirrors sessions into the database as "ctxpager:ID", and searches all of it. It never creates the file."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        home = Path(os.environ.get("HERMES_HOME") or "~/.hermes")
        self._path = Path(home / "state.db" if path is None else path).expanduser().absolute()

    def remember(self, session: str, messages: Sequence[Message]) -> None:
        if not messages:
            return
        id = encodable(f"{_SOURCE}:{session}")
        with self._connected() as database:
            database.execute("BEGIN IMMEDIATE")
            started = {"id": id, "source": _SOURCE, "time": messages[0]["timestamp"], "title": one_line(session, 100)}
            database.execute(_ADD_SESSION, started)
            added = sum(database.execute(_ADD_MESSAGE, (id, *_columns(message))).rowcount for message in messages)
            database.execute("UPDATE sessions SET message_count = message_count + ? WHERE id = ?", (added, id))
            database.execute("COMMIT")

    def search(self, query: str, limit: int) -> Sequence[Recollection]:
        # Quoted, so that nothing in a query is read as FTS5 syntax.
        words = [f'"{word}"' for word in dict.fromkeys(re.findall(r"\w+", query[:2_000]))][:_WORDS]
        if not words:
            return []
        with self._connected() as database:
            columns = {row[1] for row in database.execute("PRAGMA table_info(messages)")}
            # Hermes keeps the messages that its user took back, and those that it compacted, as inactive.
            active = "AND (active OR compacted)" if {"active", "compacted"} <= columns else ""
            rows = database.execute(_SEARCH.format(active=active), (" OR ".join(words), limit))
            return [Recollection(session, text, score) for session, text, score in rows]

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            address = f"{self._path.as_uri()}?mode=rw"
            with closing(sqlite3.connect(address, _WAIT, uri=True, isolation_level=None)) as database:
                yield database
        except sqlite3.Error as error:
            raise StoreError(f"cannot use Hermes's database {self._path}: {error}") from error


def _columns(message: Message) -> list[Any]:
    content = message.get("content")
    if isinstance(content, list):
        content = "\n".join(block["text"] for block in content if "text" in block)
    calls = json.dumps(message["tool_calls"]) if message.get("tool_calls") else None
    texts = (message["role"], content, message.get("tool_call_id"), calls, message.get("tool_name"))
    return [*(text and encodable(text) for text in texts), message["timestamp"]]

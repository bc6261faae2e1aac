"""The demo's conversation: a scripted agent reads modules of this Python's standard library."""

import ast
import json
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pager.errors import PagerError
from pager.transcripts import Transcript
from pager.transcripts.transcript import Json

_SYSTEM = "You are a coding agent. Read the source before you answer."
_TASK = "We are auditing the Python standard library's network and file modules. Start by reading smtplib.py."
_FILES = ("smtplib.py", "ftplib.py", "netrc.py", "socketserver.py", "tempfile.py", "gzip.py", "shlex.py", "queue.py")
_QUESTION = "Back in smtplib, what was the value of _MAXLINE, and which RFC did its comment cite?"
_DETAIL = "_MAXLINE = "
_LINES_PER_READ = 100


class Tour(NamedTuple):
    transcript: Transcript  # ends with the question
    files: int
    question: str
    answer: str  # the line of source that answers it


def tour() -> Tour:
    sources = {name: _source(name) for name in _FILES}
    messages: list[Json] = [{"role": "system", "content": _SYSTEM}]
    for name, source in sources.items():
        messages.append({"role": "user", "content": _TASK if name == _FILES[0] else f"Now read {name}."})
        messages += _reads(name, source.splitlines())
        messages.append({"role": "assistant", "content": _outline(name, source)})
    messages.append({"role": "user", "content": _QUESTION})
    answer = next((line for line in sources[_FILES[0]].splitlines() if line.startswith(_DETAIL)), None)
    if answer is None:
        raise PagerError(f"the demo asks about a line that this Python's {_FILES[0]} lacks; try `ctxpager replay`")
    return Tour(Transcript("demo", "openai", messages), len(sources), _QUESTION, answer)


def _source(name: str) -> str:
    path = Path(sysconfig.get_path("stdlib"), name)
    if not path.is_file():
        raise PagerError(f"the demo reads the standard library's source, and {path} is missing; try `ctxpager replay`")
    return path.read_text(encoding="utf-8")


def _reads(name: str, lines: list[str]) -> Iterator[Json]:
    for start in range(0, len(lines), _LINES_PER_READ):
        piece = lines[start : start + _LINES_PER_READ]
        id = f"call_{name.removesuffix('.py')}_{start}"
        function = {"name": "read_file", "arguments": json.dumps({"path": name, "line": start + 1})}
        yield {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": id, "type": "function", "function": function}],
        }
        yield {"role": "tool", "tool_call_id": id, "content": "\n".join(piece)}


def _outline(name: str, source: str) -> str:
    definitions = (node for node in ast.parse(source).body if isinstance(node, ast.ClassDef | ast.FunctionDef))
    public = [node.name for node in definitions if not node.name.startswith("_")]
    return f"I have read {name}. It defines {', '.join(public)}."

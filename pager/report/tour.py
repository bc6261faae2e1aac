"""The demo's conversation: a scripted agent reads modules of this Python's standard library."""

import ast
import json
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pager.errors import PagerError
from pager.formats import DEFAULT_FORMAT, Parsed, Part
from pager.formats.base import Role
from pager.transcripts import Transcript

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
    script = [_said("system", _SYSTEM)]
    for name, source in sources.items():
        script.append(_said("user", _TASK if name == _FILES[0] else f"Now read {name}."))
        script += _reads(name, source.splitlines())
        script.append(_said("assistant", _outline(name, source)))
    messages = [message for parsed in (*script, _said("user", _QUESTION)) for message in DEFAULT_FORMAT.write(parsed)]
    answer = next((line for line in sources[_FILES[0]].splitlines() if line.startswith(_DETAIL)), None)
    if answer is None:
        raise PagerError(f"the demo asks about a line that this Python's {_FILES[0]} lacks; try `ctxpager replay`")
    return Tour(Transcript("demo", DEFAULT_FORMAT.name, messages), len(sources), _QUESTION, answer)


def _source(name: str) -> str:
    path = Path(sysconfig.get_path("stdlib"), name)
    if not path.is_file():
        raise PagerError(f"the demo reads the standard library's source, and {path} is missing; try `ctxpager replay`")
    return path.read_text(encoding="utf-8")


def _said(role: Role, text: str) -> Parsed:
    return Parsed(role, [Part("text", text)])


def _reads(name: str, lines: list[str]) -> Iterator[Parsed]:
    for start in range(0, len(lines), _LINES_PER_READ):
        id, arguments = f"call_{name.removesuffix('.py')}_{start}", json.dumps({"path": name, "line": start + 1})
        yield Parsed("assistant", [Part("call", arguments, call=id, tool="read_file")])
        yield Parsed("tool", [Part("result", "\n".join(lines[start : start + _LINES_PER_READ]), call=id)])


def _outline(name: str, source: str) -> str:
    definitions = (node for node in ast.parse(source).body if isinstance(node, ast.ClassDef | ast.FunctionDef))
    public = [node.name for node in definitions if not node.name.startswith("_")]
    return f"I have read {name}. It defines {', '.join(public)}."

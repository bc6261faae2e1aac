"""Writing a session's context file and reading it back."""

import codecs
import os
import tempfile
from functools import partial
from pathlib import Path
from urllib.parse import quote

from pager import limits
from pager.checks import file_path
from pager.engine.engine import Engine
from pager.engine.turn import last_options, take_turn
from pager.errors import PagerError
from pager.formats.plain import fingerprint
from pager.log.rows import pack
from pager.quoting import notice
from pager.tools.file import edits
from pager.tools.file.edits import Receipt
from pager.tools.file.sections import file_text, parse, sections
from pager.tools.tool import Arguments, tool

Place = str | os.PathLike[str] | None

_NAME_CHARACTERS = 120


class ContextFile:
    """`session.file`. `path` is a file, or a folder for one named after the session: by default, its `files` folder."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def write(self, path: Place = None) -> Path:
        """Write the current view, and return where."""
        return _write(self._engine, _path(self._engine, path), fresh=True)

    def apply(self, path: Place = None) -> Receipt:
        """Make the next view what the file now says, or raise PagerError with the reason and change nothing."""
        engine = self._engine
        turn, stamp, bodies = parse(_read(_path(engine, path)))

        def apply() -> Receipt:
            if stamp != _stamp(engine) or not 0 < turn <= engine.log.state.turn:
                raise PagerError("the file is stale: the context has been rearranged since. Write it again")
            return edits.apply(engine, sections(engine, *engine.past.plan(turn)), bodies)

        return engine.transact(apply)


def _stamp(engine: Engine) -> str:
    """Changes with every rewrite of the view, but not when messages are only added: an agent edits by calling tools."""
    state = engine.log.state
    layout = state.view and (state.view.format, state.view.layout)
    history = state.uid, state.erase_token, state.branch_version
    return fingerprint(pack((*history, layout, state.amended, state.stale, state.edits, state.notes))).hex()[:12]


def _write(engine: Engine, path: Path, fresh: bool) -> Path:
    """The file is written aside before a fresh view is committed, so that a path which will not do stores nothing."""

    def write(aside: Path) -> None:
        if fresh:
            take_turn(engine, last_options(engine.log))
        state = engine.log.state
        if not state.turn or state.stale or state.amended:
            raise PagerError("the context is empty, or about to be rearranged; ask again in your next step")
        text = file_text(sections(engine, *engine.past.plan(state.turn)), state.turn, _stamp(engine))
        aside.touch(0o600)
        aside.write_bytes(text.encode())

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:  # an editor never sees half a file
            if path.is_dir():
                raise PagerError(f"cannot write {path}: it is a folder")
            engine.transact(partial(write, aside := Path(folder, path.name)))
            aside.replace(path)
    except OSError as error:
        raise PagerError(f"cannot write {path}: {error.strerror}") from None
    return path


def _read(path: Path) -> str:
    try:
        if not path.is_file() or path.stat().st_size > limits.MESSAGE_CHARACTERS:
            raise PagerError(f"{path} is missing, or is not a context file")
        data = path.read_bytes()
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except OSError as error:
        raise PagerError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise PagerError(f"the file is malformed: {path} is not UTF-8 text") from None


def _path(engine: Engine, path: Place) -> Path:
    if path is None and "files" not in engine.extensions:
        raise PagerError(
            f"session {engine.id!r} has no folder for its context file: give a path, or open it with files="
        )
    place: Path = engine.extensions["files"] if path is None else file_path("path", path)
    if path is not None and not os.path.isdir(place):
        return place
    id = engine.id.encode("utf-8", "surrogatepass")
    name = quote(id, safe="")
    if len(name) > _NAME_CHARACTERS or engine.id != engine.id.lower():  # some file systems ignore case
        name = f"{name[:_NAME_CHARACTERS]}~{fingerprint(id).hex()[:8]}"
    return place / f"{name}.context.txt"


@tool(
    "Write your context to a text file and get its path. Shorten or delete what you no longer need with your usual "
    "file tools, then call context_file_apply. Avoid printing the whole file: you have all of it already."
)
def context_file_write(engine: Engine, arguments: Arguments) -> str:
    path = _write(engine, _path(engine, None), fresh=False)
    return notice(f"your context is in {path}; edit it, then call context_file_apply")


@tool("Make your context what the edited context file says. What you removed is paged out, not lost.")
def context_file_apply(engine: Engine, arguments: Arguments) -> str:
    receipt = ContextFile(engine).apply()
    return notice(
        f"applied: {receipt.tokens_before:,} tokens before, {receipt.tokens_after:,} after, "
        f"{receipt.cached_tokens_lost:,} cached tokens given up"
    )

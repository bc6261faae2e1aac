"""What a shell command does, as far as its text says."""

import json
import re
from typing import Any, NamedTuple

from pager.formats.base import FREE_TEXT

_SCRIPTED = re.compile(r"""\b(?:cmd|command)["']?\s*:\s*("(?:[^"\\]|\\.)*"|'[^']*'|`[^`]*`)""")
_CHANGE_DIRECTORY = re.compile(r"\A\s*cd (\S+) *(?:&&|;) *")
_PATH = r"""["']?(?P<path>[\w./~@+-]+)["']?"""
_LISTINGS = (
    re.compile(rf"(?:cat(?: -n)?|nl -ba) {_PATH}"),
    re.compile(rf"""sed -n ["']?(?P<first>\d+),[\d$]+p["']? {_PATH}"""),
    re.compile(rf"""(?:cat -n|nl -ba) {_PATH} *\| *sed -n ["']?(?P<first>\d+),[\d$]+p["']?"""),
    re.compile(rf"(?P<head>head) -(?:n ?)?\d+ {_PATH}"),
)
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*\"""")
_LOOKING = re.compile(
    r"(?:rg|e?grep|find|fd|ls|tree|cat|nl|head|tail|wc|sort|uniq|cut|echo|printf|pwd|which|file|stat|cd|true|jq|sed -n"
    r"|git (?:-C \S+ |--no-pager )?(?:log|status|diff|show|grep|blame|rev-parse|ls-files|merge-base))\b"
)
_CHECKING = re.compile(r"test|lint|build|check(?!out)|\bvet\b|\btsc\b|\bmake\b|mypy|ruff|cargo|python|\bnode\b|\brun\b")
_SEPARATOR = re.compile(r"&&|\|\||[;|\n]")
_FILE_NAME = re.compile(r"[\w./~@+*-]*[\w*]\.[A-Za-z]\w{0,5}\b(?![(./])")
_IN_PLACE = re.compile(r"\b(?:sed|perl) (?:-\w+ )*-\w*i")
_FORMATTING = re.compile(
    r"--(?:write|fix|in-place)\b|\b(?:gofmt|goimports)(?: -\w)* -w"
    r"|\b(?:black|rustfmt|ruff format|(?:cargo|go) fmt)\b(?!.* --(?:check|diff))"
)
_REWRITING = re.compile(
    rf"{_IN_PLACE.pattern}|{_FORMATTING.pattern}|(?<![\w.-])(?:tee|mv|cp|rm|patch|truncate) "
    r"|\bgit (?:checkout|restore|apply)\b|\.write(?:_text|lines)?\(|writeFile"
)
_REDIRECTION = re.compile(rf"(?<![\d&=<-])>>? *{_PATH}")
_MOVING_THE_TREE = re.compile(
    r"\bgit (?:checkout (?!-b|--|.* -- )|(?:checkout --|restore) \.(?!\S)|switch (?!-c)|pull|merge |rebase"
    r"|reset --hard|stash(?! list| show)|cherry-pick|revert|apply(?! --check| --stat))"
)
_REVERTING = re.compile(
    rf"\bgit (?:reset --hard|restore (?!--staged)|checkout (?!-b)(?:\S+ )?(?:-- |\.(?!\S)|{_FILE_NAME.pattern})"
    r"|stash(?: push| save|\s*(?:\Z|[&;]))(?!.*git stash (?:pop|apply)))",
    re.DOTALL,
)
_PUBLISHING = re.compile(
    r"\bgit (?:commit|push|tag \S)|\bgh \w+ (?:create|merge|comment|close|edit|review|ready)\b"
    r"|\b(?:curl|gh api)\b.*(?:-X|--request|--method) ?(?:POST|PUT|PATCH|DELETE)|\bcurl\b.* (?:-d|--data\S*) "
    r"|\b(?:npm|cargo|docker|twine) (?:publish|push|upload)\b|\b(?:kubectl|terraform) (?:apply|delete|destroy)\b"
    r"|\bsendmail\b"
)


class Listing(NamedTuple):
    path: str
    first_line: int | None
    is_whole: bool


def commands_in(arguments: dict[str, Any]) -> list[str]:
    """The shell commands of a call, which a script may hold in its turn."""
    command = arguments.get("command") or arguments.get("cmd")
    if isinstance(command, list) and command:
        words = list(map(str, command))
        return [words[-1] if words[-2:-1] in (["-c"], ["-lc"]) else " ".join(words)]
    if isinstance(command, str):
        return [command]
    script = arguments.get(FREE_TEXT)
    if isinstance(script, str) and "*** Begin Patch" not in script:
        return [unquoted(found) for found in _SCRIPTED.findall(script)]
    return []


def unquoted(literal: str) -> str:
    try:
        return str(json.loads(literal, strict=False))
    except ValueError:
        return literal[1:-1]


def bare(command: str) -> str:
    """Without a change of directory before it, or a redirection of errors."""
    return _CHANGE_DIRECTORY.sub("", command).replace(" 2>&1", "").strip()


def listing(command: str) -> Listing | None:
    """The file that a command prints, if it does nothing else."""
    found = next(filter(None, (pattern.fullmatch(bare(command)) for pattern in _LISTINGS)), None)
    if not found:
        return None
    fields = found.groupdict()
    return Listing(fields["path"], int(fields.get("first") or 1), not (fields.get("first") or fields.get("head")))


def only_looks(command: str) -> bool:
    return all(map(_LOOKING.match, _parts(bare(command)))) and not written_paths(command)


def checks(command: str) -> bool:
    """Whether errors in its output are its own, and not in some text that it prints."""
    return _CHECKING.search(_QUOTED.sub("", bare(command)).partition("|")[0]) is not None


def written_paths(command: str) -> list[str]:
    """The files that it may change, as it names them: perhaps with wildcards."""
    paths = [path for path in _REDIRECTION.findall(_plain(command)) if not path.startswith("/dev/")]
    holds_a_script = "<<" in command or " -c " in command
    for part in [command] if holds_a_script else _parts(command):
        if _REWRITING.search(part if ".write" in part else part.partition("<<")[0]):
            named = _FILE_NAME.findall(part)
            paths += _FILE_NAME.findall(part.split()[-1]) if part.startswith("cp ") else named
    return paths


def removed_paths(command: str) -> list[str]:
    """The files that are gone when it ends."""
    removed: list[str] = []
    for part in _parts(command):
        written = written_paths(part)
        is_removal = re.match(r"(?:git )?rm (?!.*--cached)", part)
        removed = [*removed, *written] if is_removal else [path for path in removed if path not in written]
    return removed


def changes_unnamed_files(command: str) -> bool:
    """Whether it may change any file at all, as a change of branch does."""
    for part in _parts(command):
        names_files = _FILE_NAME.search(part)
        if _IN_PLACE.search(part) and not names_files:
            return True
        if _MOVING_THE_TREE.search(part) and not (names_files and reverts(part)):
            return True
    return False


def formats_unnamed_files(command: str) -> bool:
    return any(_FORMATTING.search(part) and not _FILE_NAME.search(part) for part in _parts(command))


def reverts(command: str) -> bool:
    """Whether it puts files back as they were before some edits."""
    return _REVERTING.search(_QUOTED.sub("", command)) is not None


def stashes(command: str) -> bool:
    return reverts(command) and any(part.startswith("git stash") for part in _parts(command))


def unstashes(command: str) -> bool:
    """Whether it brings back the edits that an earlier command has stashed."""
    stashing = [part for part in _parts(command) if part.startswith("git stash")]
    return bool(stashing) and stashing[0].startswith(("git stash pop", "git stash apply"))


def publishing(command: str) -> str | None:
    """The command from its first part on that leaves a lasting mark elsewhere."""
    found = _PUBLISHING.search(command)
    return command[found.start() :] if found and not only_looks(command) else None


def _plain(command: str) -> str:
    """Without the body of a here-document, and with nothing in its quotes unless that is a path."""
    start, _, document = command.partition("<<")
    line = start + document.partition("\n")[0]
    return _QUOTED.sub(lambda found: found[0] if re.fullmatch(_PATH, found[0]) else "''", line)


def _parts(command: str) -> list[str]:
    """The simple commands of a list or a pipeline."""
    return [part.strip() for part in _SEPARATOR.split(_plain(command)) if part.strip()]

"""The changes to files that a call asks for, in whichever way its tool spells them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from pager.paging.story.shell import unquoted
from pager.records.message import Call

_OLD = ("old_string", "old_str", "oldText", "oldString", "old_text")
_NEW = ("new_string", "new_str", "newText", "newString", "new_text")
_WHOLE = ("content", "file_text", "contents")
_PATCH_LITERAL = re.compile(r'"\*\*\* Begin Patch(?:[^"\\]|\\.)*"')
_PATCHED_FILE = re.compile(r"^\*\*\* (Update|Add|Delete) File: (.+)\n?", re.MULTILINE)
_MOVED = re.compile(r"\*\*\* Move to: (.+)")
_SEARCH_AND_REPLACE = re.compile(r"^[-<]{3,} SEARCH\n(.*?)^={3,}\n(.*?)^[+>]{3,} REPLACE", re.DOTALL | re.MULTILINE)
_HERE_DOCUMENT = re.compile(
    r"""(?:cd \S+ && )?cat (?:> ?(\S+) <<-? ?["'](\w+)["']|<<-? ?["'](\w+)["'] > ?(\S+))\n(.*\n)(?:\2|\3)\s*""",
    re.DOTALL,
)


class Change(NamedTuple):
    path: str
    how: Literal["write", "replace", "replace all", "delete", "unknown"]
    old: str = ""
    new: str = ""


def changes_in(call: Call, arguments: dict[str, Any], commands: Sequence[str]) -> Iterator[Change]:
    texts = commands or [value for value in arguments.values() if isinstance(value, str)]
    patched = next((text for text in texts if "*** Begin Patch" in text), None)
    is_content = call.target == call.file and _first(arguments, (*_WHOLE, *_NEW))  # a file may hold a patch
    if patched and not is_content:
        for patch in [unquoted(literal) for literal in _PATCH_LITERAL.findall(patched)] or [patched]:
            yield from _patched(patch)
        return
    for command in commands:
        if found := _HERE_DOCUMENT.fullmatch(command):
            yield Change((found[1] or found[4]).strip("\"'"), "write", new=found[5])
    if call.file and not commands:
        yield from _edited(call, arguments)


def _edited(call: Call, arguments: dict[str, Any]) -> Iterator[Change]:
    listed = arguments.get("edits")
    edits = [edit for edit in listed if isinstance(edit, dict)] if isinstance(listed, list) else [arguments]
    replacements = [(old, _first(edit, _NEW) or "", edit) for edit in edits if (old := _first(edit, _OLD))]
    blocks = _SEARCH_AND_REPLACE.findall(str(arguments.get("diff", "")))
    whole = _first(arguments, _WHOLE) if "append" not in f"{call.tool} {arguments.get('mode')}".lower() else None
    if replacements:
        for old, new, edit in replacements:
            is_everywhere = edit.get("replace_all") or edit.get("replaceAll")
            yield Change(call.file, "replace all" if is_everywhere else "replace", old, new)
    elif blocks:
        yield from (Change(call.file, "replace", old, new) for old, new in blocks)
    elif whole is not None:
        yield Change(call.file, "write", new=whole)
    elif call.writes or arguments.get("command") == "undo_edit" or re.search("edit|write|replace", call.tool, re.I):
        if arguments.get("command") != "view":
            yield Change(call.file, "unknown")
    elif re.search("delete|remove", call.tool, re.IGNORECASE):
        yield Change(call.file, "delete")


def _patched(patch: str) -> Iterator[Change]:
    """The patch format of OpenAI's models: hunks of context, removed and added lines, without line numbers."""
    _, *rest = _PATCHED_FILE.split(patch.partition("*** End Patch")[0])
    for action, path, body in zip(rest[::3], map(str.strip, rest[1::3]), rest[2::3], strict=True):
        moved = _MOVED.match(body)
        if action == "Delete" or moved:
            yield Change(path, "delete")
            yield from [Change(moved[1].strip(), "unknown")] if moved else []
            continue
        for hunk in filter(None, re.split(r"(?m)^@@.*\n", body)):
            lines = [line or " " for line in hunk.removesuffix("\n").split("\n") if not line.startswith("***")]
            old = "".join(f"{line[1:]}\n" for line in lines if not line.startswith("+"))
            new = "".join(f"{line[1:]}\n" for line in lines if not line.startswith("-"))
            if action == "Add":
                yield Change(path, "write", new=new)
            elif old != new:
                yield Change(path, "replace" if old else "unknown", old, new)


def _first(holder: dict[str, Any], keys: Sequence[str]) -> str | None:
    return next((holder[key] for key in keys if isinstance(holder.get(key), str)), None)

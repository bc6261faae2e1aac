"""The files that were changed, created and deleted."""

import posixpath
from collections.abc import Iterator, Sequence
from itertools import groupby

from pager.paging.memory.draft import Draft
from pager.paging.memory.standing.pieces import characters, fitting, is_cold, line
from pager.paging.settings import LISTS_SHARE
from pager.paging.story.files import File
from pager.quoting import counted
from pager.records.view import Piece

_FOLDER_CHARACTERS = 12  # a file's usual part of its folder's name
_UNDONE = "changed, and perhaps put back since"


def touched(draft: Draft) -> Iterator[Piece]:
    """Newer ones first, while there is room."""
    undone = draft.story.files.undone
    files = [file for file in draft.story.files.all if file.fate and is_cold(draft, file.edits[0].call_pages)]
    files.sort(key=lambda file: -file.edits[-1].page)
    sizes = (len(posixpath.basename(file.path)) + _FOLDER_CHARACTERS for file in files)
    count = fitting(sizes, characters(draft, LISTS_SHARE))
    by_fate: dict[str, list[File]] = {fate: [] for fate in ("changed", _UNDONE, "created", "deleted")}
    for file in files[:count]:
        by_fate[_UNDONE if file.fate == "changed" and file.edits[-1] in undone else file.fate].append(file)
    for fate, own in by_fate.items():
        if own:
            steps = [step for file in own for step in (file.edits[0], file.edits[-1])]
            steps += [undone[step] for step in steps if step in undone]
            yield line(f"Files {fate}: {_by_folder(own)}", (id for step in steps for id in step.ends))
    if older := files[count:]:
        yield Piece(f"And {counted(len(older), 'file')} touched before p{older[0].edits[-1].page + 1}.\n")


def _by_folder(files: Sequence[File]) -> str:
    """A folder is given once, with its first file."""
    folders = []
    for _, (first, *rest) in groupby(sorted((file.path for file in files), key=posixpath.split), posixpath.dirname):
        folders.append(f"{first} and, beside it, {', '.join(map(posixpath.basename, rest))}" if rest else first)
    return "; ".join(folders)

"""The transcripts in a zip, as ChatGPT and OpenHands hand them out."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO

from pager.errors import MessageError
from pager.transcripts.transcript import ShapeError

# These go by name, because an export also holds the account's settings and any JSON that the user has uploaded.
_WANTED = re.compile(r"(?:.*/)?(?:conversations(?:-\d+)?|event[-_]\d+[-_][^/]*)\.json")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError)


def members(file: IO[bytes], check_size: Callable[[int], None]) -> Iterator[tuple[str, bytes]]:
    """The name and the content of each, in order. Only they count towards the size, and no other is unpacked."""
    try:
        with zipfile.ZipFile(file) as archive:
            chosen = _chosen(archive.infolist())
            check_size(sum(member.file_size for member in chosen))
            for member in chosen:
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise NotImplementedError("its compression is not deflate")
                with archive.open(member) as content:
                    yield member.filename, content.read(member.file_size)  # bounded, even if the stated size is wrong
    except MessageError:
        raise
    except RuntimeError as error:  # a password, or what is not implemented
        cause = "it has a password" if "password" in str(error) else error
        raise MessageError(f"the zip file cannot be unpacked ({cause}); unpack it first") from error
    except _DAMAGE as error:
        raise MessageError(f"the zip file is damaged or cut off ({error})") from error


def _chosen(listed: list[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
    files = [member for member in listed if not (member.filename.endswith("/") or "__MACOSX/" in member.filename)]
    wanted = [member for member in files if _WANTED.fullmatch(member.filename)]
    if not wanted and len(files) != 1:
        raise ShapeError("this zip file has no conversations.json and no events; unpack it, and name a file in it")
    if len({member.filename.rpartition("/")[0] for member in wanted}) > 1:  # events do not name their conversation
        raise MessageError("this zip file has transcripts in several folders; zip each folder by itself")
    return sorted(wanted or files, key=lambda member: member.filename)

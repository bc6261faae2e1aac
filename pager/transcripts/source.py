"""A file's text: decompressed, decoded, and within the size limit."""

import codecs
import gzip
import io
import json
import sys
import tempfile
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from pager import limits
from pager.errors import MessageError
from pager.transcripts import archive
from pager.transcripts.transcript import ShapeError

UNDECODABLE = "\udcff"  # stands in for bad bytes until their line is known; no valid text holds it
codecs.register_error("ctxpager.mark", lambda error: (UNDECODABLE, error.end))

_CHUNK = 2**20
_ZIP = b"PK\x03\x04"
_OTHER_ARCHIVES = {_ZIP: "zip", b"BZh": "bzip2", b"\xfd7zXZ": "xz", b"PAR1": "Parquet", b"SQLite f": "SQLite"}


@contextmanager
def open_text(path: str) -> Iterator[IO[str]]:
    """Open a file, or standard input for "-". Compression and encoding are told by content, never by name."""
    with _seekable(path) as file, _decoded(file) as text:
        yield text


def texts(path: str) -> Generator[tuple[str, IO[str]], None, None]:
    """The name and the text of each transcript file in a zip. Any other file is one text, with no name."""
    with _seekable(path) as file:
        file.seek(0)
        if file.read(len(_ZIP)) != _ZIP:
            with _decoded(file) as text:
                yield "", text
            return
        for name, content in archive.members(file, _check_size):
            yield name, _text(io.BytesIO(content), content[:4])


@contextmanager
def _seekable(path: str) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        file: IO[bytes] = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        if path == "-" or not file.seekable():
            copy = stack.enter_context(tempfile.SpooledTemporaryFile(32 * _CHUNK))
            for chunk in _limited(_chunks(file)):
                copy.write(chunk)
            file = copy
        yield file


def _decoded(file: IO[bytes]) -> IO[str]:
    head = _unpacked(file, measure=True).read(8)
    for magic, kind in _OTHER_ARCHIVES.items():
        if head.startswith(magic):
            raise ShapeError(f"this is a {kind} file; give JSON or JSON Lines, plain, gzip or zstd")
    return _text(_unpacked(file), head)


def _text(content: IO[bytes], head: bytes) -> IO[str]:
    # JSON escapes carriage returns in strings, so universal newlines cannot split a message (F1).
    return io.TextIOWrapper(content, json.detect_encoding(head), errors="ctxpager.mark")


def _unpacked(file: IO[bytes], *, measure: bool = False) -> Any:
    """The content from its start. Measuring keeps nothing, so a file that unpacks past the limit costs no memory."""
    size = file.seek(0, io.SEEK_END)
    _check_size(size)
    file.seek(0)
    magic = file.read(4)
    file.seek(0)
    if magic.startswith(b"\x1f\x8b"):
        if measure:
            _measure(_chunks(gzip.GzipFile(fileobj=file, mode="rb")), "gzip", (EOFError, gzip.BadGzipFile, zlib.error))
            file.seek(0)
        return gzip.GzipFile(fileobj=file, mode="rb")
    if magic == b"\x28\xb5\x2f\xfd" or magic[1:] == b"\x2a\x4d\x18":  # a frame of data, or one to skip
        import zstandard

        if measure:
            _measure(_zstd_chunks(file), "zstd", (EOFError, zstandard.ZstdError))
            file.seek(0)
        return zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True, closefd=False)
    return file


def _zstd_chunks(file: IO[bytes]) -> Iterator[bytes]:
    """Unlike the library's stream reader, this notices a file that ends inside a frame."""
    import zstandard

    frame = None
    while packed := file.read(512):  # which can unpack to 16 MB
        while packed:
            frame = frame or zstandard.ZstdDecompressor().decompressobj()
            yield frame.decompress(packed)
            packed, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame:
        raise EOFError("it ends inside a frame")


def _measure(chunks: Iterable[bytes], kind: str, damage: tuple[type[Exception], ...]) -> None:
    try:
        for _ in _limited(chunks):
            pass
    except damage as error:
        raise MessageError(f"the {kind} data is damaged or cut off ({error})") from error


def _chunks(file: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    while chunk := file.read(_CHUNK):
        yield chunk


def _limited(chunks: Iterable[bytes]) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        _check_size(size)
        yield chunk


def _check_size(size: int) -> None:
    if size > limits.FILE_BYTES:
        raise MessageError(f"the content is larger than the limit of {limits.FILE_BYTES:,} bytes")

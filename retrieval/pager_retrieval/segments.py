"""Postings on disk.

A segment covers a range of document ids and is never edited, only replaced. It is one row of document lengths and
a number of blocks, each holding the terms whose hashes fall in its share of the hash space. A search so reads one
small block per term and segment, and nothing is loaded at open.

In memory a posting is one integer, `term << 32 | offset << 8 | count`, so that merging segments is a sort.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from pager_backends.protocol import BackendError, Reader, Writer

SPAN = 2**16  # ids in a segment: an offset takes two bytes
BLOCK_POSTINGS = 6_000

_DAMAGED = "the search index is damaged; `ctxpager check` can rebuild it"

T = TypeVar("T")
# A term, the documents that hold it, its counts there, and their lengths.
Holders = tuple[int, NDArray[np.int64], NDArray[np.uint8], NDArray[np.uint16]]


class Segment(NamedTuple):
    start: int
    stop: int
    postings: int
    documents: int
    length: int  # of all its documents, in terms

    @property
    def blocks(self) -> int:
        return self.postings // BLOCK_POSTINGS + 1

    def key(self, row: int) -> bytes:
        """Row 0 holds the lengths, and the blocks follow."""
        return b"xp" + struct.pack(">QI", self.start, row)


class Postings(NamedTuple):
    """A whole segment in memory."""

    start: int
    packed: NDArray[np.uint64]  # sorted
    lengths: NDArray[np.uint16]

    @classmethod
    def of(cls, documents: Sequence[tuple[int, list[int]]]) -> "Postings":
        """From (id, terms) pairs whose ids rise and lie within one span."""
        start = documents[0][0]
        offsets = np.array([number - start for number, _ in documents], np.uint64)
        sizes = np.array([len(terms) for _, terms in documents])
        terms = np.concatenate([np.array(terms, np.uint64) for _, terms in documents])
        pairs, counts = np.unique(terms << 32 | np.repeat(offsets, sizes) << 8, return_counts=True)
        lengths = np.zeros(int(offsets[-1]) + 1, np.uint16)
        lengths[offsets] = np.minimum(sizes, 2**16 - 1)
        return cls(start, pairs | np.minimum(counts, 255).astype(np.uint64), lengths)

    @classmethod
    def merged(cls, parts: Sequence["Postings"]) -> "Postings":
        start = parts[0].start
        lengths = np.zeros(parts[-1].start + len(parts[-1].lengths) - start, np.uint16)
        for part in parts:
            lengths[part.start - start :][: len(part.lengths)] = part.lengths
        packed = np.concatenate([part.packed + np.uint64((part.start - start) << 8) for part in parts])
        return cls(start, np.sort(packed), lengths)

    def without(self, ids: Sequence[int]) -> "Postings":
        gone = np.zeros(len(self.lengths), bool)
        gone[np.array(ids) - self.start] = True
        return Postings(self.start, self.packed[~gone[self.packed >> 8 & 0xFFFF]], self.lengths * ~gone)

    @property
    def segment(self) -> Segment:
        documents, length = int(np.count_nonzero(self.lengths)), int(self.lengths.sum())
        return Segment(self.start, self.start + len(self.lengths), len(self.packed), documents, length)

    def look_up(self, terms: Sequence[int]) -> Iterator[Holders]:
        for term in terms:
            if len(run := self.packed[self.packed >> 32 == term]):
                offsets = (run >> 8 & 0xFFFF).astype(np.int64)
                yield term, offsets + self.start, run.astype(np.uint8), self.lengths[offsets]

    def encode(self) -> tuple[Segment, list[bytes]]:
        """The segment's entry in the list of segments, and its rows."""
        segment = self.segment
        cuts = np.searchsorted((self.packed >> 32) * segment.blocks >> 32, np.arange(1, segment.blocks, dtype="u8"))
        rows = [self.lengths.astype("<u2").tobytes(), *map(_encode_block, np.split(self.packed, cuts))]
        return segment, list(map(zstandard.ZstdCompressor(level=1, write_checksum=True).compress, rows))


def read_state(reader: Reader, key: bytes, kind: type[T]) -> T:
    """A record that describes the index, or an empty one."""
    row = reader.get(key)
    try:
        return msgspec.json.decode(row, type=kind) if row else kind()
    except msgspec.DecodeError as error:
        raise BackendError(_DAMAGED) from error


def save(writer: Writer, segment: Segment, rows: Sequence[bytes]) -> None:
    for number, row in enumerate(rows):
        writer.put(segment.key(number), row)


def remove(writer: Writer, segment: Segment) -> None:
    writer.clear(segment.key(0), segment.key(segment.blocks + 1))


def load(reader: Reader, segment: Segment) -> Postings:
    lengths, *blocks = _read(reader, [segment.key(row) for row in range(segment.blocks + 1)])
    packed = [
        np.repeat(terms, sizes).astype(np.uint64) << 32 | offsets.astype(np.uint64) << 8 | counts
        for terms, sizes, offsets, counts in map(_decode_block, blocks)
    ]
    return Postings(segment.start, np.concatenate(packed), np.frombuffer(lengths, "<u2"))


def look_up(reader: Reader, segments: Sequence[Segment], terms: Sequence[int]) -> Iterator[Holders]:
    """Each term's documents, segment by segment."""
    wanted = [(segment, term, segment.key(1 + (term * segment.blocks >> 32))) for segment in segments for term in terms]
    keys = list(dict.fromkeys([segment.key(0) for segment in segments] + [key for _, _, key in wanted]))
    rows = dict(zip(keys, _read(reader, keys), strict=True))
    for segment, term, key in wanted:
        held, sizes, offsets, counts = _decode_block(rows[key])
        at = held.searchsorted(np.uint32(term))
        if at < len(held) and held[at] == term:
            first = int(sizes[:at].sum())
            run = slice(first, first + int(sizes[at]))
            found = offsets[run].astype(np.int64)
            yield term, found + segment.start, counts[run], np.frombuffer(rows[segment.key(0)], "<u2")[found]


def _encode_block(packed: NDArray[np.uint64]) -> bytes:
    terms, sizes = np.unique(packed >> 32, return_counts=True)
    columns = terms.astype("<u4"), sizes.astype("<u4"), (packed >> 8).astype("<u2"), packed.astype("u1")
    return struct.pack("<II", len(terms), len(packed)) + b"".join(column.tobytes() for column in columns)


def _decode_block(
    block: bytes,
) -> tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.uint16], NDArray[np.uint8]]:
    terms, postings = struct.unpack_from("<II", block)
    return (
        np.frombuffer(block, "<u4", terms, 8),
        np.frombuffer(block, "<u4", terms, 8 + 4 * terms),
        np.frombuffer(block, "<u2", postings, 8 + 8 * terms),
        np.frombuffer(block, "u1", postings, 8 + 8 * terms + 2 * postings),
    )


def _read(reader: Reader, keys: Sequence[bytes]) -> list[bytes]:
    decompress = zstandard.ZstdDecompressor().decompress
    try:
        return [decompress(row or b"") for row in reader.get_many(keys)]
    except (zstandard.ZstdError, MemoryError) as error:
        raise BackendError(_DAMAGED) from error

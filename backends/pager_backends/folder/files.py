"""The files of a store: making them, locking them, and refusing the ones that LMDB could not survive.

Two locks add to LMDB's own. The folder is locked by whoever writes, opens or vacuums. The data file is locked, shared,
by everyone who has it open.
"""

import errno
import fcntl
import os
import shutil
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import lmdb

from pager_backends.protocol import FORMAT, BackendError
from pager_backends.rules import check_format

DATA, LOCK, DRAFT = "data.mdb", "lock.mdb", "data.mdb.new"
FORMAT_KEY = b"\0ctxpager"
READERS = 1022
BATCH_BYTES = 16 << 20

_HARMLESS = {DRAFT, LOCK, ".DS_Store", "lost+found"}
_MAGIC = 0xBEEFC0DE
# One of LMDB's two meta pages: magic, version, page size, root of the free list, last page, transaction.
_META = struct.Struct("=16xII16xI36xQ48xQQ")
_PAGE = struct.Struct("=10xHH2x")  # flags, end of the node offsets
_NODE = struct.Struct("=IHH")  # size of the data or page of the child, flags, size of the key
_BRANCH_PAGE = 0x01  # among a page's flags
_OVERFLOW_NODE = 0x01  # among a node's: its data is on pages of its own


def explain(folder: Path, error: Exception) -> BackendError:
    code = getattr(error, "errno", None) or getattr(error, "code", None)
    cause = error.strerror if isinstance(error, OSError) else str(error).removeprefix(f"{folder}: ")
    if code == errno.EIO and folder.is_dir():  # how LMDB reports a write that was cut short
        full = shutil.disk_usage(folder).free < BATCH_BYTES
        cause = os.strerror(errno.ENOSPC) if full else f"{cause} (a failing disk, a quota or a limit on file size)"
    elif code in (errno.EACCES, errno.EPERM):
        cause = "permission denied (it is read-only, or another user's)"
    elif isinstance(error, lmdb.CorruptedError | lmdb.PageNotFoundError | lmdb.InvalidError):
        cause = f"{DATA} is damaged ({cause})"
    return BackendError(f"cannot use the store {folder}: {cause}")


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, lmdb.Error) as error:
        raise explain(folder, error) from error


@contextmanager
def locked(descriptor: int) -> Iterator[None]:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def make_folder(folder: Path) -> None:
    if folder.is_dir():
        return
    if folder.exists():
        raise BackendError(f"{folder} is a file, and a store needs a folder")
    make_folder(folder.parent)
    folder.mkdir(0o700, exist_ok=True)
    _sync(folder.parent)


def prepare(folder: Path) -> None:
    """Leave a sound store in the locked folder, or change nothing."""
    names = set(os.listdir(folder))
    if DATA in names:
        check(folder)
        if DRAFT in names:  # from a vacuum that was killed
            (folder / DRAFT).unlink()
    elif others := names - _HARMLESS:
        raise BackendError(f"{folder} is not a ctxpager store, and is not empty (it holds {min(others)!r})")
    else:
        write_data(folder, [(FORMAT_KEY, b"%d" % FORMAT)], 0)
        if folder.stat().st_uid == os.geteuid():
            folder.chmod(0o700)
    if LOCK not in names:
        _write_lock_file(folder / LOCK)


def check(folder: Path) -> None:
    _check_length(folder)
    with open_unlocked(folder) as env, env.begin() as txn:
        checked_format(folder, txn.get(FORMAT_KEY))


def checked_format(folder: Path, row: bytes | memoryview | None) -> int:
    """The format in the row under FORMAT_KEY, if this version can use it."""
    if not (digits := bytes(row or b"")).isdigit():
        raise BackendError(f"{folder} is not a ctxpager store: it holds another program's LMDB database")
    check_format(int(digits), str(folder))
    return int(digits)


def open_unlocked(folder: Path) -> lmdb.Environment:
    """For reading while the folder is locked. It creates no file."""
    return lmdb.open(str(folder), map_size=1, readonly=True, lock=False, create=False)


def write_data(folder: Path, rows: Iterable[tuple[bytes, bytes]], size: int) -> None:
    """Replace the data file, in one step, with a new one that holds these sorted rows of about `size` bytes."""
    draft = folder / DRAFT
    draft.unlink(missing_ok=True)
    try:
        room = size + size // 2 + BATCH_BYTES
        with lmdb.open(
            str(draft), map_size=room, subdir=False, lock=False, sync=False, mode=0o600, lib_version=0
        ) as env:
            txn, pending = env.begin(write=True), 0
            for key, value in rows:
                txn.put(key, value, append=True)
                pending += len(key) + len(value)
                if pending > BATCH_BYTES:
                    txn.commit()
                    txn, pending = env.begin(write=True), 0
            txn.commit()
            env.sync(True)
        if (folder / DATA).exists():
            owner = (folder / DATA).stat()
            os.chown(draft, owner.st_uid, -1)  # an administrator's vacuum must not lock the owner out
        draft.replace(folder / DATA)
    except lmdb.Error as error:
        raise explain(folder, error) from error  # while the disk is still as full as it was
    finally:
        draft.unlink(missing_ok=True)
    _sync(folder)


def _write_lock_file(path: Path) -> None:
    """LMDB would map a sparse file, and touching that on a full disk kills the process."""
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(bytes(64 * (READERS + 2)))
    except OSError:
        if path.exists():
            path.unlink()
        raise


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _check_length(folder: Path) -> None:
    """Reading a mapped page past the end of its file kills the process, so look before mapping."""
    truncated = BackendError(f"the store {folder} is damaged: {DATA} is truncated; restore it from a backup")
    with open(folder / DATA, "rb") as file:
        descriptor, size = file.fileno(), os.fstat(file.fileno()).st_size
        start = file.read(_META.size)
        if not start:
            raise truncated
        magic, version, page_size, *_ = _META.unpack(start.ljust(_META.size, b"\0"))
        if (magic, version) != (_MAGIC, 1):
            raise BackendError(f"{folder} is not a ctxpager store: {DATA} is another kind of file, or is damaged")
        try:
            metas = [_META.unpack(os.pread(descriptor, _META.size, at)) for at in (0, page_size)]
            *_, free_root, last_page, _ = max(metas, key=lambda meta: meta[-1])
            missing = range(size // page_size, last_page + 1)
            # LMDB does not write pages that it frees at once, so a sound file can lack some of its last ones.
            if missing and sum(page in missing for page in _free(descriptor, page_size, free_root)) < len(missing):
                raise truncated
        except (struct.error, ArithmeticError, RecursionError):
            raise truncated from None


def _free(descriptor: int, page_size: int, number: int) -> Iterator[int]:
    """The pages that the free list names, under its page `number`."""
    page = os.pread(descriptor, page_size, number * page_size)
    kind, end = _PAGE.unpack_from(page)
    for (at,) in struct.iter_unpack("=H", page[_PAGE.size : end]):
        size, flags, key_size = _NODE.unpack_from(page, at)
        if kind & _BRANCH_PAGE:
            yield from _free(descriptor, page_size, size | flags << 32)
            continue
        data = page[at + _NODE.size + key_size :]
        if flags & _OVERFLOW_NODE:
            data = os.pread(descriptor, size, struct.unpack_from("=Q", data)[0] * page_size + _PAGE.size)
        yield from struct.unpack_from(f"={struct.unpack_from('=Q', data)[0]}Q", data, 8)

"""Rewriting a store without its deleted bytes."""

import fcntl
import os
from pathlib import Path

from pager_backends.folder import files
from pager_backends.folder.environment import fork_gate
from pager_backends.protocol import BackendError


def vacuum(folder: Path) -> None:
    """Copy row by row: LMDB's compacting copy keeps deleted keys in its branch pages."""
    with files.explained(folder), fork_gate.shared():
        if not (folder / files.DATA).is_file():
            raise BackendError(f"there is no ctxpager store in {folder}")
        _check_unused(folder)  # before queueing behind a writer, which could be this very thread
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            with files.locked(descriptor):
                _check_unused(folder)
                files.check(folder)
                with files.open_unlocked(folder) as old, old.begin() as txn:
                    files.write_data(folder, txn.cursor(), (folder / files.DATA).stat().st_size)
        finally:
            os.close(descriptor)


def _check_unused(folder: Path) -> None:
    with open(folder / files.DATA, "rb") as data:
        try:
            fcntl.flock(data, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BackendError(f"cannot vacuum the store {folder} while it is open; close it everywhere") from None

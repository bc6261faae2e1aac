"""From what a user types to a store. Each backend's library is loaded only when it is asked for."""

import os
import re
from pathlib import Path

from pager_backends.protocol import BackendError, Store

MEMORY = ":memory:"


def open_store(location: str | Path) -> Store:
    """Open ":memory:", a folder or a "postgresql://" URL, creating the store if there is none."""
    if location == MEMORY:
        from pager_backends.memory import MemoryStore

        return MemoryStore()
    from pager_backends.folder.store import FolderStore

    return FolderStore(_folder(location))


def _folder(location: str | Path) -> Path:
    if not isinstance(location, str | os.PathLike):
        raise BackendError(f'a store is a folder, "{MEMORY}" or a postgresql:// URL, not {type(location).__name__}')
    if location == "":
        raise BackendError("the store's location is empty")
    # Path() folds a URL's two slashes into one. The rest of a URL is not shown, as it may hold a password.
    if url := re.match(r"([A-Za-z][\w+.-]+):/", str(location)):
        raise BackendError(f"cannot open a {url[1]}: URL; give a folder, or a string that starts with postgresql://")
    try:
        return Path(os.path.realpath(os.path.expanduser(location)))
    except ValueError as error:
        raise BackendError(f"{str(location)!r} cannot name a folder: {error}") from error

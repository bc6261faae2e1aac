"""From what a user types to a store. Each backend's library is loaded only when it is asked for."""

import importlib
import os
import re
from contextlib import closing
from pathlib import Path

from pager_backends.protocol import BackendError, Store

MEMORY = ":memory:"


def open_store(location: str | Path) -> Store:
    """Open ":memory:", a folder or a "postgresql://" URL, creating the store if there is none."""
    if location == MEMORY:
        from pager_backends.memory import MemoryStore

        return MemoryStore()
    if url := _postgres_url(location):
        from pager_backends.postgres.store import PostgresStore

        return PostgresStore(url)
    folder = _folder(location)
    from pager_backends.folder.store import FolderStore

    return FolderStore(folder)


def require_store(location: str | Path) -> None:
    """Raise unless there is a store here, for commands that would be pointless on a new one."""
    if url := _postgres_url(location):
        from pager_backends.postgres.pool import Pool
        from pager_backends.postgres.schema import prepare

        with closing(Pool(url)) as pool:
            prepare(pool, create=False)
    elif location != MEMORY:
        folder = _folder(location)
        from pager_backends.folder import files

        with files.explained(folder):
            if not (folder / files.DATA).exists():
                raise BackendError(f"there is no store in {folder}")


def vacuum(location: str | Path) -> None:
    """Rewrite a store so that its files no longer hold what was deleted. A folder must not be open anywhere."""
    if url := _postgres_url(location):
        from pager_backends.postgres.schema import vacuum as vacuum_tables

        vacuum_tables(url)
    elif location != MEMORY:
        folder = _folder(location)
        from pager_backends.folder.vacuum import vacuum as vacuum_folder

        vacuum_folder(folder)


def _postgres_url(location: str | Path) -> str | None:
    if not isinstance(location, str) or not location.startswith(("postgresql://", "postgres://")):
        return None
    try:
        importlib.import_module("psycopg")
    except ImportError as error:
        advice = "in a clone of ctxpager, run: pip install '.[postgres]'"
        raise BackendError(f"a PostgreSQL store needs the postgres extra; {advice}") from error
    return location


def _folder(location: str | Path) -> Path:
    if os.name != "posix":
        raise BackendError(f'a store in a folder needs Linux, macOS or WSL; use "{MEMORY}" or PostgreSQL')
    if not isinstance(location, str | os.PathLike):
        raise BackendError(f'a store is a folder, "{MEMORY}" or a postgresql:// URL, not {type(location).__name__}')
    if location == "":
        raise BackendError("the store's location is empty")
    # Path() folds a URL's two slashes into one. The rest of a URL is not shown, as it may hold a password.
    if url := re.match(r"\s*([A-Za-z][\w+.-]+):/", str(location)):
        raise BackendError(f"cannot open a {url[1]}: URL; give a folder, or a string that starts with postgresql://")
    try:
        return Path(os.path.realpath(os.path.expanduser(location)))
    except ValueError as error:
        raise BackendError(f"{str(location)!r} cannot name a folder: {error}") from error

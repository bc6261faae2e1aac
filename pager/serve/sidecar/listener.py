"""The sidecar's Unix socket. Whoever can open it can read every session, so only its owner can."""

import os
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pager.errors import PagerError


def default_path() -> Path:
    if named := os.environ.get("CTXMGR_SOCK"):
        return Path(named).expanduser()
    return Path(os.environ.get("XDG_RUNTIME_DIR") or Path.home() / ".local/run") / "ctxmgr/ctxmgr.sock"


@contextmanager
def listening(path: Path) -> Iterator[socket.socket]:
    if not hasattr(socket, "AF_UNIX"):
        raise PagerError("the sidecar needs Unix sockets, which this system lacks")
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            if path.parent.name == "ctxmgr":  # any other folder may be shared, as /tmp is
                path.parent.chmod(0o700)
            _remove_stale(path)
            listener.bind(os.fspath(path))
            path.chmod(0o600)  # before anyone can connect
            listener.listen(1024)
        except OSError as error:
            raise PagerError(f"cannot listen on {path}: {error.strerror or error}") from error
        ours = path.lstat()
        try:
            yield listener
        finally:
            with suppress(FileNotFoundError):
                now = path.lstat()  # a successor may have taken the path while this one was shutting down
                if (now.st_ino, now.st_ctime_ns) == (ours.st_ino, ours.st_ctime_ns):
                    path.unlink()


def _remove_stale(path: Path) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(path.lstat().st_mode):
        raise PagerError(f"{path} exists and is not a socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(2)
        try:
            probe.connect(os.fspath(path))
        except ConnectionRefusedError:
            path.unlink()
        else:
            raise PagerError(f"another program is listening on {path}")

"""The one LMDB environment that a process may hold for a folder: shared, regrown, and reopened after a fork."""

import fcntl
import itertools
import os
import resource
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeAlias

import lmdb

from pager_backends.folder import files
from pager_backends.folder.gate import Gate
from pager_backends.protocol import FORMAT, BackendError

Txn: TypeAlias = "lmdb.Transaction[memoryview]"

ROOMY_MAP = 64 << 30  # costs addresses only
FRUGAL_MAP = 32 << 20  # for a process whose addresses are capped
READER_TIMEOUT = 30.0  # seconds to wait for a free slot in LMDB's table of readers
FORK_TIMEOUT = 30.0  # and that a fork waits for transactions to end
WRITES_PER_READER_CHECK = 256


class Environment:
    _writing: bool
    _attached: bool

    def __init__(self, folder: Path, identity: tuple[int, int], headroom: int | None) -> None:
        capped = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
        self.folder = folder
        self._identity = identity
        self._headroom = headroom or (FRUGAL_MAP if capped else ROOMY_MAP)
        self._users = 0
        self._env: lmdb.Environment | None = None
        self._folder_fd = self._data_fd = -1
        self._data_size = self._map_size = 0
        self._writes = itertools.count(1)
        self._forked_inside = False
        self._make_locks()

    @staticmethod
    def acquire(folder: Path, headroom: int | None) -> "Environment":
        with files.explained(folder):
            files.make_folder(folder)
            status = folder.stat()
        identity = status.st_dev, status.st_ino
        with fork_gate.shared(), _registry_lock:
            self = _registry.setdefault(identity, Environment(folder, identity, headroom))
            self._users += 1
            self.folder = folder  # it may have moved
        try:
            with self.read():
                return self
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        with fork_gate.shared():
            with _registry_lock:
                self._users -= 1
                if self._users:
                    return
            with self._writer, self._gate.alone(), _registry_lock:
                if not self._users and not self._forked_inside and _registry.get(self._identity) is self:
                    self._detach()
                    del _registry[self._identity]

    @contextmanager
    def read(self) -> Iterator[Txn]:
        with fork_gate.shared():
            self._attach()
            with self._gate.shared():
                txn = self.begin(write=False)
                try:
                    self._format(txn)
                    yield txn
                except lmdb.Error as error:
                    raise files.explain(self.folder, error) from error
                finally:
                    txn.abort()

    @contextmanager
    def write(self) -> Iterator["RetryingWrite"]:
        # LMDB's own lock would be let go while the map grows; the folder's is held throughout.
        with fork_gate.shared(), self._writer:
            if self._writing:
                raise BackendError("write transactions cannot be nested")
            self._attach()
            with files.locked(self._folder_fd), self._gate.shared():
                writing = RetryingWrite(self)
                try:
                    self._writing = True
                    if self._format(writing.txn) < FORMAT:
                        writing.apply(lambda txn: txn.put(files.FORMAT_KEY, b"%d" % FORMAT))
                    yield writing
                    writing.commit()
                except lmdb.Error as error:
                    raise files.explain(self.folder, error) from error
                finally:
                    self._writing = False
                    writing.txn.abort()

    def _format(self, txn: Txn) -> int:
        """Every transaction checks it, as a newer version may migrate the store while this one has it open."""
        return files.checked_format(self.folder, txn.get(files.FORMAT_KEY))

    def begin(self, *, write: bool) -> Txn:
        deadline = time.monotonic() + READER_TIMEOUT
        with files.explained(self.folder):
            while True:
                self._check_file()
                env = self._env
                if env is None:
                    self.remap(0)
                    continue
                try:
                    if write and next(self._writes) % WRITES_PER_READER_CHECK == 0:
                        env.reader_check()  # a killed reader would keep old pages from reuse for ever
                    return env.begin(write=write, buffers=True)
                except lmdb.MapResizedError:
                    self.remap(0)
                except lmdb.ReadersFullError:
                    if time.monotonic() > deadline:
                        raise
                    env.reader_check()
                    time.sleep(0.005)

    def remap(self, needed: int) -> None:
        """Map the data anew, with room for a transaction of `needed` bytes that the present map could not take."""
        with self._gate.alone(), files.explained(self.folder):
            self._check_file()
            if not os.path.samestat(os.fstat(self._data_fd), (self.folder / files.DATA).stat()):
                raise BackendError(f"the store {self.folder} was moved while open; close and reopen it")
            used = max(self._data_size, self._map_size if needed else 0)
            self._map(used + used // 8 + needed)

    def _map(self, size: int) -> None:
        # A failed set_mapsize leaves a broken environment, while a failed open can be tried again.
        if self._env is not None:
            self._env.close()
            self._env = None
        self._map_size = 0
        for headroom in (self._headroom, min(self._headroom, FRUGAL_MAP)):
            try:
                room = -(-(size + headroom) // 65536) * 65536
                self._env = lmdb.open(str(self.folder), room, max_readers=files.READERS, mode=0o600, create=False)
            except lmdb.MemoryError:
                continue
            self._map_size = room
            self._env.reader_check()
            return
        raise BackendError(f"cannot map the store {self.folder}: {room:,} bytes exceed the address space (ulimit -v)")

    def _check_file(self) -> None:
        if self._data_fd < 0:
            raise BackendError("the store is closed")
        known = self._data_size  # first, as another thread may note a later size while this one looks
        status = os.fstat(self._data_fd)
        if not status.st_nlink:
            raise BackendError(f"the store {self.folder} was deleted or replaced while open; close and reopen it")
        if status.st_size < known:
            raise BackendError(f"the store {self.folder} is damaged: {files.DATA} was truncated while open")
        self._data_size = status.st_size

    def _attach(self) -> None:
        if self._forked_inside:
            raise BackendError(f"this process was forked inside a transaction on {self.folder}, and cannot use it")
        if self._attached:
            return
        with self._writer, files.explained(self.folder):
            if self._attached:
                return
            if not self._users:
                raise BackendError("the store is closed")
            try:
                self._folder_fd = os.open(self.folder, os.O_RDONLY)
                with files.locked(self._folder_fd), self._gate.shared():
                    files.prepare(self.folder)
                    self._data_fd = os.open(self.folder / files.DATA, os.O_RDONLY)
                    fcntl.flock(self._data_fd, fcntl.LOCK_SH)
                    self._data_size = os.fstat(self._data_fd).st_size
                    self._map(self._data_size)
                    self._attached = True
            except BaseException:
                self._detach()
                raise

    def _detach(self) -> None:
        self._attached = False
        if self._env is not None and not self._forked_inside:
            self._env.close()
            self._env = None
        for descriptor in (self._folder_fd, self._data_fd):
            if descriptor >= 0:
                os.close(descriptor)
        self._folder_fd = self._data_fd = -1

    def _make_locks(self) -> None:
        self._gate = Gate()
        self._writer = threading.RLock()
        self._writing = self._attached = False


class RetryingWrite:
    """A write transaction that outlives a full map: it keeps its steps, and takes them again on a larger one."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._steps: list[Callable[[Txn], object]] = []
        self._bytes = 0
        self.txn = environment.begin(write=True)

    def apply(self, step: Callable[[Txn], object], size: int = 0) -> None:
        self._steps.append(step)
        self._bytes += size
        try:
            try:
                step(self.txn)
            except lmdb.MapFullError:
                self._regrow()
        except BaseException as error:
            self.txn.abort()  # half a step must never be committed, even if the caller carries on
            if isinstance(error, lmdb.Error):
                raise files.explain(self._environment.folder, error) from error
            raise

    def commit(self) -> None:
        while True:
            try:
                return self.txn.commit()
            except lmdb.MapFullError:
                self._regrow()

    def _regrow(self) -> None:
        while True:
            self.txn.abort()
            self._environment.remap(self._bytes + self._bytes // 2 + 1)
            self.txn = self._environment.begin(write=True)
            try:
                for step in self._steps:
                    step(self.txn)
                return
            except lmdb.MapFullError:
                continue


_registry: dict[tuple[int, int], Environment] = {}
_registry_lock = threading.Lock()

# A child must close the environments it inherits, which would end its parent's transactions: so a fork waits for them.
fork_gate = Gate()
_forking = threading.local()


def _before_fork() -> None:
    _forking.held = ExitStack()
    _forking.held.enter_context(fork_gate.alone(FORK_TIMEOUT))


def _after_fork_in_child() -> None:
    global _registry_lock
    _registry_lock = threading.Lock()
    fork_gate.after_fork()
    _forking.held.close()
    for environment in _registry.values():
        environment._forked_inside |= not environment._gate.is_empty()
        environment._detach()
        environment._make_locks()


os.register_at_fork(
    before=_before_fork, after_in_parent=lambda: _forking.held.close(), after_in_child=_after_fork_in_child
)

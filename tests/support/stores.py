"""Shorthands for testing stores, and the work that child processes do on them."""

import itertools
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np

from pager_backends import open_store

END = b"\xff" * 256
EVERY_ID = [(0, 2**63)]


def put(store, space, rows):
    with store.write(space) as writer:
        for key, value in rows.items():
            writer.put(key, value)


def rows_of(store, space):
    with store.read(space) as reader:
        return dict(reader.scan(b"", END))


def stored_format(location):
    return _format(str(location), "")


def set_format(location, number):
    _format(str(location), str(number))


def _format(location, number):
    """In another process, as LMDB lets each process open a folder only once."""
    code = """
import sys
location, number = sys.argv[1:]
if location.startswith("postgresql:"):
    import psycopg
    with psycopg.connect(location) as connection:
        if number.isdigit():
            connection.execute(f"UPDATE ctxpager_store SET format = {number}")
        print(*connection.execute("SELECT format FROM ctxpager_store").fetchone())
else:
    import lmdb
    with lmdb.open(location, create=False) as env, env.begin(write=number.isdigit()) as txn:
        if number.isdigit():
            txn.put(b"\\0ctxpager", number.encode())
        print(int(txn.get(b"\\0ctxpager")))
"""
    return int(subprocess.check_output([sys.executable, "-c", code, location, number], timeout=60))


def random_vectors(count, width, seed=0):
    return np.random.default_rng(seed).integers(-128, 128, (count, width), dtype=np.int8)


def open_small(location):
    """A folder gets a map that the first few writes outgrow."""
    if isinstance(location, Path):
        from pager_backends.folder.store import FolderStore

        return FolderStore(location, map_size=1)
    return open_store(location)


def count_up(store, space):
    """Read a counter, then write it, a row and a vector: any lost or torn transaction shows."""
    with store.write(space) as writer:
        number = int(writer.get(b"count") or 0)
        writer.put(b"row%08d" % number, b"%08d" % number * 1000)
        writer.add_vectors([number], random_vectors(1, 8, number))
        writer.put(b"count", b"%d" % (number + 1))
    return number + 1


def checked_count(store, space):
    with store.read(space) as reader:
        count = int(reader.get(b"count") or 0)
        assert reader.scan(b"row", b"rox") == [(b"row%08d" % n, b"%08d" % n * 1000) for n in range(count)]
        assert reader.vectors(0, count + 1)[0] == list(range(count))
    return count


def work(store, own_space, times):
    for _ in range(times):
        count_up(store, "shared")
        count_up(store, own_space)
    assert checked_count(store, "shared") >= times


def open_and_work(location, own_space, times):
    with closing(open_small(location)) as store:
        work(store, own_space, times)


def count_until_killed(location, pipe):
    store = open_small(location)
    for _ in itertools.count():
        pipe.send(count_up(store, "shared"))


def run_python(code, *arguments, wrapper=()):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    preamble = "import os, sys, pytest\nfrom pager_backends import *\nfrom support.stores import *\n"
    command = [*wrapper, sys.executable, "-c", preamble + code, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout

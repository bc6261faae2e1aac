"""A sidecar process on a socket of its own, and curl to talk to it."""

import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

CTXPAGER = [sys.executable, "-m", "pager"]


@contextmanager
def short_folder():
    """A socket's path may take about 100 bytes, which pytest's own folders can exceed."""
    with tempfile.TemporaryDirectory(prefix="sidecar") as folder:
        yield Path(folder)


class Sidecar:
    def __init__(self, socket, store, process):
        self.socket, self.store, self.process = socket, store, process

    def curl(self, path, body=None, *flags):
        """(status, JSON). A body makes it a POST; bytes are sent as they are."""
        if not shutil.which("curl"):
            pytest.skip("needs curl")
        command = ["curl", "-qsS", "--noproxy", "*", "--unix-socket", self.socket, "-w", "\n%{http_code}", *flags]
        command += [] if body is None else ["--data-binary", "@-"]
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        output = subprocess.run([*command, f"http://localhost{path}"], input=content, capture_output=True, check=True)
        answer, _, status = output.stdout.rpartition(b"\n")
        return int(status), json.loads(answer)

    def ask(self, session, route, body=None):
        status, answer = self.curl(f"/v1/sessions/{session}/{route}", body)
        assert status == 200, answer
        return answer


@contextmanager
def sidecar(folder, *flags):
    pytest.importorskip("fastapi")
    socket, store = folder / "run" / "test.sock", folder / "store"
    command = [*CTXPAGER, "sidecar", "--socket", socket, "--db", store, "--no-embeddings", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == f"Listening on {socket}\n"
            yield Sidecar(socket, store, process)
        finally:
            process.terminate()

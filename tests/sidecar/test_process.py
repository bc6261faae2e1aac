import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("fastapi")

from pager import Pager, PagerError
from pager.cli import main
from pager.serve.sidecar.listener import default_path, listening
from pager.serve.sidecar.operations import OPERATIONS, Refusal, perform
from pager.serve.sidecar.service import Service
from support.sidecar import sidecar as running

UNIT = Path(__file__).parents[2] / "examples" / "ctxpager-sidecar.service"


def test_it_restarts_after_a_kill_and_cleans_up_after_a_stop(folder):
    with running(folder) as first:
        for role in ("user", "assistant") * 3:
            first.ask("s", "append", {"role": role, "content": "word " * 400})
        assert (first.socket.stat().st_mode & 0o777, first.socket.parent.stat().st_mode & 0o777) == (0o600, 0o700)
        first.process.kill()
    assert first.socket.is_socket()
    with running(folder, "--budget", "1500", "--log-level", "ERROR") as second:
        second.ask("s", "build_outbound", {})
        usage = second.ask("s", "usage")
        assert usage["total_seen"] > 2_400 and usage["active_tokens"] <= usage["budget"] == 1_500
    assert second.process.returncode == 0 and not second.socket.exists()


def test_only_a_stale_socket_is_replaced(folder):
    file, link, live = folder / "file", folder / "link", folder / "live"
    file.write_text("keep me")
    link.symlink_to(live)
    causes = {file: "not a socket", link: "not a socket", live: "is listening", folder / ("x" * 120): "too long"}
    with listening(live):
        for path, cause in causes.items():
            with pytest.raises(PagerError, match=cause), listening(path):
                pass
        assert file.read_text() == "keep me" and live.is_socket()


def test_the_default_path_follows_the_environment(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder / "xdg"))
    monkeypatch.setenv("CTXMGR_SOCK", str(folder / "named"))
    assert default_path() == folder / "named"
    monkeypatch.delenv("CTXMGR_SOCK")
    assert default_path() == folder / "xdg/ctxmgr/ctxmgr.sock"
    monkeypatch.delenv("XDG_RUNTIME_DIR")
    assert default_path() == folder / ".local/run/ctxmgr/ctxmgr.sock"


def test_health_hides_a_password_and_fails_with_the_store():
    with Pager(":memory:", embedder=None) as pager:
        service = Service(pager, "postgresql://ada:hunter2@db.example/memory?password=hunter2")
        assert service.health().db_path == "postgresql://db.example/memory"
    with pytest.raises(Refusal) as refusal:
        perform(service, OPERATIONS["health"], {})
    assert refusal.value.status == 503


@pytest.mark.parametrize(("command", "module"), [("sidecar", "fastapi"), ("mcp", "mcp.shared.uri_template")])
def test_a_missing_extra_gets_its_install_command(command, module, folder, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, module, None)
    assert main([command, "--socket", str(folder / "unused")]) == 1
    assert f"pip install '.[{command}]'" in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_accepts_the_unit(folder):
    (folder / ".local/bin").mkdir(parents=True)
    (folder / ".local/bin/ctxpager").symlink_to(sys.executable)
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)}
    done = subprocess.run(
        ["systemd-analyze", "--user", "verify", UNIT], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0 and UNIT.name not in done.stderr, done.stderr

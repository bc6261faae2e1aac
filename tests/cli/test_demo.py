import os
import re
import subprocess
import sys

import pytest

from pager.cli import main
from pager.report.tour import tour


def check(output):
    prompts = [int(size.replace(",", "")) for size in re.findall(r"^ *\d+ +[\d,]+ +([\d,]+)  [#.]", output, re.M)]
    assert len(prompts) > 5
    assert max(prompts) <= 12_000
    assert re.search(r"\.{5}.* evicted \d+", output)
    assert re.search(r"faults page \d+ back in:\s+" + re.escape(tour().answer), output)
    assert "sliding window  has lost it" in output


def test_the_detail_faults_back_and_the_window_has_lost_it(capsys):
    assert main(["demo"]) == 0
    check(capsys.readouterr().out)


def test_on_a_new_machine_with_no_vocabulary_and_an_ascii_terminal(tmp_path):
    env = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    env |= {
        "HOME": str(tmp_path),
        "TMPDIR": str(tmp_path),
        "PYTHONIOENCODING": "ascii",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    command = [sys.executable, "-c", "from pager.cli import main; raise SystemExit(main(['demo']))"]
    run = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    check(run.stdout)
    assert "estimates" in run.stdout


def test_it_claims_no_fault_and_no_loss_when_everything_fits(capsys):
    assert main(["demo", "--budget", "1000000"]) == 0
    output = capsys.readouterr().out
    assert output.count("still has the line") == 2
    assert "evicted" not in output


@pytest.mark.parametrize("content", [None, "pass"])
def test_without_the_source_it_says_so(monkeypatch, tmp_path, capsys, content):
    monkeypatch.setattr("pager.report.tour._FILES", (str(tmp_path / "module.py"),))
    if content:
        (tmp_path / "module.py").write_text(content)
    assert main(["demo"]) == 1
    assert "try `ctxpager replay`" in capsys.readouterr().err

"""`ctxpager bench scale` and `speed`, at a small size. Their times are never asserted."""

import json

from pager import Pager
from pager.cli import main
from pager_bench import generated
from pager_bench.scale.corpus import Corpus, text_files
from pager_bench.scale.long import SESSION
from support.conversations import prose
from support.faults import assert_sound
from support.postgres import postgres, postgres_url  # noqa: F401


def test_every_part_runs_and_leaves_only_what_it_was_asked_to(tmp_path, postgres_url, capsys):  # noqa: F811
    for number in range(20):
        (tmp_path / f"{number}.txt").write_text(prose(200, number))
    arguments = f"--messages 1000 --turns 4 --sessions 20 --no-model --text {tmp_path} --keep {tmp_path} --json"
    assert main(["bench", "scale", *arguments.split(), "--postgres", postgres_url]) == 0
    figures = json.loads(capsys.readouterr().out)
    [point] = figures["long"]
    assert point["long"].keys() == point["short"].keys() and point["text_laps"] > 1
    assert figures["many"]["sessions"] == 20
    assert [bool(rate["round_trips"]) for rate in figures["rates"]] == [False, True, True]
    with Pager(tmp_path / "long", embedder=None) as kept, Pager(postgres_url, embedder=None) as borrowed:
        corpus = Corpus(text_files([tmp_path]))
        assert kept.session(SESSION).history() == corpus.take(point["messages"])
        assert corpus.text_bytes == point["text_bytes"]
        assert_sound(kept)
        assert borrowed.sessions() == []


def test_a_folder_without_text_is_refused(tmp_path, capsys):
    assert main(["bench", "scale", "--text", str(tmp_path)]) == 1
    assert "no source or text files" in capsys.readouterr().err


def test_speed_gives_every_figure_beside_its_floor(tmp_path, capsys):
    (tmp_path / "run.json").write_text(json.dumps(generated.coding_loop(0, 12).messages))
    arguments = f"{tmp_path} {tmp_path / 'run.json'} --join --budget 3000 --result 0.1 --words-only --json"
    assert main(["bench", "speed", *arguments.split()]) == 0
    figures = {figure["row"]: figure for figure in json.loads(capsys.readouterr().out)}
    assert len(figures) == 7 and "median eviction" in figures and "turn after 400 regenerations" in figures
    assert all(len(figure["time"]) == len(figure["floor"]) == 2 for figure in figures.values())

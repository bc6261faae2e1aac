"""Reading commands, edits, files and authors, as functions of plain values."""

import pytest

from pager.paging.story import Story, shell
from pager.paging.story.changes import Change
from pager.records.voices import topic, voices
from support.conversations import Conversation
from support.listlog import ListLog
from support.prompts import numbered


def story(*rounds):
    chat = Conversation("openai").user("Start.")
    for step in rounds:
        chat.round(*step)
    log = ListLog().add(chat.messages)
    return Story(log, log.path, 100_000)


@pytest.mark.parametrize(
    ("command", "listing"),
    [
        ("cd /srv && cat a.py", ("a.py", 1, True)),
        ("nl -ba a.py | sed -n '40,90p'", ("a.py", 40, False)),
        ("head -n 20 a.py", ("a.py", 1, False)),
        ("cat a.py b.py", None),
        ("cat a.py | grep x", None),
    ],
)
def test_a_command_lists_a_file_only_if_it_does_nothing_else(command, listing):
    assert shell.listing(command) == listing


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("sed -i 's/a.b/c/' x.py && pytest y.py", ["x.py"]),
        ("cat a.txt | tee b.txt", ["b.txt"]),
        ("ls *.diff *.patch a.py", []),
        ("cp a.py b.py", ["b.py"]),
        ("make > build.log 2>&1", ["build.log"]),
        ("grep '>' a.py > /dev/null", []),
        ("ruff format a.py --check", []),
    ],
)
def test_the_files_that_a_command_writes(command, paths):
    assert shell.written_paths(command) == paths


def test_what_a_command_does_is_not_read_from_its_quoted_text():
    assert shell.only_looks("rg 'git push; rm x' src | head") and not shell.only_looks("ls && make")
    assert shell.publishing("git add . && git commit -m x") == "git commit -m x"
    assert shell.publishing("grep 'git push' README.md") is None
    assert shell.reverts("git restore a.py") and not shell.reverts("echo 'git restore a.py'")
    assert shell.checks("pytest -q | tail") and not shell.checks("git checkout main")


def test_a_patch_is_read_file_by_file_and_hunk_by_hunk():
    patch = (
        "*** Begin Patch\n*** Update File: a.py\n@@ def f():\n x\n-y\n+z\n@@\n-u\n"
        "*** Add File: b.py\n+new\n*** Delete File: c.py\n*** End Patch"
    )
    assert story(("apply_patch", {"input": patch}, "Done.")).steps[0].changes == [
        Change("a.py", "replace", "x\ny\n", "x\nz\n"),
        Change("a.py", "replace", "u\n", ""),
        Change("b.py", "write", new="new\n"),
        Change("c.py", "delete"),
    ]


def test_a_file_that_holds_a_patch_is_written_and_not_applied():
    content = "*** Begin Patch\n*** Delete File: c.py\n*** End Patch"
    [step] = story(("Write", {"file_path": "sample.txt", "content": content}, "Done.")).steps
    assert step.changes == [Change("sample.txt", "write", new=content)]


def edit(old, new, **more):
    return "Edit", {"file_path": "a.py", "old_string": old, "new_string": new, **more}, "Done."


@pytest.mark.parametrize(
    ("change", "runs"),
    [
        (edit("b = 2", "b = 3\nc = 4"), [(1, "a = 1\nb = 3\nc = 4\na = 1\n")]),
        (edit("b = 2\n", ""), [(1, "a = 1\na = 1\n")]),
        (edit("a = 1", "a = 9", replace_all=True), [(1, "a = 9\nb = 2\na = 9\n")]),
        (edit("a = 1", "a = 9"), [(None, "a = 9\n")]),
        (edit("unseen", "seen"), [(1, "a = 1\nb = 2\na = 1\n"), (None, "seen\n")]),
    ],
    ids=["longer", "shorter", "everywhere", "in two places", "in none"],
)
def test_an_edit_is_applied_only_where_its_place_is_certain(change, runs):
    [file] = story(("Read", {"file_path": "a.py"}, numbered(["a = 1", "b = 2", "a = 1"])), change).files.all
    assert [(run.first, "".join(line.text for line in run.lines)) for run in file.runs] == runs


@pytest.mark.parametrize(
    ("texts", "authors"),
    [
        (["Why does <system-reminder> appear?"], ["user"]),
        (
            ["<system-reminder>a</system-reminder>Hi.<system-reminder>b</system-reminder>"],
            ["harness", "user", "harness"],
        ),
        (["<div>Fix this markup.</div>"], ["user"]),
        (["<some-notice>Done.</some-notice>"], ["harness"]),
        (["[read_file for 'a'] Result:", "<answer>Yes</answer>"], ["output", "output"]),
        (["[ask_followup_question for 'a'] Result:", "<answer>Yes</answer>"], ["output", "user"]),
        (['See a.\n<file_content path="a">\nb\n</file_content>'], ["user", "output"]),
    ],
)
def test_the_authors_of_a_message(texts, authors):
    assert [voice.author for voice in voices(texts)] == authors


def test_a_topic_is_named_with_the_part_of_the_text_that_sets_it():
    details = "<environment_details>\n# Open Tabs\na.py\n\n# Current Mode\nACT MODE\n</environment_details>"
    assert topic(details) == ("mode", "# Current Mode\nACT MODE")
    assert topic("<system-reminder>The todo list is empty.</system-reminder>") is None

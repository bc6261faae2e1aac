"""What the memory block keeps of a coding agent's work, and how it words it."""

import os
import re
import subprocess
import sys

import pytest

from pager.records.lines import Lines, Names
from support.conversations import FORMATS, Conversation
from support.invariants import text_of
from support.prompts import Everything, chatter, in_order, is_the_users, label_before, prompt, read, source


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_read_many_times_is_held_once_in_one_piece_without_line_numbers(format):
    conversation, lines = Conversation(format).user("Fix the cart."), source("cart")
    for _ in range(5):
        read(conversation, "src/cart.py", lines)
    text = prompt(chatter(conversation, 3))
    assert text.count(lines[20]) == 1
    assert "\n".join(lines) in text
    assert re.search("src/cart.py.*1-40", label_before(text, lines[0]))


def test_a_read_takes_in_a_later_edit_and_the_replaced_text_goes():
    conversation, lines = Conversation("openai").user("Fix the cart."), source("cart")
    read(conversation, "src/cart.py", lines)
    old, new = "\n".join(lines[10:14]), "\n".join(source("fresh", 2))
    conversation.round("Edit", {"file_path": "src/cart.py", "old_string": old, "new_string": new}, "Edited.")
    text = prompt(chatter(conversation, 12), 4_000, policy=Everything())
    assert "\n".join([*lines[:10], new, *lines[14:]]) in text
    assert text.count(new) == 1 and not any(line in text for line in lines[10:14])


def test_a_quoted_call_says_that_it_failed():
    conversation = Conversation("openai").user("Deploy.")
    conversation.round("Bash", {"command": "./deploy.sh --region eu-west-1 --force"}, "Exit code 1\nno such region")
    conversation.round("Bash", {"command": "./deploy.sh --region eu-west-2 --force"}, "Deployed.")
    text = prompt(chatter(conversation, 20), policy=Everything())
    assert "failed" in label_before(text, "command: ./deploy.sh --region eu-west-1")
    assert "failed" not in label_before(text, "command: ./deploy.sh --region eu-west-2")


def test_an_old_path_and_a_repeated_command_outlast_newer_output_under_the_default_policy_alone():
    conversation = Conversation("openai").user("Fix the cart.")
    for _ in range(3):
        conversation.round("Bash", {"command": "python -m pytest tests/checkout -x -k rounding"}, "1 failed")
    conversation.round("Glob", {"pattern": "*.toml"}, "deploy/staging/settings_v2.toml")
    chatter(conversation, 40)
    command = "command: python -m pytest tests/checkout -x -k rounding"
    assert command in prompt(conversation)
    assert "deploy/staging/settings_v2.toml" in prompt(conversation)
    assert command not in prompt(conversation, policy="fifo")


def test_the_answer_that_a_bare_yes_replies_to_is_kept():
    conversation = Conversation("openai").user("Speed up the cart.")
    conversation.assistant("I see two ways: (1) cache the totals, (2) index the orders.").user("Do 2.")
    text = prompt(chatter(conversation, 40), 8_000)
    assert in_order(text, "(2) index the orders", "Do 2.", "make step39")


def test_an_interruption_is_kept_between_the_requests_and_is_not_one_itself():
    conversation = Conversation("openai").user("Start.").assistant("Ready.").user("Rename the module.")
    chatter(conversation, 1).user("[Request interrupted by user]").user("Leave it. Add a test.")
    text = prompt(chatter(conversation, 30))
    assert in_order(text, "Rename the module.", "[Request interrupted by user]", "Leave it. Add a test.")
    assert is_the_users(text, "Rename the module.") and not is_the_users(text, "[Request interrupted by user]")


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("  9→a\n 10→\tb\n", ["a\n", "\tb\n"]),
        ("7\tapples\n3\tpears", ["7\tapples\n", "3\tpears"]),
        ("1\talone\r\n", ["1\talone\r\n"]),
    ],
)
def test_only_a_tools_numbering_is_taken_off_lines(text, kept):
    assert Lines.of(text).texts == kept


def test_names_are_paths_identifiers_and_hashes():
    text = "See ./src/app_main.py, parseInvoice and 9fceb02d0a. Afterwards, celebrate 12345678 times."
    assert Names.of(text).texts == ["./src/app_main.py", "parseInvoice", "9fceb02d0a"]


def test_the_choice_does_not_depend_on_the_process():
    code = """
from pager import Pager
from pager_bench.generated import coding_loop
with Pager(":memory:", embedder=None) as pager:
    print(pager.session("s", budget=6000).fit(coding_loop(0).messages).messages)
"""
    views = {
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(views) == 1
    assert re.search(rb"\[p\d+\S* \S+\.py, lines \d", views.pop())


def test_the_pages_after_an_edit_are_read_ahead(pager):
    lines = [f"def step_{n}(value): return scale_{n}(value, limit={n * 7})" for n in range(400)]
    session = pager.session("s", budget=8_000, policy="fifo")
    chat = Conversation("openai").user("Lower the limits.").round("read", {"path": "steps.py"}, "\n".join(lines))
    assert lines[106] not in text_of(session.fit(chat.work(40).messages))
    chat.round("edit", {"path": "steps.py", "old_string": "\n".join(lines[100:103]), "new_string": "pass"}, "Done.")
    view = session.fit(chat.messages)
    assert view.faulted and lines[106] in view.messages[-1]["content"]

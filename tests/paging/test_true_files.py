"""A file is shown as it now stands, and what has been replaced never stands there as current."""

import re

import pytest

from support.conversations import Conversation
from support.prompts import Everything, chatter, in_order, labels_before, numbered, prompt, read, source
from support.sessions import every_format

PATH = "src/cart.py"
OLD, NEW = "CARRIER_TIMEOUT_SECONDS = 5  # per try", "CARRIER_TIMEOUT_SECONDS = 45  # in all"
ABOVE, BELOW = source("above", 6), source("below", 6)
BEFORE, AFTER = [*ABOVE, OLD, *BELOW], [*ABOVE, NEW, *BELOW]
PATCH = f"*** Begin Patch\n*** Update File: {PATH}\n@@\n {ABOVE[-1]}\n-{OLD}\n+{NEW}\n*** End Patch"
WHOLE = "\n".join(AFTER) + "\n"
EDITS = {
    "Edit": ("Edit", {"file_path": PATH, "old_string": OLD, "new_string": NEW}, f"The file {PATH} has been updated."),
    "MultiEdit": (
        "MultiEdit",
        {
            "file_path": PATH,
            "edits": [{"old_string": OLD, "new_string": "TBD"}, {"old_string": "TBD", "new_string": NEW}],
        },
        f"Applied 2 edits to {PATH}",
    ),
    "Write": ("Write", {"file_path": PATH, "content": WHOLE}, f"The file {PATH} has been updated."),
    "opencode's edit": (
        "edit",
        {"filePath": f"/srv/{PATH}", "oldString": OLD, "newString": NEW},
        "Edit applied successfully.",
    ),
    "Cline's edit": (
        "replace_in_file",
        {"path": PATH, "diff": f"------- SEARCH\n{OLD}\n=======\n{NEW}\n+++++++ REPLACE"},
        f"The content was successfully saved to {PATH}.",
    ),
    "apply_patch": ("apply_patch", {"input": PATCH}, f"Success. Updated the following files:\nM {PATH}"),
    "apply_patch in a shell": ("shell", {"command": ["bash", "-lc", f"apply_patch <<'EOF'\n{PATCH}\nEOF"]}, "Success."),
    "a here-document": ("Bash", {"command": f"cat > {PATH} <<'EOF'\n{WHOLE}EOF"}, ""),
}


def opened(format="openai"):
    return read(Conversation(format).user("Tune the carrier client."), PATH, BEFORE)


def later(chat):
    return prompt(chatter(chat), policy=Everything())


def stands_as_current(text, line):
    return any(not re.search("outdated|changed|replaced|undone", label) for label in labels_before(text, line))


@every_format
@pytest.mark.parametrize("way", EDITS)
def test_an_edited_file_is_shown_once_as_it_now_stands(format, way):
    text = later(opened(format).round(*EDITS[way]))
    assert WHOLE in text and text.count(NEW) == 1 and OLD not in text, text


@pytest.mark.parametrize(
    "answer",
    [
        "<tool_use_error>String to replace not found in file.</tool_use_error>",
        "The user doesn't want to proceed with this tool use.",
        "apply_patch verification failed: Failed to find expected lines",
        "The user denied this operation.",
        "Found 2 matches of the string to replace, but replace_all is false.",
        "File has not been read yet. Read it first before writing to it.",
    ],
)
def test_an_edit_that_failed_is_not_applied(answer):
    text = later(opened().round(*EDITS["Edit"][:2], answer))
    assert "\n".join(BEFORE) in text and NEW not in text


def test_an_edit_to_a_file_named_for_errors_is_applied():
    chat = read(Conversation("openai").user("Tune it."), "error.py", BEFORE)
    chat.round("Edit", EDITS["Edit"][1] | {"file_path": "error.py"}, "The file error.py has been updated.")
    assert WHOLE in later(chat)


def test_an_edit_that_leaves_a_lint_error_is_applied():
    answer = "Edit applied successfully.\n\nLSP errors detected in this file, please fix:\nERROR [3:1] name not found"
    assert WHOLE in later(opened().round(*EDITS["Edit"][:2], answer))


@pytest.mark.parametrize(
    "command",
    [
        f"sed -i 's/= 5 /= 45 /' {PATH}",
        "cd src && sed -i.bak -e 's/= 5 /= 45 /' cart.py",
        "sed -i 's/= 5 /= 45 /' src/*.py",
        "grep -rl TIMEOUT src | xargs sed -i 's/= 5 /= 45 /'",
        f"python - <<'EOF'\nfrom pathlib import Path\nPath('{PATH}').write_text(tuned())\nEOF",
        f"git checkout main -- {PATH}",
        "git checkout main",
        "git restore .",
        "git apply tuning.diff",
    ],
)
def test_a_change_that_cannot_be_followed_is_named_beside_the_old_text(command):
    text = later(opened().round("Bash", {"command": command}, ""))
    assert OLD in text and not stands_as_current(text, OLD), text


@pytest.mark.parametrize(
    "command", [f"grep -n TIMEOUT {PATH} > /tmp/hits", f"cp {PATH} /tmp/cart.bak", "git checkout -b x"]
)
def test_a_command_that_leaves_a_file_alone_casts_no_doubt(command):
    assert stands_as_current(later(opened().round("Bash", {"command": command}, "")), OLD)


@pytest.mark.parametrize(
    "command", [f"git checkout -- {PATH}", f"git checkout {PATH}", "git stash", "git reset --hard"]
)
def test_an_edit_that_was_taken_back_does_not_stand_as_current(command):
    text = later(opened().round(*EDITS["Edit"]).round("Bash", {"command": command}, ""))
    assert not stands_as_current(text, NEW), text


def test_a_formatter_casts_doubt_on_the_files_that_were_edited():
    chat = read(opened().round(*EDITS["Edit"]), "src/tax.py", source("tax", 4))
    text = later(chat.round("Bash", {"command": "ruff format ."}, "1 file reformatted"))
    assert NEW in text and not stands_as_current(text, NEW) and stands_as_current(text, source("tax")[0])


@pytest.mark.parametrize("command", ["git checkout -- yarn.lock", "git stash && pytest; git stash pop"])
def test_an_edit_stands_when_it_is_not_what_was_taken_back(command):
    assert WHOLE in later(opened().round(*EDITS["Edit"]).round("Bash", {"command": command}, ""))


def test_edits_that_were_stashed_come_back_in_place_of_what_was_read_meanwhile():
    chat = read(opened().round(*EDITS["Edit"]).round("Bash", {"command": "git stash"}, "Saved."), PATH, BEFORE)
    text = later(chat.round("Bash", {"command": "git stash pop"}, "Dropped refs/stash"))
    assert WHOLE in text and OLD not in text and "put back" not in text


@pytest.mark.parametrize("commands", [[f"rm {PATH} && ./make.sh > {PATH}"], [f"rm {PATH}", f"./make.sh > {PATH}"]])
def test_a_file_that_was_made_again_is_not_called_deleted(commands):
    chat = opened()
    for command in commands:
        chat.round("Bash", {"command": command}, "")
    assert "deleted" not in later(chat)


def test_an_empty_result_beside_another_is_a_result():
    calls = [("Bash", {"command": f"sed -i 's/= 5 /= 45 /' {PATH}"}), ("Bash", {"command": "pwd"})]
    text = later(opened("anthropic").assistant(calls=calls).results("", "/srv"))
    assert OLD in text and not stands_as_current(text, OLD) and "no result" not in text


def test_a_new_read_clears_the_doubt_and_replaces_the_old_one():
    chat = opened().round("Bash", {"command": f"sed -i 's/= 5 /= 45 /' {PATH}"}, "")
    text = later(read(chat, PATH, AFTER))
    assert WHOLE in text and stands_as_current(text, NEW) and OLD not in text


def test_a_search_hit_that_an_edit_has_replaced_does_not_stand_as_current():
    chat = opened().round(
        "Grep", {"pattern": "TIMEOUT"}, f"{PATH}:7:{OLD}\nsrc/other.py:3:TIMEOUT_NOTE = 'see the cart'"
    )
    assert not stands_as_current(later(chat.round(*EDITS["Edit"])), OLD)


def test_parts_of_a_file_stand_in_line_order():
    lines, chat = source("cart", 30), Conversation("openai").user("Tune it.")
    for first in (20, 0, 10):
        part = "".join(numbered(lines).splitlines(keepends=True)[first : first + 10])
        chat.round("Read", {"file_path": PATH, "offset": first + 1, "limit": 10}, part)
    assert "\n".join(lines) in later(chat)


def test_files_of_one_name_in_two_folders_stay_apart():
    chat = read(opened(), "tests/cart.py", source("check", 8))
    text = later(chat.round(*EDITS["Edit"]))
    assert WHOLE in text and "\n".join(source("check", 8)) in text


def test_a_file_that_was_moved_by_a_patch_does_not_keep_its_old_text():
    patch = PATCH.replace("@@", "*** Move to: src/basket.py\n@@")
    text = later(opened().round("apply_patch", {"input": patch}, "Success."))
    assert OLD not in text and "basket.py" in text


@pytest.mark.parametrize("rounds", [30, 220], ids=["lately", "long ago"])
@pytest.mark.parametrize("way", ["Edit", "apply_patch", "sed"])
def test_an_old_value_that_is_faulted_in_comes_with_its_edit(way, rounds):
    sed = ("Bash", {"command": f"sed -i 's/= 5 /= 45 /' {PATH}"}, "")
    chat = opened().work(2).round(*EDITS.get(way, sed)).work(rounds).assistant("Tuned.")
    text = prompt(chat.user("What is compute_above_share called with, in above_total_3?"), policy="fifo")
    assert in_order(text, "What is compute_above_share", ABOVE[3]), text
    assert (
        not stands_as_current(text.replace(f"-{OLD}", "").replace(f"old_string: {OLD}", ""), OLD) and "= 45 " in text
    ), text


def test_an_edit_of_nothing_in_an_emptied_file_does_not_stop_the_turn(pager):
    chat = Conversation("openai").user("Fix it.").round("write_to_file", {"path": PATH, "content": "x = 1\n"}, "saved")
    for old, new in (("x = 1\n", ""), ("", "y = 2\n")):
        diff = f"------- SEARCH\n{old}=======\n{new}+++++++ REPLACE"
        chat.round("replace_in_file", {"path": PATH, "diff": diff}, "saved")
    assert pager.session("s", budget=2_000).fit(chat.work(30).messages).evicted

"""Where things stand: instructions in force, the plan, work still running, and what must not be done twice."""

import pytest

from support.conversations import Conversation, prose
from support.prompts import Everything, chatter, in_order, line_with, numbered, prompt
from support.sessions import every_format


def started(format="anthropic"):
    return chatter(Conversation(format).user("Prepare the release."), 1)


def reminder(text):
    return f"<system-reminder>\n{text}\n</system-reminder>"


def standing(chat, budget=4_000, **options):
    """What is said of the present, after much later work. Nothing is there just because the policy chose it."""
    text = prompt(chat.work(budget // 160), budget, policy="fifo", **options)
    return text.partition("where things stand")[2].partition("\n[ctxpager:")[0]


PLAN_MODE = reminder("Plan mode is active. The user indicated that they do not want you to execute yet.")
MODES = {  # the role of the text, the revoked one, the current one, and the words that tell them apart
    "Claude Code": (
        "user",
        PLAN_MODE,
        reminder("## Exited Plan Mode\n\nYou have exited plan mode. You can now make edits."),
        ("do not want you to execute", "You can now make edits"),
    ),
    "opencode": (
        "user",
        reminder("# Plan Mode - System Reminder\n\nCRITICAL: Plan mode ACTIVE - you are in READ-ONLY phase."),
        reminder("Your operational mode has changed from plan to build.\nYou are no longer in read-only mode."),
        ("READ-ONLY phase", "from plan to build"),
    ),
    "Cline": (
        "user",
        "<environment_details>\n# Current Mode\nPLAN MODE\nGather facts first.\n</environment_details>",
        "<environment_details>\n# Current Mode\nACT MODE\n</environment_details>",
        ("PLAN MODE", "ACT MODE"),
    ),
    "Codex's mode": (
        "developer",
        "<collaboration_mode># Plan Mode (Conversational)\nYou must not mutate files.</collaboration_mode>",
        "<collaboration_mode># Collaboration Mode: Default\nYou are now in Default mode.</collaboration_mode>",
        ("must not mutate", "now in Default mode"),
    ),
    "Codex's permissions": (
        "developer",
        "<permissions instructions>`sandbox_mode` is `danger-full-access`.</permissions instructions>",
        "<permissions instructions>`sandbox_mode` is `read-only`.</permissions instructions>",
        ("danger-full-access", "`read-only`"),
    ),
    "the date": (
        "user",
        reminder("Today's date is 2031-03-04."),
        reminder("The date has changed. Today's date is now 2031-03-05. DO NOT mention this to the user."),
        ("is 2031-03-04", "is now 2031-03-05"),
    ),
}


@pytest.mark.parametrize("agent", MODES)
@pytest.mark.parametrize("is_back", [False, True], ids=["changed", "changed back"])
def test_the_current_mode_stays_and_a_revoked_one_goes(agent, is_back):
    role, first, second, (revoked, current) = MODES[agent]
    chat = started("responses" if role == "developer" else "anthropic")
    for number, text in enumerate([first, second, first] if is_back else [first, second]):
        chat.assistant(f"Part {number} is ready.").add(chat.message(role, text)).user(f"Do part {number + 1}.").work(2)
    revoked, current = (current, revoked) if is_back else (revoked, current)
    text = prompt(chatter(chat.assistant("Ready.").user("Go on.")), policy=Everything())
    assert current in text and revoked not in text, text


PLAN = "1. Freeze the schema.\n2. Backfill the ledger.\n3. Tag the release."


@every_format
def test_an_approved_plan_stays_and_ends_plan_mode(format):
    chat = started(format).assistant("Ready.").user(f"{PLAN_MODE}\nPlan it.")
    chat.round("ExitPlanMode", {"plan": PLAN}, "User has approved your plan. You can now start coding.")
    text = standing(chat.assistant("Starting.").user("Go on."))
    assert PLAN in text and "do not want you to execute" not in text


def test_a_refused_plan_is_not_the_plan_and_plan_mode_goes_on():
    chat = started().assistant("Ready.").user(f"{PLAN_MODE}\nPlan it.")
    chat.round("ExitPlanMode", {"plan": PLAN}, "The user doesn't want to proceed with this tool use.")
    text = standing(chat.assistant("I will think again.").user("Go on."))
    assert "Backfill" not in text and "do not want you to execute" in text


def test_a_reminder_that_only_mentions_a_mode_does_not_replace_the_mode():
    chat = started().assistant("Ready.").user(f"{PLAN_MODE}\nPlan it.").assistant("Planning.")
    chat.user(reminder("The user opened the file docs/plan mode.md in the IDE.") + "\nSee this.")
    assert "do not want you to execute" in standing(chat.assistant("Seen.").user("Go on."))


def test_plan_mode_and_auto_mode_end_apart():
    chat = started().assistant("Ready.").user(f"{PLAN_MODE}\nPlan it.").assistant("Planning.")
    chat.user(reminder("## Exited Auto Mode\n\nYou have exited auto mode. Ask before you assume.") + "\nSlowly.")
    assert "do not want you to execute" in standing(chat.assistant("Yes.").user("Go on."))


RULE = "Amounts are integer cents."
RULES = {
    "Claude Code's skill": lambda chat: chat.round("Skill", {"skill": "money"}, "Launching skill: money").user(
        f"Base directory for this skill: /home/ada/.claude/skills/money\n\n# Money\n\n{RULE}"
    ),
    "Codex's skill": lambda chat: chat.user(f"<skill>\n<name>money</name>\n<path>/s/SKILL.md</path>\n{RULE}\n</skill>"),
    "pi's skill": lambda chat: chat.user(f'<skill name="money" location="/s/SKILL.md">\n{RULE}\n</skill>\n\nAdd up.'),
    "a skill that is given again after a summary": lambda chat: chat.user(
        reminder(f"The following skills were invoked EARLIER in this session.\n\n### Skill: money\n\n{RULE}")
    ),
    "a skill read by a command": lambda chat: chat.round("exec_command", {"cmd": "sed -n '1,200p' s/SKILL.md"}, RULE),
    "opencode's skill": lambda chat: chat.round(
        "skill", {"name": "money"}, f'<skill_content name="money">\n{RULE}\n</skill_content>'
    ),
    "a rules file that was read": lambda chat: chat.round(
        "Read", {"file_path": "src/AGENTS.md"}, numbered(["# Rules", RULE])
    ),
    "Claude Code's nested rules": lambda chat: chat.round(
        "Read", {"file_path": "src/a.py"}, f"x = 1\n\n{reminder(f'Contents of /srv/src/CLAUDE.md:{chr(10) * 2}{RULE}')}"
    ),
    "opencode's nested rules": lambda chat: chat.round(
        "read", {"filePath": "src/a.py"}, "x = 1\n\n" + reminder(f"Instructions from: /srv/src/AGENTS.md\n{RULE}")
    ),
    "Codex's rules": lambda chat: chat.user(
        f"# AGENTS.md instructions for /srv\n\n<INSTRUCTIONS>\n{RULE}\n</INSTRUCTIONS>"
    ),
}


@pytest.mark.parametrize("way", RULES)
def test_skills_and_rules_files_stay_in_force(way):
    chat = RULES[way](started()).work(1).assistant("Read.").user("Go on.")
    assert RULE in standing(chat)


# Claude Code says all of these anew after it has compacted, and so not beside the task.
SETTINGS = [
    "# Environment\nYou have been invoked here:\n - Primary working directory: /srv",
    "# Environment update\n - Primary working directory: /srv/tree",
    "You are powered by the model named Sonnet.",
    "Attribution for git commits: end each with your name.",
    "The following tools were loaded earlier in this conversation: WebSearch",
    "Codebase and user instructions are shown below.\n\nContents of /srv/CLAUDE.md:\n\nUse tabs.",
]


def test_what_the_harness_says_of_the_surroundings_stays_in_force():
    text = standing(started().user(" ".join(map(reminder, SETTINGS))).work(1).assistant("Read.").user("Go on."), 8_000)
    assert [setting for setting in SETTINGS if setting not in text] == []


@pytest.mark.parametrize(
    "heading",
    [
        "The following skills are available for use:\n\n- ",
        "The following deferred tools are now available:\n",
        "Available agent types for the Agent tool:\n- ",
        "# MCP Server Instructions\n\nThe following MCP servers have provided instructions:\n\n## ",
    ],
)
def test_a_catalogue_is_added_to_by_a_later_one_and_replaced_by_itself(heading):
    chat = started()
    for entry in ("ledger: old", "payroll: new", "ledger: newer"):
        chat.user(reminder(heading + entry)).work(1)
    text = standing(chat.assistant("Read.").user("Go on."))
    assert in_order(text, "payroll: new", "ledger: newer") and "ledger: old" not in text


def script(chat, text, output):
    call = {"call_id": f"script_{len(chat.messages)}"}
    chat.add({"type": "custom_tool_call", "name": "exec", "input": text, **call})
    return chat.add({"type": "custom_tool_call_output", "output": output, **call})


def test_a_tool_that_a_script_has_looked_up_stays_declared_and_is_no_action():
    declaration = "Books a courier for a parcel. " * 5 + "declare const tools: { book(args: { parcel: string }) }"
    text = standing(script(started("responses"), "text(ALL_TOOLS.filter(t => /book/.test(t.name)))", declaration))
    assert declaration in text and "Already done" not in text


def test_a_rules_file_that_was_edited_does_not_stay_in_force_as_it_was():
    chat = started().round("Read", {"file_path": "AGENTS.md"}, numbered(["# Rules", RULE, "Dates are in UTC."]))
    edit = {"file_path": "AGENTS.md", "old_string": RULE, "new_string": "Amounts are decimals."}
    text = standing(chat.round("Edit", edit, "The file AGENTS.md has been updated."))
    assert in_order(text, "Amounts are decimals.", "Dates are in UTC.") and RULE not in text


def test_a_rules_file_stays_whole_when_told_that_it_is_unchanged_or_when_its_head_is_read_again():
    chat = started().round("Read", {"file_path": "AGENTS.md"}, numbered(["# Rules", "", RULE]))
    chat.round("Read", {"file_path": "AGENTS.md"}, "File unchanged since last read.")
    assert RULE in standing(chat.round("Bash", {"command": "head -1 AGENTS.md"}, "# Rules"))


ITEMS = ("round once", "add a test", "delete scratch.py")


def claude_todos(*states):
    return "TodoWrite", {"todos": [{"content": i, "status": s} for i, s in zip(ITEMS, states, strict=True)]}, "Noted."


def codex_plan(*states):
    return "update_plan", {"plan": [{"step": i, "status": s} for i, s in zip(ITEMS, states, strict=True)]}, "Updated"


def cline_progress(*states):
    boxes = (f"- [{'x' if state == 'completed' else ' '}] {item}" for item, state in zip(ITEMS, states, strict=True))
    arguments = {"path": "notes.txt", "content": "notes\n", "task_progress": "\n".join(boxes)}
    return "write_to_file", arguments, "The content was successfully saved to notes.txt."


@pytest.mark.parametrize("todo", [claude_todos, codex_plan, cline_progress])
@every_format
def test_the_newest_to_do_list_stands_once(format, todo):
    chat = started(format).round(*todo("pending", "pending", "pending")).work(2)
    text = standing(chat.round(*todo("completed", "pending", "pending")))
    assert in_order(text, *ITEMS) and text.count("round once") == 1
    assert "[x]" in line_with(text, "round once") and "[x]" not in line_with(text, "delete scratch.py")


SCRIPTED_ITEMS = (
    """[{step: "round {once}", status: 'completed'},\n { "step": `add Ada's test`, "status": "pending", }]"""
)


@pytest.mark.parametrize(
    "text",
    [
        f"await tools.update_plan({{plan: {SCRIPTED_ITEMS}}})",
        f"const plan = {SCRIPTED_ITEMS};\nawait tools.exec_command({{cmd: 'ls'}}); await tools.update_plan({{plan}})",
    ],
)
def test_a_script_sets_the_to_do_list(text):
    chat = script(started("responses").round(*codex_plan("pending", "pending", "pending")), text, "{}")
    text = standing(script(chat, 'text([{title: "a row", status: "open"}])', "[]"))
    assert "[x] round {once}\n[ ] add Ada's test\n" in text and "scratch.py" not in text


def test_a_to_do_list_is_followed_item_by_item():
    chat = started()
    for number, item in enumerate(ITEMS, 1):
        chat.round("TaskCreate", {"subject": item}, f"Task #{number} created successfully: {item}")
    chat.round("TaskUpdate", {"taskId": "1", "status": "completed"}, "Updated task #1 status")
    chat.round("TaskUpdate", {"taskId": "2", "status": "deleted"}, "Updated task #2 deleted")
    text = standing(chat.round("TaskUpdate", {"taskId": "3", "status": "completed"}, "Error: the list is locked"))
    assert "[x]" in line_with(text, "round once") and "[x]" not in line_with(text, "delete scratch.py")
    assert "add a test" not in text


def test_a_to_do_list_that_was_emptied_is_gone():
    chat = started().round(*claude_todos("pending", "pending", "pending"))
    assert "round once" not in standing(chat.round("TodoWrite", {"todos": []}, "Noted."))


def codex_output(state, output=""):
    return f"Chunk ID: 5f1a\nWall time: 10.0 seconds\nProcess {state}\nOriginal token count: 9\nOutput:\n{output}"


BACKGROUND = (
    "Bash",
    {"command": "npm run dev", "run_in_background": True},
    "Command running in background with ID: b7c1e9",
)
SESSION = ("exec_command", {"cmd": "npm run dev"}, codex_output("running with session ID 48213"))
AGENT = ("spawn_agent", {"message": "Audit."}, '{"agent_id":"019c4e7a","nickname":"Ada"}')
EXPORT = ("start_export", {"table": "orders"}, '{"job_id": "exp-5521", "status": "queued"}')
JOBS = {  # its handle, its start, a look that finds it running, and its end
    "a command in the background": (
        "b7c1e9",
        BACKGROUND,
        ("TaskOutput", {"task_id": "b7c1e9"}, "<status>running</status>\n<output>Build completed.</output>"),
        ("TaskOutput", {"task_id": "b7c1e9"}, "<status>completed</status>\n<output>running 4 tests</output>"),
    ),
    "a command that is killed": (
        "b7c1e9",
        BACKGROUND,
        ("KillShell", {"shell_id": "b7c1e9"}, "The user doesn't want to proceed with this tool use."),
        ("KillShell", {"shell_id": "b7c1e9"}, "Successfully killed shell: b7c1e9"),
    ),
    "Codex's session": (
        "48213",
        SESSION,
        ("write_stdin", {"session_id": 48213}, codex_output("running with session ID 48213", "done")),
        ("write_stdin", {"session_id": 48213}, codex_output("exited with code 0", "running 4 tests")),
    ),
    "a session that a script has started": (
        "19906",
        ("exec_command", {"cmd": "npm test"}, '{"wall_time_seconds":1.0,"session_id":19906,"output":"1 of 9"}'),
        ("write_stdin", {"session_id": 19906}, '{"wall_time_seconds":5.0,"session_id":19906,"output":"2 done"}'),
        ("write_stdin", {"session_id": 19906}, '{"wall_time_seconds":2.0,"exit_code":0,"output":"running 9"}'),
    ),
    "Codex's sub-agent": (
        "019c4e7a",
        AGENT,
        ("wait_agent", {"targets": ["019c4e7a"]}, '{"status":{},"timed_out":true}'),
        ("wait_agent", {"targets": ["019c4e7a"]}, '{"status":{"019c4e7a":{"completed":"Fine."}},"timed_out":false}'),
    ),
    "a job of an agent's own": (
        "exp-5521",
        EXPORT,
        ("get_export", {"id": "exp-5521"}, '{"status": "pending", "rows_done": 10, "failed": 0}'),
        ("get_export", {"id": "exp-5521"}, '{"status": "succeeded"}'),
    ),
}


@pytest.mark.parametrize("job", JOBS)
def test_the_handle_of_a_job_stands_until_it_ends(job):
    handle, start, look, end = JOBS[job]
    chat = started("responses").round(*start).round(*look)
    ended = chat.branch().round(*end)
    assert handle in standing(chat)
    assert handle not in standing(ended)


def test_waiting_for_two_agents_ends_only_the_one_that_has_finished():
    chat = started("responses").round(*AGENT).round("spawn_agent", {"message": "Port."}, '{"agent_id":"019d0b22"}')
    chat.round("wait_agent", {"targets": ["019c4e7a", "019d0b22"]}, '{"status":{"019c4e7a":{"completed":"Fine."}}}')
    text = standing(chat)
    assert "019d0b22" in text and "019c4e7a" not in text


@pytest.mark.parametrize(("kind", "runs"), [("MESSAGE", True), ("FINAL_ANSWER", False)])
def test_a_sub_agents_last_message_ends_its_job(kind, runs):
    chat = started("responses").round("spawn_agent", {"message": "Audit."}, '{"task_name":"/root/audit"}')
    said = f"Message Type: {kind}\nTask name: /root\nSender: /root/audit\nPayload:\nAll is well."
    chat.add({"type": "agent_message", "content": [{"type": "input_text", "text": said}]})
    assert ("/root/audit" in standing(chat)) == runs


def test_a_notification_ends_a_job():
    notice = "<task-notification>\n<task-id>b7c1e9</task-id>\n<status>completed</status>\n</task-notification>"
    assert "b7c1e9" not in standing(started().round(*BACKGROUND).assistant("Waiting.").user(notice))


@every_format
def test_mail_sent_and_rows_changed_are_not_forgotten(format):
    chat = Conversation(format).user("Remind everyone who is overdue, and mark their rows.")
    for n in range(15):
        mail = {"to": f"customer{n}@example.org", "subject": "Overdue invoice", "body": prose(200, n)}
        chat.round("mcp__mail__send_email", mail, '{"status": "sent"}')
        chat.round("update_row", {"sheet": "Invoices", "row": 700 + n, "values": {"reminded": True}}, "OK")
    text = standing(chat, 8_000, every=10)
    assert all(f"customer{n}@example.org" in text and str(700 + n) in text for n in range(15)), text


@pytest.mark.parametrize(
    "answer",
    [
        "Error: mailbox unavailable",
        "The user doesn't want to proceed with this tool use.",
        "user rejected MCP tool call",
        "Permission to use send_email has been denied.",
        "Failed to send: mailbox unavailable",
        "MCP error -32602: invalid recipient",
        "SMTPRecipientsRefused: 550 no such user",
        "An error occurred while running the tool. Please try again. Error: timeout",
        '{"error": {"code": 429, "message": "quota"}}',
        '{"ok": false, "error": "channel_not_found"}',
        '{"success": false}',
        '{"status": "failed", "reason": "bounced"}',
    ],
)
def test_a_failed_or_refused_call_is_not_shown_as_done(answer):
    chat = started("openai").round("send_email", {"to": "ada@example.org"}, '{"ok": true, "error": null, "failed": 0}')
    text = standing(chat.round("send_email", {"to": "bob@example.org"}, answer))
    assert "ada@example.org" in text and "bob@example.org" not in text


def test_a_push_is_done_unless_it_was_rejected():
    rejected = " ! [rejected] hotfix -> hotfix (fetch first)\nerror: failed to push some refs"
    chat = started().round("bash", {"command": "git push origin release"}, "   1a2b..3c4d  release -> release")
    text = standing(chat.round("bash", {"command": "git push origin hotfix"}, f"To example.org:shop.git\n{rejected}"))
    assert "git push origin release" in text and "hotfix" not in text


def test_files_changed_created_and_deleted_are_listed_and_a_failed_edit_is_not():
    chat = started().round("Edit", {"file_path": "cart.py", "old_string": "a", "new_string": "b"}, "Updated.")
    chat.round("Edit", {"file_path": "tax.py", "old_string": "a", "new_string": "b"}, "Error: string not found")
    for path in ("scratch.py", "probe.py"):
        chat.round("Write", {"file_path": path, "content": "print(1)\n"}, f"File created successfully at: {path}")
    text = standing(chat.round("Bash", {"command": "rm probe.py"}, ""))
    assert "changed" in line_with(text, "cart.py") and "tax.py" not in text
    assert "created" in line_with(text, "scratch.py") and "deleted" in line_with(text, "probe.py")


def test_a_failure_stands_until_it_is_mended():
    chat = started().round("Bash", {"command": "pytest -q"}, "Exit code 1\nFAILED test_total - 10.01 != 10.00")
    mended = chat.branch().round("Bash", {"command": "pytest -q"}, "12 passed")
    assert "10.01 != 10.00" in standing(chat)
    assert "10.01 != 10.00" not in standing(mended)


def test_a_bad_exit_code_in_json_is_a_failure():
    report = '{"wall_time_seconds":0.1,"exit_code":1,"output":"reading tasks\\nthe config is not trusted\\n"}'
    chat = started().round("exec_command", {"cmd": "mise install"}, report)
    assert "ran `mise install`, failed: the config is not trusted" in prompt(chat.round("Read", {}, prose(6_000, 1)))


def test_a_very_long_path_keeps_its_end():
    path = f"/home/dev/{'deeply/' * 25}benchmark.py"
    chat = started().round("Write", {"file_path": path, "content": "x = 1"}, "File created successfully")
    assert f"Files created: {path}" in standing(chat, budget=8_000)


def price_page(n):
    price = f"Price: ${100 + 7 * n}.{n:02}"
    return "\n".join(["Free delivery over $50", f"Kettle model K{n}", prose(600, n), price, prose(600, -n - 1)]), price


@pytest.mark.parametrize(("format", "every"), [("openai", None), ("anthropic", 3)])
def test_the_lines_that_bear_on_the_task_outlast_the_rest_of_each_page(format, every):
    chat = Conversation(format).user("Find the price on each of these 30 pages.")
    for n in range(30):
        chat.round("fetch", {"url": f"https://shop.example/kettle-{n}/"}, price_page(n)[0])
    text = prompt(chat, 24_000, every)
    assert [n for n in range(30) if price_page(n)[1] not in text] == []


def test_a_reminder_on_two_topics_keeps_both():
    text = "The following tools were loaded earlier:\nTaskCreate\n\nThe following deferred tools are here:\nCronList"
    chat = started().user(f"<system-reminder>\n{text}\n</system-reminder>")
    assert text in standing(chat)

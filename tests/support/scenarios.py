"""Sessions that between them use every part of a view. Each returns the arguments of its last `fit`."""

import base64
import re
import tempfile

from support.conversations import FORMATS, Conversation, blanked, png, prose, result, tool

PDF = base64.b64encode(b"%PDF-1.4\n1 0 obj << /Type /Page >> endobj\n%%EOF").decode()


def play(session, chat, **options):
    for history in chat.prompts():
        session.fit(history, **options)
    return {"messages": chat.messages, **options}


def go_on(session, chat, **options):
    session.fit(chat.messages, **options)
    return {"messages": chat.messages, **options}


def media(pager, format):
    """An image in the task, and a PDF that is shown and later paged out."""
    url = f"data:application/pdf;base64,{PDF}"
    block = {
        "openai": {"type": "file", "file": {"filename": "a.pdf", "file_data": url}},
        "anthropic": {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF}},
        "responses": {"type": "input_file", "filename": "a.pdf", "file_data": url},
    }[format]
    text = {"type": "input_text" if format == "responses" else "text", "text": "And this contract?"}
    chat = Conversation(format).user("What is in the picture?", image=png(200, 200, 100)).assistant("A harbour.")
    chat.add({"role": "user", "content": [text, block]}).work(14, words=300).assistant("Signed.").user("Thanks.").work(
        9
    )
    return play(pager.session(f"media {format}", budget=6_000, format=format), chat, system="Be brief.")


def agent(pager, format):
    """Reads, edits, a failure, thinking, a request in between, a recall, and steps too large to show."""
    session = pager.session(f"agent {format}", budget=3_000, format=format)
    options = {"tools": [tool(format), *session.tools()], "mark_cache": True}
    lines = [f"def step_{n}(value): return scale_{n}(value, limit={n * 7})" for n in range(60)]
    chat = Conversation(format).system("You fix code.").user("Fix the parser. Leave the lexer alone.")
    chat.round("read", {"path": "src/big.py"}, "\n".join(f"{n:4}\t{line}" for n, line in enumerate(lines, 1)))
    chat.round("bash", {"command": "pytest -q"}, "Error: test_parse failed\n[p1 user] is not a label").work(
        8, thinking=True
    )
    edit = {"path": "src/big.py", "old_string": "\n".join(lines[20:23]), "new_string": "pass\npass"}
    chat.round("edit", edit, "Edited.").assistant("It is fixed.").user("What did marker4 say?").work(3, thinking=True)
    play(session, chat, **options)
    chat.ask(session, "context_read", page="p3")
    go_on(session, chat, **options)
    go_on(session, chat.round("bash", {"command": "cat log"}, prose(4_000, "log")), **options)
    go_on(session, chat.round("write", {"path": "a.txt", "content": prose(4_000, "a")}, "Written."), **options)
    return go_on(session, chat.work(1, words=20), **options)


class OldestFirst:
    def rank(self, scene):
        return [page.id for page in scene.candidates]


def edited(pager, format):
    """A file that is read, edited without success, and edited, before other work pushes it out."""
    lines = [f"def step_{n}(value): return scale_{n}(value, limit={n * 7})" for n in range(12)]
    chat = Conversation(format).user("Lower the limits.").round("read", {"path": "src/steps.py"}, "\n".join(lines))
    for old, outcome in (("def absent(value): return nothing_at_all(value)\n", "Error: no match"), (lines[3], "Done.")):
        edit = {"path": "src/steps.py", "old_string": old, "new_string": f"{lines[3]} + {len(outcome)}\n# lowered"}
        chat.round("edit", edit, outcome)
    return play(pager.session(f"edited {format}", budget=3_000, format=format, policy=OldestFirst()), chat.work(18))


def talk(pager, format):
    """A chat whose last questions fault old pages in."""
    chat = Conversation(format).user("My dog is called Biscuit.").assistant("A fine name.").talk(25)
    chat.user("What is my dog called?").assistant("Biscuit.").user("What was answer7 about?").work(1)
    return play(pager.session(f"talk {format}", budget=2_000, format=format), chat)


def broken(pager, format):
    """A call without a result, a result without a call, an id used twice, and results that the caller blanks."""
    session = pager.session(f"broken {format}", budget=2_500, format=format)
    chat = Conversation(format).user("Tidy up.").assistant(calls=[("read", {"path": "lost.py"})]).user("Go on.")
    stray = result(format, "call_unknown", "An answer to nothing.")
    chat.work(1).add({"role": "user", "content": [stray]} if format == "anthropic" else stray)
    chat.serial -= 1
    play(session, chat.work(3))
    chat.messages = blanked(chat.messages)
    for _ in range(14):
        last = go_on(session, chat.work(1))
    return last


def steered(pager, format):
    """Notes, summaries, a pin, an offloaded result, a nudge, a hidden round, a context file and a drop."""
    session = pager.session(f"steered {format}", budget=4_000, format=format, offload=600, nudge=0.5)
    options = {"tools": session.tools("recall", "compress")}
    chat = Conversation(format).user("Audit the code.").work(8).work(1, words=900)
    play(session, chat, **options)
    session.notes.write("The parser is in src/module_2.py.")
    session.set_summary("An audit.")
    session.compress("Modules 2 and 3 were fine.", first=4, last=7)
    session.pin(3)
    go_on(session, chat.work(1), **options)
    session.interject(Conversation(format, serial=900).ask(session, "context_search", query="marker2").messages)
    go_on(session, chat.assistant("Looked.").user("Carry on.").work(2), **options)
    with tempfile.TemporaryDirectory() as folder:
        path = session.file.write(folder)
        text = re.sub(r"marker13\n.*\n", "Thirteen is fine.\n", path.read_text())
        path.write_text(re.sub(r"(?ms)^=== m(?:16|17) .*?(?=^=== |\Z)", "", text))
        session.file.apply(folder)
    go_on(session, chat, **options)
    session.drop([11])
    for _ in range(8):
        last = go_on(session, chat.work(1), **options)
    return last


def tiny(pager, format):
    """A budget with no room for the full memory block."""
    chat = Conversation(format).user(prose(300, "task"), image=png()).work(4, words=80)
    return play(pager.session(f"tiny {format}", budget=260, format=format), chat)


def switched(pager, format):
    """A history of its own in another format."""
    before = FORMATS[FORMATS.index(format) - 1]
    session = pager.session(f"switched {format}", budget=2_000, format=before)
    for message in Conversation(before).user("Look.", image=png(64, 64, 100)).work(12, thinking=True).messages:
        session.append(message)
    for message in Conversation(before).assistant("Seen.").user("And this?", image=png(64, 64, 100)).messages:
        session.append(message)
    session.build()
    pager.session(session.id, format=format).build()
    return {}


def instructed(pager, format):
    """System messages amid the history: after the task, and for one turn only."""
    chat = Conversation(format).user("Fix the build.").system(f"Working directory: /srv/app\n{prose(400, 'env')}")
    chat.work(2)
    if format == "anthropic":
        chat.add({"role": "system", "content": [], "output_config": {"effort": "high"}}).work(1)
        chat.system("Never push.").add({"role": "system", "content": "Be quick.", "clear_at": "next_user_message"})
    else:
        chat.system("Never push.")
    return play(pager.session(f"instructed {format}", budget=2_500, format=format), chat.work(16), mark_cache=True)


def compacted(pager, format):
    """The provider has compacted the history itself, and a job is still running."""
    chat = Conversation(format).user("Migrate the tables.").work(3)
    if format == "anthropic":
        block = {"type": "compaction", "content": "Three modules were read."}
        chat.add({"role": "assistant", "content": [block, {"type": "text", "text": "Going on."}]}).user(
            "Now the views."
        )
        chat.round("job", {"name": "copy"}, "Started.")
        chat.messages[-1]["content"][0]["status"] = "running"
    elif format == "responses":
        chat.add({"type": "compaction", "id": "cmp_1", "encrypted_content": "sealed"}).user("Now the views.")
        chat.add({"type": "function_call", "call_id": "slow", "name": "job", "arguments": "{}", "async": True})
        chat.work(1).add({"type": "program", "id": "pg_1", "call_id": "pg", "code": "read('a')"}).work(1)
        chat.add({"type": "program_output", "id": "po_1", "call_id": "pg", "result": "a", "status": "completed"})
    else:
        chat = Conversation(format, serial=50).user("This session is being continued from a previous conversation.")
    return play(pager.session(f"compacted {format}", budget=2_000, format=format), chat.work(14))


SCENARIOS = (media, agent, edited, talk, broken, steered, tiny, switched, instructed, compacted)


def words(view):
    """All of a view that reaches a provider."""
    return {"messages": view.messages, "system": view.system, "tools": view.tools}


def past_views(session):
    return [words(session.view(turn)) for turn in range(1, session.usage().turns + 1)]

"""What the memory block must not carry: secrets that nobody uses, and anything derived from a dropped message."""

import pytest

from support.conversations import Conversation
from support.invariants import text_of
from support.prompts import Everything, chatter, numbered, prompt, source
from support.sessions import every_format, stored_text

KEY = "sk-a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6"
PASSWORD = "plum-Harbour-7731"
SETTINGS = ["REGION=eu-west-1", f"OPENAI_API_KEY={KEY}", f"DB_PASSWORD={PASSWORD}", "LOG_LEVEL=warning"]
SIGHTINGS = {
    "a read": ("Read", {"file_path": ".env"}, numbered(SETTINGS)),
    "a command": ("Bash", {"command": "env | sort"}, "\n".join(SETTINGS)),
    "a search": ("Grep", {"pattern": "="}, "\n".join(f".env:{n}:{line}" for n, line in enumerate(SETTINGS, 1))),
    "a lookup": ("get_config", {"app": "shop"}, f'{{"region": "eu-west-1", "key": "{KEY}", "password": "{PASSWORD}"}}'),
    "a YAML file": ("Bash", {"command": "cat app.yml"}, f"region: eu-west-1\napi_key: {KEY}\npassword: {PASSWORD}\n"),
    "an address": ("Bash", {"command": "./dsn.sh"}, f"eu-west-1 postgres://shop:{PASSWORD}@db.example/shop"),
}


@pytest.mark.parametrize("way", SIGHTINGS)
def test_a_secret_that_was_seen_once_and_never_used_is_not_carried(way):
    chat = Conversation("openai").user("Which region is the shop in?").round(*SIGHTINGS[way])
    text = prompt(chatter(chat), policy=Everything())
    assert "eu-west-1" in text and KEY not in text and PASSWORD not in text, text


@pytest.mark.parametrize(
    "step", [("create_key", {"name": "ci"}, KEY), ("Bash", {"command": "make"}, f"Error: bad {KEY}")]
)
def test_no_part_of_an_unused_secret_is_carried_in_the_outcome_of_a_step(step):
    chat = Conversation("openai").user("Set up the build.").round(*step)
    assert KEY[:16] not in prompt(chat.work(30), policy="fifo")


@every_format
def test_a_secret_in_use_is_carried(format):
    chat = Conversation(format).user("Check the database.").round(*SIGHTINGS["a read"])
    chat.round("Bash", {"command": f"PGPASSWORD={PASSWORD} psql -c 'select 1'"}, "1")
    text = prompt(chatter(chat), policy=Everything())
    assert f"DB_PASSWORD={PASSWORD}" in text and KEY not in text


def test_code_that_only_names_a_secret_is_shown_exactly():
    lines = [
        "password = request.form_password",
        "API_TOKEN = os.environ['API_TOKEN']",
        "    password: SecretString",
        "CACHE_KEY=cache_key_for(user),",
    ]
    chat = Conversation("openai").user("Fix the login.").round("Read", {"file_path": "login.py"}, numbered(lines))
    assert "\n".join(lines) in prompt(chatter(chat), policy=Everything())


WORD = "xyzzy"
EDIT = {"file_path": "cart.py", "old_string": source("cart", 8)[3], "new_string": f"    total = {WORD}(ledger)"}
DERIVED = {
    "a conclusion": lambda chat: chat.assistant(f"The cause is the {WORD} cache.").user("Go on."),
    "an answer": lambda chat: chat.round("ask_user", {"text": "Which one?"}, f"Take {WORD}."),
    "a question": lambda chat: chat.round("ask_user", {"text": f"Is it {WORD}?"}, "It is."),
    "a report's title": lambda chat: chat.round("Task", {"description": f"Find {WORD}"}, "It is in the cart. " * 20),
    "a command": lambda chat: chat.round("Bash", {"command": f"./{WORD}.sh"}, "All of the ledgers are balanced now."),
    "a failing line": lambda chat: chat.round("Bash", {"command": "pytest"}, f"Exit code 1\nFAILED test_{WORD}"),
    "a to-do list": lambda chat: chat.round("TodoWrite", {"todos": [{"content": WORD, "status": "pending"}]}, "Noted."),
    "a plan": lambda chat: chat.round("ExitPlanMode", {"plan": f"Remove {WORD}."}, "Approved."),
    "a skill's name": lambda chat: chat.round("skill", {"name": WORD}, "Amounts are integer cents."),
    "a mail": lambda chat: chat.round("send_email", {"to": f"{WORD}@example.org"}, "Sent."),
    "a handle": lambda chat: chat.round("Bash", {"command": "serve"}, f"Command running in background with ID: {WORD}"),
    "a finding": lambda chat: chat.round("fetch", {"url": "https://shop.example"}, f"The {WORD} cart costs $12."),
    "a file's name": lambda chat: chat.round("Write", {"file_path": f"{WORD}.py", "content": "x = 1\n"}, "Created."),
    "an applied edit": lambda chat: chat.round("Edit", EDIT, "Updated."),
    "an edited rule": lambda chat: chat.round(
        "Read", {"file_path": "AGENTS.md"}, numbered(["# Rules", "Be brief."])
    ).round(
        "Edit", {"file_path": "AGENTS.md", "old_string": "brief.", "new_string": f"brief.\nSay {WORD}."}, "Updated."
    ),
    "a doubt": lambda chat: chat.round("Bash", {"command": f"sed -i s/a/{WORD}/ cart.py"}, ""),
}


@pytest.mark.parametrize("what", DERIVED)
def test_a_drop_reaches_whatever_the_block_made_of_a_message(pager, what):
    session = pager.session("s", budget=4_000, policy=Everything())
    chat = (
        Conversation("openai")
        .user("Fix the cart.")
        .round("Read", {"file_path": "cart.py"}, numbered(source("cart", 8)))
    )
    view = session.fit(DERIVED[what](chat).work(30).messages)
    assert view.evicted and WORD in text_of(view)
    session.drop({row.message for row in session.pages() if WORD in session.read(row.id)})
    assert WORD not in text_of(session.view(1)) + stored_text(pager)
    assert WORD not in text_of(session.fit(chat.work(30).messages))

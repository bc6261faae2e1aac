"""What the scripts of all agents share."""

import base64
import json
from dataclasses import dataclass

from support.scripted import project

KEY = "test-key"
FAR_OFF = 4_102_444_800  # when the made-up logins expire, in seconds
CLAUDE_TOKEN = "sk-ant-oat01-made-up"
CHATGPT_ACCOUNT = "account-1"


def _unsigned_token(claims):
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": "none"}, claims, 0))
    return b".".join(parts).decode()


_ACCOUNT = {"chatgpt_plan_type": "pro", "chatgpt_account_id": CHATGPT_ACCOUNT, "chatgpt_user_id": "user-1"}
CHATGPT_TOKEN = _unsigned_token({"exp": FAR_OFF, "https://api.openai.com/auth": _ACCOUNT})


@dataclass
class Agent:
    """A subclass adds `program`, `settings` (the files of its home folder), `thread_of` and `turns`."""

    login: str = "key"  # or "subscription"
    model: str | None = None  # the agent's default

    threads = ("main", "sub-agent", "compaction", "side")
    rules_file = "AGENTS.md"
    skills_folder = ".agents/skills"
    side_words = "Generate a title"  # in its side request, and in no conversation
    side_answer = "Ledgers"
    thinking = None  # the stand-in binds it to the whole prompt, which most agents change even without a proxy

    @property
    def subscribes(self):
        return self.login == "subscription"

    def base_url(self, server):
        return server.url

    def variables(self, server):
        return {}

    def summary(self, request):
        return project.SUMMARY

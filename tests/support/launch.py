"""Starting a real coding agent in a home of its own, with made-up logins and nothing to reach but the stand-in."""

import base64
import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.upstream import Upstream

# In commands, files and variables, $URL is the stand-in and $HERE is the working folder.
CODEX_SETTINGS = """
check_for_update_on_startup = false
chatgpt_base_url = "$URL/backend-api"
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false
"""
QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "DISABLE_TELEMETRY",
    "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_LSP_DOWNLOAD",
    "OPENCODE_DISABLE_MODELS_FETCH",
    "PI_OFFLINE",
    "npm_config_offline",
)
YEAR_2100 = 4_102_444_800

_CLAIMS = {"exp": YEAR_2100, "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "acct"}}
CHATGPT_TOKEN = f"eyJhbGciOiJub25lIn0.{base64.urlsafe_b64encode(json.dumps(_CLAIMS).encode()).decode().rstrip('=')}.x"
CHATGPT_LOGIN = {
    "auth_mode": "chatgpt",
    "tokens": {"id_token": CHATGPT_TOKEN, "access_token": CHATGPT_TOKEN, "refresh_token": "r", "account_id": "acct"},
    "last_refresh": "2099-01-01T00:00:00Z",
}
CLAUDE_TOKEN = "sk-ant-oat01-made-up"
CLAUDE_LOGIN = {
    "claudeAiOauth": {
        "accessToken": CLAUDE_TOKEN,
        "refreshToken": "r",
        "expiresAt": YEAR_2100 * 1000,
        "scopes": ["user:inference", "user:profile"],
        "subscriptionType": "max",
    }
}


@dataclass
class Launcher:
    server: Upstream
    folder: Path

    def __call__(self, command, options=None, files=None, **variables):
        """Through `ctxpager run` if there are `options` for it. A file is text or JSON; None unsets a variable."""
        arguments = shlex.split(self.filled(command))
        if not shutil.which(arguments[0]):
            pytest.skip(f"{arguments[0]} is not installed")
        self.write({"home/.codex/config.toml": CODEX_SETTINGS, **(files or {})})
        if options is not None:
            store = ["--store", str(self.folder / "store"), "--no-embeddings"]
            arguments = [sys.executable, "-m", "pager", "run", *store, *self.filled(options).split(), "--", *arguments]
        done = subprocess.run(
            arguments,
            env=self.environment(**variables),
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return done

    def environment(self, **variables):
        environment = {
            **{name: os.environ[name] for name in ("PATH", "PYTHONPATH", "TIKTOKEN_CACHE_DIR") if name in os.environ},
            **dict.fromkeys(QUIET, "1"),
            **dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY"), "test-key"),
            # So that nothing leaves this machine.
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "npm_config_registry"), "$URL"),
            "NO_PROXY": "127.0.0.1",
            "HOME": "$HERE/home",
            **variables,
        }
        return {name: self.filled(value) for name, value in environment.items() if value is not None}

    def write(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str) else json.dumps(content)
            (self.folder / name).write_bytes(self.filled(text).encode())

    def filled(self, text):
        return text.replace("$URL", self.server.url).replace("$HERE", str(self.folder))

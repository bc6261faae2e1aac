"""Where the coding agents keep their transcripts."""

import os
from pathlib import Path
from typing import NamedTuple

# Agent, a variable, the folder under the user's home that it replaces, the agent's folder in that, and its files.
_PLACES = (
    ("Claude Code", "CLAUDE_CONFIG_DIR", ".claude", "", "projects/*/*.jsonl*"),
    ("Codex", "CODEX_HOME", ".codex", "", "*sessions/**/rollout-*.jsonl*"),
    ("pi", "PI_CODING_AGENT_DIR", ".pi/agent", "", "sessions/*/*.jsonl*"),
    ("Gemini CLI", "GEMINI_CLI_HOME", "", ".gemini", "tmp/*/chats/session-*.json*"),
)


class Found(NamedTuple):
    agent: str
    path: Path
    size: int
    modified: float


def usual_folders() -> list[Path]:
    return [
        Path(os.environ.get(variable) or Path.home() / usual, own).expanduser()
        for _, variable, usual, own, _ in _PLACES
    ]


def find_transcripts() -> list[Found]:
    """Newest first. No file is opened."""
    found = []
    for (agent, *_, pattern), folder in zip(_PLACES, usual_folders(), strict=True):
        for path in folder.glob(pattern):
            if path.suffix in (".json", ".jsonl", ".gz", ".zst") and path.is_file() and (status := path.stat()).st_size:
                found.append(Found(agent, path, status.st_size, status.st_mtime))
    return sorted(found, key=lambda transcript: transcript.modified, reverse=True)

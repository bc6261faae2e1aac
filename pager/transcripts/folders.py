"""Where the coding agents keep their transcripts."""

import os
from pathlib import Path
from typing import NamedTuple

# Agent, the variable that moves its folder, that folder under the user's home, and the files in it.
_PLACES = (
    ("Claude Code", "CLAUDE_CONFIG_DIR", ".claude", "projects/*/*.jsonl*"),
    ("Codex", "CODEX_HOME", ".codex", "*sessions/**/rollout-*.jsonl*"),
    ("pi", "PI_CODING_AGENT_DIR", ".pi/agent", "sessions/*/*.jsonl*"),
)


class Found(NamedTuple):
    agent: str
    path: Path
    size: int
    modified: float


def usual_folders() -> list[Path]:
    return [Path(os.environ.get(variable) or Path.home() / folder).expanduser() for _, variable, folder, _ in _PLACES]


def find_transcripts() -> list[Found]:
    """Newest first. No file is opened."""
    found = []
    for (agent, _, _, pattern), folder in zip(_PLACES, usual_folders(), strict=True):
        for path in folder.glob(pattern):
            if path.suffix in (".jsonl", ".gz", ".zst") and path.is_file() and (status := path.stat()).st_size:
                found.append(Found(agent, path, status.st_size, status.st_mtime))
    return sorted(found, key=lambda transcript: transcript.modified, reverse=True)

"""How a tool's output tells of a failure that nothing else has marked as one."""

import json
import re

from pager.paging.story.shell import unquoted

_FAILING_LINE = re.compile(
    r"^\s*(?:--- FAIL|FAIL(?:ED)?\b|E {2,}\S|panic: |npm ERR!|fatal: |[\w.]*(?:Error|Exception|error)(?:\[\w+\])?: )"
    r"|^\S+:\d+:\d+: (?!warning|note)|\b[1-9]\d* (?:failed|failing)\b",
    re.MULTILINE,
)
_FAILED_EDIT = re.compile(
    r"[^\n]{0,120}\b(?:failed|error|not found|no replacement|could not|did not|invalid"
    r"|has not been read|modified since|found (?:\d+|multiple) matches)\b",
    re.IGNORECASE,
)
_FAILED_ACTION = re.compile(
    r"\W*(?i:(?:an? |MCP |tool |HTTP )?error\b|(?:\w+ ){0,2}failed\b(?!\W+0)|could not|couldn't|cannot|unable to"
    r"|(?:permission|access) denied|unauthori[sz]ed|forbidden|invalid|not found|timed out)"
    r"|[\w.]+(?:Error|Exception|Refused): "
)
_BAD_EXIT = re.compile(r'"(?:exit_?[cC]ode|return_?code)": ?-?[1-9]')
_PRINTED = re.compile(r'"(?:output|stderr)": ?("(?:[^"\\]|\\.)+")')
_FILE_NAME = re.compile(r"\S*[/.]\w\S*")
_START = 400  # characters, within which a tool says that it has failed
_END = 20_000  # characters of a command's output that are searched


def failing_line(output: str) -> str | None:
    """The first line that reports an error, or the last where tracebacks lead up to it."""
    text = output[-_END:]
    if not (found := list(_FAILING_LINE.finditer(text))):
        return None
    best = found[-1] if "Traceback (" in output else found[0]
    return text[text.rfind("\n", 0, best.end()) + 1 :].partition("\n")[0]


def exits_badly(output: str) -> bool:
    """For a tool that reports on a command in JSON."""
    return _BAD_EXIT.search(output[:_START]) is not None


def printed(output: str) -> str:
    """What the command itself has printed, where such a report holds it."""
    found = _PRINTED.search(output[:_END]) if exits_badly(output) else None
    return unquoted(found[1]) if found else output


def of_an_edit(output: str) -> bool:
    return _FAILED_EDIT.match(_FILE_NAME.sub("", output[:_START])) is not None


def of_an_action(output: str) -> bool:
    try:
        fields = json.loads(output)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        return _FAILED_ACTION.match(output[:_START]) is not None
    return (
        any(fields.get(name) for name in ("error", "errors", "isError"))
        or any(fields.get(name) is False for name in ("ok", "success"))
        or str(fields.get("status")).lower() in ("error", "failed", "failure", "rejected", "denied")
    )

"""How version 1 read and repaired messages."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from pager.formats import Message, Parsed
from pager.formats.anthropic import Anthropic
from pager.formats.chat import Chat
from pager.formats.responses import Responses
from pager.ranges import Ranges
from pager.records import split
from pager.records.message import Call, Entry, Page

_INJECTED = re.compile(
    r"\s*(?:<(system[-_]reminder|environment_context|user_instructions|local-command-\w+|turn_aborted"
    r"|task-notification|ide_\w+|permissions instructions)>.*?</\1>\s*"
    r"|# AGENTS\.md instructions.*|Caveat: The messages below .*|\[Request interrupted by user[^\]]*\])",
    re.DOTALL,
)
_ONCE_STATEFUL = ("program", "compaction_trigger", "clock_call", "current_time_reminder", "video_")


class FirstAnthropic(Anthropic):
    joins_system_messages = True

    def repaired(self, message: Message) -> Message | None:
        """A message that only configures counted as empty."""
        repaired = super().repaired(message)
        return repaired if repaired and self.content(repaired) else None


class FirstChat(Chat):
    def without_thinking(self, message: Message) -> Message:
        return message


class FirstResponses(Responses):
    def parse(self, message: Message) -> Parsed:
        """No call stayed open, and the items of a program stood each for itself."""
        parsed = super().parse(message)
        parsed.running, parsed.continues = (), False
        kind = str(message.get("type"))
        parsed.stateful = kind != "agent_message" and (parsed.stateful or kind.startswith(_ONCE_STATEFUL))
        return parsed


def describe(parsed: Parsed, blank: Entry, answered: Mapping[str, Call]) -> tuple[Entry, list[Page], Ranges | None]:
    """A text's kind followed from its role alone, and a loaded tool was no state."""
    entry, pages, cites = split.describe(parsed, blank, answered, kinds=lambda parsed: {})
    return replace(entry, request=_is_request(parsed), stateful=parsed.stateful), pages, cites


def _is_request(parsed: Parsed) -> bool:
    own = (part for part in parsed.parts if not part.call and parsed.role in ("user", "tool"))
    return any(part.kind in ("image", "file") or (part.kind == "text" and _own_words(part.text)) for part in own)


def _own_words(text: str) -> str:
    position = 0
    while found := _INJECTED.match(text, position):
        position = found.end()
    end = text.find("<system-reminder>", position)
    return text[position : end if end >= 0 and text.rstrip().endswith("</system-reminder>") else None].strip()

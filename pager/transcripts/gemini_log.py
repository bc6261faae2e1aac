"""Which messages of a Gemini CLI recording are live.

A recording is one object with "messages", or a header and then a line for each change: a message, new or written
again; a rewind; a patch; or the whole list anew.
"""

from pager.transcripts.transcript import Json, Record, keyword, object_field, text_field

_ROLES = {"user": "user", "gemini": "assistant", "model": "assistant"}
_SUMMARY = "<state_snapshot>"


def is_header(line: Json) -> bool:
    return {"sessionId", "projectHash"} <= line.keys() and "type" not in line


def role_of(message: Record) -> str | None:
    """None for a notice. A checkpoint holds no notices, and gives a "role" where a recording gives a "type"."""
    role = _ROLES.get(keyword(message.value, "type") or keyword(message.value, "role"))
    if not role and "type" not in message.value:
        raise message.error("the message's role is not user or model")
    return role


def sessions(records: list[Record]) -> list[tuple[str | None, list[Record]]]:
    """The id and the messages of each session in the file."""
    history = _History()
    histories: dict[str | None, _History] = {None: history}
    for record in records:
        if is_header(record.value):
            history = histories.setdefault(text_field(record.value, "sessionId"), _History())
            for message in record.objects("messages", "message"):
                history.put(message)
        else:
            history.apply(record)
    return [(id, list(history.messages.values())) for id, history in histories.items()]


class _History:
    """Unlike the CLI's own, it keeps what a compaction replaces, and output that is masked later."""

    def __init__(self) -> None:
        self.messages: dict[str, Record] = {}
        self._listed: set[str] = set()  # the ids in the CLI's history
        self._originals: dict[str, str | None] = {}  # of the messages that a compaction wrote

    def put(self, message: Record) -> None:
        id = _id(message)
        self._listed.add(id)
        if id not in self._originals:
            self.messages[id] = message

    def apply(self, line: Record) -> None:
        fields, removed = object_field(line.value, "$set"), object_field(line.value, "$patch").get("removeIds")
        if target := text_field(line.value, "$rewindTo"):
            self._rewind(self._originals.get(target) or target)
        elif "messages" in fields:
            messages = Record(line.place, fields).objects("messages", "message")
            for message in messages:
                if _id(message) not in self.messages:
                    self.put(message)
            self._remove(self._listed.difference(map(_id, messages)))
        elif isinstance(removed, list):
            self._remove({id for id in removed if isinstance(id, str)})
        elif "type" in line.value:
            self.put(line)

    def _rewind(self, target: str) -> None:
        while target in self.messages:
            self._listed.discard(self.messages.popitem()[0])

    def _remove(self, gone: set[str]) -> None:
        """A compaction writes a summary, a reply to it and copies of the last messages, then removes all before."""
        self._listed -= gone
        ids = [id for id, message in self.messages.items() if role_of(message)]
        replaced = gone | {self._originals.get(id) for id in gone}
        last = max((position for position, id in enumerate(ids) if id in replaced), default=len(ids))
        starts = range(last + 1, len(ids))
        start = next((position for position in starts if _is_summary(self.messages[ids[position]])), None)
        # A summary that follows no reply is all that the file has of the earlier messages.
        if start is not None and any(role_of(self.messages[id]) == "assistant" for id in ids[:start]):
            self._originals |= dict.fromkeys(ids[start:])
            self._originals |= zip(reversed(ids[start + 2 :]), reversed(ids[:start]), strict=False)
            gone = set(ids[start:])
        for id in gone:
            self.messages.pop(id, None)


def _id(message: Record) -> str:
    return text_field(message.value, "id") or message.place


def _is_summary(message: Record) -> bool:
    match message.value.get("content"):
        case str(text) | [{"text": str(text)}, *_]:
            return role_of(message) == "user" and _SUMMARY in text
    return False

"""Claude Code's session files, read as Anthropic messages (F2-F6)."""

from collections import defaultdict

from pager.transcripts.transcript import (
    Json,
    ParsedTranscript,
    Record,
    ancestry,
    content_blocks,
    keyword,
    last_model,
    text_field,
    times_of,
)


def recognises(line: Json) -> bool:
    return _is_message(line) and ("message" in line or "parentUuid" in line) and "role" not in line


def read(records: list[Record]) -> list[ParsedTranscript]:
    """The main conversation first, then each subagent's (F5)."""
    lines = _linked_lines(records)
    parents = _parents([line.value for line in lines])
    conversations = []
    for thread in sorted(_threads(lines, parents), key=lambda thread: bool(_agent(lines[thread[0]].value))):
        spoken = {position: lines[position] for position in thread if _is_spoken(lines[position])}
        if spoken:
            live = _with_siblings(spoken, set(ancestry(parents, max(spoken))))
            id, model = _conversation_id(live), last_model(line.value["message"] for line in live)
            conversations.append(
                ParsedTranscript(_messages(live), "anthropic", id=id, times=times_of(live), model=model)
            )
    return conversations


def _is_message(line: Json) -> bool:
    return _speaker(line) in ("user", "assistant")


def _speaker(line: Json) -> str:
    """A line of a type that we do not know is still read if it plainly holds a message."""
    kind, message = keyword(line, "type"), line.get("message")
    if kind not in ("user", "assistant") and "parentUuid" in line and isinstance(message, dict):
        return keyword(message, "role")
    return kind


def _is_spoken(line: Record) -> bool:
    """Leaves out error notices (F3), and summaries of messages that we still have (F6)."""
    if not _is_message(line.value):
        return False
    if not isinstance(line.value.get("message"), dict):
        raise line.error('"message" is missing or is not an object')
    notice = line.value.get("isApiErrorMessage") or line.value["message"].get("model") == "<synthetic>"
    return not notice and bool(_blocks(line))


def _linked_lines(records: list[Record]) -> list[Record]:
    """The lines of the tree. One that was written again counts once."""
    lines: dict[str | int, Record] = {}
    for position, record in enumerate(records):
        if (uuid := text_field(record.value, "uuid")) or _is_message(record.value):
            lines.setdefault(uuid or position, record)
    return list(lines.values())


def _agent(line: Json) -> str | None:
    """Which subagent wrote the line, as far as the line says; None for the main conversation."""
    if line.get("isSidechain"):
        return text_field(line, "agentId") or "subagent"
    return text_field(line, "parent_tool_use_id")  # as `claude -p --output-format stream-json` marks them


def _parents(lines: list[Json]) -> list[int | None]:
    """Each line's parent. Where a link does not resolve, that is the same agent's previous line."""
    positions = {uuid: position for position, line in enumerate(lines) if (uuid := text_field(line, "uuid"))}
    previous: dict[str | None, int] = {}
    parents: list[int | None] = []
    for position, line in enumerate(lines):
        before = previous.get(_agent(line))
        if line.get("subtype") == "compact_boundary":
            logical = positions.get(text_field(line, "logicalParentUuid") or "", position)
            parents.append(logical if logical < position else before)
        elif line.get("parentUuid", "") is None and not line.get("isCompactSummary"):
            parents.append(None)
        else:
            parents.append(positions.get(text_field(line, "parentUuid") or "", before))
        previous[_agent(line)] = position
    return parents


def _threads(lines: list[Record], parents: list[int | None]) -> list[list[int]]:
    """Lines by conversation. A new root in the same session is a rewind; one in a sidechain is a new subagent."""
    keys: list[tuple[str | int | None, ...]] = []
    threads = defaultdict(list)
    for position, ((_, line), parent) in enumerate(zip(lines, parents, strict=True)):
        agent = _agent(line)
        if parent is not None and parent < position and keys[parent][0] == agent:
            keys.append(keys[parent])
        else:
            keys.append((agent, position if agent == "subagent" else text_field(line, "sessionId")))
        threads[keys[-1]].append(position)
    return list(threads.values())


def _with_siblings(spoken: dict[int, Record], path: set[int]) -> list[Record]:
    """The lines on the path, and the other blocks and results of its replies, which hang beside it (F4)."""
    replies = {_reply_id(line) for position, line in spoken.items() if position in path} - {None}
    live = {position for position, line in spoken.items() if position in path or _reply_id(line) in replies}
    due = {call for position in live for call in _ids(spoken[position], "tool_use", "id")}
    due -= {call for position in live for call in _ids(spoken[position], "tool_result", "tool_use_id")}
    for position, line in spoken.items():
        if answered := due.intersection(_ids(line, "tool_result", "tool_use_id")):
            live.add(position)
            due -= answered
    return [spoken[position] for position in sorted(live)]


def _messages(lines: list[Record]) -> list[Record]:
    """One message for each reply, and one straight after it for all its results (F3)."""
    messages: list[Record] = []
    results_of: dict[str, list[Json]] = {}
    open_reply: str | None = None
    reply: list[Json] = []
    results: list[Json] = []
    for line in lines:
        answered = [call for call in _ids(line, "tool_result", "tool_use_id") if call in results_of]
        if _speaker(line.value) == "assistant":
            if open_reply is None or _reply_id(line) != open_reply:
                open_reply, reply, results = _reply_id(line), [], []
                messages.append(Record(line.place, {"role": "assistant", "content": reply}))
                messages.append(Record(line.place, {"role": "user", "content": results}))
            if _blocks(line)[: len(reply)] == reply and len(_blocks(line)) > 1:
                reply.clear()  # this line repeats the reply so far
            reply += _blocks(line)
            results_of.update(dict.fromkeys(_ids(line, "tool_use", "id"), results))
        elif answered:
            results_of[answered[0]] += _blocks(line)
            results_of[answered[0]].sort(key=lambda block: block.get("type") != "tool_result")
        elif not (line.value.get("isCompactSummary") and messages):  # a summary at the start is all that is left
            messages.append(Record(line.place, {"role": "user", "content": line.value["message"]["content"]}))
            open_reply = open_reply if line.value.get("isMeta") else None
    return [message for message in messages if message.value["content"]]


def _conversation_id(lines: list[Record]) -> str | None:
    session, agent = text_field(lines[-1].value, "sessionId"), _agent(lines[0].value)
    if agent == "subagent":
        agent = text_field(lines[0].value, "uuid") or agent
    return f"{session}-{agent}" if session and agent else session


def _reply_id(line: Record) -> str | None:
    if _speaker(line.value) != "assistant":
        return None
    return text_field(line.value["message"], "id") or text_field(line.value, "requestId")


def _blocks(line: Record) -> list[Json]:
    return content_blocks(line, line.value["message"].get("content"))


def _ids(line: Record, kind: str, key: str) -> list[str]:
    return [found for block in _blocks(line) if block.get("type") == kind and (found := text_field(block, key))]

"""Reads recorded conversations: LoCoMo, LongMemEval, files with questions, and whatever `replay` reads."""

import json
import logging
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec

from pager import transcripts
from pager.errors import MessageError
from pager.records import dates
from pager.transcripts.source import open_text
from pager_bench import text
from pager_bench.chat_form import chat_form
from pager_bench.workloads import Conversation, Message, Question, Workload

AGENT_BUDGET = 32_000
QUESTION_BUDGET = 4_000

_SUFFIXES = (".json", ".jsonl", ".gz", ".zst")
_SYSTEM: Message = {"role": "system", "content": "You are a helpful assistant who remembers the conversation."}
_DIALOGUE_ID = re.compile(r"D:?(\d+):(\d+)")  # the published file also has "D8:6; D9:17", "D:11:26" and "D30:05"
_LOCOMO_UNANSWERABLE = 5


def load(path: Path, budget: int | None = None) -> Workload:
    """The conversations in a file, or in the JSON files under a folder."""
    found = _read_folder(path) if path.is_dir() else _read(path)
    conversations = [conversation for conversation in found if conversation.turns]
    if not conversations:
        raise MessageError(f"{path}: found no conversation with a reply in it")
    has_questions = any(conversation.questions for conversation in conversations)
    name = path.resolve().name
    name = name.split(".")[0] or name
    return Workload(name, conversations, budget or (QUESTION_BUDGET if has_questions else AGENT_BUDGET))


def _read_folder(folder: Path) -> Iterator[Conversation]:
    """Agents keep indexes and settings beside their logs, so a file that is no conversation only gets a warning."""
    for file in sorted(folder.rglob("[!.]*")):
        if file.suffix.lower() in _SUFFIXES and file.is_file():
            try:
                yield from _read(file)
            except MessageError as error:
                logging.getLogger("pager").warning("skipped %s", error)


def _read(file: Path) -> list[Conversation]:
    try:
        if labelled := list(_labelled(file)):
            return labelled
    except (MessageError, msgspec.ValidationError) as error:
        raise MessageError(f"{file}: {error}") from error
    return [chat_form(found) for found in transcripts.read(str(file))]


def _labelled(file: Path) -> Iterator[Conversation]:
    """The file's conversations, if it is of a kind that has questions."""
    with open_text(str(file)) as source:
        try:
            value = json.load(source)
        except (ValueError, RecursionError):
            return  # JSON Lines, or broken: the transcript readers say which
    samples = value if isinstance(value, list) else [value]
    if not samples or not isinstance(samples[0], dict):
        return
    if "qa" in samples[0]:
        yield from map(_locomo, msgspec.convert(samples, list[_Locomo]))
    elif "haystack_sessions" in samples[0]:
        yield from map(_longmemeval, msgspec.convert(samples, list[_LongMemEval]))
    elif isinstance(value, dict) and value.get("questions"):
        yield _with_questions(file.name, msgspec.convert(value, _WithQuestions))


class _Question(msgspec.Struct):
    question: str
    evidence: list[int]
    answer: str | int | float = ""


class _WithQuestions(msgspec.Struct):
    messages: list[Message]
    questions: list[_Question]
    times: list[datetime | None] = []


def _with_questions(name: str, file: _WithQuestions) -> Conversation:
    messages = chat_form(transcripts.Transcript(name, "openai", file.messages)).messages
    if file.times and len(file.times) != len(messages):
        raise MessageError(f"times has {len(file.times)} entries, for {len(messages)} messages")
    times = tuple(time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time else None for time in file.times)
    for number, question in enumerate(file.questions, 1):
        if not question.evidence or not all(0 <= index < len(messages) for index in question.evidence):
            raise MessageError(f"question {number}: evidence must list message indexes from 0 to {len(messages) - 1}")
    questions = (Question(asked.question, str(asked.answer), tuple(asked.evidence)) for asked in file.questions)
    return Conversation(name, messages, tuple(questions), times=times or _stamped(messages))


def _stamped(messages: list[Message]) -> tuple[float | None, ...]:
    """The published data sets date whole sessions, which here is a stamp on the first message of each."""
    stamps = (dates.stamp(text.content(message)) for message in messages)
    stated = (found and found.when.replace(tzinfo=found.when.tzinfo or UTC).timestamp() for found in stamps)
    return tuple(accumulate(stated, lambda last, time: time or last))


class _LocomoLine(msgspec.Struct):
    speaker: str
    dia_id: str
    text: str
    blip_caption: str | None = None


class _LocomoQuestion(msgspec.Struct):
    question: str
    category: int
    evidence: list[str] = []
    answer: str | int | float | None = None


class _Locomo(msgspec.Struct):
    conversation: dict[str, str | list[_LocomoLine]]
    qa: list[_LocomoQuestion]
    sample_id: str | int = "locomo"


def _locomo(sample: _Locomo) -> Conversation:
    """The first speaker is the user. Each session starts with its date."""
    chat = sample.conversation
    sessions = {
        int(key.removeprefix("session_")): lines
        for key, lines in chat.items()
        if re.fullmatch(r"session_\d+", key) and isinstance(lines, list)
    }
    messages = [dict(_SYSTEM)]
    positions: dict[tuple[int, int], int] = {}
    user = None
    for number, lines in sorted(sessions.items()):
        for line in lines:
            user = user or line.speaker
            date = chat.get(f"session_{number}_date_time") if line is lines[0] else None
            photo = f" [photo: {line.blip_caption}]" if line.blip_caption else ""
            positions.update(dict.fromkeys(_dialogue_ids(line.dia_id), len(messages)))
            messages.append(_said(line.speaker == user, date, f"{line.speaker}: {line.text}{photo}"))
    questions = []
    for asked in sample.qa:
        evidence = {positions[cited] for cited in _dialogue_ids(" ".join(asked.evidence)) if cited in positions}
        if evidence and asked.category != _LOCOMO_UNANSWERABLE:
            questions.append(Question(asked.question, str(asked.answer), tuple(sorted(evidence))))
    return Conversation(str(sample.sample_id), messages, tuple(questions), times=_stamped(messages))


def _dialogue_ids(cited: str) -> list[tuple[int, int]]:
    return [(int(session), int(line)) for session, line in _DIALOGUE_ID.findall(cited)]


class _LongMemEvalLine(msgspec.Struct):
    role: str
    content: str
    has_answer: bool = False


class _LongMemEval(msgspec.Struct):
    question_id: str
    question: str
    answer: str | int | float
    haystack_dates: list[str]
    haystack_sessions: list[list[_LongMemEvalLine]]
    question_date: str = ""


def _longmemeval(sample: _LongMemEval) -> Conversation:
    """Sessions follow in order of date. An abstention question has no evidence, and is not asked."""
    if len(sample.haystack_dates) != len(sample.haystack_sessions):
        raise MessageError(f"question {sample.question_id}: haystack_dates and haystack_sessions differ in length")
    messages = [dict(_SYSTEM)]
    evidence = []
    for date, lines in sorted(zip(sample.haystack_dates, sample.haystack_sessions, strict=True), key=lambda s: s[0]):
        for line in lines:
            if line.content.strip():
                if line.has_answer:
                    evidence.append(len(messages))
                messages.append(_said(line.role == "user", date if line is lines[0] else None, line.content))
    answerable = evidence and not sample.question_id.endswith("_abs")
    question = Question(sample.question, str(sample.answer), tuple(evidence))
    [asked_at] = _stamped([_said(True, sample.question_date, "")])
    questions = (question,) if answerable else ()
    return Conversation(sample.question_id, messages, questions, times=_stamped(messages), asked_at=asked_at)


def _said(by_user: bool, date: Any, words: str) -> Message:
    return {"role": "user" if by_user else "assistant", "content": f"({date}) {words}" if date else words}

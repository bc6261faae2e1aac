"""Every row works on Chat Completions messages, so recordings in other formats are put into that form."""

from itertools import zip_longest

from pager.formats import FORMATS, Parsed
from pager.transcripts import Transcript
from pager_bench.dialect import add_as_chat
from pager_bench.workloads import Conversation, Message


def chat_form(transcript: Transcript) -> Conversation:
    """Text, calls and results, without thinking. Messages that are in this format already keep their indexes."""
    source, chat = FORMATS[transcript.format], FORMATS["openai"]
    messages: list[Message] = []
    if transcript.system:
        messages.append({"role": "system", "content": source.parse(source.system_message(transcript.system)).text})
    times: list[float | None] = [None] * len(messages)
    parsed: list[Parsed] = []
    for original, time in zip_longest(transcript.messages, transcript.times or ()):
        parsed.append(source.parse(source.paired(original, reversed(parsed))))
        written = chat.write(parsed[-1])
        if source is chat:
            messages += written or [{"role": parsed[-1].role, "content": ""}]
        else:
            add_as_chat(messages, written)
        times += [time] * (len(messages) - len(times))
    return Conversation(transcript.name, messages, times=tuple(times))

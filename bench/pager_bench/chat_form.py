"""Every row works on Chat Completions messages, so recordings in other formats are put into that form."""

from itertools import zip_longest

from pager.formats import FORMATS
from pager.transcripts import Transcript
from pager_bench import text
from pager_bench.workloads import Conversation, Message


def chat_form(transcript: Transcript) -> Conversation:
    """Text, calls and results, without thinking. Messages that are in this format already keep their indexes."""
    source, chat = FORMATS[transcript.format], FORMATS["openai"]
    messages: list[Message] = []
    if transcript.system:
        messages.append({"role": "system", "content": text.content({"content": transcript.system})})
    times: list[float | None] = [None] * len(messages)
    for original, time in zip_longest(transcript.messages, transcript.times or ()):
        parsed = source.parse(original)
        written = chat.write(parsed)
        if source is chat:
            messages += written or [{"role": parsed.role, "content": ""}]
        elif written and messages and written[0]["role"] == messages[-1]["role"] == "assistant":
            messages[-1] = chat.joined(messages[-1], written[0])  # one reply can span several items
        else:
            messages += written
        times += [time] * (len(messages) - len(times))
    return Conversation(transcript.name, messages, times=tuple(times))

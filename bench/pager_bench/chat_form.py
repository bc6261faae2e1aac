"""Every row works on Chat Completions messages, so recordings in other formats are put into that form."""

from pager.formats import FORMATS
from pager.transcripts import Transcript
from pager_bench import text
from pager_bench.workloads import Message


def chat_form(transcript: Transcript) -> list[Message]:
    """Text, calls and results, without thinking. Messages that are in this format already keep their indexes."""
    source, chat = FORMATS[transcript.format], FORMATS["openai"]
    messages: list[Message] = []
    if transcript.system:
        messages.append({"role": "system", "content": text.content({"content": transcript.system})})
    for original in transcript.messages:
        parsed = source.parse(original)
        written = chat.write(parsed)
        if source is chat:
            messages += written or [{"role": parsed.role, "content": ""}]
        elif written and messages and written[0]["role"] == messages[-1]["role"] == "assistant":
            messages[-1] = chat.joined(messages[-1], written[0])  # one reply can span several items
        else:
            messages += written
    return messages

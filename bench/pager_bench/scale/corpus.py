"""An endless agent conversation, made of the source and documentation files that are at hand."""

import json
import os
import random
import re
import sysconfig
from collections.abc import Iterator, Sequence
from itertools import count, cycle, islice
from pathlib import Path

from pager.errors import PagerError
from pager_bench.workloads import Message

_SUFFIXES = (".py", ".pyi", ".h", ".c", ".js", ".md", ".rst", ".txt")
_FILE_BYTES = range(1_000, 400_000)  # larger files are mostly generated tables
_SENTENCE = re.compile(r"[A-Z][a-z]* (?:[a-z'`,()-]+\s+){6,40}[a-z]+\.")


def text_files(folders: Sequence[Path]) -> list[Path]:
    """In a fixed, shuffled order. By default, those of Python's library and the installed packages."""
    roots = folders or {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib")}
    walked = (step for root in roots for step in os.walk(root))
    found = {os.path.join(folder, name) for folder, _, names in walked for name in names if name.endswith(_SUFFIXES)}
    files = [Path(path) for path in sorted(found) if os.path.isfile(path) and os.path.getsize(path) in _FILE_BYTES]
    if not files:
        raise PagerError(f"no source or text files of 1 to 400 KB are in {', '.join(map(str, roots))}")
    random.Random(0).shuffle(files)
    return files


class Corpus:
    """The user asks about a file, and the agent reads it piece by piece and answers, in the file's own sentences."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._files, self._calls = files, count(1)
        self._messages = self._conversation()
        self.text_bytes = 0  # of what has been taken: contents and arguments, without their JSON
        self.laps = 0.0  # above 1, the files have been used more than once

    def take(self, number: int) -> list[Message]:
        """Messages alternate, so an even number of them ends where the model would be called."""
        messages = list(islice(self._messages, number))
        for message in messages:
            arguments = "".join(call["function"]["arguments"] for call in message.get("tool_calls", ()))
            self.text_bytes += len(((message["content"] or "") + arguments).encode())
        return messages

    def questions(self, number: int) -> list[str]:
        """Sentences from files that the conversation has been through."""
        seen, chance = self._files[: 1 + int(self.laps * len(self._files))], random.Random(1)
        return [_prose(_read(path), 1, chance) for path in chance.choices(seen, k=number)]

    def _conversation(self) -> Iterator[Message]:
        yield {"role": "system", "content": "You review code. Read each file that the user names, then explain it."}
        text, chance = "", random.Random(0)
        for index, path in enumerate(cycle(self._files)):
            self.laps = index / len(self._files)
            if index:
                yield {"role": "assistant", "content": _prose(text, 6, chance)}
            text, name = _read(path), "/".join(path.parts[-3:])
            yield {"role": "user", "content": f"Explain {name}. {_prose(text, 2, chance)}"}
            start = 0
            while start < len(text):
                stop = text.find("\n", start + chance.randrange(400, 5_200)) + 1 or len(text)
                yield from self._round(name, start, text[start:stop])
                start = stop

    def _round(self, name: str, offset: int, text: str) -> Iterator[Message]:
        id = f"call_{next(self._calls):020d}"
        function = {"name": "read", "arguments": json.dumps({"path": name, "offset": offset}, ensure_ascii=False)}
        yield {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": id, "type": "function", "function": function}],
        }
        yield {"role": "tool", "tool_call_id": id, "content": text}


def _prose(text: str, most: int, chance: random.Random) -> str:
    sentences = _SENTENCE.findall(text[:12_000]) or [text[-100:]]
    return " ".join(" ".join(chance.sample(sentences, min(most, len(sentences)))).split()) or "Done."


def _read(path: Path) -> str:
    return path.read_text("utf-8", "replace")

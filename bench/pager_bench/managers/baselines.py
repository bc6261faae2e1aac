"""The usual ways to fit a budget, each in a strong form: all keep the system text and the task, and cut legally."""

import re
import sqlite3
from collections.abc import Iterator

from pager_bench import text
from pager_bench.managers.base import Manager, Setting
from pager_bench.workloads import Message


class Window(Manager):
    """The newest messages that fit."""

    def fit(self, history: list[Message]) -> list[Message]:
        return self.window(history, self.budget)[0]

    def window(self, history: list[Message], budget: int, earliest: int = 0) -> tuple[list[Message], int]:
        """A prompt, and the index at which its tail starts, which is no sooner than `earliest`."""
        head = next((index + 1 for index, message in enumerate(history) if message["role"] == "user"), 0)
        room = budget - self.meter.prompt(history[:head])
        start = len(history)
        for index in range(len(history) - 1, max(head, earliest) - 1, -1):
            room -= self.meter.message(history[index])
            if room < 0 and start < len(history):
                break
            if history[index]["role"] != "tool":
                start = index
        return self._clipped(history[:head] + history[start:]), start

    def _clipped(self, prompt: list[Message]) -> list[Message]:
        """When even the newest group is too large, its longest texts lose their middles."""
        while (excess := self.meter.prompt(prompt) - self.budget) > 0:
            longest = max(range(len(prompt)), key=lambda index: len(text.content(prompt[index])))
            words = text.content(prompt[longest])
            if len(words) < 100:
                break  # the excess is in a call's arguments, which must stay whole
            kept = int(len(words) * max(0.25, 0.98 - excess / self.meter.text(words))) // 2 - 8
            prompt[longest] = {**prompt[longest], "content": f"{words[:kept]}\n[...]\n{words[-kept:]}"}
        return prompt


class Halving(Window):
    """Grows until it is full, then drops to half of the budget. Between drops the cache stays warm."""

    start = 0

    def fit(self, history: list[Message]) -> list[Message]:
        if not self.start and self.meter.prompt(history) <= self.budget:
            return history
        prompt, start = self.window(history, self.budget, self.start)
        if start > self.start:
            prompt, self.start = self.window(history, self.budget // 2, self.start)
        return prompt


class Masking(Window):
    """Blanks the oldest tool results until the history fits. The newest ten stay; past that it is a window."""

    SPARED = 10

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.masked: list[Message] = []
        self.whole_results: list[int] = []

    def fit(self, history: list[Message]) -> list[Message]:
        self.whole_results += [i for i in range(len(self.masked), len(history)) if history[i]["role"] == "tool"]
        self.masked += history[len(self.masked) :]
        excess = self.meter.prompt(self.masked) - self.budget
        while excess > 0 and len(self.whole_results) > self.SPARED:
            index = self.whole_results.pop(0)
            blank = {**history[index], "content": "[old output omitted]"}
            if (saved := self.meter.message(history[index]) - self.meter.message(blank)) > 0:
                self.masked[index] = blank
                excess -= saved
        return super().fit(self.masked)


class Retrieval(Window):
    """A shorter window, with older passages that BM25 picks anew for every turn. The index is SQLite's FTS5."""

    RETRIEVED_SHARE = 0.35
    PASSAGE_CHARACTERS = 800
    QUERY_WORDS = 64
    HEADING = "Passages from earlier in this conversation:"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.index = sqlite3.connect(":memory:")
        self.index.execute("CREATE VIRTUAL TABLE passages USING fts5(body, tokenize=porter)")
        self.passages: list[str] = []
        self.first_passage: list[int] = []  # of each message

    def fit(self, history: list[Message]) -> list[Message]:
        for message in history[len(self.first_passage) :]:
            self.first_passage.append(len(self.passages))
            for passage in self._split(text.whole(message)):
                self.index.execute("INSERT INTO passages(rowid, body) VALUES (?, ?)", (len(self.passages), passage))
                self.passages.append(passage)
        if self.meter.prompt(history) <= self.budget:
            return history
        prompt, start = self.window(history, int(self.budget * (1 - self.RETRIEVED_SHARE)))
        room = self.budget - self.meter.prompt(prompt) - self.meter.text(self.HEADING) - 4
        chosen: dict[str, int] = {}
        for number in self._search(history, self.first_passage[start] if start < len(history) else 0):
            passage = self.passages[number]
            if passage not in chosen and (size := self.meter.text(passage) + 2) <= room:
                chosen[passage] = number
                room -= size
        if chosen:
            parts = [self.HEADING, *sorted(chosen, key=chosen.__getitem__), text.content(prompt[-1])]
            prompt[-1] = {**prompt[-1], "content": "\n\n".join(parts)}
        return prompt

    def close(self) -> None:
        self.index.close()

    def _search(self, history: list[Message], before: int) -> list[int]:
        """The query is the user's message, or the latest call with its results."""
        newest = max(index for index, message in enumerate(history) if message["role"] != "tool")
        words = dict.fromkeys(re.findall(r"[^\W_]{2,}", " ".join(map(text.whole, history[newest:]))[:4_000].lower()))
        query = " OR ".join(f'"{word}"' for word in list(words)[: self.QUERY_WORDS]) or '""'
        sql = "SELECT rowid FROM passages WHERE passages MATCH ? AND rowid < ? ORDER BY rank, rowid DESC LIMIT 200"
        return [number for (number,) in self.index.execute(sql, (query, before))]

    def _split(self, whole: str) -> Iterator[str]:
        """Passages that end with a line where they can."""
        start = 0
        while start < len(whole):
            end = start + self.PASSAGE_CHARACTERS
            if end < len(whole):
                end = whole.rfind("\n", start, end) + 1 or whole.rfind(". ", start, end) + 1 or end
            if passage := whole[start:end].strip("\n"):
                yield passage
            start = end

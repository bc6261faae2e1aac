"""From a recipe to the messages of a view. Whatever the last view also held is reused, not built again."""

from collections.abc import Callable, Mapping, Sequence
from operator import is_
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from pager.formats import FORMATS, Format, Message, digest
from pager.formats.base import notice
from pager.formats.repair import Item, Repair
from pager.paging import block
from pager.paging.clip import clipped
from pager.paging.faults import recalled_text
from pager.records.view import Incoming, LogReader, MemoryBlock, ViewSpec
from pager.tokens import Counter

T = TypeVar("T")

_FEW = 64  # more new messages than this may not fit, and are not worth reading to find out


class _Rendering(NamedTuple):
    """A view that ended with nothing open, so that further groups can simply follow it."""

    spec: ViewSpec
    blocks: Sequence[MemoryBlock]
    ids: list[int]  # every message that it shows, and how the caller sent each
    sent: list[Incoming | None]
    items: list[Item]
    calls: set[str]


class Renderer:
    def __init__(self, log: LogReader, counter: Counter, format: Format) -> None:
        self._shelf, self._counter, self.format = log, counter, format
        self.sent: Mapping[int, Incoming] = {}
        self._used: dict[Any, Any] = {}
        self._earlier: dict[Any, Any] = {}
        self._last: _Rendering | None = None
        self._extended = False

    def sweep(self) -> None:
        """Forget what has not been used since the last sweep."""
        if not self._extended:  # or the earlier messages would count as unused
            self._earlier, self._used = self._used, {}

    def items(self, spec: ViewSpec, blocks: Sequence[MemoryBlock], ceiling: float = float("inf")) -> list[Item] | None:
        """The view's messages, or None as soon as they are known to take more than `ceiling` tokens."""
        items = self._last and self._extension(self._last, spec, blocks, ceiling)
        self._extended = bool(items)
        return items or self._whole(spec, blocks, ceiling)

    def _extension(
        self, last: _Rendering, spec: ViewSpec, blocks: Sequence[MemoryBlock], ceiling: float
    ) -> list[Item] | None:
        """The ordinary turn: the last view, and new groups that need no mending."""
        added = spec.tail.slice(len(last.spec.tail), len(spec.tail))
        before = replace(last.spec, tail=last.spec.tail + added, variants=spec.variants, preamble=spec.preamble)
        if before != spec or len(added) > _FEW or last.blocks != blocks:
            return None
        if not all(map(is_, map(self.sent.get, last.ids), last.sent)):
            return None
        shown = [self.shown(id, spec) for id in added]
        run = [item for items in shown for item in items]
        calls = [call.call for item in run for call in item.parsed.calls]
        if not (run and all(shown) and run[0].parsed.role == "assistant" and last.calls.isdisjoint(calls)):
            return None
        repair = Repair(self.format, self._make)
        if repair.run(run) != run or not repair.settled or sum(item.tokens for item in run) > ceiling:
            return None
        ids, sent = [*last.ids, *added], [*last.sent, *map(self.sent.get, added)]
        self._last = _Rendering(spec, blocks, ids, sent, last.items + run, last.calls.union(calls))
        return self._last.items

    def _whole(self, spec: ViewSpec, blocks: Sequence[MemoryBlock], ceiling: float) -> list[Item] | None:
        run: list[Item | None] = []
        layout, gaps, total = spec.layout, spec.gaps.spans, 0
        for id in reversed(spec.tail):
            shown = self.shown(id, spec)
            run += reversed(shown) if shown else [None]
            if gaps and id in spec.gaps:
                run.append(None)
            total += sum(item.tokens for item in shown)
            if total > ceiling:
                return None
        if layout.last_cold not in (0, layout.kept.last):
            run.append(None)
        for id in reversed(layout.kept):
            holds_memory = id == layout.task and blocks
            run += [self._task(spec, blocks)] if holds_memory else reversed(self.shown(id, spec))
        if blocks and not layout.task:
            run.append(self._task(spec, blocks))
        repair = Repair(self.format, self._make)
        items = repair.run(run[::-1])
        if spec.faults or spec.remarks:
            items = [self._with_additions(item, spec) for item in items]
        if repair.settled:
            ids = [*layout.kept, layout.inlined_request, *spec.tail]
            calls = {part.call for item in filter(None, run) for part in item.parsed.parts}
            self._last = _Rendering(spec, blocks, ids, list(map(self.sent.get, ids)), items, calls)
        return items

    def tokens(self, id: int, spec: ViewSpec) -> int:
        return sum(item.tokens for item in self.shown(id, spec))

    def own_tokens(self, id: int, spec: ViewSpec) -> int:
        """The size of a request where it stands without the tool results beside it."""
        return sum(
            self._counter.message(self._own_blocks(item)) if item.parsed.results else item.tokens
            for item in self.shown(id, spec)
        )

    def shown(self, id: int, spec: ViewSpec) -> tuple[Item, ...]:
        """One stored message as the view shows it: usually as one item, and unchanged."""
        sent, clip = self.sent.get(id), spec.clips.get(id)
        thinking_stripped = bool(spec.thinking_stripped.spans) and id in spec.thinking_stripped
        # The value holds `sent`, which keeps its identity from being reused.
        key = (id, id_of(sent), clip, thinking_stripped, clip and spec.read_tool)
        return self._remembered(key, lambda: (self._show(id, sent, spec, thinking_stripped), sent))[0]

    def _show(self, id: int, sent: Incoming | None, spec: ViewSpec, thinking_stripped: bool) -> tuple[Item, ...]:
        entry = self._shelf.entry(id)
        original, known = sent or (self._shelf.message(id), entry.digest)
        own, message = self.format if sent else FORMATS[entry.format], original
        parsed = own.parse(message)
        if clip := spec.clips.get(id):
            message = clipped(parsed, message, entry, clip, own, self._shelf, spec.read_tool)
        if own is not self.format:
            return tuple(self._item(m, (id,), joins=True) for m in self.format.write(own.parse(message)))
        if thinking_stripped and any(part.kind == "thinking" for part in parsed.parts):
            message = own.without_thinking(message)
        if not (tidied := own.tidy(message)):
            return ()
        if tidied is not original or not (sent or digest(original) == known):  # a drop can alter what is stored
            return (self._item(tidied, (id,)),)
        counted = known == entry.digest and entry.format == own.name
        return (Item(original, parsed, entry.tokens if counted else self._counter.message(original), known, (id,)),)

    def memory_text(self, memory: MemoryBlock, read_tool: str, first: bool) -> str:
        key = ("memory", id_of(memory), read_tool, first)
        return self._remembered(key, lambda: (block.memory_text(memory, self._shelf, read_tool, first), memory))[0]

    def _task(self, spec: ViewSpec, blocks: Sequence[MemoryBlock]) -> Item:
        """The task's message, followed by the memory block and, if the tail lacks it, the latest request."""
        layout, format = spec.layout, self.format
        task = self.shown(layout.task, spec)[-1:] if layout.task else ()
        inlined_request = self.shown(layout.inlined_request, spec)[-1:] if layout.inlined_request else ()
        texts = [self.memory_text(memory, spec.read_tool, not index) for index, memory in enumerate(blocks)]

        def build() -> Message:
            content = [b for item in task for b in self._own_blocks(item)]
            content += [format.text_block(text) for text in texts]
            content.append(format.text_block(block.END + f"\n{block.LATEST_REQUEST}" * len(inlined_request)))
            content += [b for item in inlined_request for b in self._own_blocks(item)]
            return (task[0].message if task else {"role": "user"}) | {"content": content}

        entries = tuple(filter(None, (layout.inlined_request, layout.task)))
        return self._make(("task", *task, *texts, *inlined_request), build, entries, False)

    def memory_blocks(self, spec: ViewSpec, blocks: Sequence[MemoryBlock]) -> tuple[int, int]:
        """Where the parts of the memory block stand among the blocks of the task's message."""
        task = self.shown(spec.layout.task, spec)[-1:] if spec.layout.task else ()
        first = sum(len(self._own_blocks(item)) for item in task)
        return first, first + len(blocks)

    def _own_blocks(self, item: Item) -> list[Message]:
        """A user message's content without the tool results in it."""
        if not item.parsed.results:
            return self.format.content(item.message)
        rest = self.format.without_results(item.message, item.parsed.results)
        return self.format.content(rest) if rest else []

    def _with_additions(self, item: Item, spec: ViewSpec) -> Item:
        for id in item.entries:
            pages, remark = spec.faults.get(id), spec.remarks.get(id)
            if (pages or remark) and self.format.append_point(item.message):
                item = self._added(item, pages or (), remark)
        return item

    def _added(self, item: Item, ids: tuple[int, ...], remark: str | None) -> Item:
        def build() -> Message:
            pages = [page for id in ids for page in self._shelf.pages(id, id + 1)]
            texts = filter(None, [recalled_text(pages) if pages else "", remark and notice(remark)])
            return self.format.attached(item.message, "\n".join(texts))

        return self._make(("added", item, ids, remark), build, item.entries, False)

    def _make(
        self, key: tuple[object, ...], build: Callable[[], Message], entries: tuple[int, ...], joins: bool
    ) -> Item:
        return self._remembered(key, lambda: self._item(build(), entries, joins))

    def _item(self, message: Message, entries: tuple[int, ...], joins: bool = False) -> Item:
        parsed = self.format.parse(message)
        return Item(message, parsed, self._counter.message(message), digest(message), entries, True, joins)

    def _remembered(self, key: object, build: Callable[[], T]) -> T:
        value: T | None = self._used.get(key)
        if value is None:
            value = self._used[key] = self._earlier.get(key) or build()
        return value


id_of = id

"""From a ViewSpec to the messages of a view. Whatever the last view also held is reused, not built again."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import is_
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from pager import frozen
from pager.formats import Format, Message, Parsed
from pager.formats.base import TextCounter
from pager.formats.repair import Item, Repair
from pager.frozen import memory as frozen_memory
from pager.paging.clip import clipped
from pager.paging.text import block_text, heading_of
from pager.quoting import notice, page_range
from pager.ranges import START
from pager.records.conversion import converted
from pager.records.media import image_block
from pager.records.view import Incoming, LogReader, MemoryBlock, ViewSpec
from pager.tokens import Counter, PassageCounter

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
    """`sent` holds the caller's present wording of messages. Everything else in here is a cache."""

    def __init__(self, log: LogReader, counter: Counter, format: Format) -> None:
        self._log, self.counter, self.format = log, counter, format
        self.passages = PassageCounter(counter)
        self.sent: Mapping[int, Incoming] = {}
        self._formats: dict[tuple[str, int, bytes], Format] = {}
        self._used: dict[Any, Any] = {}
        self._earlier: dict[Any, Any] = {}
        self._last: _Rendering | None = None
        self._extended = False

    def sweep(self) -> None:
        """Forget what has not been used since the last sweep."""
        if not self._extended:  # or the earlier messages would count as unused
            self._earlier, self._used = self._used, {}
            self.passages.sweep()

    def items(
        self,
        spec: ViewSpec,
        blocks: Sequence[MemoryBlock],
        fault_block: MemoryBlock | None = None,
        ceiling: float = math.inf,
    ) -> list[Item] | None:
        """The view's messages, or None as soon as they are known to take more than `ceiling` tokens.

        `blocks` are the layout's. They and `fault_block` need not be stored yet.
        """
        items = self._last and self._extension(self._last, spec, blocks, ceiling)
        self._extended = bool(items)
        return items or self._whole(spec, blocks, fault_block, ceiling)

    def _format_of(self, spec: ViewSpec, name: str | None = None, version: int = 1) -> Format:
        """The view's format, or another, with the rules and notices that the view was laid out with.

        A message of a later `version` was in no view of the earlier release, so it gets its own rules.
        """
        key = (name or self.format.name, max(spec.version, version), spec.notices)
        if key not in self._formats:
            format = frozen.rules(key[1]).formats[key[0]]
            self._formats[key] = format.with_notices(self._log.notices(spec.notices))
        return self._formats[key]

    def _repair(self, spec: ViewSpec) -> Repair:
        return Repair(format := self._format_of(spec), partial(self._make, format))

    def _extension(
        self, last: _Rendering, spec: ViewSpec, blocks: Sequence[MemoryBlock], ceiling: float
    ) -> list[Item] | None:
        """The ordinary turn: the last view, and new groups that need no repair."""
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
        repair = self._repair(spec)
        if repair.run(run) != run or not repair.settled or sum(item.tokens for item in run) > ceiling:
            return None
        ids, sent = [*last.ids, *added], [*last.sent, *map(self.sent.get, added)]
        self._last = _Rendering(spec, blocks, ids, sent, last.items + run, last.calls.union(calls))
        return self._last.items

    def _whole(
        self, spec: ViewSpec, blocks: Sequence[MemoryBlock], fault_block: MemoryBlock | None, ceiling: float
    ) -> list[Item] | None:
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
            if self.format.reads_from_compaction and any(item.parsed.compacts for item in shown):
                ceiling = math.inf
        if layout.last_cold not in (START, layout.kept.last):
            run.append(None)
        for id in reversed(layout.kept):
            holds_memory = id == layout.task and blocks
            run += [self._task(spec, blocks)] if holds_memory else reversed(self.shown(id, spec))
        if blocks and not layout.task:
            run.append(self._task(spec, blocks))
        if layout.compaction:
            run += [None, self.compaction(layout.compaction, spec)]
        repair = self._repair(spec)
        items = repair.run(run[::-1])
        if layout.inlined_request:
            items = [self._after_request(item, layout.inlined_request, spec) for item in items]
        if spec.faults or spec.remarks:
            items = [self._with_additions(item, spec, fault_block) for item in items]
        if repair.settled:
            ids = [*layout.shown, *spec.tail]
            calls = {part.call for item in filter(None, run) for part in item.parsed.parts}
            self._last = _Rendering(spec, blocks, ids, list(map(self.sent.get, ids)), items, calls)
        return items

    def _after_request(self, item: Item, request: int, spec: ViewSpec) -> Item:
        """The open request has moved up to the task, and so before the older steps that are kept."""
        format = self._format_of(spec)
        is_older = item.parsed.calls and item.entries and item.entries[0] < request
        if not is_older or (message := format.in_current_turn(item.message)) is item.message:
            return item
        return self._make(format, ("after request", item), lambda: message, item.entries, item.joins)

    def compaction(self, id: int, spec: ViewSpec) -> Item:
        """The compaction in a message, as a message of its own."""
        format = self._format_of(spec)
        return self._make(
            format, ("compaction", id), lambda: format.split_compaction(self._log.message(id))[0], (), False
        )

    def tokens(self, id: int, spec: ViewSpec) -> int:
        return sum(item.tokens for item in self.shown(id, spec))

    def own_tokens(self, id: int, spec: ViewSpec) -> int:
        """The size of a request where it stands without the tool results beside it."""
        return sum(map(self._own_tokens, self.shown(id, spec)))

    def _own_tokens(self, item: Item) -> int:
        if not item.parsed.results:
            return item.tokens
        return self.format.count(self._user_message(self._own_blocks(item)), self.counter)

    def _user_message(self, blocks: list[Message]) -> Message:
        return self.format.with_content(self.format.say("user", ""), blocks)

    def shown(self, message: int, spec: ViewSpec) -> tuple[Item, ...]:
        """One stored message as the view shows it: usually as one item, and unchanged."""
        sent, clip = self.sent.get(message), spec.clips.get(message)
        strips_thinking = bool(spec.thinking_stripped.spans) and message in spec.thinking_stripped
        # The value holds `sent`, which keeps its identity from being reused.
        key = (message, id(sent), clip, strips_thinking, clip and spec.read_tool, spec.version, spec.notices)
        items = self._remembered(key, lambda: (self._show(message, sent, spec, strips_thinking), sent))[0]
        if spec.layout.compaction and message <= spec.layout.compaction and items and items[0].parsed.compacts:
            return self._without_compaction(items[0], spec)
        return items

    def _without_compaction(self, item: Item, spec: ViewSpec) -> tuple[Item, ...]:
        """The newest compaction opens the view, and has replaced the older ones."""
        format = self._format_of(spec)
        if not (rest := format.split_compaction(item.message)[1]):
            return ()
        return (self._make(format, ("after compaction", item), lambda: rest, item.entries, False),)

    def _show(self, id: int, sent: Incoming | None, spec: ViewSpec, strips_thinking: bool) -> tuple[Item, ...]:
        entry = self._log.entry(id)
        format = self._format_of(spec, version=entry.version)
        original, known = sent or (self._log.message(id), entry.digest)
        own, message = format if sent else self._format_of(spec, entry.format, entry.version), original
        parsed = own.parse(message)
        if clip := spec.clips.get(id):
            message = clipped(parsed, message, entry, clip, own, self._log, spec.read_tool)
        if own is not format:
            written = converted(own.parse(message), entry, self._log, format)
            return tuple(self._item(format, each, (id,), joins=True) for each in written)
        if strips_thinking and parsed.thinks:
            message = own.without_thinking(message)
        if not (repaired := own.repaired(message)):
            return ()
        if repaired is not original or not (sent or own.digest(original) == known):  # a drop can alter what is stored
            return (self._item(format, repaired, (id,)),)
        is_counted = known == entry.digest and entry.format == own.name
        tokens = entry.tokens if is_counted else own.count(original, self.counter)
        images, pictures = _image_tokens(own, original, parsed), own.pictures(original)
        return (Item(original, parsed, tokens, known, (id,), image_tokens=images, pictures=pictures),)

    def block_text(self, block: MemoryBlock, spec: ViewSpec, is_first: bool) -> str:
        heading = heading_of(block, self._format_of(spec).notices, spec.read_tool, is_first)
        return self._remembered((id(block), heading), lambda: (block_text(block, self._log, heading), block))[0]

    def _task(self, spec: ViewSpec, blocks: Sequence[MemoryBlock]) -> Item:
        """The task's message, followed by the memory block and, if the tail lacks it, the open request."""
        layout, format = spec.layout, self._format_of(spec)
        task = self.shown(layout.task, spec)[-1:] if layout.task else ()
        request = self.shown(layout.inlined_request, spec)[-1:] if layout.inlined_request else ()
        texts = [self.block_text(block, spec, index == 0) for index, block in enumerate(blocks)]
        turn = layout.request_after or len(texts)
        earlier, later = texts[:turn], texts[turn:]
        if later:
            earlier, later = [*earlier, format.notices.latest_request], [*later, format.notices.end_of_memory]
        else:
            earlier.append(format.notices.end_of_memory + (f"\n{format.notices.latest_request}" if request else ""))

        def build() -> Message:
            before, after = ([block for item in items for block in self._own_blocks(item)] for items in (task, request))
            content = [*before, *map(format.text_block, earlier), *after, *map(format.text_block, later)]
            content += self._images(blocks, format)
            return format.with_content(task[0].message, content) if task else self._user_message(content)

        entries = tuple(filter(None, (layout.inlined_request, layout.task)))
        counter = self.passages if spec.version > 1 else self.counter  # past views keep their size
        key = (format, "task", *task, *earlier, *request, *later)
        return self._remembered(key, lambda: self._item(format, build(), entries, counter=counter))

    def memory_span(self, spec: ViewSpec) -> range:
        """The content blocks of its message from the first of the memory to the last, with any request amid them."""
        layout = spec.layout

        def length(id: int | None) -> int:
            return sum(len(self._own_blocks(item)) for item in self.shown(id, spec)[-1:]) if id else 0

        is_divided = layout.request_after and layout.blocks[layout.request_after :]
        start, between = length(layout.task), 1 + length(layout.inlined_request) if is_divided else 0
        return range(start, start + len(layout.blocks) + between)

    def _own_blocks(self, item: Item) -> list[Message]:
        """A user message's content without the tool results in it."""
        if not item.parsed.results:
            return self.format.content(item.message)
        rest = self.format.without_results(item.message, item.parsed.results)
        return self.format.content(rest) if rest else []

    def _with_additions(self, item: Item, spec: ViewSpec, fault_block: MemoryBlock | None) -> Item:
        for id in item.entries:
            if (id in spec.faults or id in spec.remarks) and self.format.append_point(item.message):
                item = self._added(item, id, spec, fault_block)
        return item

    def _added(self, item: Item, id: int, spec: ViewSpec, unstored: MemoryBlock | None) -> Item:
        format, pages, number = self._format_of(spec), spec.faults.get(id, ()), spec.fault_blocks.get(id)

        def build() -> Message:
            if number is None:
                block = frozen_memory.fault_block(pages, self._log)
            else:
                block = unstored if unstored and unstored.number == number else self._log.block(number)
            texts = []
            if any(block.pieces):
                texts.append(block_text(block, self._log, block.heading) + format.notices.end_of_faults)
            if id in spec.remarks:
                texts.append(notice(spec.remarks[id]))
            message = format.attached(item.message, "\n".join(texts))
            return ((images := self._images([block], format)) and format.with_blocks(message, images)) or message

        return self._make(format, ("added", item, pages, number, spec.remarks.get(id)), build, item.entries, False)

    def _images(self, blocks: Sequence[MemoryBlock], format: Format) -> list[Message]:
        """The images that their pieces name, each after its page's id."""
        content = []
        for id in (piece.image for block in blocks for piece in block.pieces if piece.image):
            for image in filter(None, (image_block(page, self._log, format) for page in self._log.pages(id, id + 1))):
                content += [format.text_block(format.notices.image.format(page=page_range(id, id))), image]
        return content

    def _make(
        self,
        format: Format,
        key: tuple[object, ...],
        build: Callable[[], Message],
        entries: tuple[int, ...],
        joins: bool,
    ) -> Item:
        return self._remembered((format, *key), lambda: self._item(format, build(), entries, joins))

    def _item(
        self,
        format: Format,
        message: Message,
        entries: tuple[int, ...],
        joins: bool = False,
        counter: TextCounter | None = None,
    ) -> Item:
        parsed, tokens = format.parse(message), format.count(message, counter or self.counter)
        images = _image_tokens(format, message, parsed)
        return Item(
            message, parsed, tokens, format.digest(message), entries, True, joins, images, format.pictures(message)
        )

    def _remembered(self, key: object, build: Callable[[], T]) -> T:
        value: T | None = self._used.get(key)
        if value is None:
            value = self._used[key] = self._earlier.get(key) or build()
        return value


def _image_tokens(format: Format, message: Message, parsed: Parsed) -> int:
    return format.image_tokens(message) if any(part.kind == "image" for part in parsed.parts) else 0

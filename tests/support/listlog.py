"""A log that is only lists, and snapshots of it, for testing plans without a store."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from pager.formats import FORMATS, digest
from pager.notices import NOTICES
from pager.paging.finish import finish
from pager.paging.plan import extend, make_room, rearrange, take_snapshot
from pager.paging.policies import POLICIES
from pager.paging.preamble import Preamble
from pager.paging.render import Renderer
from pager.paging.snapshot import ViewOptions
from pager.paging.story import Reading
from pager.ranges import IdSequence
from pager.records.groups import calls_answered
from pager.records.message import Entry
from pager.records.split import describe
from pager.records.state import Config, State
from pager.records.statements import sets_a_rule
from pager.tokens import Counter

COUNTER = Counter()


@dataclass
class ListLog:
    format: str = "openai"
    stored: list = field(default_factory=list)  # (entry, message)
    all_pages: list = field(default_factory=list)
    blocks: dict = field(default_factory=dict)

    def add(self, messages):
        for message in messages[len(self.stored) :]:
            parsed, sizes = FORMATS[self.format].parse(message), [entry.tokens for entry, _ in self.stored]
            numbers = FORMATS[self.format].count(message, COUNTER), sum(sizes), len(self.all_pages) + 1, 0, 0
            blank = Entry(len(sizes) + 1, self.format, parsed.role, digest(message), *numbers)
            entry, pages, _ = describe(parsed, blank, calls_answered(self, self.path, parsed.results))
            self.stored.append((entry, message))
            self.all_pages += pages
        return self

    @property
    def path(self):
        return IdSequence.of(entry.id for entry, _ in self.stored)

    def entry(self, id):
        return self.stored[id - 1][0]

    def entries(self, ids):
        return map(self.entry, ids)

    def message(self, id):
        return self.stored[id - 1][1]

    def pages(self, start, stop):
        return self.all_pages[max(start, 1) - 1 : stop - 1]

    def block(self, number):
        return self.blocks[number]

    def notices(self, key):
        return NOTICES

    def summaries(self):
        return []

    def requests(self):
        return [(entry.id, entry.tokens) for entry, _ in reversed(self.stored) if entry.request]

    def anchors(self):
        return [entry.id for entry, _ in reversed(self.stored) if entry.stateful or entry.role == "system"]

    def rules(self):
        return [page.message for page in self.all_pages[::-1] if page.kind == "user" and sets_a_rule(page.text)]

    def corrections(self):
        return []

    def snapshot(self, budget, after=None, options=None, **fields):
        """`after` is the last turn's plan, and `fields` are those of the state."""
        format, pages = FORMATS[self.format], len(self.all_pages)
        state = State(
            config=Config(budget, self.format), path=self.path, next_id=len(self.stored) + 1, next_page=pages + 1
        )
        if after:
            self.blocks |= {block.number: block for block in (*after.blocks, after.fault_block) if block}
            state = replace(state, view=after.spec, first_unshown_id=after.spec.tail.last + 1)
        state = replace(state, next_block=len(self.blocks) + 1, **fields)
        preamble, renderer = Preamble.of([], None, None, format, COUNTER), Renderer(self, COUNTER, format)
        return take_snapshot(
            state, self, renderer, Reading(), POLICIES["default"](), preamble, options or ViewOptions(), budget, b"now"
        )


def planned(snapshot, relevant=()):
    extended = rearrange(snapshot) if snapshot.stale else extend(snapshot)
    return finish(snapshot, make_room(snapshot, extended, relevant))

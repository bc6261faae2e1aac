"""Building the plans of earlier turns again."""

from pager.formats import FORMATS
from pager.log import views
from pager.log.log import Log
from pager.paging.preamble import Preamble
from pager.paging.render import Renderer
from pager.records.plan import Plan
from pager.records.view import blocks_of
from pager.tokens import Counter


class PastViews:
    """Going through turns in order builds each message once."""

    def __init__(self, log: Log, counter: Counter) -> None:
        self._log, self._counter = log, counter
        self._last: tuple[Renderer, Preamble] | None = None

    def plan(self, turn: int) -> tuple[Plan, Preamble]:
        log = self._log
        spec = views.stored_spec(log, turn)
        format = FORMATS[spec.format]
        if self._last is None or (self._last[0].format, self._last[1].keys) != (format, spec.preamble):
            system, tools, *head = map(log.text, spec.preamble)
            preamble = Preamble.of(list(filter(None, head)), system, tools, format, self._counter, spec.preamble)
            self._last = Renderer(log, self._counter, format), preamble
        renderer, preamble = self._last
        renderer.sweep()
        renderer.sent = views.stored_variants(log, spec.variants)
        blocks = blocks_of(spec, log)
        items = renderer.items(spec, blocks) or []
        return Plan(spec, blocks, items, deferred=preamble.deferred, factor=spec.factor), preamble

    @property
    def renderer(self) -> Renderer:
        """The one that built the last plan."""
        assert self._last
        return self._last[0]

"""Stubs: a line for each cold range that tells it apart from the others, made without a model."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from pager.paging.memory.draft import Draft
from pager.quoting import notice, one_line, page_range, quoted
from pager.ranges import IdSequence, Ranges
from pager.records.message import Call, Entry, shortened
from pager.records.view import LogReader, Piece, Section

STUB_TOKENS = 60
_MOST_STUBS = 16
_SAMPLED_MESSAGES = 48
_SAMPLED_PAGES = 8


def build(draft: Draft) -> Iterator[Section]:
    log, step = draft.snapshot.log, Ranges.of(draft.kept.unshown_step) & draft.cold
    count = max(1, min(_MOST_STUBS, round(draft.snapshot.settings.directory * draft.room / STUB_TOKENS)))
    yield section([*directory(draft.cold - step, count, log), *directory(step, 1, log)])


def section(stubs: Iterable[Piece]) -> Section:
    return Section("stubs", notice("paged out"), tuple(stubs))


def directory(cold: Ranges, count: int, log: LogReader, skew: float = 1.8, width: int = 190) -> list[Piece]:
    """At most `count` stubs that cover these messages. With `skew` above 1, older ranges are coarser."""
    sequence, size = IdSequence(cold.spans), len(cold)
    edges = {size - round(size * (step / count) ** skew) for step in range(count + 1)}
    edges = {0, size, *(_past_results(sequence, edge, log) for edge in edges if 0 < edge < size)}
    taken: set[str] = set()
    return [_stub(sequence.slice(first, end), log, taken, width) for first, end in pairwise(sorted(edges))]


def _past_results(sequence: IdSequence, edge: int, log: LogReader) -> int:
    """Results stay in the range of their call."""
    for entry in log.entries(sequence.slice(edge, edge + 16)):
        if entry.role != "tool":
            break
        edge += 1
    return edge


def _stub(ids: IdSequence, log: LogReader, taken: set[str], width: int) -> Piece:
    first, last = log.entry(next(iter(ids))), log.entry(ids.last)
    sample = list(log.entries(_sample(ids)))
    tokens = last.tokens_before + last.tokens - first.tokens_before
    size = f"{tokens / 1000:.0f}k" if tokens >= 2_000 else str(tokens)
    actions = _actions(sample, width * 2 // 3)
    terms = _terms(sample, log, taken, actions, width - len(actions)) if width else ""
    text = "; ".join(filter(None, [f"{size} tokens", actions, terms]))
    span = first.first_page, last.page_span[1]
    pages = f"[{page_range(span[0], span[1] - 1)}]"
    line = f"{pages}{quoted(' ' + one_line(text, 2 * width + 20))}".rstrip()
    return Piece(f"{line}\n", Ranges((span,)), remainder=f"{pages}\n")


def _sample(ids: IdSequence) -> list[int]:
    """All the messages, or evenly spread runs of them, so that calls come with their results."""
    size = len(ids)
    if size <= _SAMPLED_MESSAGES:
        return list(ids)
    starts = (step * (size - 6) // 7 for step in range(_SAMPLED_MESSAGES // 6))
    return [id for start in starts for id in ids.slice(start, start + 6)]


def _actions(entries: Sequence[Entry], width: int) -> str:
    """Tools and their targets. Writes come first, then reads of files, then failures."""
    failed = {call_id for entry in entries for call_id in entry.failed}
    calls = [call for entry in entries for call in entry.calls]

    def words(call: Call) -> str:
        path = call.file if call.file and len(call.target) > 44 else call.target
        return shortened(path, 44) + " (failed)" * (call.id in failed)

    chosen: dict[str, list[str]] = {}
    for call in sorted(calls, key=lambda call: (not call.writes, call.file != call.target, call.id not in failed)):
        target, cost = words(call), len(call.tool) * (call.tool not in chosen)
        if target not in chosen.get(call.tool, ()) and cost + len(target) <= width:
            chosen.setdefault(call.tool, []).append(target)
            width -= cost + len(target) + 2
    return "; ".join(f"{tool} {', '.join(filter(None, targets))}".rstrip() for tool, targets in chosen.items())


def _spread(entries: Sequence[Entry], count: int) -> Sequence[Entry]:
    return entries[:: math.ceil(len(entries) / count) or 1]


def _terms(entries: Sequence[Entry], log: LogReader, taken: set[str], actions: str, width: int) -> str:
    """Words that mark this range and that no earlier stub has used."""
    spoken = [entry for entry in entries if entry.request or (entry.role == "assistant" and not entry.calls)]
    sample = [*_spread(spoken, _SAMPLED_PAGES), *_spread([entry for entry in entries if entry.results], _SAMPLED_PAGES)]
    pages = [page for entry in sample for page in log.pages(entry.first_page, entry.first_page + 1) if page.quotable]
    counts = Counter(word for page in pages for word in page.terms)
    # A plain word that comes up in result after result is the tool's, such as "Success" or "Output".
    results = Counter(word for page in pages if page.call for word in page.terms if word.isalpha())
    taken.update(word.lower() for word, count in results.items() if count > 1 and (word.istitle() or word.islower()))
    terms: list[str] = []
    for word, _ in counts.most_common():
        if word.lower() not in taken and word not in actions and len(word) + 2 <= min(width, 40) and len(terms) < 8:
            taken.add(word.lower())
            terms.append(word)
            width -= len(word) + 2
    return f"about {', '.join(terms)}" if terms else ""

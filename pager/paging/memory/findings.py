"""The lines of pages, mails and rows that bear on the task, which outlast the rest of each."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from pager.paging.memory.draft import Draft
from pager.paging.settings import FINDINGS_SHARE
from pager.paging.story.steps import Step, cut
from pager.quoting import label, quoted
from pager.ranges import Ranges
from pager.records.derived import kept
from pager.records.prose import DOCUMENT
from pager.records.view import Piece
from pager_retrieval.words import query_terms, terms

_LINES_A_RESULT = 4
_WIDTH = 260  # characters of a line
_CHARACTERS_A_TOKEN = 3.3
_LABEL_CHARACTERS, _GAP_CHARACTERS = 15, 4
_SHORT_LABEL = 25  # characters
_TARGET_WIDTH = 100
_REQUEST_CHARACTERS = 4_000
_LATEST_REQUESTS = 3  # which say what is wanted, with the first
_FULL_SHARE_FROM = 2 / 3  # of the steps are sources, for findings to get all of their share
# The score of a line, where a word of the request that no other line has gives 1.
_AMOUNT_SCORE, _FIGURE_SCORE, _SHORT_RESULT_SCORE, _LEAST_SCORE = 0.6, 0.3, 0.5, 0.3
_SHORT_RESULT = 3  # lines
_BOILERPLATE_FACTOR = 0.1
_LEAST_OF_THE_BEST = 0.25
_BOUNDARY = re.compile(r"\n+|\\n|(?<=[.!?])\s+(?=[A-Z])|(?<=[。！？])|(?<=\}),\s*(?=\{)")
_AMOUNT = re.compile(r"[$€£¥₹] ?\d|\d ?(?:[$€£¥%]|USD|EUR|GBP)")


def chosen(draft: Draft, told: Ranges) -> list[Piece]:
    """Each result's best line first, then each one's second, and so on."""
    story, quotable = draft.story, draft.cold - draft.snapshot.overrides.omitted
    cold = [step for step in story.steps if step.result_pages and step.result_pages[0].message in quotable]
    works_on_code = any(not DOCUMENT.search(file.path) for file in story.files.all)
    steps = [step for step in cold if _is_source(step, works_on_code) and not Ranges.of(step.ends) & told]
    steps = list({step.signature: step for step in steps}.values())  # a later answer replaces an earlier one
    if not steps:
        return []
    requests = [said.text for said in story.dialogue if said.speaker == "user"]
    wanted = set(query_terms(" ".join([*requests[:1], *requests[-_LATEST_REQUESTS:]])[:_REQUEST_CHARACTERS]))
    lines = {step: _lines(step) for step in steps}
    everywhere = Counter(text for own in lines.values() for text in set(own))
    ranked = {step: _best(step, wanted, everywhere, len(steps)) for step in steps}

    room = FINDINGS_SHARE * draft.aim * _CHARACTERS_A_TOKEN * min(1, len(steps) / len(cold) / _FULL_SHARE_FROM)
    taken: dict[Step, list[int]] = {}
    for rank in range(_LINES_A_RESULT):
        for step in (step for step in reversed(steps) if rank < len(ranked[step])):
            cost = len(lines[step][ranked[step][rank]]) + _GAP_CHARACTERS
            if rank == 0:
                cost += len(_heading(step)) + _LABEL_CHARACTERS
            if cost <= room and (rank == 0 or step in taken):
                room -= cost
                taken.setdefault(step, []).append(ranked[step][rank])
    return [_piece(step, lines[step], sorted(indexes)) for step, indexes in taken.items()]


@kept
def _is_source(step: Step, works_on_code: bool) -> bool:
    """Code and the output of commands have the working set."""
    if step.failed:
        return False
    if step.listing:
        return not works_on_code and DOCUMENT.search(step.listing.path) is not None
    return step.kind == "lookup" or any(re.search(r"\b(?:curl|wget) ", command) for command in step.commands)


@kept
def _lines(step: Step) -> list[str]:
    return list(_sentences(step.output))


@kept
def _terms(step: Step) -> list[list[int]]:
    return list(map(terms, _lines(step)))


def _sentences(text: str) -> Iterator[str]:
    """Lines or sentences. A short label keeps the value on the next line."""
    held = ""
    for part in filter(None, map(str.strip, _BOUNDARY.split(text))):
        line, held = f"{held} {part}".lstrip(), ""
        if len(line) < _SHORT_LABEL and not re.search(r"[\d.]", line):
            held = line
        else:
            yield from re.findall(rf"\S.{{0,{_WIDTH}}}(?=[\s,]|\Z)|\S.{{0,{_WIDTH}}}", line)
    if held:
        yield held


def _best(step: Step, wanted: set[int], everywhere: Counter[str], results: int) -> list[int]:
    """By the request's words that are rare in this result, and by figures. What most results share is boilerplate."""
    lines, shared = _lines(step), list(map(wanted.intersection, _terms(step)))
    counts = Counter(term for own in shared for term in own)

    def score(index: int) -> float:
        line = lines[index]
        words = sum(1 / counts[term] ** 0.5 for term in shared[index])
        figures = _figures_score(line)
        value = 2 * (words + figures) if words and figures else words + figures
        if len(lines) <= _SHORT_RESULT:
            value += _SHORT_RESULT_SCORE
        return value * _BOILERPLATE_FACTOR if everywhere[line] > max(2, results / 2) else value

    scores = list(map(score, range(len(lines))))
    best = sorted(range(len(lines)), key=lambda index: -scores[index])[:_LINES_A_RESULT]
    return [index for index in best if scores[index] >= max(_LEAST_SCORE, _LEAST_OF_THE_BEST * scores[best[0]])]


def _figures_score(line: str) -> float:
    if _AMOUNT.search(line):
        return _AMOUNT_SCORE
    return _FIGURE_SCORE if re.search(r"\d", line) else 0.0


def _heading(step: Step) -> str:
    return f"{step.tool.rpartition('__')[2]} {cut(step.call.target, _TARGET_WIDTH)}".rstrip() + " gave"


def _piece(step: Step, lines: Sequence[str], indexes: Sequence[int]) -> Piece:
    # After a compaction, the call may have been stored anew, and so later than its result.
    pages = [*(page for page in step.call_pages if page.id < step.result_pages[0].id), *step.result_pages]
    text = " ".join(_with_gaps(lines, indexes))
    cites = Ranges.covering((own[0].id, own[-1].id + 1) for own in (step.call_pages, step.result_pages))
    hot = Ranges.of(page.id for page in step.result_pages if page.text.strip() in text)
    heading = label(pages[0].id, pages[-1].id, _heading(step)).rstrip()
    return Piece(f"{heading}{quoted(f' {text}')}\n", cites, hot, carried=Ranges.of(step.ends))


def _with_gaps(lines: Sequence[str], indexes: Sequence[int]) -> Iterator[str]:
    for before, index in zip([-1, *indexes], [*indexes, len(lines)], strict=True):
        if index > before + 1:
            yield "[…]"
        yield from lines[index : index + 1]

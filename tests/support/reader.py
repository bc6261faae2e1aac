"""A scripted model that reads more files than its budget holds, and then recalls a line of the first."""

from itertools import pairwise

from pager.formats import DEFAULT_FORMAT
from pager.tokens import Counter
from support.upstream import Call, Reply

SECRET = "zebra-7731"
FILES = 14


def file_text(name):
    lines = [f"{name} line {n}: the {n * 7919 % 101}th ledger entry is balanced" for n in range(30)]
    return "\n".join([*lines[:15], f"the vault opens with {SECRET}", *lines[15:]] if name == "f0" else lines)


def script(thinking=None):
    def answer(request):
        return Reply(
            f"It opens with {SECRET}." if SECRET in str(request.messages[-1]) else "Not found.", thinking=thinking
        )

    reads = [Call("read_file", {"path": f"f{n}"}) for n in range(FILES)]
    calls = [reads[:2], *([read] for read in reads[2:]), [Call("context_search", {"query": "what opens the vault"})]]
    return [*(Reply(calls=each, thinking=thinking) for each in calls), answer]


def tokens(messages):
    """As ctxpager counts them, which is the same in all three formats."""
    counter = Counter()
    return sum(DEFAULT_FORMAT.count(message, counter) for message in messages)


def check(requests, budget):
    """Every request fits, the secret had left before the search, and evictions were few."""
    counter = Counter()
    sizes = [tokens(r.messages) + DEFAULT_FORMAT.count_preamble(None, r.body["tools"], counter) for r in requests]
    assert max(sizes) <= budget < sum(counter.text(file_text(f"f{n}")) for n in range(FILES)) / 2
    assert SECRET in requests[1].text and SECRET not in requests[-2].text
    assert all({"read_file", "context_search", "context_read"} == set(r.tool_names) for r in requests)
    kept = sum(b.messages[: len(a.messages)] == a.messages for a, b in pairwise(requests))
    assert len(requests) // 3 <= kept < len(requests) - 2

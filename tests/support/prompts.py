"""Bury part of a conversation under later work, and read the prompt as a model would, whatever its exact wording."""

import re

from pager import Pager
from support.conversations import prose
from support.invariants import Checked, text_of

_LABEL = re.compile(r"^\[(?:p\d+(?:-p\d+)? ?|ctxpager: )([^\n]*?)\]", re.MULTILINE)


class Everything:
    """A policy that wants the oldest pages most, so that a test sees whatever may be quoted of them."""

    def rank(self, scene):
        return sorted(page.id for page in scene.candidates)


def source(name, lines=40):
    return [f"    {name}_total_{n} = compute_{name}_share(ledger, {n})  # step {n}" for n in range(lines)]


def numbered(lines):
    return "".join(f"{number:6}→{line}\n" for number, line in enumerate(lines, 1))


def read(conversation, path, lines):
    return conversation.round("Read", {"file_path": path}, numbered(lines))


def chatter(conversation, rounds=16):
    for n in range(rounds):
        conversation.round("Bash", {"command": f"make step{n}"}, prose(250, conversation.serial))
    return conversation


def prompt(conversation, budget=4_000, every=None, **options):
    """The text of the last view. With `every`, a view is built at every such turn, so evictions follow one another."""
    with Pager(":memory:", embedder=None) as pager:
        session = Checked(pager.session("s", budget=budget, format=conversation.format, **options), sdk=False)
        earlier = list(conversation.prompts())[:-1:every] if every else []
        views = [session.fit(history) for history in (*earlier, conversation.messages)]
    assert any(view.evicted for view in views)
    return text_of(views[-1])


def labels_before(text, words):
    """For each place where `words` stand, the text of the label that they stand under."""
    places = (found.start() for found in re.finditer(re.escape(words), text))
    return [["", *_LABEL.findall(text[:place])][-1] for place in places]


def label_before(text, words):
    assert words in text, text
    return labels_before(text, words)[0]


def is_the_users(text, words):
    return any(label.startswith("user") for label in labels_before(text, words))


def line_with(text, words):
    """The last one, since what stands later overrides."""
    assert words in text, text
    return [line for line in text.splitlines() if words in line][-1]


def in_order(text, *parts):
    return re.search(".*".join(map(re.escape, parts)), text, re.DOTALL) is not None

"""A caller that cuts, shuffles and repeats its history at random, so that no guess at its intent can be right."""

import os
import random

import pytest

from pager import PagerError
from support import providers
from support.conversations import blanked, prose, with_toy
from support.invariants import check_view, outline

SEEDS = range(400 if os.environ.get("CTXPAGER_LONG") == "1" else 3)


def changed(chat, earlier, view, chance):
    messages = chat.messages
    first, last = sorted(chance.randint(0, len(messages)) for _ in range(2))
    size = chance.choice([3, 3, 60, 700])
    changes = [
        lambda: chat.work(chance.randint(1, 3), size, thinking=chance.random() < 0.5).messages,
        lambda: (
            chat.assistant(chance.choice(["Done.", prose(size)]))
            .user(chance.choice(["Go on.", prose(size, 1)]))
            .messages
        ),
        lambda: chat.assistant("", [("read", {"path": prose(size)}), ("read", {})]).messages,
        lambda: messages[:first] + messages[last:],
        lambda: messages[:last],
        lambda: messages[:last] + messages[first:],
        lambda: messages[:first] + messages[last:] + messages[first:last],
        lambda: blanked(messages[:last]) + messages[last:],
        lambda: [
            *messages[:first],
            chat.message(chance.choice(["system", "user"]), "<system-reminder>Hm.</system-reminder>"),
            *messages[first:],
        ],
        lambda: [chat.message("user", "Summary: all is well."), *messages[last:]],
        lambda: chance.choice(earlier),
        lambda: view,
    ]
    return list(chance.choices(changes, [6, 3, *[1] * 10])[0]()) or earlier[0]


@with_toy
@pytest.mark.parametrize("seed", SEEDS)
def test_any_history_gives_a_valid_view(chat, pager, seed):
    chance = random.Random(f"{seed} {chat.format}")
    budget, steers = chance.choice([500, 1_500, 100_000]), chance.random() < 0.4
    session = pager.session("s", budget=budget, format=chat.format)
    earlier, view, untouched = [chat.user("Start.").messages[:]], [], not steers
    for _ in range(25):
        chat.messages = changed(chat, earlier, view, chance)
        earlier.append(chat.messages[:])
        options = {"diverged": chance.choice([None] * 6 + ["branch", "continue"])}
        fitted = session.fit(chat.messages, recent_n=chance.choice([None, None, 5]) if steers else None, **options)
        check_view(fitted, chat.format, budget, sdk=False)
        view = fitted.messages
        assert session.fit(chat.messages, **options).tokens <= budget
        untouched &= budget == 100_000 and "[ctxpager" not in str(chat.messages)
        if (
            untouched
            and chat.messages[0].get("role") == "user"
            and not providers.objections(chat.messages, chat.format)
        ):
            assert view == chat.messages, f"3:\n{outline(chat.messages)}\nbecame\n{outline(view)}"
        untouched &= view == chat.messages  # once a view has differed, the thinking after that place stays out
        if steers and (rows := session.pages()):
            steer(session, chance.choice(rows), chance)


def steer(session, row, chance):
    actions = [
        lambda: session.drop([row.message]),
        lambda: session.evict(row.id),
        lambda: session.restore(row.id),
        lambda: session.compress("Nothing much.", [row.message]),
        lambda: session.rewind(chance.randint(1, 3)),
        lambda: session.view(chance.randint(1, 9)),
        session.build,
    ]
    try:
        chance.choice(actions)()
    except PagerError as refusal:
        assert type(refusal) is PagerError

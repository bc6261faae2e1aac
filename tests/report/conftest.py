import pytest

from support.conversations import Conversation


@pytest.fixture
def path(tmp_path):
    return tmp_path / "map.html"


@pytest.fixture
def paged(pager):
    """An agent learns a secret, works on until that is evicted, and is then asked for it."""

    def paged(format="openai", rounds=30, pager=pager, **settings):
        talk = Conversation(format).system("Be careful.").user("Audit the shop.")
        talk.round("bash", {"command": "./vault"}, "The vault's combination is zebra-7731.").work(rounds)
        talk.assistant("Done.").user("What was the vault's combination?")
        session = pager.session("talk", **{"budget": 3_000, "format": format, "policy": "fifo"} | settings)
        views, hot = [], []
        for history in talk.prompts():
            views.append(session.fit(history))
            session.flush()
            hot.append({page.id for page in session.pages() if page.hot})
        return session, talk, views, hot

    return paged

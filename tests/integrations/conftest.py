from contextlib import ExitStack, closing

import pytest

from support.clients import FORMATS, Agent, client_for, proxy_for


@pytest.fixture(params=["wrapper", "proxy"])
def connect(request, server, pager):
    """Makes an agent whose requests go through ctxpager, in each of the two ways."""
    with ExitStack() as stack:

        def connect(format, budget=3_000, **options):
            assert format in FORMATS
            if request.param == "proxy":
                client = client_for(format, stack.enter_context(proxy_for(pager, server.url, budget)).url)
            else:
                client = pager.wrap(client_for(format, server.url), session="chat", budget=budget)
            return stack.enter_context(closing(Agent(client, format, **options)))

        yield connect

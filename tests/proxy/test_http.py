"""The proxy as an HTTP server."""

import gzip
import http.client
import json
import socket
import threading

import pytest
import zstandard

from pager import PagerError
from pager.log import ledger
from pager.serve.proxy import admission
from pager.serve.proxy.admission import Target, Upstream
from pager.serve.proxy.server import serving
from support.clients import FORMATS, Agent, client_for, filler, proxy_for
from support.upstream import Raw, Reply

CHAT = "/v1/chat/completions"
HELLO = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hello."}], "novel": {"a": 1}}).encode()


@pytest.fixture
def proxy(pager, server):
    with proxy_for(pager, server.url, 3000) as proxy:
        yield proxy


def begin(proxy, path=CHAT, content=HELLO, headers=None, method="POST"):
    connection = http.client.HTTPConnection(proxy.url.removeprefix("http://"), timeout=20)
    connection.request(method, path, content, headers or {})
    return connection


def ask(*arguments, **options):
    connection = begin(*arguments, **options)
    response = connection.getresponse()
    response.content = response.read()
    connection.close()
    return response


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("HEAD", "/"),
        ("GET", "/v1/models?after=a%2Fb&x=1+2"),
        ("DELETE", "/v1/responses/resp_1"),
        ("POST", "/v1/messages/count_tokens?beta=true"),
        ("POST", "/v1/responses/compact"),
        ("POST", "/v1/threads/t_1/messages"),
    ],
)
def test_other_requests_are_forwarded_untouched(proxy, server, pager, method, path):
    content = HELLO if method == "POST" else b""
    assert ask(proxy, path, content or None, {"x-custom": "kept"}, method).status == 200
    [seen] = server.others
    assert (seen.method, seen.path, seen.content, seen.headers["x-custom"]) == (method, path, content, "kept")
    assert "user-agent" not in seen.headers
    assert pager.sessions() == []


def test_headers_fields_and_query_survive_paging(proxy, server, pager):
    headers = {
        "anthropic-beta": "a,b",
        "x-api-key": "k",
        "connection": "x-hop",
        "x-hop": "1",
        "x-ctxpager-session": "n",
    }
    response = ask(proxy, "/s/my%20work/v1/v1/messages?beta=true", headers=headers)
    [seen] = server.requests
    assert (seen.path, seen.body["novel"]) == ("/v1/messages?beta=true", {"a": 1})
    assert [seen.headers.get(name) for name in headers] == ["a,b", "k", None, None, None]
    assert seen.headers["host"] == server.url.removeprefix("http://")
    assert response.headers["x-request-id"] == "req_1"
    assert pager.sessions() == [response.headers["x-ctxpager-session"]]
    assert pager.sessions()[0].startswith("my-work-")


def test_one_clients_cookie_does_not_reach_the_next(proxy, server):
    server.script(Raw(200, {}, {"set-cookie": "who=first"}))
    assert ask(proxy).headers["set-cookie"] == "who=first"
    ask(proxy)
    assert "cookie" not in server.requests[1].headers


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstandard.compress)])
def test_compressed_requests_are_paged_under_a_cap(proxy, server, monkeypatch, encoding, compress):
    ask(proxy, content=compress(HELLO), headers={"content-encoding": encoding})
    assert "context_search" in server.requests[0].tool_names
    assert "content-encoding" not in server.requests[0].headers

    ask(proxy, content=b"damaged", headers={"content-encoding": encoding})
    assert (server.others[0].content, server.others[0].headers["content-encoding"]) == (b"damaged", encoding)

    monkeypatch.setattr(admission, "REQUEST_BYTES", 1000)
    assert ask(proxy, content=compress(b" " * 1001), headers={"content-encoding": encoding}).status == 413
    assert ask(proxy, content=b" " * 1001).status == 413


def test_a_compressed_reply_is_read(proxy, server):
    server.default = Raw(400, gzip.compress(b'{"error": "no"}'), {"content-encoding": "gzip"})
    response = ask(proxy)
    assert (response.status, response.content, response.headers["content-encoding"]) == (400, b'{"error": "no"}', None)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"{",
        b"[]",
        b"\xff\xfe",
        b"[" * 100_000,
        b'{"messages": []}',
        b'{"messages": [{"content": 5}], "tools": []}',
    ],
    ids=lambda content: ascii(content[:20]),
)
def test_a_malformed_request_is_the_providers_to_judge(proxy, server, content):
    assert ask(proxy, content=content).status == 200
    assert [request.content for request in server.requests + server.others] == [content]


def test_half_a_surrogate_pair_is_paged(proxy, server):
    ask(proxy, content=HELLO.replace(b"Hello.", rb"cut \ud83d"))
    assert "context_search" in server.requests[0].tool_names
    assert server.requests[0].messages[0]["content"].startswith("cut ")


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://page.example"},
        {"origin": "null"},
        {"host": "page.example"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_what_a_web_page_could_send_is_refused(proxy, server, headers):
    response = ask(proxy, headers=headers)
    assert (response.status, json.loads(response.content)["error"]["type"]) == (403, "permission_error")
    assert server.requests == []


@pytest.mark.parametrize("host", ["localhost:8787", "[::1]:8787", "127.0.0.1"])
def test_loopback_names_are_served(proxy, host):
    assert ask(proxy, headers={"host": host, "sec-fetch-mode": "cors"}).status == 200  # Node's fetch sends the latter


def test_a_path_cannot_leave_the_upstreams(proxy, server):
    assert [ask(proxy, path).status for path in ("/../admin", "/v1/%2e%2e/admin", f"{server.url}/v1/models")] == [
        400
    ] * 3
    assert server.others == []


def test_an_upgrade_is_told_to_use_http(proxy):
    assert ask(proxy, "/v1/responses", None, {"connection": "upgrade", "upgrade": "websocket"}, "GET").status == 426


def test_a_token_is_checked_and_not_forwarded(pager, server):
    with proxy_for(pager, server.url, 3000, token="open-sesame") as proxy:
        assert [ask(proxy, path).status for path in (CHAT, f"/t/wrong%FF{CHAT}", "/v1/models")] == [401] * 3
        assert ask(proxy, f"/t/open-sesame/s/name{CHAT}", headers={"host": "pager.internal"}).status == 200
        assert ask(proxy, headers={"x-ctxpager-token": "open-sesame"}).status == 200
        assert ask(proxy, f"/t/open-sesame{CHAT}", headers={"origin": "null"}).status == 403
    assert len(server.requests) == 2
    assert "sesame" not in str(server.requests)


def test_listening_needs_a_free_port_and_beyond_loopback_a_token(proxy):
    with pytest.raises(PagerError, match="needs a token"), serving(proxy, "0.0.0.0"):
        pass
    with pytest.raises(PagerError, match="in use"), serving(proxy, port=int(proxy.url.rpartition(":")[2])):
        pass


def test_a_client_that_leaves_cancels_the_upstream(proxy, server):
    arrived = threading.Event()
    server.script(lambda request: arrived.set() or Reply("Never read.", gate=threading.Event()))
    connection = begin(proxy)
    assert arrived.wait(20)
    connection.close()
    assert server.abandoned.wait(20)


def test_an_upstream_that_is_down_is_a_502_without_the_key(pager, caplog):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with proxy_for(pager, f"http://127.0.0.1:{unheard.getsockname()[1]}", 3000) as proxy:
            response = ask(proxy, f"{CHAT}?key=secret-key")
    assert response.status == 502
    assert "failed" in json.loads(response.content)["error"]["message"]
    assert "secret-key" not in response.content.decode() + caplog.text


@pytest.mark.parametrize("format", FORMATS)
def test_shadow_forwards_the_originals_and_reports(pager, server, format):
    with proxy_for(pager, server.url, 3000, shadow=True) as proxy:
        for url in (server.url, proxy.url):
            agent = Agent(client_for(format, url), format)
            server.script(*(Reply("Noted.", number=n) for n in range(20)))
            for n in range(20):
                agent.say(filler(n))
    assert [r.content for r in server.requests[:20]] == [r.content for r in server.requests[20:]]
    totals = pager._services.totals
    assert totals.requests == 20 and totals.tokens < totals.unpaged_tokens
    assert not any(record.tally.requests for record in ledger.records(pager._store, None, 0))  # none was measured


@pytest.mark.parametrize(
    ("upstream", "path", "joined"),
    [
        ("https://a.example/", "/v1/messages", "https://a.example/v1/messages"),
        ("https://a.example/v1", "/v1/responses", "https://a.example/v1/responses"),
        ("https://a.example/anthropic", "/v1/messages", "https://a.example/anthropic/v1/messages"),
        ("https://a.example/v1beta/openai/", CHAT, "https://a.example/v1beta/openai/chat/completions"),
        ("https://a.example/backend-api/codex", "/responses", "https://a.example/backend-api/codex/responses"),
    ],
)
def test_upstream_paths_are_joined(upstream, path, joined):
    assert Upstream(upstream).url(Target.parse(path)) == joined


@pytest.mark.parametrize(
    "url", ["a.example", "ftp://a.example", "http://", "http://a:port", "http://u:p@a", "http://a?k=1"]
)
def test_a_wrong_upstream_is_refused(url):
    with pytest.raises(PagerError, match="upstream must be"):
        Upstream(url)

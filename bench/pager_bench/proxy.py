"""`ctxpager bench proxy`: the time that the proxy adds to a request, and whether conversations stay apart under load.

The proxy is a process of its own, started as a user starts it. The provider is a stand-in that answers at once.
"""

import asyncio
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from random import Random
from typing import TYPE_CHECKING, Any

import click
from rich.console import Console
from rich.table import Table

from pager.checks import require
from pager.cli.options import json_option
from pager.errors import PagerError
from pager.formats import FORMATS
from pager.tokens import Counter
from pager_bench.generated import NOUNS, coding_loop

if TYPE_CHECKING:
    from aiohttp import ClientSession, web

Json = dict[str, Any]

_PATHS = {"openai": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}
_CROWD_BUDGET = 3000
_RECALL = "What was my code?"
_CODE = re.compile(r"code-\d+")


@dataclass(frozen=True)
class Latency:
    format: str
    history_tokens: int  # at the first timed request; the history grows from there
    direct_ms: float
    proxied_ms: float
    added_ms: float
    added_p95_ms: float
    first_ms: float  # the request that brings the whole history at once


@dataclass
class Crowd:
    conversations: int
    requests: int = 0
    errors: int = 0
    mixed: int = 0  # prompts that held another conversation's code
    recalled: int = 0  # conversations whose search found their own code
    seconds: float = 0.0


@click.command("proxy")
@click.option("--history", type=click.IntRange(1000, 2_000_000), default=100_000, show_default=True, help="In tokens.")
@click.option("--budget", type=click.IntRange(min=1000), default=32_000, show_default=True)
@click.option("--requests", type=click.IntRange(2, 2000), default=60, show_default=True, help="Timed, per format.")
@click.option("--conversations", type=click.IntRange(1, 500), default=50, show_default=True)
@click.option("--turns", type=click.IntRange(3, 1000), default=20, show_default=True, help="Per conversation.")
@click.option("--store", metavar="DIR", help="A folder or a postgresql:// URL to fill. Default: a temporary folder.")
@click.option("--no-embeddings", is_flag=True, help="Search by words alone.")
@json_option
def proxy(
    history: int,
    budget: int,
    requests: int,
    conversations: int,
    turns: int,
    store: str | None,
    no_embeddings: bool,
    as_json: bool,
) -> int:
    """Time the proxy on a long history, and run many conversations through it at once."""
    require("aiohttp", "proxy")
    with tempfile.TemporaryDirectory(prefix="ctxpager-") as folder:
        options = ["--store", store or folder, *["--no-embeddings"] * no_embeddings]
        rows, crowd = asyncio.run(_measure(history, budget, requests, Crowd(conversations), turns, options))
    if as_json:
        click.echo(json.dumps({"latency": [asdict(row) for row in rows], "concurrency": asdict(crowd)}, indent=2))
    else:
        table = Table("format", "history", "direct", "proxied", "added", "added, p95", "first request")
        for row in rows:
            times = (row.direct_ms, row.proxied_ms, row.added_ms, row.added_p95_ms, row.first_ms)
            table.add_row(row.format, f"{row.history_tokens:,}", *(f"{ms:.1f} ms" for ms in times))
        Console().print(table)
        click.echo(
            f"{crowd.conversations} conversations at once: {crowd.requests:,} requests in {crowd.seconds:.1f} s,"
            f" {crowd.errors} errors, {crowd.mixed} mixed prompts, {crowd.recalled} recalled their own code."
        )
    return int(bool(crowd.errors or crowd.mixed))


async def _measure(
    history: int, budget: int, requests: int, crowd: Crowd, turns: int, options: list[str]
) -> tuple[list[Latency], Crowd]:
    from aiohttp import ClientSession, TCPConnector, web

    runner = web.ServerRunner(web.Server(lambda request: _provider(request, crowd), access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    upstream = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        async with ClientSession(connector=TCPConnector(limit=0), raise_for_status=True) as client:
            with _proxy_process(upstream, budget, options) as url:
                rows = [await _latency(client, upstream, url, format, history, requests) for format in _PATHS]
            with _proxy_process(upstream, _CROWD_BUDGET, options) as url:
                start = time.perf_counter()
                await asyncio.gather(*(_converse(client, url, n, turns, crowd) for n in range(crowd.conversations)))
                crowd.seconds = time.perf_counter() - start
    finally:
        await runner.cleanup()
    return rows, crowd


@contextmanager
def _proxy_process(upstream: str, budget: int, options: list[str]) -> Iterator[str]:
    arguments = ["proxy", "--upstream", upstream, "--port", "0", "--budget", str(budget), *options]
    with subprocess.Popen([sys.executable, "-m", "pager", *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (listening := re.search(r"http://[^,]+", process.stdout.readline() if process.stdout else "")):
                raise PagerError("the proxy did not start")
            yield listening[0]
        finally:
            process.terminate()
            summary = process.communicate()[0]
    if "failed" in summary:  # its times would be those of the fall-back
        raise PagerError(f"the proxy reports: {summary}")


async def _provider(request: "web.BaseRequest", crowd: Crowd) -> "web.Response":
    from aiohttp import web

    content = await request.content.read()
    message: Json = {"role": "assistant", "content": "Noted."}
    if own := request.headers.get("x-code"):
        crowd.mixed += bool(set(_CODE.findall(content.decode())) - {own})
        last = json.loads(content)["messages"][-1]
        if last["role"] == "tool":
            message["content"] = " ".join(_CODE.findall(json.dumps(last))[:1])
        elif _RECALL in json.dumps(last):
            function = {"name": "context_search", "arguments": '{"query": "secret code"}'}
            message["tool_calls"] = [{"id": "call_0", "type": "function", "function": function}]
    tokens = len(content) // 4
    # One body with the fields of all three APIs.
    body = {"choices": [{"message": message}], "content": [], "output": [], "usage": {"input_tokens": tokens}}
    return web.json_response(body)


def _histories(format: str, tokens: int) -> Iterator[tuple[int, bytes]]:
    """The requests of a coding agent, each a step longer than the last, from `tokens` on."""
    chat, target, counter = FORMATS["openai"], FORMATS[format], Counter()
    steps = tokens // 100 + 2000  # more than enough: a step is several hundred tokens
    messages: list[Json] = []
    size = 0
    for message in coding_loop(0, steps).messages[1:]:
        messages += target.write(chat.parse(message))
        size += chat.count(message, counter)
        if size >= tokens and message["role"] != "assistant":
            field = "input" if format == "responses" else "messages"
            yield size, json.dumps({"model": "stand-in", field: messages}).encode()


async def _latency(client: "ClientSession", direct: str, url: str, format: str, tokens: int, requests: int) -> Latency:
    async def post(base: str, content: bytes) -> float:
        start = time.perf_counter()
        async with client.post(base + _PATHS[format], data=content) as response:
            await response.read()
        return (time.perf_counter() - start) * 1000

    histories = _histories(format, tokens)
    size, content = next(histories)
    first = await post(url, content)
    pairs = []
    for _, (_, content) in zip(range(requests), histories, strict=False):
        await asyncio.sleep(0.1)  # the model's time, in which the proxy indexes
        pairs.append((await post(direct, content), await post(url, content)))
    added = [proxied - plain for plain, proxied in pairs]
    plain, proxied = (statistics.median(times) for times in zip(*pairs, strict=True))
    return Latency(format, size, plain, proxied, statistics.median(added), statistics.quantiles(added, n=20)[-1], first)


async def _converse(client: "ClientSession", url: str, number: int, turns: int, crowd: Crowd) -> None:
    """The hardest case: one key, no name, the same opening as all the others, and the same replies."""
    from aiohttp import ClientError

    random, code = Random(number), f"code-{number}"
    notes = (" ".join(random.choices(NOUNS, k=300)) for _ in range(turns - 3))
    messages: list[Json] = [{"role": "system", "content": "Be brief."}]
    for text in ("Hello.", f"My secret is {code}.", *notes, _RECALL):
        messages.append({"role": "user", "content": text})
        crowd.requests += 1
        try:
            request = {"model": "stand-in", "messages": messages}
            async with client.post(url + _PATHS["openai"], json=request, headers={"x-code": code}) as response:
                messages.append((await response.json())["choices"][0]["message"])
        except ClientError:
            crowd.errors += 1
            return
    crowd.recalled += messages[-1]["content"] == code

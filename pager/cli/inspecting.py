"""The commands that only read a store."""

import json
import sys
from dataclasses import asdict
from datetime import datetime
from operator import itemgetter
from pathlib import Path
from typing import Any

import click

from pager import Pager, PagerError
from pager.cli.options import chosen_sessions, existing_pager, opened, store_and_json, store_option, user_option
from pager.cli.output import print_result, table
from pager.engine.selection import address
from pager.formats import FORMATS, detect
from pager.quoting import counted, page_range
from pager.report import write_report
from pager.report.display import printable, prompt_text
from pager.values import MessageInfo, PageInfo

session_argument = click.argument("id", metavar="SESSION")
_COUNT = click.IntRange(min=0)


@click.command()
@user_option
@store_and_json
def sessions(user: str | None, store: str | None, as_json: bool) -> None:
    """List the stored sessions, oldest first."""
    with existing_pager(store) as pager:
        found = (pager.session(id, create=False) for id in pager.sessions(user=user))
        rows = [
            {"id": each.id, "format": each.format, "user": each._log.state.config.user, **asdict(each.usage())}
            for each in found
        ]
    cells = map(itemgetter("id", "format", "messages", "history_tokens", "budget"), rows)
    print_result(as_json, {"sessions": rows}, table(("session", "format", "messages", "tokens", "budget"), cells))


@click.command()
@session_argument
@click.option("--kind", type=click.Choice(["all", "tool", "text"]), default="all", help="Which messages to list.")
@click.option("--offset", type=_COUNT, default=0, metavar="N", help="Skip this many.")
@click.option("--limit", type=_COUNT, metavar="N", help="List at most this many.")
@click.option("--last", type=_COUNT, metavar="N", help="List only the last ones.")
@click.option("--turn", type=int, metavar="N", help="Print the prompt of this turn instead.")
@store_and_json
def show(id: str, turn: int | None, store: str | None, as_json: bool, **listing: Any) -> None:
    """List a session's messages, or print one of its prompts."""
    with opened(store, id) as session:
        if turn is not None:
            view = session.view(turn)
            print_result(as_json, view, () if as_json else prompt_text(view, detect(view.messages)))
            return
        rows = session.messages(**listing)
    cells = ((row.id, row.role, ",".join(row.tools), _span(row), row.tokens, row.preview[:60]) for row in rows)
    print_result(as_json, {"messages": rows}, table(("id", "role", "tool", "pages", "tokens", "text"), cells))


def _span(row: MessageInfo) -> str | None:
    return page_range(row.first_page, row.last_page) if row.first_page and row.last_page else None


@click.command()
@session_argument
@store_and_json
def pages(id: str, store: str | None, as_json: bool) -> None:
    """Print a session's page table."""
    with opened(store, id) as session:
        rows = session.pages()
    cells = ((f"p{row.id}", _state(row), row.message, row.tokens, row.label) for row in rows)
    print_result(as_json, {"pages": rows}, table(("page", "state", "message", "tokens", "source"), cells))


def _state(row: PageInfo) -> str:
    return ("hot" if row.hot else "cold") + (", pinned" if row.pinned else "")


@click.command()
@session_argument
@click.argument("query", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(min=1), default=5, metavar="N", show_default=True)
@click.option("--exact", is_flag=True, help="Find this very text, newest first.")
@store_and_json
def search(id: str, query: tuple[str, ...], limit: int, exact: bool, store: str | None, as_json: bool) -> None:
    """Find the pages of a session that best match a query."""
    with opened(store, id, embedder="default") as session:
        hits = session.search(" ".join(query), limit, exact=exact)
    texts = (f"[p{hit.page} {hit.label}]\n{hit.text.rstrip()}" for hit in hits)
    caveat = {"partial": True} if hits.partial else {}
    print_result(as_json, {"hits": hits, **caveat}, "\n\n".join(texts) or "Nothing matches.")
    if hits.partial:
        click.echo("This answer is partial, as not all pages are indexed yet. Each search indexes more.", err=True)


@click.command()
@session_argument
@click.argument("page")
@store_and_json
def read(id: str, page: str, store: str | None, as_json: bool) -> None:
    """Print the original text of a page, or of a range such as p12-p40."""
    with opened(store, id) as session:
        text = session.read(page)
    if as_json or sys.stdout.isatty():
        print_result(as_json, {"page": page, "text": text}, text)
    else:  # exactly, as there is no terminal for it to drive
        click.echo(text.encode("utf-8", "replace"), nl=False)


@click.command()
@session_argument
@store_and_json
def usage(id: str, store: str | None, as_json: bool) -> None:
    """Print how many tokens a session shows and holds."""
    with opened(store, id) as session:
        used = session.usage()
    window = f"{used.window:,} tokens, {used.window_share:.1%} used" if used.window else "not known"
    lines = {
        "active": f"{used.active_tokens:,} tokens" + (f" of a budget of {used.budget:,}" if used.budget else ""),
        "history": f"{used.history_tokens:,} tokens in {counted(used.messages, 'message')}",
        "total seen": f"{used.total_seen:,} tokens in {counted(used.turns, 'turn')}",
        "model": used.model or "not set",
        "window": window,
        "calibrated": "yes" if used.calibrated else "no",
        "cache hits": used.reported_tokens and f"{used.cached_tokens / used.reported_tokens:.0%} of recorded usage",
    }
    print_result(as_json, used, (f"{name:<12}{text}" for name, text in lines.items() if text))


@click.command()
@session_argument
@click.argument("page")
@store_and_json
def why(id: str, page: str, store: str | None, as_json: bool) -> None:
    """Tell where a page is, and what has moved it."""
    number, stop = address(page)
    if stop > number + 1:
        raise PagerError(f"give one page, such as p{number}")
    with opened(store, id) as session:
        row, events = next((row for row in session.pages() if row.id == number), None), session.events(number)
    if not (row or events):
        raise PagerError(f"session {id!r} has no page p{number} on its current branch")
    dropped = any(event.kind == "drop" for event in events)
    state = "dropped" if dropped else _state(row) if row else "not on the current branch"
    source = f": {row.label}, in message {row.message}" if row and not dropped else ""
    cells = ((e.turn, f"{datetime.fromtimestamp(e.time):%Y-%m-%d %H:%M:%S}", e.kind, e.reason) for e in events)
    moves = table(("turn", "time", "event", "reason"), cells) if events else ["Nothing has moved it."]
    listed = [{"kind": e.kind, "reason": e.reason, "time": e.time, "turn": e.turn} for e in events]
    print_result(as_json, {"page": number, "state": state, "events": listed}, [f"p{number} is {state}{source}", *moves])


@click.command()
@click.argument("ids", metavar="[SESSION]...", nargs=-1)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Default: standard output.")
@click.option("--format", type=click.Choice(list(FORMATS)), help="Convert the messages to this format.")
@user_option
@store_and_json
def export(
    ids: tuple[str, ...], user: str | None, output: Path | None, format: str | None, store: str | None, as_json: bool
) -> None:
    """Write sessions, by default all, as lines of JSON that `ctxpager import` reads."""
    with existing_pager(store) as pager:
        exported = (pager.session(id, create=False).export(format) for id in chosen_sessions(pager, ids, user))
        written = []
        with click.open_file(str(output or "-"), "w", encoding="ascii", atomic=bool(output)) as file:
            for session in (session for session in exported if session["messages"]):
                file.write(json.dumps(session) + "\n")
                written.append(session["session"])
    if output:
        print_result(as_json, {"sessions": written}, f"Wrote {counted(len(written), 'session')}.")


@click.command()
@click.argument("session")
@store_option
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    default="report.html",
    show_default=True,
    help="The file to write.",
)
def report(session: str, store: str | None, output: Path) -> None:
    """Draw what paging did in a session, as one HTML page."""
    if not output.parent.is_dir():
        raise PagerError(f"cannot write {output}: there is no folder {output.parent}")
    with Pager(store, embedder=None) as pager:
        write_report(pager.session(session, create=False), output)
    click.echo(printable(f"Wrote the page map to {output}."))

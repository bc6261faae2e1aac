"""The commands that only read a store."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from pager import Pager, PagerError, View
from pager.cli.options import existing_store, json_option, store_option
from pager.cli.store import local_time, opened, print_json, print_table, print_text
from pager.engine.lookup import address
from pager.formats import FORMATS, detect
from pager.quoting import page_range
from pager.report.display import counted, printable, prompt_text
from pager.values import PageInfo

session_argument = click.argument("id", metavar="SESSION")
_COUNT = click.IntRange(min=0)


@click.command()
@store_option
@json_option
def sessions(store: str | None, as_json: bool) -> None:
    """List the stored sessions, oldest first."""
    with Pager(existing_store(store), embedder=None, offline=True) as pager:
        found = (pager.session(id, create=False) for id in pager.sessions())
        rows = [{"id": session.id, "format": session.format, **asdict(session.usage())} for session in found]
    if as_json:
        print_json({"sessions": rows})
    else:
        columns = ("id", "format", "messages", "history_tokens", "budget")
        print_table(("session", "format", "messages", "tokens", "budget"), ([row[c] for c in columns] for row in rows))


@click.command()
@session_argument
@click.option("--kind", type=click.Choice(["all", "tool", "text"]), default="all", help="Which messages to list.")
@click.option("--offset", type=_COUNT, default=0, metavar="N", help="Skip this many.")
@click.option("--limit", type=_COUNT, metavar="N", help="List at most this many.")
@click.option("--last", type=_COUNT, metavar="N", help="List only the last ones.")
@click.option("--turn", type=int, metavar="N", help="Print the prompt of this turn instead.")
@store_option
@json_option
def show(
    id: str,
    kind: str,
    offset: int,
    limit: int | None,
    last: int | None,
    turn: int | None,
    store: str | None,
    as_json: bool,
) -> None:
    """List a session's messages, or print one of its prompts."""
    with opened(store, id) as session:
        if turn is not None:
            view = session.view(turn)
            print_json(view) if as_json else click.echo(_prompt(view))
            return
        rows = session.messages(kind, offset=offset, limit=limit, last=last)
    if as_json:
        print_json({"messages": rows})
        return
    spans = (r.first_page and r.last_page and page_range(r.first_page, r.last_page) for r in rows)
    lines = (
        (r.id, r.role, ",".join(r.tools), span, r.tokens, r.preview[:60]) for r, span in zip(rows, spans, strict=True)
    )
    print_table(("id", "role", "tool", "pages", "tokens", "text"), lines)


def _prompt(view: View) -> str:
    return prompt_text(view, detect(view.messages))


@click.command()
@session_argument
@store_option
@json_option
def pages(id: str, store: str | None, as_json: bool) -> None:
    """Print a session's page table."""
    with opened(store, id) as session:
        rows = session.pages()
    if as_json:
        print_json({"pages": rows})
    else:
        lines = ((f"p{row.id}", _state(row), row.message, row.tokens, row.label) for row in rows)
        print_table(("page", "state", "message", "tokens", "source"), lines)


def _state(row: PageInfo) -> str:
    return ("hot" if row.hot else "cold") + ", pinned" * row.pinned


@click.command()
@session_argument
@click.argument("query", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(min=1), default=5, metavar="N", show_default=True)
@click.option("--exact", is_flag=True, help="Find this very text, newest first.")
@store_option
@json_option
def search(id: str, query: tuple[str, ...], limit: int, exact: bool, store: str | None, as_json: bool) -> None:
    """Find the pages of a session that best match a query."""
    with opened(store, id, embedder="default") as session:
        hits = session.search(" ".join(query), limit, exact=exact)
    if as_json:
        print_json({"hits": hits})
    else:
        texts = (f"[p{hit.page} {hit.label}]\n{hit.text.rstrip()}" for hit in hits)
        click.echo(printable("\n\n".join(texts)) or "Nothing matches.")


@click.command()
@session_argument
@click.argument("page")
@store_option
@json_option
def read(id: str, page: str, store: str | None, as_json: bool) -> None:
    """Print the original text of a page, or of a range such as p12-p40."""
    with opened(store, id) as session:
        text = session.read(page)
    print_json({"page": page, "text": text}) if as_json else print_text(text)


@click.command()
@session_argument
@store_option
@json_option
def usage(id: str, store: str | None, as_json: bool) -> None:
    """Print how many tokens a session shows and holds."""
    with opened(store, id) as session:
        used = session.usage()
    if as_json:
        print_json(used)
        return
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
    click.echo(printable("\n".join(f"{name:<12}{text}" for name, text in lines.items() if text)))


@click.command()
@session_argument
@click.argument("page")
@store_option
@json_option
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
    if as_json:
        fields = ("kind", "reason", "time", "turn")
        print_json({"page": number, "state": state, "events": [{f: getattr(e, f) for f in fields} for e in events]})
        return
    source = f": {row.label}, in message {row.message}" if row and not dropped else ""
    click.echo(printable(f"p{number} is {state}{source}") + "\nNothing has moved it." * (not events))
    if events:
        print_table(
            ("turn", "time", "event", "reason"), ((e.turn, local_time(e.time), e.kind, e.reason) for e in events)
        )


@click.command()
@click.argument("ids", metavar="[SESSION]...", nargs=-1)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Default: standard output.")
@click.option("--format", type=click.Choice(list(FORMATS)), help="Convert the messages to this format.")
@store_option
@json_option
def export(ids: tuple[str, ...], output: Path | None, format: str | None, store: str | None, as_json: bool) -> None:
    """Write sessions, by default all, as lines of JSON that `ctxpager import` reads."""
    with Pager(existing_store(store), embedder=None, offline=True) as pager:
        for id in ids:
            pager.session(id, create=False)
        exported = (pager.session(id, create=False).export(format) for id in ids or pager.sessions())
        written = []
        with click.open_file(str(output or "-"), "w", encoding="ascii", atomic=bool(output)) as file:
            for session in (session for session in exported if session["messages"]):
                file.write(json.dumps(session) + "\n")
                written.append(session["session"])
    if output:
        print_json({"sessions": written}) if as_json else click.echo(f"Wrote {counted(len(written), 'session')}.")

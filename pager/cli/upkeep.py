"""The commands that fill, copy, repair and clean a store."""

import re
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import click

from pager import Pager, PagerError, StoreError
from pager.cli.options import (
    chosen_sessions,
    existing_pager,
    existing_store,
    json_option,
    opened,
    seconds_in,
    store_and_json,
    store_option,
)
from pager.cli.output import print_result
from pager.engine.check import Finding, Mode, check
from pager.engine.services import store_errors
from pager.formats import FORMATS
from pager.integrations.conversations import forget_deleted
from pager.log.transfer import copy_sessions
from pager.quoting import counted
from pager.report.display import progress
from pager.transcripts import importing, read
from pager_backends import open_store
from pager_backends import vacuum as vacuum_store

_PROBLEMS_SHOWN = 10  # for each session
_ADVICE = "Run `ctxpager vacuum` to remove the bytes from the disk too."


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@store_option
@click.option("--format", type=click.Choice(list(FORMATS)), help="The messages' format, if it is detected wrongly.")
@click.option("--user", metavar="NAME", help="The owner of these conversations. Default: the one that an export names.")
@json_option
def import_files(
    files: tuple[str, ...], user: str | None, store: str | None, format: str | None, as_json: bool
) -> None:
    """Store recorded conversations, to search or continue them.

    Reads the same files as `ctxpager replay`, and every conversation in each. Importing again adds only what is new.
    If any file is damaged, nothing is stored.
    """
    transcripts = [each for file in progress(files, "Reading") for each in read(file, format=format)]
    results = []
    with Pager(store, embedder=None) as pager:
        taken = set(pager.sessions())
        for transcript in progress(transcripts, "Storing"):
            results.append(importing.store(pager, replace(transcript, user=user or transcript.user), taken))
            taken.add(results[-1].session)
    lines = (f"{id}: {counted(total, 'message')}, {f'{new:,}' if new else 'none'} new" for id, total, new in results)
    print_result(as_json, {"sessions": [result._asdict() for result in results]}, lines)


@click.command()
@click.argument("source", metavar="SRC")
@click.argument("target", metavar="DST")
@click.argument("sessions", metavar="[SESSION]...", nargs=-1)
@json_option
def copy(source: str, target: str, sessions: tuple[str, ...], as_json: bool) -> None:
    """Copy sessions to another store, or back one up.

    SRC and DST are folders or postgresql:// URLs, and SRC may be in use. Copies everything, or the sessions named and
    those that they were forked from. Nothing in DST is overwritten.
    """
    if ":memory:" in (source, target):
        raise PagerError("a store in memory ends with its process; give a folder or a postgresql:// URL")
    with store_errors(), closing(open_store(existing_store(source))) as old, closing(open_store(target)) as new:
        copied = copy_sessions(old, new, sessions)
    present = f"; {len(copied.present):,} already there" if copied.present else ""
    print_result(as_json, copied._asdict(), f"Copied {counted(len(copied.sessions), 'session')}{present}.")


@click.command("check")
@click.argument("sessions", metavar="[SESSION]...", nargs=-1)
@store_option
@click.option("--repair", is_flag=True, help="Rebuild what is damaged, from the stored messages.")
@click.option("--rebuild", is_flag=True, help="Repair, and also replace sound search indexes and page tables.")
@json_option
def check_store(sessions: tuple[str, ...], store: str | None, repair: bool, rebuild: bool, as_json: bool) -> None:
    """Verify a store, and repair it on request.

    Checks every session, or those named. The store may be in use. The exit status is 1 if a problem remains.
    """
    mode: Mode = "rebuild" if rebuild else "repair" if repair else "verify"
    findings: list[Finding] = []
    with Pager(existing_store(store), embedder=None) as pager:
        for id in sessions:
            if id not in pager.sessions():
                raise PagerError(f"there is no session {id!r}")
        for id in progress(list(dict.fromkeys(sessions)) or pager.sessions(), "Checking"):
            try:
                findings.append(check(pager._services, id, mode))
            except PagerError:
                if id in pager.sessions():  # or else it was deleted meanwhile
                    raise
    remaining = [each for found in findings for each in found.problems if not (found.repaired and each.repairable)]
    listed = [found._asdict() | {"problems": [problem._asdict() for problem in found.problems]} for found in findings]
    size = f"{counted(len(findings), 'session')}, {counted(sum(found.messages for found in findings), 'message')}"
    total = f"{'Rebuilt' if rebuild else 'Checked'} {size}{'.' if remaining else ': all sound.'}"
    print_result(as_json, {"ok": not remaining, "sessions": listed}, [*_problem_lines(findings), total])
    if remaining:
        repairable = sum(problem.repairable for problem in remaining)
        advice = f"; `ctxpager check --repair` can fix {repairable:,}" if repairable else ""
        raise StoreError(f"the store has {counted(len(remaining), 'problem')}{advice}")


def _problem_lines(findings: list[Finding]) -> Iterator[str]:
    for found in findings:
        for problem in sorted(found.problems, key=lambda problem: problem.repairable)[:_PROBLEMS_SHOWN]:
            yield f"{found.session}: {problem.text}{' (repaired)' if found.repaired and problem.repairable else ''}"
        if len(found.problems) > _PROBLEMS_SHOWN:
            yield f"{found.session}: and {len(found.problems) - _PROBLEMS_SHOWN:,} more; --json lists all"


def _age(context: click.Context, parameter: click.Parameter, value: str) -> float:
    if (seconds := seconds_in(value)) is None:
        raise click.BadParameter(f"{value!r} is not an age; write a number and s, min, h, d or w, as in 30d")
    return seconds


@click.command()
@click.option("--older-than", required=True, callback=_age, metavar="AGE", help="Such as 90min, 12h, 30d or 8w.")
@click.option("--dry-run", is_flag=True, help="List the sessions, and delete nothing.")
@store_and_json
def expire(older_than: float, dry_run: bool, store: str | None, as_json: bool) -> None:
    """Delete the sessions that have not changed for some time.

    A session stays while a fork or successor of it stays. The store may be in use.
    """
    with existing_pager(store) as pager, store_errors():
        ids = pager.expire(older_than, dry_run=dry_run)
        if not dry_run:
            forget_deleted(pager)
    total = f"{'Would delete' if dry_run else 'Deleted'} {counted(len(ids), 'session')}."
    print_result(as_json, {"sessions": ids, "deleted": not dry_run}, [*ids, total])


@click.command()
@click.argument("id", metavar="[SESSION]", required=False)
@click.argument("ids", metavar="[MESSAGE_ID]...", nargs=-1, type=int)
@click.option("--range", "span", metavar="FIRST-LAST", help="These message ids, inclusive.")
@click.option("--tool", metavar="NAME", help="Every call to this tool, with its result.")
@click.option("--all", "whole", is_flag=True, help="The whole session.")
@click.option(
    "--user", metavar="NAME", help="Without a SESSION, all of this user's; with one, check that it is theirs."
)
@click.option("-y", "--yes", is_flag=True, help="Do not ask at a terminal.")
@store_and_json
def drop(
    id: str | None,
    ids: tuple[int, ...],
    span: str | None,
    tool: str | None,
    whole: bool,
    user: str | None,
    yes: bool,
    store: str | None,
    as_json: bool,
) -> None:
    """Delete messages for good, with everything derived from them. `ctxpager show` lists their ids."""
    if id is None and (user is None or span or tool):
        raise click.UsageError("name a SESSION, or give --user alone to delete all of a user's")
    if id is not None and whole == bool(ids or span or tool):
        raise click.UsageError("give message ids, --range or --tool; or else --all")
    ends = re.fullmatch(r"([0-9]{1,12})-([0-9]{1,12})", span or "")
    if span and not ends:
        raise click.UsageError(f"--range must be two message ids, such as 10-20, not {span!r}")
    if not yes and sys.stdin.isatty():
        click.confirm("This cannot be undone. Delete?", abort=True, err=True)
    if id is None:
        with existing_pager(store) as pager:
            gone = pager.delete_user(user or "")
        print_result(as_json, {"sessions": gone}, [*gone, f"Deleted {counted(len(gone), 'session')}. {_ADVICE}"])
        return
    if user is not None:
        with existing_pager(store) as pager:
            chosen_sessions(pager, [id], user)
    if whole:
        with existing_pager(store) as pager, store_errors():
            pager.delete(id)
            forget_deleted(pager)
        print_result(as_json, {"deleted": id}, f"Deleted session {id}. {_ADVICE}")
        return
    first, last = map(int, ends.groups()) if ends else (None, None)
    with opened(store, id) as session:
        dropped = session.drop(ids, tool=tool, first=first, last=last)
    done = f"Deleted the text of {counted(len(dropped), 'message')}. {_ADVICE}"
    print_result(as_json, {"dropped": dropped}, done if dropped else "Nothing matches.")


@click.command()
@store_and_json
def vacuum(store: str | None, as_json: bool) -> None:
    """Rewrite a store so that its files no longer hold what was deleted. A folder must not be open anywhere."""
    with store_errors():
        vacuum_store(existing_store(store))
    print_result(as_json, {"vacuumed": True}, "The store has been rewritten.")

"""`ctxpager check`: verify a store, and rebuild what is derived from its logs."""

import json

import click

from pager import Pager, PagerError, StoreError
from pager.cli.options import existing_store, json_option, store_option
from pager.engine.check import Finding, Mode, check
from pager.report.display import counted, printable, progress

_SHOWN = 10  # problems for each session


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
    remaining = [p for f in findings for p in f.problems if not (f.repaired and p.repairable)]
    if as_json:
        listed = [f._asdict() | {"problems": [problem._asdict() for problem in f.problems]} for f in findings]
        click.echo(json.dumps({"ok": not remaining, "sessions": listed}))
    else:
        _report(findings, bool(remaining), rebuild)
    if remaining:
        repairable = sum(problem.repairable for problem in remaining)
        advice = f"; `ctxpager check --repair` can fix {repairable:,}" if repairable else ""
        raise StoreError(f"the store has {counted(len(remaining), 'problem')}{advice}")


def _report(findings: list[Finding], failed: bool, rebuilt: bool) -> None:
    for session, _, problems, repaired in findings:
        for problem in sorted(problems, key=lambda problem: problem.repairable)[:_SHOWN]:
            click.echo(printable(f"{session}: {problem.text}{' (repaired)' * (repaired and problem.repairable)}"))
        if len(problems) > _SHOWN:
            click.echo(printable(f"{session}: and {len(problems) - _SHOWN:,} more; --json lists all"))
    size = f"{counted(len(findings), 'session')}, {counted(sum(f.messages for f in findings), 'message')}"
    click.echo(f"{'Rebuilt' if rebuilt else 'Checked'} {size}{'.' if failed else ': all sound.'}")

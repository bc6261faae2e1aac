"""The `ctxpager` command."""

import importlib
import logging
import os
import sys

import click

from pager.errors import PagerError

# Each module is imported on use, so that a command loads only what it needs.
_MODULES = {
    "pager.cli.demo": "demo",
    "pager.cli.replay": "replay",
    "pager_bench.cli": "bench",
    "pager.cli.fetch": "fetch",
    "pager.cli.proxy": "proxy",
    "pager.cli.run": "run",
    "pager.cli.stats": "stats",
    "pager.cli.serving": "sidecar mcp",
    "pager.cli.inspecting": "sessions show pages search read usage why report export",
    "pager.cli.upkeep": "import copy check expire drop vacuum",
}
COMMANDS = {command: module for module, commands in _MODULES.items() for command in commands.split()}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        members = vars(importlib.import_module(COMMANDS[cmd_name])).values()
        return next(m for m in members if isinstance(m, click.Command) and m.name == cmd_name)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ctxpager")
def ctxpager() -> None:
    """Virtual memory for an LLM's context."""


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status. A failure is one line on standard error."""
    logging.basicConfig(format="ctxpager: %(message)s", level=logging.WARNING)
    try:
        status = ctxpager.main(arguments, prog_name="ctxpager", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return 0
    except click.ClickException as error:
        return _fail(error.format_message(), error.exit_code)
    except click.Abort:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit complains
        return 0
    except (PagerError, OSError) as error:
        return _fail(str(error), 1)
    return status if isinstance(status, int) else 0


def _fail(message: str, status: int) -> int:
    click.echo(f"ctxpager: {' '.join(message.split())}", err=True)
    return status

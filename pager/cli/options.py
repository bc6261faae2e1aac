"""Options that several commands share."""

import click

store_option = click.option(
    "--store",
    metavar="DIR",
    envvar="CTXPAGER_STORE",
    help="A store's folder or a postgresql:// URL. Default: in your data folder.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

"""The page map: one self-contained HTML page that shows what paging did in a session."""

import base64
import gzip
import hashlib
import json
import os
from importlib.resources import files
from pathlib import Path
from string import Template

from pager.engine.engine import Engine
from pager.formats.bill import Rates
from pager.formats.prices import Price
from pager.report.trace import trace
from pager.session import Session

__all__ = ["write_report"]

# They are joined in this order with map.js into one module, as a page that is a single file cannot import.
_SCRIPTS = ("elements", "data", "plots", "lists", "page", "turn", "search", "panel", "controls", "heading")


def write_report(session: Session, path: str | os.PathLike[str], rates: Rates | None = None) -> None:
    """Write the page map of `session`. It holds the conversation's text, so a new file is private to its owner.

    `rates` are by default the session's cache prices, or else those of its model.
    """
    price = session._engine.run(Engine.price)
    write_map(session, path, price._replace(rates=rates or price.rates))


def write_map(session: Session, path: str | os.PathLike[str], price: Price) -> None:
    data = session._engine.run(trace, price)
    script = "\n".join([*(_source(f"script/{name}.js") for name in _SCRIPTS), _source("map.js")])
    html = Template(_source("map.html")).substitute(
        style=_source("map.css"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        # As base64, no text of the conversation ever meets the HTML parser.
        data=_base64(gzip.compress(json.dumps(data, separators=(",", ":")).encode(), 6, mtime=0)),
    )
    with open(Path(path), "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(html.encode())


def _source(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()

"""Recorded values. `CTXPAGER_RECORD=1 pytest -n0 tests/pins` records them again; the commit must say why they moved."""

import json
import os
from types import SimpleNamespace
from unittest.mock import patch

RECORDING = os.environ.get("CTXPAGER_RECORD") == "1"


def on_a_fixed_day():
    """Messages arrive on 2031-03-04, as views show the date."""
    return patch("pager.engine.dating.time", SimpleNamespace(time=lambda: 1_930_392_000.0))


def recorded(path, name, value):
    """What `path` holds under `name`. When recording, that is `value` from now on."""
    values = json.loads(path.read_text()) if path.exists() else {}
    if RECORDING:
        values[name] = value
        path.write_text(json.dumps(values, indent=0, sort_keys=True) + "\n")
    return values[name]

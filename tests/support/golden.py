"""Recorded values. `CTXPAGER_RECORD=1 pytest -n0 tests/pins` records them again; the commit must say why they moved."""

import json
import os

RECORDING = os.environ.get("CTXPAGER_RECORD") == "1"


def recorded(path, name, value):
    """What `path` holds under `name`. When recording, that is `value` from now on."""
    values = json.loads(path.read_text()) if path.exists() else {}
    if RECORDING:
        values[name] = value
        path.write_text(json.dumps(values, indent=0, sort_keys=True) + "\n")
    return values[name]

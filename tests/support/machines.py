"""Running a state machine: briefly and seeded, or at length with CTXPAGER_LONG=1."""

import os

from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from support.states import checked_transitions

LONG = os.environ.get("CTXPAGER_LONG") == "1"
TIMEOUT = 3_600 if LONG else 300


def run_machine(machine, format, examples):
    chosen = settings(
        max_examples=300 if LONG else examples,
        stateful_step_count=40 if LONG else 20,
        derandomize=not LONG,
        phases=[Phase.generate],  # shrinking takes many minutes
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    with checked_transitions():
        run_state_machine_as_test(type(machine.__name__, (machine,), {"format": format}), settings=chosen)

"""schemathesis sends the sidecar what its OpenAPI description allows, and what it does not."""

import os

import pytest

pytest.importorskip("schemathesis")
pytest.importorskip("fastapi")

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from pager import Pager
from pager.serve.sidecar.app import create_app
from pager.serve.sidecar.operations import OPERATIONS
from pager.serve.sidecar.service import Service
from support.conversations import Conversation

EXAMPLES = 100 if os.environ.get("CTXPAGER_LONG") else 12


@pytest.fixture
def api():
    with Pager(":memory:", embedder=None) as pager:
        session = pager.session("known", budget=2_000)
        session.fit(Conversation("openai").user("Audit.").work(12).messages)
        session.compress("The first steps.", first=2, last=5)
        yield schemathesis.openapi.from_asgi("/openapi.json", create_app(Service(pager, ":memory:", 2_000)))


def with_a_real_history(case):
    case.body["messages"] = [{"role": "user", "content": "Hello."}]
    return case


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_no_request_is_a_server_error(api, operation):
    route, statuses = api[operation.path][operation.verb], set()
    cases = route.as_strategy()
    if "session_id" in operation.parameters:  # a made-up id would seldom reach a session's own code
        cases |= route.as_strategy(path_parameters={"session_id": "known"})
    if "body" in operation.parameters:
        cases |= route.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE)
    if operation.name == "fit":  # the description cannot say which objects are messages
        cases |= route.as_strategy().map(with_a_real_history)

    @given(cases)
    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    def send(case):
        checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
        statuses.add(case.call_and_validate(checks=checks).status_code)

    send()
    assert statuses & {200, 400}, "no request got past validation"

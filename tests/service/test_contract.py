"""Generated requests, valid and not, get no 5xx and no reply outside the OpenAPI document."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_headers_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.service.harness import new_name, ok
from tests.service.test_openapi import DOCUMENT

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_headers_conformance,
    response_schema_conformance,
]
EXAMPLES = int(os.environ.get("BOOSTYARD_FUZZ_EXAMPLES", 15))
TABLE = "a,colour,y\n" + "1.5,red,yes\n2,blue,no\n" * 10
TENSORS = [
    {"name": "a", "shape": [1], "datatype": "FP32", "data": [1.5]},
    {"name": "colour", "shape": [1], "datatype": "BYTES", "data": ["red"]},
]
OPERATIONS = [(method.upper(), path) for path, methods in DOCUMENT["paths"].items() for method in methods]


@pytest.fixture(scope="module")
def document():
    return schemathesis.openapi.from_dict(DOCUMENT)


def make_things(api):
    """Path parameters that exist, a finished job, and bodies that would be accepted, by their route's last word."""
    dataset, name = api.upload(TABLE), new_name()
    for _ in range(2):
        api.train(dataset, model=name, num_boost_round=2)
    ok(api.put(f"/v1/models/{name}/aliases/best", json={"version": 1}))
    job = ok(api.post("/v1/jobs?wait=60", json={"kind": "predict", "dataset": dataset, "model": name}), 202)["id"]
    parameters = {"id": dataset, "name": name, "ref": f"{name}@2", "alias": "best", "version": "1"}
    bodies = {
        "datasets": TABLE,
        "jobs": {"dataset": dataset, "label": "y", "model": name, "num_boost_round": 2},
        "{alias}": {"version": 1},
        "import": api.get(f"/v1/models/{name}/export?format=native").content,
        "evaluate": {"dataset": dataset},
        "predict": {"rows": [[1.5, "red"]]},
        "infer": {"inputs": TENSORS},
    }
    return parameters, job, bodies


@pytest.fixture(scope="module")
def things(api):
    return make_things(api)


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_replies_keep_to_the_document(api, document, things, method, path):
    parameters, job, bodies = make_things(api) if method == "DELETE" else things
    parameters = parameters | ({"id": job} if path.startswith("/v1/jobs") else {})
    parameters = {name: value for name, value in parameters.items() if f"{{{name}}}" in path}
    real_body, statuses = bodies.get(path.rpartition("/")[2]), []
    cases = st.one_of([document[path][method].as_strategy(mode) for mode in schemathesis.GenerationMode])

    def send(case):
        if method == "POST" and "wait" in case.query:
            del case.query["wait"]  # a generated job may be endless
        response = case.call(base_url=str(api.base_url), timeout=60)
        case.validate_response(response, checks=CHECKS)
        statuses.append(response.status_code)
        if response.status_code == 202 and api.job(job := response.json()["id"], wait=2)["status"] != "succeeded":
            api.post(f"/v1/jobs/{job}/cancel")

    def with_real_body(case, generated):
        """Generated fields go over the real ones, but for those that must name something."""
        is_json = isinstance(real_body, dict)
        case.media_type = "application/json" if is_json else "application/octet-stream"
        case.headers.pop("Content-Type", None)
        case.body = real_body
        if is_json and isinstance(generated, dict):
            named = {key: value for key, value in real_body.items() if key in ("dataset", "label", "model")}
            case.body = real_body | generated | named

    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(cases, st.integers(0, 7))
    def fuzz(case, how):
        if how != 7:
            case.path_parameters = parameters
        if real_body and how < 4:
            with_real_body(case, case.body if how else None)
        send(case)

    plain = document[path][method].Case(path_parameters=parameters)
    if real_body:
        with_real_body(plain, None)
    send(plain)
    fuzz()
    assert min(statuses) < 300 or path.endswith("/cancel"), "no request got past the refusals"

import json
import re
from pathlib import Path

import httpx
import pytest
from typer.testing import CliRunner

from service import server
from service.cli import app
from tests.service.harness import ok, refusal, until
from tests.service.serving.conftest import API_KEY, PREDICT_KEY

DOCUMENT = json.loads((Path(__file__).parents[3] / "openapi" / "openapi.json").read_text())
ROUTES = [(method, path, spec) for path, methods in DOCUMENT["paths"].items() for method, spec in methods.items()]
ROW = {"rows": [[1, 2, "red"]]}


@pytest.fixture
def stranger(guarded):
    with httpx.Client(base_url=guarded.base_url, trust_env=False, timeout=60) as client:
        yield client


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def test_every_route_but_health_needs_a_key_and_says_so(stranger):
    assert DOCUMENT["components"]["securitySchemes"]["key"]["scheme"] == "bearer"
    for method, template, spec in ROUTES:
        path, is_open = re.sub(r"{\w+}", "x", template), template.startswith("/v2/health/")
        assert spec.get("security") == (None if is_open else [{"key": []}])
        assert stranger.request(method, path).status_code == (200 if is_open else 401), template
        predicts = template.endswith("/predict") or template.startswith("/v2")
        assert (stranger.request(method, path, headers=bearer(PREDICT_KEY)).status_code == 403) != predicts, template


@pytest.mark.parametrize("header", ["Bearer", "Bearer x", f"Bearer {API_KEY[:-1]}", f"Basic {API_KEY}", b"Bearer \xff"])
def test_a_wrong_key_is_a_401(stranger, header):
    response = stranger.post("/v1/models/m/predict", json=ROW, headers={"authorization": header})
    assert "key" in refusal(response, 401)
    assert response.headers["www-authenticate"] == "Bearer"
    assert ok(stranger.post("/v2/models/m/infer", json={}, headers={"authorization": header}), 401).keys() == {"error"}


def test_either_key_predicts_under_any_host_name(stranger):
    for key in API_KEY, PREDICT_KEY:
        headers = {"authorization": f"bearer {key}", "host": "models.example", "origin": "https://models.example"}
        ok(stranger.post("/v1/models/m/predict", json=ROW, headers=headers))


def test_only_pages_are_open(stranger):
    assert [stranger.get(path).status_code for path in ("/docs", "/openapi.json", "/nothing")] == [200, 200, 401]
    assert stranger.get("/console/%2e%2e/v1/models").status_code == 404
    assert stranger.post("/docs").status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:8000", "origin": "http://localhost:8000"}, 200),
        ({"host": "[::1]:8000"}, 200),
        ({"host": "LOCALHOST"}, 200),
        ({"host": "site.example"}, 403),
        ({"host": "site.example", "origin": "http://site.example"}, 403),
        ({"host": "localhost.site.example"}, 403),
        ({"host": "127.0.0.1.site.example:8000"}, 403),
        ({"host": "localhost:80@site.example"}, 403),
        ({"origin": "https://site.example"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "localhost:8000", "origin": "http://localhost:3000"}, 403),
    ],
)
def test_without_a_key_only_local_callers_get_in(api, regressor, headers, status):
    ok(api.get("/v1/jobs", headers=headers), status)
    ok(api.post(f"/v1/models/{regressor}/predict", json=ROW, headers=headers), status)


@pytest.mark.parametrize(
    ("host", "keys", "complaint"),
    [
        *[(host, {}, "BOOSTYARD_API_KEY") for host in ("0.0.0.0", "::", "", "192.0.2.1", "localhost.example")],
        *[(host, {}, None) for host in ("127.0.0.1", "::1", "localhost")],
        ("0.0.0.0", {"API_KEY": ""}, "BOOSTYARD_API_KEY"),
        ("0.0.0.0", {"API_KEY": "hush"}, None),
        ("127.0.0.1", {"API_KEY": "hush\n"}, "ASCII"),
        ("127.0.0.1", {"PREDICT_KEY": "hush"}, "BOOSTYARD_PREDICT_KEY"),
        ("127.0.0.1", {"API_KEY": "hush", "PREDICT_KEY": "hush"}, "BOOSTYARD_PREDICT_KEY"),
    ],
)
def test_it_starts_only_if_it_is_guarded(monkeypatch, tmp_path, host, keys, complaint):
    started = []
    monkeypatch.setattr(server, "run_server", started.append)  # so nothing ever listens
    environment = {f"BOOSTYARD_{name}": key for name, key in keys.items()}
    result = CliRunner().invoke(app, ["serve", "--host", host, "--data-dir", str(tmp_path)], env=environment)
    assert (result.exit_code, len(started)) == ((2, 0) if complaint else (0, 1))
    assert (complaint or "") in result.output
    assert "hush" not in result.output + repr(started)


def test_keys_and_values_stay_out_of_the_log(guarded):
    tensor = {"name": "a", "datatype": "FP32", "shape": [1], "data": ["private"]}
    responses = [
        guarded.post("/v1/models/m/predict", json={"rows": [[1, 2, "private"]]}),
        guarded.post("/v1/models/m/predict", json={"rows": [["private", 2, "red"]]}),
        guarded.post("/v2/models/m/infer", json={"inputs": [tensor]}),
        guarded.post("/v1/datasets?missing=private", content="a,b\n1,2\n1,2,private\n"),
        guarded.post("/v1/datasets", content="private", headers={"content-type": "multipart/form-data; boundary=b"}),
        guarded.get(f"/v1/models/{API_KEY}?key={PREDICT_KEY}"),
        guarded.get("/v1/jobs", headers=bearer("private")),
    ]
    assert [response.status_code for response in responses] == [200, 422, 400, 422, 422, 404, 401]
    until(lambda: guarded.lines(request_id=responses[-1].headers["x-request-id"]))
    assert not re.search(f"private|{API_KEY}|{PREDICT_KEY}", json.dumps(guarded.lines()))

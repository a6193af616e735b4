"""Several API processes behind one port."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import psutil
import pytest

from tests.service.harness import has_ended, ok, until
from tests.service.serving.test_monitoring import scrape

ROWS = {"rows": [[1, 2, "red"], [4, 0, "blue"]]}
TENSORS = {
    "inputs": [
        {"name": "a", "datatype": "FP32", "shape": [2], "data": [1, 4]},
        {"name": "b", "datatype": "FP32", "shape": [2], "data": [2, 0]},
        {"name": "colour", "datatype": "BYTES", "shape": [2], "data": ["red", "blue"]},
    ]
}


@pytest.fixture
def clients(guarded):
    """A lasting connection to the first process, and one to the other."""
    first = psutil.Process(guarded.process.pid)
    other = psutil.Process(guarded.lines(message="Application startup complete.")[-1]["pid"])
    with ExitStack() as stack:
        connected = []
        for wanted, unwanted in (first, other), (other, first):
            client = httpx.Client(base_url=guarded.base_url, headers=guarded.headers, trust_env=False, timeout=60)
            connected.append(stack.enter_context(client))
            unwanted.suspend()
            try:
                identity = client.get("/v2/health/ready").raise_for_status().headers["x-request-id"]
            finally:
                unwanted.resume()
            assert until(lambda: guarded.lines(request_id=identity))[0]["pid"] == wanted.pid  # noqa: B023
        yield connected


def test_metrics_count_every_process_once(clients):
    before = scrape(clients[0])
    for client, times in zip(clients, (3, 4), strict=True):
        for _ in range(times):
            ok(client.post("/v2/models/m/versions/2/infer", json=TENSORS))
    route = "POST", "/v2/models/{name}/versions/{version}/infer"
    for client in reversed(clients):
        added = {series: value - before.get(series, 0) for series, value in scrape(client).items()}
        assert added["boostyard_requests_total", *route, "200"] == 7
        assert added["boostyard_request_duration_seconds_count", *route] == 7
        assert added["boostyard_request_duration_seconds_sum", *route] > 0
        assert added["boostyard_prediction_requests_total", "m@2"] == 7
        assert added["boostyard_predicted_rows_total", "m@2"] == 14


def test_an_alias_moves_under_load_at_once_and_whole(guarded, clients):
    expected = {f"m@{number}": guarded.predict(f"m@{number}", ROWS["rows"])["predictions"] for number in (1, 2)}
    assert expected["m@1"] != expected["m@2"]
    done = threading.Event()

    def keep_asking(_):
        seen = set()
        for _ in range(5000):
            first = ok(guarded.post("/v1/models/m/predict", json=ROWS))
            second = ok(guarded.post("/v2/models/m/infer", json=TENSORS))
            assert first["predictions"] == expected[first["model"]]
            assert second["outputs"][0]["data"] == expected[f"m@{second['model_version']}"]
            seen.add(first["model"])
            if done.is_set():
                break
        return seen

    with ThreadPoolExecutor(4) as pool:
        seen = pool.map(keep_asking, range(4))
        try:
            for turn in range(40):
                version, (writer, reader) = 1 + turn % 2, clients[:: 1 if turn % 4 < 2 else -1]
                ok(writer.put("/v1/models/m/aliases/production", json={"version": version}))
                assert ok(reader.post("/v1/models/m/predict", json=ROWS))["model"] == f"m@{version}"
        finally:
            done.set()
        assert set().union(*seen) == expected.keys()


def test_a_process_is_replaced_and_none_outlives_the_first(guarded):
    first, scored = psutil.Process(guarded.process.pid), ("boostyard_predicted_rows_total", "m@1")
    guarded.predict("m@1", ROWS["rows"])
    until(lambda: scored in scrape(guarded))
    before = scrape(guarded)[scored]
    psutil.Process(guarded.lines(message="Application startup complete.")[-1]["pid"]).kill()
    guarded.wait_for_processes(3)
    assert scrape(guarded)[scored] == before

    family = first.children(recursive=True)
    assert sum("--multiprocessing-fork" in child.cmdline() for child in family) == 2  # one of them the only worker
    first.kill()
    until(lambda: all(map(has_ended, family)))

"""The service as a client meets it: one-row predictions under wrk, with keys on, a small job, and starting up."""

import io
import json
import re
import shutil
import struct
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import httpx
import pyarrow as pa

from benchmarks import problems
from benchmarks.server import running_server, serving

_NAMES = [f"x{column}" for column in range(28)]
_ROW = {"rows": [{name: round(0.1 * position - 1.3, 3) for position, name in enumerate(_NAMES)}]}
_KEYS = {"api_key": "benchmark-api-key", "predict_key": "benchmark-predict-key"}
_SCRIPT = """wrk.method, wrk.body = "POST", "%s"
function done(run, latency)
  print("figures", 1e6 * run.requests / run.duration, latency:percentile(99) / 1000, run.errors.status)
end"""


def run(repeats: int, threads: int, only: str) -> Iterator[list[str]]:
    yield ["Serving", "boostyard", "FastAPI + XGBoost", "Ratio"]
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if re.search(only, "one row, small job, restart"):
            with running_server(folder / "data", threads=threads, **_KEYS) as server:
                client = httpx.Client(base_url=server.url, timeout=300, headers=_bearer("api_key"))
                yield _small_job(client, repeats)
                yield from _one_row(client, folder, repeats)
            with running_server(folder / "data", threads=threads) as server:
                yield ["Ready after a restart", f"{server.seconds_to_ready:.1f} s"]
        if re.search(only, "first start"):
            with running_server(threads=threads, cache_dir=folder / "kernels") as server:
                yield ["Ready on the very first start", f"{server.seconds_to_ready:.0f} s"]


def _bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {_KEYS[key]}"}


class _Request(NamedTuple):
    path: str
    body: bytes
    headers: dict[str, str]


def _as_json(path: str, document: Any) -> _Request:
    return _Request(path, json.dumps(document).encode(), {"Content-Type": "application/json"})


def _one_row_requests() -> dict[str, _Request]:
    """The same row in every form."""
    [row], infer = _ROW["rows"], "/v2/models/served/infer"
    whole = {"name": "input", "datatype": "FP32", "shape": [1, len(row)]}
    columns = [{"name": name, "datatype": "FP32", "shape": [1], "data": [value]} for name, value in row.items()]
    data = struct.pack(f"<{len(row)}f", *row.values())
    inputs = [whole | {"parameters": {"binary_data_size": len(data)}}]
    header = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    return {
        "/v1": _as_json("/v1/models/served/predict", _ROW),
        "/v2, one JSON tensor": _as_json(infer, {"inputs": [whole | {"data": list(row.values())}]}),
        "/v2, one binary tensor": _Request(infer, header + data, {"Inference-Header-Content-Length": str(len(header))}),
        "/v2, a tensor for each feature": _as_json(infer, {"inputs": columns}),
    }


def _post(client: httpx.Client, path: str, **request: Any) -> Any:
    return client.post(path, **request).raise_for_status().json()


def _upload(client: httpx.Client, n_rows: int) -> dict[str, Any]:
    """Returns a job on the new dataset."""
    part, file = problems.dense(n_rows, len(_NAMES)).train, io.BytesIO()
    table = pa.table([*part.features.T, part.labels], [*_NAMES, "y"])
    with pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)
    dataset = _post(client, "/v1/datasets?format=arrow", content=file.getvalue())["id"]
    return {"dataset": dataset, "label": "y", "params": {"eta": 0.1}, "num_boost_round": 100}


def _small_job(client: httpx.Client, repeats: int) -> list[str]:
    job, seconds = _upload(client, 1000) | {"model": "small"}, []
    for _ in range(repeats):
        start = time.perf_counter()
        model = _post(client, "/v1/jobs?wait=60", json=job)["model"]
        _post(client, f"/v1/models/{model}/predict", json=_ROW)
        seconds.append(time.perf_counter() - start)
    return ["A 1,000-row job, from POST to its first prediction", f"{median(seconds):.2f} s"]


def _one_row(client: httpx.Client, folder: Path, repeats: int) -> Iterator[list[str]]:
    if not shutil.which("wrk"):
        yield ["One row", "skipped: wrk is not installed"]
        return
    job = _upload(client, 200_000) | {"model": "served"}
    _post(client, "/v1/jobs?wait=200", json=job)
    model, requests, url = folder / "model.json", _one_row_requests(), str(client.base_url)
    model.write_bytes(client.get("/v1/models/served/export?format=xgboost").raise_for_status().content)
    with serving(
        ["-m", "uvicorn", "benchmarks.plain_app:app", "--no-access-log"], "/docs", {"MODEL": str(model)}
    ) as peer:
        sides = [(peer.url, _as_json("/predict", _ROW)), *((url, request) for request in requests.values())]
        turns = [[_load(*side, folder) for side in sides] for _ in range(repeats)]
    (peer_rate, peer_p99), *ours = (map(median, zip(*side, strict=True)) for side in zip(*turns, strict=True))
    for form, (rate, p99) in zip(requests, ours, strict=True):
        yield [f"One row ({form}), requests a second", f"{rate:,.0f}", f"{peer_rate:,.0f}", f"{rate / peer_rate:.1f}x"]
        yield [f"One row ({form}), p99", f"{p99:.1f} ms", f"{peer_p99:.1f} ms"]
    yield _beside_a_huge_body(client, requests["/v1"])

    endless = _post(client, "/v1/jobs?wait=1", json=job | {"model": "busy", "num_boost_round": 100_000})["id"]
    rate, p99 = map(median, zip(*(_load(url, requests["/v1"], folder) for _ in range(repeats)), strict=True))
    if client.get(f"/v1/jobs/{endless}").json()["status"] != "running":
        raise RuntimeError("The job was not training throughout")
    _post(client, f"/v1/jobs/{endless}/cancel")
    yield ["While a job trains", f"{rate:,.0f} a second, p99 {p99:.1f} ms"]


def _beside_a_huge_body(client: httpx.Client, one_row: _Request) -> list[str]:
    huge, waits = b'{"rows": [%b]}' % b",".join([json.dumps(_ROW["rows"][0]).encode()] * 300_000), []
    with ThreadPoolExecutor(1) as pool:
        scoring = pool.submit(client.post, one_row.path, content=huge, headers=one_row.headers)
        while not scoring.done():
            response = client.post(one_row.path, content=one_row.body).raise_for_status()
            waits.append(1000 * response.elapsed.total_seconds())
        scoring.result().raise_for_status()
    return [
        f"One row beside {len(huge) / 1e6:.0f} MB of JSON",
        f"median {median(waits):.1f} ms, {max(waits):.0f} at most",
    ]


def _load(server: str, request: _Request, folder: Path) -> tuple[float, float]:
    """Requests a second, and the 99th percentile in milliseconds."""
    script, url = folder / "post.lua", server + request.path
    script.write_text(_SCRIPT % "".join(f"\\{byte}" for byte in request.body))
    headers = [f"-H{name}: {value}" for name, value in (request.headers | _bearer("predict_key")).items()]
    report = subprocess.check_output(["wrk", "-t1", "-c16", "-d3s", *headers, "-s", script, url], text=True)
    rate, p99, failures = map(float, report.split("figures")[1].split())
    if failures:
        raise RuntimeError(f"{url} refused {failures:.0f} requests")
    return rate, p99

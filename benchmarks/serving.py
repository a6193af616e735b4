"""The service as a client meets it: one-row predictions under wrk, a small job, and starting up."""

import io
import json
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import pyarrow as pa

from benchmarks import problems
from benchmarks.server import running_server, serving

_NAMES = [f"x{column}" for column in range(28)]
_ROW = {"rows": [{name: round(0.1 * position - 1.3, 3) for position, name in enumerate(_NAMES)}]}
_SCRIPT = """wrk.method, wrk.body, wrk.headers["Content-Type"] = "POST", '%s', "application/json"
function done(run, latency)
  print("figures", 1e6 * run.requests / run.duration, latency:percentile(99) / 1000, run.errors.status)
end"""


def run(repeats: int, threads: int, only: str) -> Iterator[list[str]]:
    yield ["Serving", "boostyard", "FastAPI + XGBoost", "Ratio"]
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if re.search(only, "one row, small job, restart"):
            with running_server(folder / "data", threads=threads) as server:
                client = httpx.Client(base_url=server.url, timeout=300)
                yield _small_job(client, repeats)
                yield from _one_row(client, folder, repeats)
            with running_server(folder / "data", threads=threads) as server:
                yield ["Ready after a restart", f"{server.seconds_to_ready:.1f} s"]
        if re.search(only, "first start"):
            with running_server(threads=threads, cache_dir=folder / "kernels") as server:
                yield ["Ready on the very first start", f"{server.seconds_to_ready:.0f} s"]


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
    model, script = folder / "model.json", folder / "post.lua"
    model.write_bytes(client.get("/v1/models/served/export?format=xgboost").raise_for_status().content)
    script.write_text(_SCRIPT % json.dumps(_ROW))
    ours = str(client.base_url.join("/v1/models/served/predict"))
    with serving(
        ["-m", "uvicorn", "benchmarks.plain_app:app", "--no-access-log"], "/docs", {"MODEL": str(model)}
    ) as peer:
        turns = [[_load(url, script) for url in (ours, f"{peer.url}/predict")] for _ in range(repeats)]
    (rate, p99), (peer_rate, peer_p99) = (map(median, zip(*side, strict=True)) for side in zip(*turns, strict=True))
    yield ["One row, requests a second", f"{rate:,.0f}", f"{peer_rate:,.0f}", f"{rate / peer_rate:.1f}x"]
    yield ["One row, p99", f"{p99:.1f} ms", f"{peer_p99:.1f} ms"]

    endless = _post(client, "/v1/jobs?wait=1", json=job | {"model": "busy", "num_boost_round": 100_000})["id"]
    rate, p99 = map(median, zip(*(_load(ours, script) for _ in range(repeats)), strict=True))
    if client.get(f"/v1/jobs/{endless}").json()["status"] != "running":
        raise RuntimeError("The job was not training throughout")
    _post(client, f"/v1/jobs/{endless}/cancel")
    yield ["While a job trains", f"{rate:,.0f} a second, p99 {p99:.1f} ms"]


def _load(url: str, script: Path) -> tuple[float, float]:
    """Requests a second, and the 99th percentile in milliseconds."""
    report = subprocess.check_output(["wrk", "-t1", "-c16", "-d3s", "-s", script, url], text=True)
    rate, p99, failures = map(float, report.split("figures")[1].split())
    if failures:
        raise RuntimeError(f"{url} refused {failures:.0f} requests")
    return rate, p99

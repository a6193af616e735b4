"""Training on Dask workers of one thread each: a job through the service, against xgboost.dask on the same cluster.

Our time runs from the stored file to the published model. XGBoost's starts with the rows in the workers' memory.
Memory is each process's peak above its idle size, in its first job.
While XGBoost trains, its own collective may listen on every interface. Dask and boostyard stay on loopback.
"""

import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import psutil
import pyarrow as pa
from distributed import wait

from benchmarks import problems
from benchmarks.dask_cluster import DaskCluster
from benchmarks.memory import megabytes, reset_peak
from benchmarks.server import running_server

N_ROWS, N_FEATURES, ROUNDS = 5_000_000, 28, 50
_PARAMS = {"objective": "binary:logistic", "eta": 0.3, "max_depth": 6, "max_bin": 256}
_NAMES = [*(f"x{column}" for column in range(N_FEATURES)), "y"]
_N_PARTS, _FEW_ROUNDS = 20, 5


def run(repeats: int, threads: int, only: str) -> Iterator[list[str]]:
    """`threads` is not used. The rows are named "memory", "time" and "traffic"."""
    yield [f"Dask, {N_ROWS:,} x {N_FEATURES}, depth 6, one thread a worker", "boostyard", "xgboost.dask", "Ratio"]
    with (
        TemporaryDirectory() as scratch,
        DaskCluster(Path(scratch)) as dask,
        running_server(dask_scheduler=dask.address) as server,
        httpx.Client(base_url=server.url, timeout=3600) as api,
    ):
        [job] = (
            child.pid for child in psutil.Process(server.process.pid).children() if "spawn_main" in str(child.cmdline())
        )
        ours = partial(_train, api, _upload(api, Path(scratch, "rows"), range(3, 3 + _N_PARTS)))
        if re.search(only, "memory"):
            [alone] = dask.add_workers(1, preload=True)
            ours(1)  # the job's process imports Dask
            dask.kill(alone)
            for count in 1, 2:
                names = dask.add_workers(*[1] * count, preload=True)
                *workers, own = _added_megabytes([*(dask.workers[name].pid for name in names), job], ours)
                shown = f"{' and '.join(map(str, workers))}; {own} in the job's process"
                yield [f"Added MB with {N_ROWS // count:,} rows a worker", shown, "", ""]
                for name in names:
                    dask.kill(name)
        dask.add_workers(1, 1, preload=True)
        if re.search(only, "time"):
            yield from _race(dask, api, ours, _upload(api, Path(scratch, "test"), range(2, 3)), repeats)
        if re.search(only, "traffic"):
            yield from _traffic(dask, ours)


def _part(seed: int) -> problems.Part:
    return problems.dense_part(N_ROWS // _N_PARTS, N_FEATURES, seed)


def _upload(api: httpx.Client, path: Path, seeds: range) -> str:
    with pa.ipc.new_file(str(path), pa.schema(dict.fromkeys(_NAMES, pa.float32()))) as writer:
        for part in map(_part, seeds):
            writer.write_batch(pa.record_batch([*np.ascontiguousarray(part.features.T), part.labels], _NAMES))
    with path.open("rb") as file:
        reply = api.post("/v1/datasets?format=arrow", content=iter(partial(file.read, 1 << 22), b""))
    return str(reply.raise_for_status().json()["id"])


def _train(api: httpx.Client, dataset: str, rounds: int) -> float:
    request = {"dataset": dataset, "label": "y", "model": "spread", "params": _PARAMS, "distributed": True}
    start = time.perf_counter()
    reply = api.post("/v1/jobs?wait=3600", json=request | {"num_boost_round": rounds})
    if reply.json().get("status") != "succeeded":
        raise RuntimeError(f"The job failed: {reply.text}")
    return time.perf_counter() - start


def _added_megabytes(processes: list[int], ours: Callable[[int], float]) -> list[int]:
    idle = list(map(reset_peak, processes))
    ours(_FEW_ROUNDS)
    return [megabytes("VmHWM", process) - before for process, before in zip(processes, idle, strict=True)]


def _race(
    dask: DaskCluster, api: httpx.Client, ours: Callable[[int], float], test: str, repeats: int
) -> Iterator[list[str]]:
    import dask.array as arrays
    import xgboost
    import xgboost.dask
    from sklearn.metrics import log_loss

    client, workers = dask.client, list(dask.client.nthreads())
    parts = [client.submit(_part, 3 + number, workers=workers[2 * number // _N_PARTS]) for number in range(_N_PARTS)]

    def column(name: str, *width: int) -> Any:
        pieces = [client.submit(getattr, part, name) for part in parts]
        shape = N_ROWS // _N_PARTS, *width
        return client.persist(arrays.concatenate([arrays.from_delayed(piece, shape, np.float32) for piece in pieces]))

    def theirs(rounds: int) -> tuple[float, Any]:
        start, loopback = time.perf_counter(), xgboost.collective.Config(tracker_host_ip="127.0.0.1")
        matrix = xgboost.dask.DaskQuantileDMatrix(client, features, labels, max_bin=256)
        trained = xgboost.dask.train(client, _PARAMS | {"nthread": 1}, matrix, rounds, coll_cfg=loopback)
        return time.perf_counter() - start, trained["booster"]

    with client.as_current():
        features, labels = column("features", N_FEATURES), column("labels")
        wait([features, labels])
        client.run(lambda: bool(import_module("xgboost.dask")))
        runs = [(ours(ROUNDS), *theirs(ROUNDS)) for _ in range(repeats)]
    own, other = (median(run[side] for run in runs) for side in (0, 1))
    yield [f"Seconds for {ROUNDS} rounds on 2 workers", f"{own:.1f}", f"{other:.1f}", f"{other / own:.1f}x"]
    scores = api.post("/v1/models/spread/evaluate", json={"dataset": test}).raise_for_status().json()["metrics"]
    loss = log_loss((held := _part(2)).labels, runs[0][2].inplace_predict(held.features))
    yield ["Held-out logloss", f"{scores['logloss']:.4f}", f"{loss:.4f}", ""]


def _traffic(dask: DaskCluster, ours: Callable[[int], float]) -> Iterator[list[str]]:
    """The difference between two jobs leaves out what setting up takes."""
    dask.traffic()
    ours(1)
    short = dask.traffic()[0]
    ours(1 + _FEW_ROUNDS)
    extra = dask.traffic()[0] - short
    yield ["MB that a worker receives for a tree", f"{extra['bytes'] / _FEW_ROUNDS / 1e6:.2f}", "", ""]
    trips = f"{extra['receive'] / _FEW_ROUNDS:g} between workers, {extra['call'] / _FEW_ROUNDS:g} from the job"
    yield ["Round trips for a tree", trips, "", ""]

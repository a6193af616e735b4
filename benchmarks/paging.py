"""Training beyond memory: a job through the service, against XGBoost's external memory on the same file.

Both times run from the data on disk to the model. Memory is the training process's peak above its idle size.
"""

import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import httpx
import numpy as np
import psutil
import pyarrow as pa

from benchmarks import problems
from benchmarks.memory import megabytes, reset_peak
from benchmarks.server import running_server

SIZES = {"2M x 100 in 160 MB": (2_000_000, 160), "10M x 100 in 512 MB": (10_000_000, 512)}
SAMPLING = {"all rows": {}, "gradient-based 0.1": {"subsample": 0.1, "sampling_method": "gradient_based"}}
_PARAMS, _ROUNDS = {"objective": "binary:logistic", "eta": 0.3, "max_depth": 6}, 20
_NAMES = [f"x{column}" for column in range(100)]
_BATCH_ROWS = 250_000


class Result(NamedTuple):
    seconds: float
    added_megabytes: int
    loss: float


def run(repeats: int, threads: int, only: str) -> Iterator[list[str]]:
    """`repeats` is not used: one run takes minutes. Rows are named like "2M x 100 in 160 MB, all rows, XGBoost"."""
    yield [f"Beyond memory, {_ROUNDS} rounds", "Library", "Seconds", "Ratio", "Held-out logloss", "Added MB"]
    for size, (n_rows, limit) in SIZES.items():
        rows = [(way, library) for way in SAMPLING for library in ("boostyard", "XGBoost")]
        if not (wanted := [row for row in rows if re.search(only, ", ".join([size, *row]))]):
            continue
        with TemporaryDirectory() as scratch, running_server(threads=threads) as server:
            training, test = write_table(Path(scratch, "train"), n_rows, 3), write_table(Path(scratch, "test"), 1, 2)
            client = httpx.Client(base_url=server.url, timeout=3600)
            ours = partial(_boostyard, client, server.process.pid, _upload(client, training), _upload(client, test))
            results: dict[tuple[str, str], Result] = {}
            for way, library in wanted:
                params = _PARAMS | SAMPLING[way]
                if library == "boostyard":
                    result = results[way, library] = ours(params, limit)
                else:
                    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                        result = pool.submit(_xgboost, training, test, params | {"nthread": threads}).result()
                ratio = result.seconds / results.get((way, "boostyard"), Result(np.nan, 0, 0)).seconds
                figures = f"{result.seconds:.1f}", f"{ratio:.1f}x", f"{result.loss:.4f}", f"{result.added_megabytes}"
                yield [f"{size}, {way}", library, *figures]


def write_table(path: Path, n_rows: int, first_seed: int) -> Path:
    """An Arrow file of whole batches, at least one."""
    names = [*_NAMES, "y"]
    with pa.ipc.new_file(str(path), pa.schema(dict.fromkeys(names, pa.float32()))) as writer:
        for seed in range(first_seed, first_seed + max(1, n_rows // _BATCH_ROWS)):
            part = problems.dense_part(_BATCH_ROWS, len(_NAMES), seed)
            writer.write_batch(pa.record_batch([*np.ascontiguousarray(part.features.T), part.labels], names))
    return path


def _upload(client: httpx.Client, path: Path) -> str:
    with path.open("rb") as file:
        reply = client.post("/v1/datasets?format=arrow", content=iter(partial(file.read, 1 << 22), b""))
    return str(reply.raise_for_status().json()["id"])


def _boostyard(client: httpx.Client, server: int, dataset: str, test: str, params: Any, limit: int) -> Result:
    [worker] = (child.pid for child in psutil.Process(server).children() if "--multiprocessing-fork" in child.cmdline())
    request = {"dataset": dataset, "label": "y", "model": "large", "params": params}
    idle, start = reset_peak(worker), time.perf_counter()
    reply = client.post("/v1/jobs?wait=3600", json=request | {"num_boost_round": _ROUNDS, "memory_limit_mb": limit})
    seconds, added = time.perf_counter() - start, megabytes("VmHWM", worker) - idle
    if not reply.json().get("from_disk"):
        raise RuntimeError(f"The job did not train from disk: {reply.text}")
    scores = client.post("/v1/models/large/evaluate", json={"dataset": test}).raise_for_status().json()["metrics"]
    return Result(seconds, added, scores["logloss"])


def _xgboost(training: Path, test: Path, params: dict[str, Any]) -> Result:
    import xgboost
    from sklearn.metrics import log_loss

    def read(path: Path) -> Iterator[dict[str, Any]]:
        with pa.OSFile(str(path)) as file:
            reader = pa.ipc.open_file(file)
            for number in range(reader.num_record_batches):
                table = pa.table(reader.get_batch(number))
                yield {"data": table.select(_NAMES), "label": table["y"].to_numpy()}

    class Batches(xgboost.DataIter):
        def reset(self) -> None:
            self.waiting = read(training)

        def next(self, input_data: Callable[..., None]) -> bool:
            if batch := next(self.waiting, None):
                input_data(**batch)
            return bool(batch)

    idle, start = reset_peak(), time.perf_counter()
    batches = Batches(cache_prefix=str(training.with_name("cache")))
    batches.reset()
    booster = xgboost.train(params, xgboost.ExtMemQuantileDMatrix(batches, nthread=params["nthread"]), _ROUNDS)
    seconds, added = time.perf_counter() - start, megabytes("VmHWM") - idle
    held = next(read(test))
    return Result(seconds, added, log_loss(held["label"], booster.predict(xgboost.DMatrix(held["data"]))))

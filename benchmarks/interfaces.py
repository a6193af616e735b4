"""Whole trips as one client sees them, from the first byte sent to the last received, beside a plain app."""

import http.client
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from benchmarks import problems
from benchmarks.plain_model import READERS, write
from benchmarks.server import running_server, serving
from benchmarks.timing import medians
from service.tables.replies import ARROW_STREAM, CSV, PARQUET

_MEDIA_TYPES = {"json": "application/json", "csv": CSV, "parquet": PARQUET, "arrow": ARROW_STREAM}
_MOST_JSON_CELLS = 2_000_000
_LEAST_CORRELATION = 0.2  # each side trains its own model


def _numbers(n_columns: int, n_rows: int) -> pa.Table:
    problem = problems.varied(n_rows, n_columns, problems.amounts).train
    return pa.table([*problem.features.T, problem.labels], [*(f"x{at}" for at in range(n_columns)), "y"])


def _mixed(n_rows: int) -> pa.Table:
    """Six numbers, six columns of words, days, and times to the second."""
    table, random = _numbers(6, n_rows), np.random.default_rng(0)
    for count in 2, 5, 12, 50, 200, 2_000:
        words = pa.array([f"kind {number}" for number in range(count)])
        table = table.append_column(f"one_of_{count}", words.take(random.integers(count, size=n_rows)))
    for name, step in ("date", 86_400), ("date_time", 1):
        seconds = random.integers(1_600_000_000, 1_700_000_000, n_rows) // step * step
        table = table.append_column(name, pa.array(seconds, pa.timestamp("s")))
    return table


class Shape(NamedTuple):
    make: Callable[[int], pa.Table]
    rounds: int = 100
    trained: tuple[int, ...] = (1_000, 100_000)
    scored: tuple[int, ...] = (1, 100, 10_000, 1_000_000)
    commanded: tuple[int, ...] = (1,)  # those that also go through the command line


SHAPES = {
    "20 numbers": Shape(partial(_numbers, 20), commanded=(1, 1_000_000)),
    "14 with words and dates": Shape(_mixed),
    "2,000 numbers": Shape(partial(_numbers, 2_000), rounds=5, trained=(1_000,), scored=(1, 100, 10_000)),
}


def run(repeats: int, threads: int, only: str) -> Iterator[list[str]]:
    yield ["Trip", "Columns", "Rows", "Through", "boostyard ms", "Plain app ms", "Ratio"]
    ratios = defaultdict(list)
    with TemporaryDirectory() as folder, running_server(threads=threads) as server:
        environment = {"MODEL": f"{folder}/model.ubj", "OMP_NUM_THREADS": str(threads)}
        with serving(["-m", "uvicorn", "benchmarks.plain_app:app", "--no-access-log"], "/docs", environment) as peer:
            for name, shape in SHAPES.items():
                trips = _Trips(server.url, peer.url, Path(folder), shape)
                for kind, n_rows, way in trips.listed():
                    if re.search(only, f"{kind}, {name}, {n_rows:,}, {way}"):
                        calls, agree = trips.calls(kind, n_rows, way)
                        ours, theirs = medians(calls, repeats, agree).values()
                        ratios[kind].append(theirs / ours)
                        times = f"{1000 * ours:,.1f}", f"{1000 * theirs:,.1f}", f"{theirs / ours:.1f}x"
                        yield [kind, name, f"{n_rows:,}", way, *times]
                if re.search(only, f"a job alone, {name}"):
                    yield from trips.fixed_costs(name, repeats)
    for kind, found in ratios.items():
        yield [f"Geometric mean: {kind}", "", "", "", "", "", f"{geometric_mean(found):.1f}x"]


Calls = dict[str, Callable[[], object]]


class _Trips:
    def __init__(self, ours: str, theirs: str, folder: Path, shape: Shape) -> None:
        self._url, self._folder, self._shape = ours, folder, shape
        self._ours, self._theirs = partial(_post, ours), partial(_post, theirs)
        self._table = shape.make(max(shape.scored))
        self._features = self._table.drop_columns("y")
        self._has_model = False

    def listed(self) -> Iterator[tuple[str, int, str]]:
        is_numeric = set(self._features.schema.types) == {pa.float32()}
        for kind, sizes in ("train", self._shape.trained), ("predict", self._shape.scored):
            for n_rows in sizes:
                fits = n_rows * self._features.num_columns <= _MOST_JSON_CELLS
                ways = [way for way in _MEDIA_TYPES if fits or way != "json"]
                if kind == "predict":
                    ways += ["/v2"] * is_numeric + ["command line"] * (n_rows in self._shape.commanded)
                yield from ((kind, n_rows, way) for way in ways)

    def calls(self, kind: str, n_rows: int, way: str) -> tuple[Calls, Callable[[Any, Any], bool]]:
        """Both sides' trips, and whether their replies are alike."""
        if kind == "train":
            return self._training(n_rows, way), lambda *_: True
        if not self._has_model:
            for call in self._training(self._shape.trained[-1], "arrow").values():
                call()
            self._has_model = True
        rows = self._features[:n_rows]
        if way == "/v2":
            return self._tensor(rows), partial(_alike, lambda reply: np.frombuffer(reply[-4 * n_rows :], np.float32))
        if way == "command line":
            return self._command(rows), partial(_alike, partial(_predictions, "csv"))
        return self._scoring(rows, way), partial(_alike, partial(_predictions, way))

    def _training(self, n_rows: int, format: str) -> Calls:
        """From the upload to the model's first prediction."""
        file, first = _as_file(self._table[:n_rows], format), self._scoring(self._features[:1], "json")

        def ours() -> None:
            self._train(self._upload(file, format))
            first["ours"]()

        def theirs() -> None:
            self._theirs(f"/train?format={format}&rounds={self._shape.rounds}", file)
            first["theirs"]()

        return {"ours": ours, "theirs": theirs}

    def _upload(self, file: bytes, format: str) -> Any:
        return orjson.loads(self._ours(f"/v1/datasets?format={format}", file))["id"]

    def _train(self, dataset: str) -> Any:
        request = {"dataset": dataset, "label": "y", "model": "m", "num_boost_round": self._shape.rounds}
        job = orjson.loads(self._ours("/v1/jobs?wait=200", orjson.dumps(request | {"params": {"eta": 0.1}})))
        if job["status"] != "succeeded":
            raise RuntimeError(f"The job did not succeed: {job['error']}")
        return job

    def _scoring(self, rows: pa.Table, format: str) -> Calls:
        file, headers = _as_file(rows, format), dict.fromkeys(["Content-Type", "Accept"], _MEDIA_TYPES[format])
        return {
            "ours": partial(self._ours, "/v1/models/m/predict", file, headers),
            "theirs": partial(self._theirs, f"/score?format={format}", file, headers),
        }

    def _tensor(self, rows: pa.Table) -> Calls:
        """The plain app takes the same bytes, without the protocol around them."""
        data = np.column_stack(rows.columns).tobytes()
        tensor = {"name": "x", "datatype": "FP32", "shape": rows.shape, "parameters": {"binary_data_size": len(data)}}
        head = orjson.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}})
        headers = {"Inference-Header-Content-Length": str(len(head))}
        return {
            "ours": partial(self._ours, "/v2/models/m/infer", head + data, headers),
            "theirs": partial(self._theirs, "/score?format=tensor", data),
        }

    def _command(self, rows: pa.Table) -> Calls:
        """The peer is a script that loads the model itself."""
        (file := self._folder / "rows.csv").write_bytes(_as_file(rows, "csv"))
        commands = {
            "ours": ["service", "predict", "m", str(file), "--url", self._url],
            "theirs": ["benchmarks.plain_model", str(self._folder / "model.ubj"), str(file)],
        }
        return {
            side: partial(subprocess.check_output, [sys.executable, "-m", *rest]) for side, rest in commands.items()
        }

    def fixed_costs(self, name: str, repeats: int) -> Iterator[list[str]]:
        n_rows, jobs = self._shape.trained[0], []
        dataset = self._upload(_as_file(self._table[:n_rows], "arrow"), "arrow")
        whole = medians({"job": lambda: jobs.append(self._train(dataset)["seconds"])}, repeats)["job"]
        stages = {stage: median(job[stage] for job in jobs) for stage in ("prepare", "train")}
        for part, seconds in {"from POST to reply": whole, **stages}.items():
            yield [f"a job alone: {part}", name, f"{n_rows:,}", "", f"{1000 * seconds:,.1f}", "", ""]


def _post(url: str, path: str, body: bytes, headers: dict[str, str] | None = None) -> bytes:
    """With the leanest client at hand, since it shares the servers' processors."""
    with closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.request("POST", path, body, headers or {})
        reply = connection.getresponse()
        if reply.status >= 300:
            raise RuntimeError(f"{path} was refused: {reply.read()!r}")
        return reply.read()


def _as_file(table: pa.Table, format: str) -> bytes:
    if format != "json":
        return write(table, format)
    # By way of CSV, so that a float32 has its few digits, and not those of the nearest float64.
    return orjson.dumps({"rows": READERS["csv"](write(table, "csv")).to_pylist()})


def _predictions(format: str, reply: bytes) -> Any:
    return orjson.loads(reply)["predictions"] if format == "json" else READERS[format](reply)["prediction"].to_numpy()


def _alike(read: Callable[[bytes], Any], *replies: bytes) -> bool:
    ours, theirs = map(read, replies)
    return len(ours) == len(theirs) and (len(ours) == 1 or np.corrcoef(ours, theirs)[0, 1] > _LEAST_CORRELATION)

"""Uploading a file over HTTP until it is durable, against a library that only reads it from the page cache."""

import http.client
import io
import json
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from benchmarks.memory import megabytes, reset_peak
from benchmarks.server import Running, running_server

_ROWS = 20_000
_WORDS = ["Private", "Self-employed", "Bachelors", "Never-married", "United-States", "Sales", "Husband", "Other"]


def _numbers(dtype: str, n_columns: int = 28, n_rows: int = _ROWS) -> str:
    values = np.random.default_rng(0).normal(size=(n_rows, n_columns)).astype(dtype)
    return str(pd.DataFrame(values).add_prefix("x").to_csv(index=False))


def _words() -> str:
    random = np.random.default_rng(0)
    words = {f"word{number}": random.choice(_WORDS, _ROWS) for number in range(9)}
    counts = {f"count{number}": random.integers(0, 100, _ROWS) for number in range(5)}
    return str(pd.DataFrame(words | counts).to_csv(index=False))


def _sparse() -> str:
    random, file = np.random.default_rng(0), io.BytesIO()
    values = random.normal(size=(_ROWS // 10, 1000)).round(5) * (random.random((_ROWS // 10, 1000)) < 0.05)
    dump_svmlight_file(values, random.integers(0, 2, len(values)), file)
    return "# a first line, where a CSV has its header\n" + file.getvalue().decode()


# Each case: some rows, the megabytes to which they are repeated, and the format.
CASES: dict[str, tuple[Callable[[], str], int, str]] = {
    "CSV, float32, 50 MB": (partial(_numbers, "float32"), 50, "csv"),
    "CSV, float32, 500 MB": (partial(_numbers, "float32"), 500, "csv"),
    "CSV, float64, 500 MB": (partial(_numbers, "float64"), 500, "csv"),
    "CSV, mostly words, 500 MB": (_words, 500, "csv"),
    "CSV, 2,000 columns, 500 MB": (partial(_numbers, "float32", 2000, 200), 500, "csv"),
    "LIBSVM, 100 MB": (_sparse, 100, "libsvm"),
}


def run(repeats: int, threads: int, only: str) -> Iterator[list[str]]:
    yield ["Reading", "Rows", "Upload, seconds", "Server's peak MB", "Peer", "Seconds", "Peak MB", "Ratio"]
    with running_server(threads=threads) as server, TemporaryDirectory() as folder:
        for name, (sample, size, format) in CASES.items():
            if not re.search(only, name):
                continue
            file = Path(folder, "file")
            n_rows = _write(file, sample(), size)
            with ProcessPoolExecutor(1, get_context("spawn")) as peer:
                peer.submit(int).result()  # so that it does not start up during an upload
                turns = [
                    (*_upload(server, file, format, n_rows), *peer.submit(_read, file, format, threads).result())
                    for _ in range(repeats)
                ]
            ours, our_peak, theirs, their_peak = zip(*turns, strict=True)
            yield [
                *(name, f"{n_rows:,}", f"{median(ours):.2f}", f"{max(our_peak)}"),
                *("pandas" if format == "csv" else "scikit-learn", f"{median(theirs):.2f}", f"{max(their_peak)}"),
                f"{median(theirs) / median(ours):.1f}x",
            ]


def _write(file: Path, sample: str, size_mb: int) -> int:
    first_line, _, rows = sample.encode().partition(b"\n")
    copies = round(size_mb * 10**6 / len(rows))
    with file.open("wb") as out:
        out.writelines([first_line, b"\n", *[rows] * copies])
    return copies * rows.count(b"\n")


def _upload(server: Running, file: Path, format: str, n_rows: int) -> tuple[float, int]:
    """By sendfile, since the client shares the server's processors."""
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
    start = time.perf_counter()
    connection.request("POST", f"/v1/datasets?format={format}", headers={"content-length": str(file.stat().st_size)})
    with file.open("rb") as body:
        connection.sock.sendfile(body)
    dataset = json.load(connection.getresponse())
    seconds = time.perf_counter() - start
    if dataset.get("rows") != n_rows:
        raise RuntimeError(f"The file was misread: {dataset}")
    connection.request("DELETE", f"/v1/datasets/{dataset['id']}")
    connection.getresponse().read()
    connection.close()
    return seconds, _take_peak(server.process.pid)


def _read(file: Path, format: str, threads: int) -> tuple[float, int]:
    pd.set_option("mode.max_threads", threads)
    start = time.perf_counter()
    table = (pd.read_csv if format == "csv" else load_svmlight_file)(str(file))
    seconds = time.perf_counter() - start
    del table  # freeing it is no part of reading
    return seconds, _take_peak("self")


def _take_peak(process: int | str) -> int:
    """The most megabytes that a process has held since this was last asked."""
    peak = megabytes("VmHWM", process)
    reset_peak(process)
    return peak

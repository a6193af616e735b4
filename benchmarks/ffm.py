"""Time for FFM to reach xLearn's best held-out loss, with each library's defaults, on generated clicks.

Our time runs from a matrix of raw ids to the model. xLearn's is the sum of what it reports for setting up its model
and for its epochs, so that reading its text file does not count against it.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from engine.data.matrix import Examples, SparseMatrix, Targets
from engine.ffm.params import FfmParams
from engine.training import Schedule, train

FIELDS, ROWS, HELD_OUT, MOST_EPOCHS = 39, 500_000, 50_000, 15

_XLEARN = """
import sys, xlearn
factors, epochs, threads, validates = map(int, sys.argv[1:])
model = xlearn.create_ffm()
model.setTrain("train.ffm")
if validates:
    model.setValidate("test.ffm")
model.fit({"task": "binary", "k": factors, "epoch": epochs, "nthread": threads, "log": "log"}, "model")
"""


def run(repeats: int, threads: int, only: str) -> Iterator[list[str]]:
    yield ["FFM", "Library", "Threads", "Epochs", "Seconds", "Ratio", "Held-out"]
    cases = {name: k for k in (4, 16) if re.search(only, name := f"500k x {FIELDS} fields, k={k}")}
    if not cases:
        return
    examples, held_out = clicks()
    with TemporaryDirectory() as folder:
        if has_peer := find_spec("xlearn") is not None:
            _write(examples, Path(folder, "train.ffm"))
            _write(held_out, Path(folder, "test.ffm"))
        for name, factors in cases.items():
            params = FfmParams(objective="binary:logistic", factors=factors)
            outcome = train(params, examples, Schedule(MOST_EPOCHS), validation=held_out, threads=threads)
            ours = outcome.history["validation"]["logloss"]
            theirs = [row[2] for row in _xlearn(folder, factors, MOST_EPOCHS, threads, True)[1]] if has_peer else ours
            epochs = next((epoch for epoch, loss in enumerate(ours, 1) if loss <= min(theirs)), MOST_EPOCHS)
            seconds = {
                count: median(_seconds(params, examples, epochs, count) for _ in range(repeats))
                for count in (threads, 1)
            }
            reached = f"logloss {ours[epochs - 1]:.5f}" + ("" if min(ours) <= min(theirs) else ", short of xLearn's")
            rows = [("boostyard", n, epochs, taken, reached if n == threads else "") for n, taken in seconds.items()]
            if has_peer:
                epochs = int(np.argmin(theirs)) + 1
                taken = median(_xlearn(folder, factors, epochs, threads, False)[0] for _ in range(repeats))
                rows.append(("xLearn", threads, epochs, taken, f"logloss {min(theirs):.5f}"))
            for library, count, epochs, taken, loss in rows:
                ratio = f"{taken / seconds[threads]:.1f}x"
                yield [name, library, str(count), str(epochs), f"{taken:.2f}", ratio, loss]
            if not has_peer:
                yield [name, "xLearn", "skipped: pip install '.[bench-ffm]'"]


def clicks() -> tuple[Examples, Examples]:
    """Fields of 4 to 30,000 ids, drawn by Zipf's law. Every id has an effect, and 40 pairs of fields interact."""
    rng, n_rows = np.random.default_rng(0), ROWS + HELD_OUT
    sizes = np.geomspace(4, 30_000, FIELDS).astype(np.int32)
    ids = np.column_stack([(rng.zipf(1.3, n_rows) - 1) % size for size in sizes]) + np.cumsum(sizes) - sizes
    logits = rng.normal(0, 0.15, sizes.sum())[ids].sum(axis=1)
    for _ in range(40):
        first, second = rng.choice(FIELDS, 2, replace=False)
        vectors = rng.normal(0, 0.4, (sizes.sum(), 2))
        logits += (vectors[ids[:, first]] * vectors[ids[:, second]]).sum(axis=1)
    labels = (logits - logits.mean() - 1 > rng.logistic(size=n_rows)).astype(np.float32)

    def part(rows: slice) -> Examples:
        features, count = ids[rows].ravel().astype(np.int32), len(labels[rows])
        fields, ones = np.tile(np.arange(FIELDS, dtype=np.int32), count), np.ones(len(features), np.float32)
        matrix = SparseMatrix(np.arange(count + 1) * FIELDS, features, ones, int(sizes.sum()), fields)
        return Examples(matrix, Targets(labels[rows]))

    return part(slice(ROWS)), part(slice(ROWS, None))


def _seconds(params: FfmParams, examples: Examples, epochs: int, threads: int) -> float:
    start = time.perf_counter()
    train(params, examples, Schedule(epochs), threads=threads)
    return time.perf_counter() - start


def _write(examples: Examples, path: Path) -> None:
    assert isinstance(examples.features, SparseMatrix)
    table = np.column_stack([examples.targets.labels.astype(np.int32), examples.features.features.reshape(-1, FIELDS)])
    np.savetxt(path, table, " ".join(["%d", *(f"{field}:%d:1" for field in range(FIELDS))]))


def _xlearn(folder: str, factors: int, epochs: int, threads: int, validates: bool) -> tuple[float, list[list[float]]]:
    """Its seconds, and for each epoch: the number, training loss, held-out loss if it validates, and seconds."""
    command = [sys.executable, "-c", _XLEARN, *map(str, (factors, epochs, threads, int(validates)))]
    environment = {"USER": "bench"} | dict(os.environ)  # it aborts without one
    log = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True).stdout
    table = [[float(cell) for cell in line.split()] for line in re.findall(r"%.*\]\x1b\[0m([\d. ]+)$", log, re.M)]
    [setting_up] = re.findall(r"model initial: ([\d.]+)", log)
    return float(setting_up) + sum(row[-1] for row in table), table

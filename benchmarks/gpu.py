"""Time a round on the GPU against a round on the CPU: python -m benchmarks.gpu [ROWS [ROUNDS]]"""

import os
import sys
import time
from typing import Any

import numpy as np

from benchmarks.problems import dense
from engine.data.matrix import Examples, Targets
from engine.devices import check_device
from engine.errors import ParameterError
from engine.learners import parse_params
from engine.training import Schedule, train

N_FEATURES, CPU_THREADS = 28, 16
MOST_MILLISECONDS, LEAST_RATIO = 5, 10
SAMPLES: dict[str, dict[str, Any]] = {
    "all rows": {},
    "uniform 0.2": {"subsample": 0.2},
    "gradient-based 0.2": {"subsample": 0.2, "sampling_method": "gradient_based"},
}


def time_training(examples: Examples, settings: dict[str, Any], rounds: int, threads: int) -> tuple[float, ...]:
    """Seconds until the first round ends, the mean milliseconds of the later ones, and the loss."""
    params = parse_params({"objective": "binary:logistic", "max_depth": 6} | settings)
    few = Examples(np.asarray(examples.features)[:20_000], Targets(examples.targets.labels[:20_000]))
    train(params, few, Schedule(2), threads=threads)  # compiles
    ends = [time.perf_counter()]
    outcome = train(
        params, examples, Schedule(rounds), threads=threads, on_round=lambda *_: ends.append(time.perf_counter())
    )
    # The last round also scores the rows. A round's last launch is waited for by the next round.
    return ends[1] - ends[0], 1000 * float(np.diff(ends[1:-1]).mean()), outcome.scores["train"]["logloss"]


def main(n_rows: int = 10_000_000, rounds: int = 100) -> None:
    try:
        check_device(parse_params({"device": "cuda"}))
    except ParameterError as refusal:
        sys.exit(str(refusal))
    rows, threads = dense(n_rows, N_FEATURES).train, min(CPU_THREADS, os.cpu_count() or 1)
    examples = Examples(rows.features, Targets(rows.labels))
    print(f"{n_rows:,} x {N_FEATURES}, depth 6, {rounds} rounds, {threads} CPU threads")
    print(f"The aim, for all rows on an H100: at most {MOST_MILLISECONDS} ms, and {LEAST_RATIO}x the CPU.\n")
    print("| Sample | Device | First round, with binning (s) | Later rounds (ms) | Log loss | Against the CPU |")
    print("|" + " --- |" * 6)
    for name, settings in SAMPLES.items():
        times = {}
        for device in ("cpu", "cuda"):
            first, times[device], loss = time_training(examples, settings | {"device": device}, rounds, threads)
            ratio = times["cpu"] / times[device]
            print(f"| {name} | {device} | {first:.2f} | {times[device]:.2f} | {loss:.5f} | {ratio:.1f}x |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""Held-out loss and training time against the share of rows that each tree sees, binning included."""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from typing import Any

import numpy as np

from benchmarks.cases import CASES
from benchmarks.contenders import CONTENDERS, UNWATCHED
from benchmarks.problems import Part, Problem

_LIBRARIES = "boostyard", "XGBoost"
_SAMPLINGS = [("uniform", 1.0)] + [(way, share) for share in (0.5, 0.2, 0.1) for way in ("uniform", "gradient_based")]


def run(repeats: int, threads: int, only: str) -> Iterator[list[str]]:
    """Rows are named like "flights, uniform 0.2". The gain is over our own run on all rows."""
    yield ["Sampling", "Logloss", "XGBoost's", "Seconds", "XGBoost's", "Ratio", "Gain"]
    for name in "flights", "1M x 28":
        case, unsampled = CASES[name], 0.0
        rows = {f"{name}, {way} {share:g}": (way, share) for way, share in _SAMPLINGS}
        if not (wanted := [row for row in rows if re.search(only, row)]):
            continue
        try:
            problem = case.load()
        except FileNotFoundError:
            yield [name, "skipped: not in BOOSTYARD_REAL_DATA"]
            continue
        few = replace(problem, train=Part(problem.train.features[:300], problem.train.labels[:300]))
        for row in wanted:
            params = case.params | dict(zip(["sampling_method", "subsample"], rows[row], strict=True))
            for library in _LIBRARIES:
                CONTENDERS[library](few, params, 1, threads, UNWATCHED)  # loads its code
            turns = [
                [_measure(library, problem, params | {"seed": seed}, case.rounds, threads) for library in _LIBRARIES]
                for seed in range(repeats)
            ]
            (our_loss, ours), (their_loss, theirs) = (map(median, zip(*runs)) for runs in zip(*turns))  # noqa: B905
            unsampled = ours if params["subsample"] == 1 else unsampled
            gain = f"{unsampled / ours:.1f}x" if unsampled else ""
            times = f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x", gain
            yield [row, f"{our_loss:.4f}", f"{their_loss:.4f}", *times]


def _measure(library: str, problem: Problem, params: dict[str, Any], rounds: int, threads: int) -> tuple[float, float]:
    """Held-out logloss, and seconds."""
    start = time.perf_counter()
    scorer = CONTENDERS[library](problem, params, rounds, threads, UNWATCHED)
    seconds, [margins] = time.perf_counter() - start, scorer(problem.test.features, rounds)
    return float(np.mean(np.logaddexp(0, margins) - problem.test.labels * margins, dtype=np.float64)), seconds

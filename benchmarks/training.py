"""Training time, binning included, with held-out loss and peak memory. Each library runs in a process of its own."""

import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from multiprocessing import get_context
from statistics import median
from typing import Any

import numpy as np

from benchmarks import problems
from benchmarks.contenders import CONTENDERS, targets_of
from benchmarks.memory import megabytes, reset_peak
from benchmarks.problems import Part, Problem
from engine.arrays import Float32s


@dataclass(frozen=True)
class Case:
    load: Callable[[], Problem]
    params: dict[str, Any]
    rounds: int = 100
    peers: tuple[str, ...] = ("XGBoost", "LightGBM")


_BINARY = {"objective": "binary:logistic", "eta": 0.1}
_RANKING = {"objective": "rank:ndcg", "eta": 0.1, "eval_metric": "ndcg@10"}
_CLASSES = {"objective": "multi:softprob", "eta": 0.1}

CASES = {
    "1M x 28": Case(partial(problems.dense, 1_000_000, 28), _BINARY),
    "flights": Case(partial(problems.table, "flights.parquet", "delayed"), _BINARY),
    "adult": Case(partial(problems.table, "adult.csv", "income"), _BINARY),
    "diamonds": Case(partial(problems.table, "diamonds.csv", "price"), {"objective": "reg:squarederror", "eta": 0.1}),
    "insurance_claims": Case(
        partial(problems.table, "insurance_claims.parquet", "nclaims", ("amount",)),
        {"objective": "count:poisson", "eta": 0.1},
    ),
    "letter": Case(partial(problems.table, "letter.csv", "letter"), _CLASSES | {"num_class": 26}),
    "news20": Case(problems.news20, _CLASSES | {"num_class": 20}, rounds=20),
    "ranking, 3k x 300": Case(problems.judged_queries, _RANKING),
    "ranking, 200k x 50": Case(partial(problems.ranking, 200_000, 50), _RANKING),
    "lossguide 255, 300k x 28": Case(
        partial(problems.dense, 300_000, 28), _BINARY | {"grow_policy": "lossguide", "max_leaves": 255, "max_depth": 0}
    ),
}


def run(repeats: int, threads: int, only: str) -> Iterator[list[str]]:
    yield ["Training", "Library", "Seconds", "Ratio", "Held-out", "Added MB", "Peak MB"]
    for name, case in CASES.items():
        if not re.search(only, name):
            continue
        with ExitStack() as stack:
            libraries = "boostyard", *case.peers
            pools = {each: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for each in libraries}
            try:
                runs = [
                    {library: pool.submit(_measure, name, library, threads).result() for library, pool in pools.items()}
                    for _ in range(repeats)
                ]
            except FileNotFoundError:
                yield [name, "skipped: not in BOOSTYARD_REAL_DATA"]
                continue
        seconds = {library: median(turn[library][0] for turn in runs) for library in libraries}
        for library, (_, margins, idle, peak) in runs[0].items():
            ratio = seconds[library] / seconds["boostyard"]
            figures = f"{seconds[library]:.3f}", f"{ratio:.1f}x", _loss(name, margins), f"{peak - idle}", f"{peak}"
            yield [name, library, *figures]


@cache
def _problem(name: str) -> Problem:
    return CASES[name].load()


def _loss(name: str, margins: Float32s) -> str:
    from engine.learners import parse_params
    from engine.objectives.registry import make_metrics
    from engine.threads import SOLO

    [metric] = make_metrics(parse_params(CASES[name].params))
    return f"{metric.name} {metric.score(np.ascontiguousarray(margins), targets_of(_problem(name).test), SOLO):.5g}"


@cache
def _warm_up(name: str, library: str, threads: int) -> None:
    """Import the library and load its code, on too few rows to leave much memory behind for the real run."""
    problem, rows = _problem(name), 300
    groups = None if problem.train.group_starts is None else np.array([0, rows])
    small = Part(problem.train.features[:rows], problem.train.labels[:rows], groups)
    CONTENDERS[library](replace(problem, train=small), CASES[name].params | {"max_bin": 16}, 1, threads)


def _measure(name: str, library: str, threads: int) -> tuple[float, Float32s, int, int]:
    case, problem = CASES[name], _problem(name)
    _warm_up(name, library, threads)
    idle, start = reset_peak(), time.perf_counter()
    scorer = CONTENDERS[library](problem, case.params, case.rounds, threads)
    seconds, peak = time.perf_counter() - start, megabytes("VmHWM")
    return seconds, scorer(problem.test.features), idle, peak

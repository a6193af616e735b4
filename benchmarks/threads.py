"""What more threads gain and cost in tree training, binning included."""

import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median
from typing import Any
from unittest.mock import patch

from benchmarks.cases import CASES
from benchmarks.contenders import fit_boostyard
from benchmarks.memory import megabytes, reset_peak
from benchmarks.problems import Problem
from engine.threads import Team

_NAMES = "1M x 28", "10M x 28", "10k x 2,000", "5 classes, 100k x 20", "flights"
_MANY_THREADS = 32


def run(repeats: int, threads: int, only: str) -> Iterator[list[str]]:
    """The serial share is the time in which no team was at work, over the time on one thread."""
    yield ["Threads", "Seconds on 1", f"On {threads}", "Gain", "Serial share", f"Added MB on 1 / {_MANY_THREADS}"]
    for name in filter(re.compile(only).search, _NAMES):
        try:
            problem = CASES[name].load()
        except FileNotFoundError:
            yield [name, "skipped: not in BOOSTYARD_REAL_DATA"]
            continue
        _fit(name, problem, 1, threads)
        turns = [
            (_time(name, problem, 1)[0], *_time(name, problem, threads))
            for _ in range(min(repeats, CASES[name].most_repeats))
        ]
        one, several, serial = map(median, zip(*turns, strict=True))
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            added = " / ".join(str(pool.submit(_added_megabytes, name, size).result()) for size in (1, _MANY_THREADS))
        yield [name, f"{one:.2f}", f"{several:.2f}", f"{one / several:.2f}x", f"{serial / one:.1%}", added]


def _fit(name: str, problem: Problem, rounds: int, threads: int) -> None:
    fit_boostyard(problem, CASES[name].params, rounds, threads)


def _time(name: str, problem: Problem, threads: int) -> tuple[float, float]:
    """Seconds in all, and outside the work of a team."""
    run_team, shared = Team.run, []

    def timed_run(team: Team, work: Callable[[int], Any], members: int) -> list[Any]:
        start, results = time.perf_counter(), run_team(team, work, members)
        shared.append((time.perf_counter() - start) * (members > 1))
        return results

    with patch.object(Team, "run", timed_run):
        start = time.perf_counter()
        _fit(name, problem, CASES[name].rounds, threads)
    return (seconds := time.perf_counter() - start), seconds - sum(shared)


def _added_megabytes(name: str, threads: int) -> int:
    _fit(name, CASES["1k x 20"].load(), 1, 1)
    problem = CASES[name].load()
    idle = reset_peak()
    _fit(name, problem, 2, threads)
    return megabytes("VmHWM") - idle

"""Time to a held-out loss, binning included, and peak memory. Each library runs in a process of its own.

Against each peer, the loss to reach is the worse of its best and ours, so that both do reach it.
"""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from multiprocessing import get_context
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from benchmarks.cases import CASES
from benchmarks.contenders import CONTENDERS, Watch, targets_of
from benchmarks.memory import megabytes, reset_peak
from benchmarks.problems import Part, Problem
from engine.arrays import Float32s, Float64s

_OURS, *_PEERS = CONTENDERS
_STAGES = 10  # rounds at which the loss is measured; between them it is interpolated


class _Run(NamedTuple):
    seconds: Float64s  # had it stopped at each stage
    margins: list[Float32s]  # of the test rows, at each stage
    added_megabytes: int
    peak_megabytes: int


def run(repeats: int, threads: int, only: str) -> Iterator[list[str]]:
    yield ["Training", "Rounds", "Seconds", *_PEERS, "Fastest", "Fastest, equal rounds", "Added MB", "Peak MB"]
    all_ratios = []
    for name, case in CASES.items():
        if not re.search(only, name):
            continue
        try:
            runs = _race(name, min(repeats, case.most_repeats), threads)
        except FileNotFoundError:
            yield [name, "skipped: not in BOOSTYARD_REAL_DATA"]
            continue
        losses = {library: _losses(name, each.margins) for library, each in runs.items()}
        ours, ratios = runs[_OURS], {}
        for peer in case.peers:
            target = max(losses[_OURS].min(), losses[peer].min())
            ratios[peer] = _reaching(target, losses[peer], runs[peer]) / _reaching(target, losses[_OURS], ours)
        ratios["fastest"] = min(ratios.values())
        ratios["equal rounds"] = min(runs[peer].seconds[-1] for peer in case.peers) / ours.seconds[-1]
        all_ratios.append([ratios.get(column) for column in (*_PEERS, "fastest", "equal rounds")])
        yield [
            *(name, str(case.rounds), f"{ours.seconds[-1]:.3f}"),
            *(f"{ratio:.1f}x" if ratio else "" for ratio in all_ratios[-1]),
            f"{ours.added_megabytes} / {runs['XGBoost'].added_megabytes}",
            f"{ours.peak_megabytes} / {runs['XGBoost'].peak_megabytes}",
        ]
    columns = [[ratio for ratio in column if ratio] for column in zip(*all_ratios, strict=True)]
    yield ["Geometric mean", "", "", *(f"{geometric_mean(each):.1f}x" if each else "" for each in columns), "", ""]


def _race(name: str, repeats: int, threads: int) -> dict[str, _Run]:
    """Each library's first run, with the median times of all its runs."""
    with ExitStack() as stack:
        libraries = _OURS, *CASES[name].peers
        pools = {each: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for each in libraries}
        turns = [
            {
                library: pool.submit(_measure, name, library, threads, not turn).result()
                for library, pool in pools.items()
            }
            for turn in range(repeats)
        ]
    return {
        library: first._replace(seconds=np.median([turn[library].seconds for turn in turns], axis=0))
        for library, first in turns[0].items()
    }


def _reaching(target: float, losses: Float64s, run: _Run) -> float:
    """The seconds after which the loss first fell to the target."""
    stage = int(np.argmax(losses <= target))
    around = [stage, max(stage - 1, 0)]
    return float(np.interp(target, losses[around], run.seconds[around]))


@lru_cache(maxsize=1)
def _problem(name: str) -> Problem:
    return CASES[name].load()


def _losses(name: str, stages: list[Float32s]) -> Float64s:
    from engine.learners import parse_params
    from engine.objectives.registry import make_metrics
    from engine.threads import SOLO

    [metric], targets = make_metrics(parse_params(CASES[name].params)), targets_of(_problem(name).test)
    scores = np.array([metric.score(np.ascontiguousarray(margins), targets, SOLO) for margins in stages])
    return -scores if metric.higher_is_better else scores


def _warm_up(name: str, library: str, threads: int) -> None:
    """Import the library and load its code, on too few rows to leave much memory behind for the real run."""
    case, problem, rows = CASES[name], _problem(name), 300
    groups = None if problem.train.group_starts is None else np.array([0, rows])
    small = Part(problem.train.features[:rows], problem.train.labels[:rows], groups)
    few, watch = replace(problem, train=small, test=small), Watch(validates=case.validates)
    CONTENDERS[library](few, case.params | {"max_bin": 16}, 1, threads, watch)


def _measure(name: str, library: str, threads: int, is_first: bool) -> _Run:
    case, problem, ticks = CASES[name], _problem(name), []
    if is_first:
        _warm_up(name, library, threads)
    time.sleep(0.05)  # lets the last rival's threads stop spinning
    watch = Watch(lambda: ticks.append(time.perf_counter()), case.validates)
    idle, start = reset_peak(), time.perf_counter()
    scorer = CONTENDERS[library](problem, case.params, case.rounds, threads, watch)
    finishing, peak = time.perf_counter() - ticks[-1], megabytes("VmHWM")
    stages = [case.rounds * stage // _STAGES for stage in range(1, _STAGES + 1)]
    seconds = np.array([ticks[min(rounds, len(ticks)) - 1] - start + finishing for rounds in stages])
    margins = [scorer(problem.test.features, rounds) for rounds in stages if is_first]
    return _Run(seconds, margins, peak - idle, peak)

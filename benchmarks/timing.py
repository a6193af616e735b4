"""Timing rivals in turn, so that a noisy machine treats them alike."""

import time
from collections.abc import Callable
from statistics import median
from typing import Any

_LEAST_SECONDS = 0.05


def medians(
    calls: dict[str, Callable[[], object]], repeats: int, agree: Callable[[Any, Any], bool] = lambda *_: True
) -> dict[str, float]:
    """Seconds per call, after one call that is not counted, and whose result must `agree` with the first rival's."""
    results = {name: call() for name, call in calls.items()}
    for name, result in results.items():
        if not agree(next(iter(results.values())), result):
            raise RuntimeError(f"{name} gives another answer")
    del results
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats):
        for name, call in calls.items():
            time.sleep(0.02)  # lets the last rival's threads stop spinning
            start, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < _LEAST_SECONDS:
                call()
                count += 1
            seconds[name].append(elapsed / count)
    return {name: median(times) for name, times in seconds.items()}

"""Dividing a job's rows among workers."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from engine.arrays import Int64s
from engine.cluster.member import Member
from engine.data.matrix import Examples, Targets
from engine.threads import Team

Share = Callable[[Member, Team], list[Examples]]
"""Sent to a worker, it opens that worker's training rows, and its validation rows if the job has any, as sources."""
Divide = Callable[[Member, int], list[Share]]
"""Run on one worker, it makes shares for at most this many, in the order of the rows."""


def divide_rows(parts: list[Targets], n_workers: int) -> list[tuple[slice, ...]]:
    """Each worker's run of each part. Workers that would get no rows of the first part are left out."""
    first = np.unique(_even_bounds(parts[0], n_workers))
    every = [first, *(_even_bounds(part, len(first) - 1) for part in parts[1:])]
    return list(zip(*([slice(*run) for run in pairwise(bounds.tolist())] for bounds in every), strict=True))


def _even_bounds(targets: Targets, n_runs: int) -> Int64s:
    bounds, starts = np.arange(n_runs + 1) * len(targets.labels) // n_runs, targets.group_starts
    return bounds if starts is None else starts[starts.searchsorted(bounds)]


def targets_within(targets: Targets, run: slice) -> Targets:
    weights, starts = targets.weights, targets.group_starts
    if starts is not None:
        starts = starts[(run.start <= starts) & (starts <= run.stop)] - run.start
    return Targets(targets.labels[run], None if weights is None else weights[run], starts)

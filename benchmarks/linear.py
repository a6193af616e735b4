"""Linear models: the time each library takes, from a matrix in memory, to reach the same training loss."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import scipy.sparse
import xgboost

from benchmarks import problems
from benchmarks.contenders import as_matrix, targets_of
from benchmarks.problems import Part, Problem
from engine.arrays import Float32s
from engine.data.matrix import Examples
from engine.linear.params import LinearParams
from engine.objectives.registry import make_metrics
from engine.threads import SOLO
from engine.training import Schedule, train

ROUNDS = 30
SLACK = 1.001
"""The loss to reach is this many times XGBoost's after `ROUNDS` rounds. Each library runs only until it gets there."""


@dataclass(frozen=True)
class Case:
    load: Callable[[], Problem]
    params: dict[str, Any]


def _words(n_rows: int, n_columns: int, per_row: int) -> Problem:
    """Sparse rows in which a few columns are common and most are rare."""
    rng = np.random.default_rng(1)
    columns = rng.permutation(n_columns)[(n_columns * rng.random(n_rows * per_row) ** 4).astype(np.int32)]
    entries = rng.random(len(columns), np.float32), columns.astype(np.int32), np.arange(0, len(columns) + 1, per_row)
    features = scipy.sparse.csr_matrix(entries, shape=(n_rows, n_columns))
    features.sum_duplicates()
    labels = (features @ rng.normal(0, 0.5, n_columns) > rng.logistic(size=n_rows)).astype(np.float32)
    return Problem(Part(features[50_000:], labels[50_000:]), Part(features[:50_000], labels[:50_000]))


_BINARY = {"booster": "gblinear", "objective": "binary:logistic"}
CASES = {
    "dense 500k x 100": Case(partial(problems.dense, 500_000, 100), _BINARY),
    "sparse 250k x 100k": Case(partial(_words, 300_000, 100_000, 40), _BINARY | {"lambda": 1e-5}),
    "news20": Case(problems.news20, _BINARY | {"objective": "multi:softprob", "num_class": 20, "lambda": 1e-3}),
}


def run(repeats: int, threads: int, only: str) -> Iterator[list[str]]:
    yield ["Linear", "Library", "Rounds", "Seconds", "Ratio", "Training loss", "Held-out"]
    for name, case in CASES.items():
        if not re.search(only, name):
            continue
        try:
            problem = case.load()
        except FileNotFoundError:
            yield [name, "skipped: not in BOOSTYARD_REAL_DATA"]
            continue
        curves = {library: fit(problem.train, case.params, ROUNDS, threads, True)[1] for library, fit in _FITS.items()}
        goal, ours = SLACK * curves["XGBoost"][-1], 0.0
        for library, fit in _FITS.items():
            rounds = next((done for done, loss in enumerate(curves[library], 1) if loss <= goal), ROUNDS)
            times = []
            for _ in range(repeats):
                start = time.perf_counter()
                scorer, _ = fit(problem.train, case.params, rounds, threads, False)
                times.append(time.perf_counter() - start)
            seconds = median(times)
            ours = ours or seconds
            losses = (_loss(case, scorer(part.features), part) for part in (problem.train, problem.test))
            yield [name, library, str(rounds), f"{seconds:.3f}", f"{seconds / ours:.1f}x", *losses]


Fit = tuple[Callable[[Any], Float32s], list[float]]
"""From features to margins; and, if it was traced, the training loss after each round."""


def _boostyard(part: Part, params: dict[str, Any], rounds: int, threads: int, traced: bool) -> Fit:
    examples, settings = Examples(as_matrix(part.features), targets_of(part)), LinearParams.model_validate(params)
    outcome = train(settings, examples, Schedule(rounds), validation=examples if traced else None, threads=threads)
    [curve] = outcome.history["train"].values()
    return lambda features: outcome.model.margins(as_matrix(features)), curve


def _xgboost(part: Part, params: dict[str, Any], rounds: int, threads: int, traced: bool) -> Fit:
    matrix, history = xgboost.DMatrix(part.features, part.labels, nthread=threads), dict[str, Any]()
    watched = [(matrix, "train")] if traced else []
    booster = xgboost.train(
        params | {"nthread": threads}, matrix, rounds, evals=watched, evals_result=history, verbose_eval=False
    )
    curve = next(iter(history["train"].values())) if traced else []
    return lambda features: np.atleast_2d(booster.predict(xgboost.DMatrix(features), output_margin=True).T), curve


_FITS = {"boostyard": _boostyard, "XGBoost": _xgboost}


def _loss(case: Case, margins: Float32s, part: Part) -> str:
    [metric] = make_metrics(LinearParams.model_validate(case.params))
    return f"{metric.score(np.ascontiguousarray(margins), targets_of(part), SOLO):.5g}"

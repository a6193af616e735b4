"""Linear models: the time each library takes, from a matrix in memory, to reach the same penalised training loss."""

import json
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np
import scipy.sparse
import xgboost

from benchmarks import problems
from benchmarks.contenders import as_matrix, targets_of
from benchmarks.problems import Part, Problem
from engine.arrays import Float32s, Float64s
from engine.data.matrix import Examples
from engine.linear.learner import LinearLearner
from engine.linear.params import LinearParams
from engine.objectives.registry import make_metrics, make_objective
from engine.threads import SOLO, Team

ROUNDS = 20
SLACK = 1.0001
"""The loss to reach is this many times XGBoost's best in `ROUNDS` rounds. Each library is timed until it gets there."""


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


def _by_column(n_rows: int, n_columns: int) -> Problem:
    """Laid out as the service holds a table."""
    problem = problems.dense(n_rows, n_columns)
    problem.train.features = np.asfortranarray(problem.train.features)
    return problem


_BINARY = {"booster": "gblinear", "objective": "binary:logistic"}
CASES = {
    "dense 500k x 100, by column": Case(partial(_by_column, 500_000, 100), _BINARY),
    "dense 500k x 100, by row": Case(partial(problems.dense, 500_000, 100), _BINARY),
    "sparse 250k x 100k": Case(partial(_words, 300_000, 100_000, 40), _BINARY | {"lambda": 1e-5}),
    "news20": Case(problems.news20, _BINARY | {"objective": "multi:softprob", "num_class": 20, "lambda": 1e-3}),
}


Snapshot = Callable[[], tuple[Callable[[Any], Float32s], Float64s]]
"""A model as it stands: its way from features to margins, and its coefficients."""


def _boostyard(part: Part, params: dict[str, Any], threads: int) -> Iterator[Snapshot]:
    settings, examples = LinearParams.model_validate(params), Examples(as_matrix(part.features), targets_of(part))
    with Team(threads) as team:
        learner = LinearLearner(settings, make_objective(settings), examples, None, None, team)
        while True:
            learner.boost()
            learner.keep()
            yield lambda: (lambda features: learner.model().margins(as_matrix(features)), learner.model().weights)


def _xgboost(part: Part, params: dict[str, Any], threads: int) -> Iterator[Snapshot]:
    matrix = xgboost.DMatrix(part.features, part.labels, nthread=threads)
    booster = xgboost.Booster(params | {"nthread": threads}, [matrix])

    def margins(features: Any) -> Float32s:
        rows = matrix if features is part.features else xgboost.DMatrix(features)
        return np.atleast_2d(booster.copy().predict(rows, output_margin=True).T)

    def weights() -> Float64s:
        flat = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["weights"]
        return np.array(flat[: -params.get("num_class", 1)])

    for done in count():
        booster.update(matrix, done)
        yield lambda: (margins, weights())


_LIBRARIES = {"boostyard": _boostyard, "XGBoost": _xgboost}


def run(repeats: int, threads: int, only: str) -> Iterator[list[str]]:
    yield ["Linear", "Library", "Rounds", "Seconds", "Ratio", "Penalised loss", "Held-out", "ms per round"]
    for name, case in CASES.items():
        if not re.search(only, name):
            continue
        try:
            problem = case.load()
        except FileNotFoundError:
            yield [name, "skipped: not in BOOSTYARD_REAL_DATA"]
            continue
        losses = {library: _losses(library, case, problem, threads) for library in _LIBRARIES}
        turns = [{library: _clock(library, case, problem, threads) for library in _LIBRARIES} for _ in range(repeats)]
        goal, ours = SLACK * min(losses["XGBoost"])[0], 0.0
        for library, curve in losses.items():
            last = next((done for done, (loss, _) in enumerate(curve) if loss <= goal), ROUNDS - 1)
            times = np.median([turn[library] for turn in turns], axis=0)
            ours = ours or times[last]
            figures = f"{times[last]:.3f}", f"{times[last] / ours:.1f}x", *(f"{loss:.5g}" for loss in curve[last])
            yield [name, library, str(last + 1), *figures, f"{1000 * np.median(np.diff(times)):.0f}"]


def _clock(library: str, case: Case, problem: Problem, threads: int) -> list[float]:
    """Seconds from the start to the end of each round."""
    start = time.perf_counter()
    return [
        time.perf_counter() - start for _ in islice(_LIBRARIES[library](problem.train, case.params, threads), ROUNDS)
    ]


def _losses(library: str, case: Case, problem: Problem, threads: int) -> list[tuple[float, float]]:
    """After each round: the penalised training loss, and the held-out loss."""
    [metric] = make_metrics(params := LinearParams.model_validate(case.params))
    curve = []
    for snapshot in islice(_LIBRARIES[library](problem.train, case.params, threads), ROUNDS):
        margins, weights = snapshot()
        trained, held_out = (
            metric.score(np.ascontiguousarray(margins(part.features)), targets_of(part), SOLO)
            for part in (problem.train, problem.test)
        )
        curve.append((trained + params.reg_lambda / 2 * np.square(weights).sum(), held_out))
    return curve

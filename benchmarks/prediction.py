"""Scoring one and the same model in every library, from a matrix in memory."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

from benchmarks import problems
from benchmarks.contenders import fit_boostyard
from benchmarks.problems import Problem, dense
from benchmarks.scorers import Loader, loaders
from benchmarks.timing import medians
from engine.threads import Team

PEERS = "XGBoost", "LightGBM", "ONNX Runtime"
_TOLERANCE = 1e-3  # the libraries add leaves in different orders and precisions
_FRESH_ROWS = 2_000  # on one row over and over, the processor would learn every branch
_SMALL = 1, 100, 10_000


class Case(NamedTuple):
    load: Callable[[], Problem]
    rounds: int = 100
    depth: int = 6
    classes: int = 0  # 0 for a regression
    batches: tuple[int, ...] = _SMALL
    explained: tuple[int, ...] = ()


_PLAIN = partial(dense, 50_000, 28)
CASES = {
    "28 columns": Case(_PLAIN, batches=(*_SMALL, 1_000_000), explained=(1, 100, 1_000)),
    "5 columns": Case(partial(dense, 50_000, 5)),
    "200 columns": Case(partial(dense, 20_000, 200)),
    "2,000 columns": Case(partial(dense, 5_000, 2_000)),
    "depth 3": Case(_PLAIN, depth=3, batches=(*_SMALL, 1_000_000)),
    "depth 12": Case(_PLAIN, depth=12, explained=(1,)),
    "2,000 trees": Case(_PLAIN, rounds=2_000),
    "90% missing, 100 columns": Case(
        partial(problems.varied, 50_000, 100, problems.yes_or_no, problems.mostly_missing)
    ),
    "30 columns of up to 100 categories": Case(partial(problems.categories, 50_000, [5, 20, 100] * 10)),
    "6 columns of up to 5,000 categories, 500 trees": Case(partial(problems.categories, 50_000, [300, 5_000] * 3), 500),
    "sparse, 20,000 columns": Case(partial(problems.word_counts, 50_000, 20_000, 50)),
    "5 classes": Case(partial(problems.classes, 20_000, 20, 5), classes=5),
    "100 classes, 1,000 trees": Case(partial(problems.classes, 10_000, 20, 100), rounds=10, classes=100),
}


def run(repeats: int, threads: int, only: str) -> Iterator[list[str]]:
    yield ["Prediction", "Rows", "boostyard ms", *PEERS]
    ratios: dict[tuple[str, str], list[float]] = defaultdict(list)
    with Team(threads) as team:
        for name in filter(partial(re.search, only), CASES):
            for kind, size, calls in _contests(CASES[name], team):
                seconds = medians(calls, repeats, _agree)
                own = seconds.pop("boostyard")
                for peer, theirs in seconds.items():
                    ratios[kind, peer].append(theirs / own)
                cells = (f"{seconds[peer] / own:.1f}x" if peer in seconds else "" for peer in PEERS)
                yield [name if kind == "scores" else f"{name}: {kind}", f"{size:,}", f"{1000 * own:.3g}", *cells]
    for kind in dict.fromkeys(kind for kind, _ in ratios):
        means = (f"{geometric_mean(found):.1f}x" if (found := ratios.get((kind, peer))) else "" for peer in PEERS)
        yield [f"Geometric mean: {kind}", "", "", *means]


def _contests(case: Case, team: Team) -> Iterator[tuple[str, int, dict[str, Callable[[], Any]]]]:
    problem = case.load()
    params: dict[str, Any] = {"objective": "multi:softprob", "num_class": case.classes} if case.classes else {}
    model = fit_boostyard(problem, params | {"eta": 0.1, "max_depth": case.depth}, case.rounds, team.size)
    counts = [0] * model.n_features if problem.category_counts is None else problem.category_counts.tolist()
    features = problem.test.features
    libraries = loaders(model, counts, not isinstance(features, np.ndarray), team)
    scorers = {name: load() for name, load in libraries.items()}
    for size in case.batches:
        rows = features[np.arange(max(size, _FRESH_ROWS)) % features.shape[0]]
        batches = [rows[start : start + size] for start in range(0, rows.shape[0], size)]
        yield "scores", size, {name: map(scorer.predict, cycle(batches)).__next__ for name, scorer in scorers.items()}
    for size in case.explained:
        explainers = {name: scorer.explain for name, scorer in scorers.items() if scorer.explain}
        yield "contributions", size, {name: partial(explain, features[:size]) for name, explain in explainers.items()}
    yield "loading", 1, {name: partial(_first_answer, load, features[:1]) for name, load in libraries.items()}


def _first_answer(load: Loader, row: Any) -> Any:
    return load().predict(row)


def _agree(ours: Any, theirs: Any) -> bool:
    return np.allclose(np.ravel(ours), np.ravel(theirs), rtol=0, atol=_TOLERANCE)

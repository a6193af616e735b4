"""Scoring one and the same model, trained here and exported, in both libraries."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import xgboost

from benchmarks import problems
from benchmarks.contenders import fit_boostyard
from benchmarks.timing import medians
from engine.formats.xgboost_export import export_xgboost
from engine.threads import Team


class Case(NamedTuple):
    name: str
    trees: int
    depth: int
    batches: tuple[int, ...]
    explains: bool = False


CASES = [
    Case("100 trees", 100, 6, (1, 100, 10_000, 1_000_000)),
    Case("1,000 trees", 1000, 6, (1, 100, 10_000, 200_000)),
    Case("100 trees of depth 12", 100, 12, (100, 200_000)),
    Case("contributions, 100 trees", 100, 6, (1, 2_000), explains=True),
]


def run(repeats: int, threads: int, only: str) -> Iterator[list[str]]:
    yield ["Prediction, 28 columns", "Rows", "boostyard ms", "XGBoost ms", "Ratio", "Largest difference"]
    problem, features = problems.dense(100_000, 28), problems.dense(1_000_000, 28).train.features[::-1].copy()
    for case in (case for case in CASES if re.search(only, case.name)):
        params = {"objective": "binary:logistic", "eta": 0.1, "max_depth": case.depth}
        model = fit_boostyard(problem, params, case.trees, threads)
        exported = export_xgboost(model, [f"f{column}" for column in range(28)], [None] * 28)
        booster = xgboost.Booster({"nthread": threads}, model_file=bytearray(exported))
        booster.feature_names = None
        with Team(threads) as team:
            for n_rows in case.batches:
                rows = features[:n_rows]
                ours = partial(model.contributions if case.explains else model.margins, rows, team=team)
                theirs: Callable[[], np.ndarray] = (
                    partial(booster.predict, xgboost.DMatrix(rows), pred_contribs=True)
                    if case.explains
                    else partial(booster.inplace_predict, rows, predict_type="margin")
                )
                own, peer = medians({"ours": ours, "theirs": theirs}, repeats).values()
                difference = np.abs(ours().ravel() - theirs().ravel()).max()
                times = f"{1000 * own:.4g}", f"{1000 * peer:.4g}", f"{peer / own:.1f}x"
                yield [case.name, f"{n_rows:,}", *times, f"{difference:.0e}"]

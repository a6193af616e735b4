"""The tree-training jobs that are timed. Depth is 6 and `eta` 0.1 unless a name says otherwise."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from benchmarks import problems
from benchmarks.problems import Problem, dense, table, varied, yes_or_no


@dataclass(frozen=True)
class Case:
    load: Callable[[], Problem]
    params: dict[str, Any]
    rounds: int = 100
    peers: tuple[str, ...] = ("XGBoost", "LightGBM", "LightGBM quantized")
    validates: bool = False
    most_repeats: int = 100


def _loss(objective: str, **others: Any) -> dict[str, Any]:
    return {"objective": objective, "eta": 0.1} | others


_BINARY, _RANKING = _loss("binary:logistic"), _loss("rank:ndcg", eval_metric="ndcg@10")
_SQUARED, _AUC = _loss("reg:squarederror"), _BINARY | {"eval_metric": "auc"}
_classes = partial(_loss, "multi:softprob")

CASES = {
    "1k x 20": Case(partial(dense, 1_000, 20), _BINARY),
    "10k x 20": Case(partial(dense, 10_000, 20), _BINARY),
    "1M x 28": Case(partial(dense, 1_000_000, 28), _BINARY),
    "10M x 28": Case(partial(dense, 10_000_000, 28), _BINARY, rounds=20, most_repeats=1),
    "500k x 5": Case(partial(dense, 500_000, 5), _BINARY),
    "50k x 200": Case(partial(dense, 50_000, 200), _BINARY, rounds=50),
    "10k x 2,000": Case(partial(dense, 10_000, 2_000), _BINARY, rounds=20),
    "few values, 300k x 50": Case(partial(varied, 300_000, 50, yes_or_no, problems.few_values), _BINARY),
    "90% missing, 200k x 100": Case(partial(varied, 200_000, 100, yes_or_no, problems.mostly_missing), _BINARY),
    "many categories, 200k x 30": Case(partial(problems.categories, 200_000, [5, 20, 100] * 10), _BINARY, rounds=50),
    "large categories, 300k x 6": Case(partial(problems.categories, 300_000, [300, 5_000] * 3), _BINARY, rounds=30),
    "sparse, 100k x 20k": Case(partial(problems.word_counts, 100_000, 20_000, 50), _BINARY, rounds=50),
    "depth 3, 300k x 28": Case(partial(dense, 300_000, 28), _BINARY | {"max_depth": 3}),
    "depth 12, 100k x 28": Case(partial(dense, 100_000, 28), _BINARY | {"max_depth": 12}, rounds=30),
    "lossguide 255, 200k x 28": Case(
        partial(dense, 200_000, 28), _BINARY | {"grow_policy": "lossguide", "max_leaves": 255, "max_depth": 0}, 50
    ),
    "5 classes, 100k x 20": Case(partial(problems.classes, 100_000, 20, 5), _classes(num_class=5), rounds=50),
    "100 classes, 20k x 20": Case(partial(problems.classes, 20_000, 20, 100), _classes(num_class=100), rounds=15),
    "absolute error, 200k x 20": Case(partial(varied, 200_000, 20, problems.amounts), _loss("reg:absoluteerror")),
    "Tweedie, 200k x 20": Case(partial(varied, 200_000, 20, problems.claims), _loss("reg:tweedie")),
    "Cox, 200k x 20": Case(partial(varied, 200_000, 20, problems.lifetimes), _loss("survival:cox"), peers=("XGBoost",)),
    "ranking, 100k x 50": Case(partial(problems.ranking, 100_000, 50), _RANKING, rounds=50),
    "AUC every round, 200k x 28": Case(partial(dense, 200_000, 28), _AUC, validates=True),
    "AUC every round, adult": Case(partial(table, "adult.csv", "income"), _AUC, validates=True),
    "flights": Case(partial(table, "flights.parquet", "delayed"), _BINARY),
    "adult": Case(partial(table, "adult.csv", "income"), _BINARY),
    "diamonds": Case(partial(table, "diamonds.csv", "price"), _SQUARED),
    "insurance_claims": Case(
        partial(table, "insurance_claims.parquet", "nclaims", ("amount",)), _loss("count:poisson")
    ),
    "letter": Case(partial(table, "letter.csv", "letter"), _classes(num_class=26)),
    "news20": Case(problems.news20, _classes(num_class=20), rounds=10),
    "ranking, 3k x 300": Case(problems.judged_queries, _RANKING),
}

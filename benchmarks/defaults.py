"""The no-settings job against each peer's defaults, on a fifth of each public table that none of them has seen.

Our time is the whole request for a job on an uploaded table: reading, search, holdout, refit and storing the model.
A peer's is `fit` alone, once, on a data frame with its own handling of categories.
"""

import io
import re
import time
from collections.abc import Callable, Iterator
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import httpx
import numpy as np
import pandas as pd

from benchmarks.problems import REAL_DATA
from benchmarks.server import running_server

_PARQUET = "application/vnd.apache.parquet"
_LABEL, _QUERY = "y", "query"


class Table(NamedTuple):
    file: str
    label: str
    task: str
    dropped: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()  # besides those of text


TABLES = {
    "higgs": Table("higgs.csv", "label", "classes"),
    "criteo": Table("criteo.csv", "Label", "classes", ("Id",)),
    "adult": Table("adult.csv", "income", "classes"),
    "diamonds": Table("diamonds.csv", "price", "numbers"),
    "letter": Table("letter.csv", "letter", "classes"),
    "movielens": Table("movielens.parquet", "rating", "numbers", ("timestamp",), ("userId", "movieId")),
    "claims, Poisson": Table("insurance_claims.parquet", "nclaims", "counts", ("amount",), ("postcode",)),
    "claims, Tweedie": Table("insurance_claims.parquet", "amount", "amounts", ("nclaims",), ("postcode",)),
    "flights": Table("flights.parquet", "delayed", "classes"),
    "rank": Table("rank_train.libsvm", _LABEL, "ranking"),
}
_LOSSES = {
    "classes": "logloss",
    "numbers": "RMSE",
    "counts": "deviance",
    "amounts": "deviance",
    "ranking": "1 - NDCG@10",
}
_OBJECTIVES = {  # as XGBoost and we, LightGBM, and CatBoost call them
    "counts": ("count:poisson", "poisson", "Poisson"),
    "amounts": ("reg:tweedie", "tweedie", "Tweedie:variance_power=1.5"),
}
PEERS = "XGBoost", "LightGBM", "CatBoost"


def run(repeats: int, threads: int, only: str) -> Iterator[list[str]]:
    """A peer's loss is also given as a multiple of ours."""
    yield ["Table", "Loss", "Ours", *PEERS, "Seconds", *(f"{peer}'s" for peer in PEERS), "Ratio to CatBoost"]
    ratios = []
    with running_server(threads=threads) as server, httpx.Client(base_url=server.url, timeout=600) as client:
        for name, table in TABLES.items():
            if not re.search(only, name):
                continue
            if not (REAL_DATA / table.file).exists():
                yield [name, "skipped: not in BOOSTYARD_REAL_DATA"]
                continue
            train, test = split(table)
            turns = [ours(client, table, train, test) for _ in range(repeats)]
            loss, seconds = turns[0][0], median(seconds for _, seconds in turns)
            losses, times = zip(*(theirs(peer, table, train, test, threads) for peer in PEERS), strict=True)
            ratios.append([*(each / loss for each in losses), times[-1] / seconds])
            shown = [f"{loss:.4g}", *(f"{each:.4g} ({each / loss:.3f})" for each in losses)]
            yield [
                name,
                _LOSSES[table.task],
                *shown,
                *(f"{t:.1f}" for t in (seconds, *times)),
                f"{ratios[-1][-1]:.1f}x",
            ]
    if ratios:
        *means, speed = map(geometric_mean, zip(*ratios, strict=True))
        yield ["Geometric mean", "", "", *(f"{mean:.3f}" for mean in means), "", "", "", "", f"{speed:.1f}x"]


def split(table: Table, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Rows to train on and rows to test on. Classes are numbered, and times are seconds."""
    path = REAL_DATA / table.file
    if table.task == "ranking":
        from sklearn.datasets import load_svmlight_files

        parts = load_svmlight_files([path, path.with_name("rank_test.libsvm")], query_id=True)
        train, test = (
            pd.DataFrame(features.toarray()).add_prefix("f").assign(**{_LABEL: labels, _QUERY: queries})
            for features, labels, queries in (parts[:3], parts[3:])
        )
        return train, test
    frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    frame = frame.drop(columns=list(table.dropped))
    labels = frame.pop(table.label)
    for name, column in frame.items():
        if column.dtype.kind == "M":
            frame[name] = (column - column.min()).dt.total_seconds()
        elif name in table.categorical or column.dtype.kind not in "iufb":
            frame[name] = column.astype("str").astype("category")
    frame[_LABEL] = pd.factorize(labels, sort=True)[0] if table.task == "classes" else labels
    frame = frame.iloc[np.random.default_rng(seed).permutation(len(frame))]
    return frame[len(frame) // 5 :], frame[: len(frame) // 5]


def ours(client: httpx.Client, table: Table, train: pd.DataFrame, test: pd.DataFrame) -> tuple[float, float]:
    """Held-out loss, and seconds."""
    dataset = client.post("/v1/datasets", content=train.to_parquet(index=False)).raise_for_status().json()["id"]
    request: dict[str, Any] = {
        "dataset": dataset,
        "label": _LABEL,
        "model": "defaults",
        "categorical": table.categorical,
    }
    if table.task == "ranking":
        request["group"] = _QUERY
    elif table.task in _OBJECTIVES:
        request["params"] = {"objective": _OBJECTIVES[table.task][0]}
    elif table.task == "classes" and train[_LABEL].nunique() > 2:
        request["params"] = {"objective": "multi:softprob"}
    start = time.perf_counter()
    model = client.post("/v1/jobs?wait=600", json=request).raise_for_status().json()["model"]
    seconds, headers = time.perf_counter() - start, {"content-type": _PARQUET, "accept": _PARQUET}
    reply = client.post(f"/v1/models/{model}/predict", content=test.to_parquet(index=False), headers=headers)
    answers = pd.read_parquet(io.BytesIO(reply.raise_for_status().content))
    predictions = answers.drop(columns="prediction") if table.task == "classes" else answers["prediction"]
    return _loss(table, test, predictions.to_numpy(np.float64)), seconds


def theirs(peer: str, table: Table, train: pd.DataFrame, test: pd.DataFrame, threads: int) -> tuple[float, float]:
    kind = {"classes": "Classifier", "ranking": "Ranker"}.get(table.task, "Regressor")
    parts = [part.drop(columns=[_LABEL, _QUERY], errors="ignore") for part in (train, test)]
    build: Callable[..., Any]
    options: dict[str, Any]
    if peer == "XGBoost":
        import xgboost

        build, options = getattr(xgboost, f"XGB{kind}"), {"n_jobs": threads, "enable_categorical": True}
    elif peer == "LightGBM":
        import lightgbm

        build, options = getattr(lightgbm, f"LGBM{kind}"), {"n_jobs": threads, "verbose": -1}
    else:
        import catboost

        names = list(parts[0].select_dtypes("category"))
        parts = [part.assign(**{name: part[name].astype(object).fillna("") for name in names}) for part in parts]
        quiet = {"thread_count": threads, "verbose": 0, "allow_writing_files": False}
        build, options = getattr(catboost, f"CatBoost{kind}"), quiet | {"cat_features": names}
    objective = {"objective": _OBJECTIVES[table.task][PEERS.index(peer)]} if table.task in _OBJECTIVES else {}
    groups = {}
    if table.task == "ranking":
        sizes = train.groupby(_QUERY, sort=False).size()
        groups = {"group_id": train[_QUERY]} if peer == "CatBoost" else {"group": sizes.to_numpy()}
    start = time.perf_counter()
    model = build(**options, **objective).fit(parts[0], train[_LABEL], **groups)
    seconds, predict = time.perf_counter() - start, model.predict_proba if table.task == "classes" else model.predict
    return _loss(table, test, np.asarray(predict(parts[1]), np.float64)), seconds


def _loss(table: Table, test: pd.DataFrame, predictions: np.ndarray) -> float:
    from sklearn.metrics import mean_tweedie_deviance, ndcg_score

    labels = test[_LABEL].to_numpy()
    if table.task == "classes":
        return float(-np.log(predictions[np.arange(len(labels)), labels].clip(1e-15)).mean())
    if table.task == "numbers":
        return float(np.sqrt(np.mean((labels - predictions) ** 2)))
    if table.task == "ranking":
        queries = test.groupby(_QUERY).indices.values()
        return float(1 - np.mean([ndcg_score([2 ** labels[rows] - 1], [predictions[rows]], k=10) for rows in queries]))
    return float(mean_tweedie_deviance(labels, predictions, power=1 if table.task == "counts" else 1.5))

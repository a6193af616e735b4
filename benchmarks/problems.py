"""The data that is timed: generated here, or public datasets read from BOOSTYARD_REAL_DATA."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from engine.arrays import Float32s, Int32s, Int64s

REAL_DATA = Path(os.environ.get("BOOSTYARD_REAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
GROUP_ROWS = 50


@dataclass
class Part:
    features: Any  # a float32 array or a scipy CSR matrix
    labels: Float32s
    group_starts: Int64s | None = None


@dataclass
class Problem:
    train: Part
    test: Part
    category_counts: Int32s | None = None


def _signal(n_rows: int, n_columns: int, seed: int) -> tuple[Float32s, Float32s]:
    features = np.random.default_rng(seed).standard_normal((n_rows, n_columns), np.float32)
    slopes = (np.random.default_rng(0).standard_normal(n_columns) / np.sqrt(n_columns)).astype(np.float32)
    first, second, third, fourth, fifth = features[:, :5].T
    return features, np.einsum("ij,j->i", features, slopes) + first * second + np.sin(2 * third) + abs(fourth) * fifth


def dense_part(n_rows: int, n_columns: int, seed: int) -> Part:
    features, signal = _signal(n_rows, n_columns, seed)
    return Part(features, (signal > np.random.default_rng(-seed % 99).logistic(size=n_rows)).astype(np.float32))


def dense(n_rows: int, n_columns: int) -> Problem:
    return Problem(dense_part(n_rows, n_columns, 1), dense_part(50_000, n_columns, 2))


def ranking(n_rows: int, n_columns: int) -> Problem:
    def part(rows: int, seed: int) -> Part:
        features, signal = _signal(rows, n_columns, seed)
        grades = np.digitize(signal + np.random.default_rng(-seed % 99).standard_normal(rows), [0.5, 1.5, 2.5, 3.5])
        return Part(features, grades.astype(np.float32), np.arange(0, rows + 1, GROUP_ROWS))

    return Problem(part(n_rows, 1), part(50_000, 2))


def table(name: str, label: str, drop: tuple[str, ...] = ()) -> Problem:
    import pandas as pd

    frame = (pd.read_csv if name.endswith(".csv") else pd.read_parquet)(REAL_DATA / name).drop(columns=list(drop))
    counts = {}
    for column in frame.select_dtypes(exclude="number"):
        codes, values = pd.factorize(frame[column], sort=True)
        frame[column], counts[column] = np.where(codes < 0, np.nan, codes), len(values)
    labels = frame.pop(label).to_numpy(np.float32)
    category_counts = np.array([counts.get(column, 0) for column in frame], np.int32)
    return Problem(*_hold_out(frame.to_numpy(np.float32), labels), category_counts)


def news20() -> Problem:
    from sklearn.datasets import load_svmlight_file

    features, labels = load_svmlight_file(REAL_DATA / "news20.libsvm", dtype=np.float32, zero_based=True)
    return Problem(*_hold_out(features, labels.astype(np.float32) - 1))


def judged_queries() -> Problem:
    from sklearn.datasets import load_svmlight_file

    def part(name: str) -> Part:
        features, labels, queries = load_svmlight_file(
            REAL_DATA / name, n_features=301, dtype=np.float32, zero_based=True, query_id=True
        )
        return Part(features, labels.astype(np.float32), np.flatnonzero(np.diff(queries, prepend=-1, append=-1)))

    return Problem(part("rank_train.libsvm"), part("rank_test.libsvm"))


def _hold_out(features: Any, labels: Float32s) -> tuple[Part, Part]:
    """A fifth of the rows, at random. The rest keep the file's order, as a user's would."""
    held = np.random.default_rng(0).random(len(labels)) < 0.2
    return Part(features[~held], labels[~held]), Part(features[held], labels[held])

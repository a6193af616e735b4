"""The data that is timed: generated here, or public datasets read from BOOSTYARD_REAL_DATA."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from engine.arrays import Float32s, Int32s, Int64s

REAL_DATA = Path(os.environ.get("BOOSTYARD_REAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
GROUP_ROWS = 50
_TEST_ROWS = 20_000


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
    return Part(features, yes_or_no(signal, np.random.default_rng(-seed % 99)).astype(np.float32))


def dense(n_rows: int, n_columns: int) -> Problem:
    return Problem(dense_part(n_rows, n_columns, 1), dense_part(50_000, n_columns, 2))


def varied(
    n_rows: int,
    n_columns: int,
    label: Callable[[Float32s, Generator], Any],
    recode: Callable[[Float32s], Any] = np.asarray,
) -> Problem:
    """`label` draws labels from the signal, and `recode` changes what is seen of the features."""

    def part(rows: int, seed: int) -> Part:
        features, signal = _signal(rows, n_columns, seed)
        return Part(recode(features), np.asarray(label(signal, np.random.default_rng(-seed % 99)), np.float32))

    return Problem(part(n_rows, 1), part(_TEST_ROWS, 2))


def yes_or_no(signal: Float32s, random: Generator) -> Any:
    return signal > random.logistic(size=len(signal))


def amounts(signal: Float32s, random: Generator) -> Any:
    return signal + random.standard_t(3, len(signal))


def claims(signal: Float32s, random: Generator) -> Any:
    return random.gamma(random.poisson(np.exp(signal / 2 - 1)))


def lifetimes(signal: Float32s, random: Generator) -> Any:
    """Negative where the event was not seen."""
    return random.exponential(np.exp(-signal / 2)) * random.choice([1, 1, -1], len(signal))


def few_values(features: Float32s) -> Float32s:
    """From 2 to 11 in a column."""
    steps = 1 + np.arange(features.shape[1], dtype=np.float32) % 10
    return np.asarray(np.rint(np.clip(features / 4 + 0.5, 0, 1) * steps), np.float32)


def mostly_missing(features: Float32s) -> Float32s:
    return np.where(np.random.default_rng(len(features)).random(features.shape, np.float32) < 0.9, np.nan, features)


def categories(n_rows: int, counts: list[int]) -> Problem:
    """A category stands for a range of the hidden number, and the codes are shuffled."""

    def recode(features: Float32s) -> Float32s:
        for column, count in enumerate(counts):
            ranges = (count - 0.01) / (1 + np.exp(-1.7 * features[:, column]))
            features[:, column] = np.random.default_rng(column).permutation(count)[ranges.astype(int)]
        return features

    return replace(varied(n_rows, len(counts), yes_or_no, recode), category_counts=np.array(counts, np.int32))


def classes(n_rows: int, n_columns: int, n_classes: int) -> Problem:
    def part(rows: int, seed: int) -> Part:
        random = np.random.default_rng(seed)
        labels, centres = random.integers(n_classes, size=rows), np.random.default_rng(0).random((n_classes, n_columns))
        features = 2 * centres[labels] + random.standard_normal((rows, n_columns))
        return Part(features.astype(np.float32), labels.astype(np.float32))

    return Problem(part(n_rows, 1), part(_TEST_ROWS // 4, 2))


def word_counts(n_rows: int, n_words: int, per_row: int) -> Problem:
    from scipy.sparse import csr_matrix

    def part(rows: int, seed: int) -> Part:
        random = np.random.default_rng(seed)
        words = (n_words ** random.random(rows * per_row)).astype(np.int32) - 1
        counts = csr_matrix((np.ones(len(words), np.float32), words, np.arange(rows + 1) * per_row), (rows, n_words))
        counts.sum_duplicates()
        signal = counts @ np.random.default_rng(0).standard_normal(n_words) / np.sqrt(per_row / 4)
        return Part(counts, yes_or_no(signal - signal.mean(), random).astype(np.float32))

    return Problem(part(n_rows, 1), part(_TEST_ROWS, 2))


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

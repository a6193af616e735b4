"""What a learner is given: features, dense or sparse, and the values that go with each row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np

from engine.arrays import Float32s, Int32s, Int64s
from engine.budget import Budget
from engine.peers import ALONE, Peers

Made = TypeVar("Made")

MAX_CATEGORIES = 65_535

DenseMatrix = Float32s
"""(n_rows, n_features) in C or Fortran order. NaN is missing, nothing is infinite, and a category is its code."""


class SparseMatrix(NamedTuple):
    """Compressed rows of numeric features. To trees an absent entry is missing, and a stored 0 is a value."""

    row_starts: Int64s  # (n_rows + 1,)
    features: Int32s  # (n_entries,) rising within each row
    values: Float32s  # (n_entries,) finite
    n_features: int
    fields: Int32s | None = None  # (n_entries,) for `ffm` alone; a feature may then recur in a row, in other fields

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_starts) - 1, self.n_features


Matrix = DenseMatrix | SparseMatrix


@dataclass(frozen=True)
class RowSource:
    """Features that stay on disk until a run of rows is asked for. A learner loads them whole only if they fit."""

    shape: tuple[int, int]
    read: Callable[[int, int], Matrix]  # rows start to stop - 1; the same every time
    n_entries: int | None = None  # of a sparse source

    @classmethod
    def outline(cls, shape: tuple[int, int], n_entries: int | None) -> Self:
        """Sizes alone, for working out what training would need."""
        return cls(shape, NotImplemented, n_entries)

    @property
    def nbytes(self) -> int:
        """The size of all rows as a Matrix."""
        n_rows, n_features = self.shape
        return 4 * n_rows * n_features if self.n_entries is None else 8 * (self.n_entries + n_rows)

    def batches(self, batch_rows: int) -> Iterator[Matrix]:
        for start in range(0, self.shape[0], batch_rows):
            yield self.read(start, min(start + batch_rows, self.shape[0]))


def load(features: Matrix | RowSource) -> Matrix:
    return features.read(0, features.shape[0]) if isinstance(features, RowSource) else features


def take_rows(matrix: Matrix, rows: Int64s) -> Matrix:
    if not isinstance(matrix, SparseMatrix):
        return matrix[rows]
    lengths = matrix.row_starts[rows + 1] - matrix.row_starts[rows]
    row_starts = np.concatenate([[0], lengths.cumsum()])
    entries = np.arange(row_starts[-1]) + np.repeat(matrix.row_starts[rows] - row_starts[:-1], lengths)
    fields = None if matrix.fields is None else matrix.fields[entries]
    return SparseMatrix(row_starts, matrix.features[entries], matrix.values[entries], matrix.n_features, fields)


@dataclass(frozen=True)
class Targets:
    """What objectives and metrics know of each row."""

    labels: Float32s  # (n_rows,) a class is its index
    weights: Float32s | None = None  # (n_rows,) finite, not negative; equal within a group
    group_starts: Int64s | None = None  # (n_groups + 1,) a group's rows are adjacent
    peers: Peers = ALONE  # who hold the job's other rows; no group is divided among them


@dataclass(frozen=True)
class Examples:
    features: Matrix | RowSource
    targets: Targets
    category_counts: Int32s | None = None  # (n_features,) 0 if numeric, else codes run from 0 to count - 1
    base_margins: Float32s | None = None  # (n_rows,) or (n_outputs, n_rows); replaces the model's intercepts
    budget: Budget = field(default_factory=Budget)  # that of the training examples covers the whole job
    _derived: list[Any] = field(default_factory=list, init=False, compare=False, repr=False)

    def derived(self, key: object, make: Callable[[], Made]) -> Made:
        """What `make` returns. The latest is kept for the next run with an equal key, so a search bins only once."""
        if self._derived[:1] != [key]:
            self._derived.clear()
            self._derived.extend([key, make()])
        return cast(Made, self._derived[1])

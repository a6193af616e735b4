"""What a learner is given: features, dense or sparse, and the values that go with each row."""

from dataclasses import dataclass
from typing import NamedTuple

from engine.arrays import Float32s, Int32s, Int64s

MAX_CATEGORIES = 65_535

DenseMatrix = Float32s
"""(n_rows, n_features) in C or Fortran order. NaN is missing, nothing is infinite, and a category is its code."""


class SparseMatrix(NamedTuple):
    """Compressed rows of numeric features. To trees an absent entry is missing, and a stored 0 is a value."""

    row_starts: Int64s  # (n_rows + 1,)
    features: Int32s  # (n_entries,) rising within each row
    values: Float32s  # (n_entries,) finite
    n_features: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_starts) - 1, self.n_features


Matrix = DenseMatrix | SparseMatrix


@dataclass(frozen=True)
class Targets:
    """What objectives and metrics know of each row."""

    labels: Float32s  # (n_rows,) a class is its index
    weights: Float32s | None = None  # (n_rows,) finite, not negative; equal within a group
    group_starts: Int64s | None = None  # (n_groups + 1,) a group's rows are adjacent


@dataclass(frozen=True)
class Examples:
    features: Matrix
    targets: Targets
    category_counts: Int32s | None = None  # (n_features,) 0 if numeric, else codes run from 0 to count - 1
    base_margins: Float32s | None = None  # (n_rows,) or (n_outputs, n_rows); replaces the model's intercepts

"""A stored table as the engine's examples, for training, validation and evaluation alike."""

from difflib import get_close_matches

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Float32s, Int64s
from engine.data.matrix import Examples, Matrix, SparseMatrix, Targets
from engine.objectives.registry import make_metrics, make_objective
from engine.params import CommonParams
from service.models.layout import Layout
from service.models.schemas import Roles
from service.tables.encode import encode_table
from service.tables.errors import CellError, ColumnError, quote, quote_some
from service.tables.labels import Class, encode_classes, encode_numbers
from service.tables.stored import is_sparse


class Labelled:
    """The targets of a table's rows, in the table's order, checked against the objective and the metrics."""

    def __init__(self, table: pa.Table, roles: Roles, classes: list[Class] | None, params: CommonParams) -> None:
        for role, name in roles.columns().items():
            require_column(table, name, role)
        self.labels = _read_labels(table[roles.label], classes)
        self.weights = None if roles.weight is None else encode_numbers(table[roles.weight], "weight")
        if roles.base_margin is not None:
            encode_numbers(table[roles.base_margin], "base_margin")  # only checked: it is encoded with the features
        self.groups = None if roles.group is None else _number_groups(table[roles.group])
        if self.weights is not None and self.groups is not None:
            _refuse_uneven_weights(self.weights, self.groups)
        # As one group, which needs no reordering, so that a refusal counts rows as the file does.
        as_one_group = Targets(self.labels, None, np.array([0, len(table)]))
        targets = Targets(self.labels, self.weights) if self.groups is None else as_one_group
        make_objective(params).check(targets)
        for metric in make_metrics(params):
            metric.check(targets)

    def examples(self, layout: Layout, inputs: Matrix, rows: Int64s | None = None) -> Examples:
        """Some or all rows of the encoded table, with each group's rows brought together."""
        features, margins = layout.separate(inputs)
        group_starts = None
        if self.groups is not None:
            groups = self.groups if rows is None else self.groups[rows]
            if (groups[1:] < groups[:-1]).any():
                order = np.argsort(groups, kind="stable")
                groups, rows = groups[order], order if rows is None else rows[order]
            group_starts = np.flatnonzero(np.diff(groups, prepend=-1, append=-1))
        labels, weights = self.labels, self.weights
        if rows is not None:
            features, labels = _take_rows(features, rows), labels[rows]
            weights, margins = (None if values is None else values[rows] for values in (weights, margins))
        return Examples(features, Targets(labels, weights, group_starts), layout.features.category_counts, margins)


def read_examples(table: pa.Table, layout: Layout, params: CommonParams) -> tuple[Examples, list[str]]:
    """A whole table, and warnings about it."""
    labelled = Labelled(table, layout.roles, layout.classes, params)
    inputs, warnings = encode_table(layout.inputs, table)
    return labelled.examples(layout, inputs), warnings


def require_column(table: pa.Table, name: str, field: str) -> None:
    columns = table.column_names
    if is_sparse(table):
        columns = [column.name for column in table.schema if not pa.types.is_list(column.type)]
    if name not in columns:
        closest = get_close_matches(name[:100], columns, cutoff=0)
        raise ColumnError(f"The dataset has no column {quote(name)}. Set `{field}` to one like {quote_some(closest)}.")


def is_number(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def _read_labels(column: pa.ChunkedArray, classes: list[Class] | None) -> Float32s:
    """Labels between the classes 0 and 1 are chances, as in XGBoost; the objective refuses what it cannot use."""
    if classes is None or (classes == [0, 1] and is_number(column)):
        return encode_numbers(column, "label")
    return encode_classes(column, classes)


def _number_groups(column: pa.ChunkedArray) -> Int64s:
    """Groups are numbered as they first appear."""
    if column.null_count:
        row = pc.index(pc.is_null(column), True).as_py() + 1
        raise CellError(f"The group is missing in row {row}. Fill it in, or remove the row.")
    return np.asarray(pc.index_in(column, pc.unique(column))).astype(np.int64)


def _refuse_uneven_weights(weights: Float32s, groups: Int64s) -> None:
    first_rows = np.unique(groups, return_index=True)[1][groups]
    if (uneven := weights != weights[first_rows]).any():
        row = int(uneven.argmax())
        raise CellError(
            f"Rows {first_rows[row] + 1} and {row + 1} are of one group but differ in weight. "
            "With `group`, a weight belongs to a whole group: give its rows the same one."
        )


def _take_rows(matrix: Matrix, rows: Int64s) -> Matrix:
    if not isinstance(matrix, SparseMatrix):
        return matrix.T.take(rows, axis=1).T if matrix.flags.f_contiguous else matrix[rows]
    lengths = np.diff(matrix.row_starts)[rows]
    row_starts = np.concatenate([[0], lengths.cumsum()])
    entries = np.arange(row_starts[-1]) + np.repeat(matrix.row_starts[rows] - row_starts[:-1], lengths)
    fields = None if matrix.fields is None else matrix.fields[entries]
    return SparseMatrix(row_starts, matrix.features[entries], matrix.values[entries], matrix.n_features, fields)

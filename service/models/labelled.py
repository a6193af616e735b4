"""The columns of a stored table that are not features, for training, validation and evaluation alike."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Bools, Float32s, Int32s, UInt32s
from engine.data.matrix import Targets
from engine.objectives.registry import make_metrics, make_objective
from engine.params import CommonParams
from service.models.schemas import Roles
from service.tables.errors import CellError, ColumnError, Place, quote, quote_some, rows_from
from service.tables.labels import Class, encode_classes, encode_numbers, refuse_missing
from service.tables.mapped import MappedTable
from service.tables.stored import is_sparse


class Selection(NamedTuple):
    """Rows in the order that the engine sees them, and what goes with each."""

    rows: UInt32s | None  # None means all, as the table has them
    targets: Targets
    base_margins: Float32s | None


class Labelled:
    """The targets of a table's rows, in the table's order, checked against the objective and the metrics."""

    def __init__(self, table: MappedTable, roles: Roles, classes: list[Class] | None, params: CommonParams) -> None:
        for role, name in roles.columns().items():
            require_column(table, name, role)
            refuse_missing(table.chunks(name), role)

        def read_numbers(name: str | None, role: str) -> Float32s | None:
            return None if name is None else _read(table, name, lambda part, place: encode_numbers(part, role, place))

        self.labels = _read(table, str(roles.label), lambda part, place: _read_labels(part, classes, place))
        self.weights = read_numbers(roles.weight, "weight")
        self.base_margins = read_numbers(roles.base_margin, "base_margin")
        self.groups = None if roles.group is None else _number_groups(table, roles.group)
        if self.weights is not None and self.groups is not None:
            _refuse_uneven_weights(self.weights, self.groups)
        # As one group, which needs no reordering, so that a refusal counts rows as the file does.
        as_one_group = Targets(self.labels, None, np.array([0, table.num_rows]))
        targets = Targets(self.labels, self.weights) if self.groups is None else as_one_group
        make_objective(params).check(targets)
        for metric in make_metrics(params):
            metric.check(targets)

    def select(self, wanted: Bools | None = None) -> Selection:
        """Some or all rows, with each group's rows brought together."""
        rows = None if wanted is None else np.flatnonzero(wanted).astype(np.uint32)
        group_starts = None
        if self.groups is not None:
            groups = self.groups if rows is None else self.groups[rows]
            if (groups[1:] < groups[:-1]).any():
                order = np.argsort(groups, kind="stable").astype(np.uint32)
                groups, rows = groups[order], order if rows is None else rows[order]
            group_starts = np.flatnonzero(np.diff(groups, prepend=-1, append=-1))
        labels, weights, margins = self.labels, self.weights, self.base_margins
        if rows is not None:
            labels = labels[rows]
            weights, margins = (None if values is None else values[rows] for values in (weights, margins))
        return Selection(rows, Targets(labels, weights, group_starts), margins)


def require_column(table: MappedTable, name: str, field: str) -> None:
    columns = table.column_names
    if is_sparse(table):
        columns = [column.name for column in table.schema if not pa.types.is_list(column.type)]
    if name not in columns:
        closest = get_close_matches(name[:100], columns, cutoff=0)
        raise ColumnError(f"The dataset has no column {quote(name)}. Set `{field}` to one like {quote_some(closest)}.")


def is_number(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def _read(table: MappedTable, name: str, encode: Callable[[pa.ChunkedArray, Place], Float32s]) -> Float32s:
    values = np.empty(table.num_rows, np.float32)
    for start, chunk in zip(table.starts.tolist(), table.chunks(name), strict=False):
        values[start : start + len(chunk)] = encode(chunk, rows_from(start))
    return values


def _read_labels(column: pa.ChunkedArray, classes: list[Class] | None, place: Place) -> Float32s:
    """Labels between the classes 0 and 1 are chances, as in XGBoost; the objective refuses what it cannot use."""
    if classes is None or (classes == [0, 1] and is_number(column)):
        return encode_numbers(column, "label", place)
    return encode_classes(column, classes, place)


def _number_groups(table: MappedTable, name: str) -> Int32s:
    """Groups are numbered as they first appear: within each chunk, and then across them."""
    numbers, listed, n_listed = np.empty(table.num_rows, np.int32), [], 0
    for start, chunk in zip(table.starts.tolist(), table.chunks(name), strict=False):
        listed.append(pc.unique(chunk))
        numbers[start : start + len(chunk)] = n_listed + np.asarray(pc.index_in(chunk, listed[-1]))
        n_listed += len(listed[-1])
    names = pa.chunked_array(listed)
    return np.asarray(pc.index_in(names, pc.unique(names)), np.int32)[numbers]


def _refuse_uneven_weights(weights: Float32s, groups: Int32s) -> None:
    first_rows = np.unique(groups, return_index=True)[1][groups]
    if (uneven := weights != weights[first_rows]).any():
        row = int(uneven.argmax())
        raise CellError(
            f"Rows {first_rows[row] + 1} and {row + 1} are of one group but differ in weight. "
            "With `group`, a weight belongs to a whole group: give its rows the same one."
        )

"""Input tensors become an engine matrix: one tensor that holds every feature, or one for each."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from engine.arrays import Float32s
from service.inference.tensors import Tensor, as_arrow, read_one_row, read_tensors
from service.tables.encode import Encoded, Encoder
from service.tables.errors import ColumnError, by_row, quote, quote_some
from service.tables.long_json import LongArray
from service.tables.rows import encode_plain_rows
from service.tables.schema import Feature, FeatureSchema

_FEW_ROWS, _FEW_CELLS = 32, 32  # up to here, Python objects cost less than setting up arrays
_COULD_BE_NUMBER = re.compile(r"[-+.,]*\d|(true|false)$", re.IGNORECASE)


class Inputs:
    """A request's `inputs`, and the binary data that follows its JSON."""

    def __init__(self, described: list[Any] | LongArray, binary: memoryview) -> None:
        self._described, self._binary = described, binary
        self._row = read_one_row(described, binary) if type(described) is list and len(described) > 1 else None
        self._tensors = [] if self._row else self._read()
        self.n_rows = 1 if self._row else self._tensors[0].shape[0]

    def encode(self, schema: FeatureSchema, absent_is_missing: bool) -> Encoded:
        if self._row and (plain := encode_plain_rows(schema, [self._row])) is not None:
            return plain, []
        return _encode(schema, self._tensors or self._read(), absent_is_missing)

    def _read(self) -> list[Tensor]:
        described = self._described
        return read_tensors(described.members() if isinstance(described, LongArray) else described, self._binary)


def _encode(schema: FeatureSchema, tensors: list[Tensor], absent_is_missing: bool) -> Encoded:
    first, width = tensors[0], schema.n_features
    n_rows = first.shape[0]
    holds_all = len(tensors) == 1 and len(first.shape) == 2 and (first.shape[1] != 1 or width == 1)
    if holds_all and first.shape[1] != width:
        raise ColumnError(
            f"The input {quote(first.name)} has {first.shape[1]:,} columns, but the model has {width:,} features: "
            f"{quote_some(schema.names)}. Send one column for each, with NaN for missing."
        )
    if not holds_all:
        _check_columns(tensors, n_rows)
    plain = _plain_matrix(schema, first) if holds_all else _plain_columns(schema, tensors)
    if plain is not None:
        return plain, []

    if holds_all:
        values, starts = as_arrow(first.values, first.datatype), np.arange(n_rows) * width
        columns = {position: values.take(starts + position) for position in range(width)}
    else:
        matched = schema.match([tensor.name for tensor in tensors], absent_is_missing, "The request")
        columns = {position: as_arrow(tensors[at].values, tensors[at].datatype) for position, at in matched.items()}
    for position, column in columns.items():
        _refuse_codes(schema.feature(position), column)
    encoder = Encoder(schema, absent_is_missing)
    return encoder.columns(columns, n_rows, by_row), encoder.warnings()


def _check_columns(tensors: list[Tensor], n_rows: int) -> None:
    allowed = [n_rows], [n_rows, 1]
    for tensor in tensors:
        if tensor.shape not in allowed:
            raise ColumnError(
                f"The input {quote(tensor.name)} has the shape {tensor.shape}. Send one input of [rows, features], "
                f"or one for each feature, all of {allowed[0]} or {allowed[1]}."
            )


def _plain_matrix(schema: FeatureSchema, tensor: Tensor) -> Float32s | None:
    """None unless every value can be taken as it is."""
    n_rows, width = tensor.shape
    if n_rows * width > _FEW_CELLS and tensor.datatype.startswith("FP") and schema.is_numeric and not schema.missing:
        with np.errstate(over="ignore"):
            matrix = np.array(tensor.values, np.float32).reshape(n_rows, width)
        return None if np.isinf(matrix).any() else matrix
    if n_rows > _FEW_ROWS:
        return None
    values = _listed(tensor.values)
    return encode_plain_rows(schema, [values[row * width : (row + 1) * width] for row in range(n_rows)])


def _plain_columns(schema: FeatureSchema, tensors: list[Tensor]) -> Float32s | None:
    if not 0 < tensors[0].shape[0] <= _FEW_ROWS:
        return None
    columns = {tensor.name: _listed(tensor.values) for tensor in tensors}
    if len(columns) < len(tensors):
        return None
    return encode_plain_rows(
        schema, [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    )


def _listed(values: Any) -> Any:
    return values if type(values) is list else values.tolist()


def _refuse_codes(feature: Feature, column: pa.Array) -> None:
    """Other servers take a category's position. Here it would be an unseen category, and so count as missing."""
    if (
        feature.categories
        and column.type != pa.string()
        and column.is_null(nan_is_null=True).false_count
        and not any(map(_COULD_BE_NUMBER.match, feature.categories))
    ):
        raise ColumnError(
            f"The feature {quote(feature.name)} takes text, such as {quote(feature.categories[0])}, and not numbers. "
            "Send one input for each feature, this one as BYTES."
        )

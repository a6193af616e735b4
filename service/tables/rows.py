"""JSON rows become an engine matrix. This is the hot path of one-row serving."""

import struct
from collections.abc import Sequence
from math import isfinite, nan
from operator import itemgetter
from typing import Any

import numpy as np

from engine.arrays import Float32s
from engine.data.matrix import Matrix
from service.tables.cells import BOOLEAN_WORDS
from service.tables.dates import parse_instant, to_instant
from service.tables.encode import Encoded, Encoder
from service.tables.errors import CellError, ColumnError, Place, by_row, quote, quote_some
from service.tables.schema import Feature, FeatureSchema
from service.tables.typed import from_values

_NUMBERS = frozenset({float, int})
_NUMBERS_OR_NULL = _NUMBERS | {type(None)}
_BOOLEANS: dict[Any, float] = {None: nan, False: 0, True: 1} | {word: +truth for word, truth in BOOLEAN_WORDS.items()}
_MAX_PLAIN_FEATURES = 1 << 16


def encode_rows(schema: FeatureSchema, rows: Sequence[Any], absent_is_missing: bool = False) -> Encoded:
    """Rows as objects, or as arrays in the order of the features. A dense result is in C or Fortran order."""
    if (matrix := encode_plain_rows(schema, rows)) is not None:
        return matrix, []
    encoder = Encoder(schema, absent_is_missing)
    return _encode_by_column(encoder, rows, by_row), encoder.warnings()


def encode_plain_rows(schema: FeatureSchema, rows: Sequence[Any]) -> Float32s | None:
    """None unless every value can be taken as it is."""
    plain: _PlainRows | None = schema.__dict__.get("_plain_rows")
    if plain is None:
        plain = schema.__dict__["_plain_rows"] = _PlainRows(schema)
    return plain.encode(rows)


class _PlainRows:
    """A shortcut for rows with exact names, numbers as numbers and known categories. It leaves all else alone."""

    def __init__(self, schema: FeatureSchema) -> None:
        self.width = schema.n_features
        self.applies = self.width <= _MAX_PLAIN_FEATURES and not schema.missing
        names = schema.names if self.applies else [""]
        self.values_of = itemgetter(*names) if len(names) > 1 else lambda row: (row[names[0]],)
        self.lookups = [
            (position, _lookup(feature))
            for position, feature in enumerate(schema.features, schema.n_indexed)
            if feature.type != "numeric"
        ]

    def encode(self, rows: Sequence[Any]) -> Float32s | None:
        if not self.applies:
            return None
        width, values_of = self.width, self.values_of
        flat: list[Any] = []
        try:
            for row in rows:
                if type(row) is dict:
                    flat += values_of(row)
                elif type(row) is list and len(row) == width:
                    flat += row
                else:
                    return None
            for position, lookup in self.lookups:
                flat[position::width] = map(lookup, flat[position::width])
            types = set(map(type, flat))
            if not types <= _NUMBERS:
                if not types <= _NUMBERS_OR_NULL:
                    return None
                flat = [nan if value is None else value for value in flat]
            matrix = np.empty((len(rows), width), np.float32)
            struct.pack_into(f"={len(flat)}f", matrix.data, 0, *flat)
            return matrix if isfinite(sum(flat)) or not np.isinf(matrix).any() else None
        except (KeyError, TypeError, OverflowError, struct.error):
            return None


def _lookup(feature: Feature) -> Any:
    """A function from a JSON value to the engine's, which raises KeyError or TypeError where it does not know."""
    if feature.type == "boolean":
        return _BOOLEANS.__getitem__
    if feature.type == "categorical":
        codes: dict[Any, float] = dict(feature.dictionary.as_written)
        for name, code in feature.dictionary.codes.items():
            if name.isascii() and name.isdigit() and len(name) < 16 and name == str(int(name)):
                codes[int(name)] = code
        if {"true", "false"} & {name.lower() for name in feature.dictionary.codes}:  # to a dict, True is 1
            codes = {value: code for value, code in codes.items() if value not in (0, 1)}
        return codes.__getitem__
    origin = to_instant(feature.origin) if feature.origin else 0

    def seconds(value: Any) -> float:
        if value is None:
            return nan
        if type(value) is not str or (instant := parse_instant(value, feature.date_order)) is None:
            raise KeyError(value)
        return (instant - origin) / 1e6

    return seconds


def encode_any_rows(encoder: Encoder, rows: Sequence[Any], place: Place) -> Matrix:
    schema, options = encoder.schema, encoder.options
    if (
        not (schema.sparse or options.missing or options.date_order)
        and (plain := encode_plain_rows(schema, rows)) is not None
    ):
        return plain
    return _encode_by_column(encoder, rows, place)


def _encode_by_column(encoder: Encoder, rows: Sequence[Any], place: Place) -> Matrix:
    schema = encoder.schema
    matches: dict[tuple[str, ...], dict[int, int]] = {}
    given: list[tuple[dict[int, int] | None, Sequence[Any]]] = []
    for number, row in enumerate(rows):
        if isinstance(row, dict):
            keys = tuple(row)
            if keys not in matches:
                matches[keys] = schema.match(keys, encoder.absent_is_missing, place(number).capitalize())
            given.append((matches[keys], tuple(row.values())))
        elif not isinstance(row, list):
            raise CellError(f"{place(number).capitalize()} is {quote(row)}. Send each row as an object or an array.")
        elif len(row) != schema.n_features:
            raise ColumnError(
                f"{place(number).capitalize()} has {len(row):,} values, but the model has {schema.n_features:,} "
                f"features: {quote_some(schema.names)}. Send one value for each, with null for missing."
            )
        else:
            given.append((None, row))
    if schema.sparse:
        return _encode_entries(encoder, given, place)
    if len(matches) + any(match is None for match, _ in given) == 1:  # every row has the same layout
        by_column = list(zip(*(values for _, values in given), strict=True))
        match = given[0][0]
        pairs = enumerate(range(len(by_column))) if match is None else match.items()
        columns: dict[int, Sequence[Any]] = {position: by_column[column] for position, column in pairs}
    else:
        encoder.check_absent(len(rows), min(map(len, matches.values()), default=0))
        columns = {}
        for number, (match, values) in enumerate(given):
            for position, column in enumerate(range(len(values))) if match is None else match.items():
                if position not in columns:
                    columns[position] = [None] * len(rows)
                columns[position][number] = values[column]  # type: ignore[index]
    arrays = {at: from_values(schema.feature(at).name, values, place) for at, values in columns.items()}
    return encoder.columns(arrays, len(rows), place)


def _encode_entries(encoder: Encoder, given: list[tuple[dict[int, int] | None, Sequence[Any]]], place: Place) -> Matrix:
    """For a model of sparse data, whose features are all numeric: cost follows the values sent."""
    entries = [
        (number, position, values[column])
        for number, (match, values) in enumerate(given)
        for position, column in (enumerate(range(len(values))) if match is None else match.items())
        if values[column] is not None
    ]
    rows, positions = (np.array([entry[part] for entry in entries], np.int64) for part in (0, 1))

    def where(entry: int) -> str:
        return f"{quote(encoder.schema.feature(positions[entry]).name)} in {place(rows[entry])}"

    numbers = np.empty(len(entries), np.float32)
    column = from_values("features", [entry[2] for entry in entries], where)
    numbers[:] = encoder.numbers(Feature(name="features"), column, where)
    kept = ~np.isnan(numbers)
    return encoder.entries(len(given), rows[kept], positions[kept], numbers[kept])

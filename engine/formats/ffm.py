"""A factorization machine as flat arrays, and back."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from engine.arrays import aligned_zeros
from engine.ffm.encoding import Encoding, fields_of
from engine.ffm.model import STATE, FfmModel
from engine.ffm.pairs import MAX_PARTNERS, shape_of
from engine.ffm.params import FfmParams
from engine.ffm.tokens import CATEGORY, NO_FIELD, WHOLE_NUMBER, Columns
from engine.formats.validation import Arrays, check_vector, require

_ARRAYS = {"progress", "scale", "field_names", "keys", "scales", "counts", "weights", "factors"}
_LARGEST = 1e100  # beyond anything that float32 data gives, yet safe to square and sum


def ffm_arrays(model: FfmModel) -> Arrays:
    encoding = model.encoding
    return {
        "progress": np.array([model.n_rounds, model.rows_seen], np.int64),
        "scale": np.array([model.intercept, model.unit, model.noise], np.float64),
        "field_names": encoding.field_names,
        "keys": encoding.keys,
        "scales": encoding.scales,
        "counts": model.counts,
        "weights": model.weights,
        "factors": model.factors,
        **({} if encoding.columns is None else encoding.columns._asdict()),
        **({} if model.state is None else {"state": model.state}),
    }


def read_ffm(params: FfmParams, n_features: int, arrays: Arrays) -> FfmModel:
    """The model with these arrays, or a ModelFileError."""
    require(arrays.keys() - {"state"} in (_ARRAYS, _ARRAYS | set(Columns._fields)), "an array is missing or unknown")
    n_rounds, rows_seen = (progress := _take(arrays, "progress", np.int64, 2)).tolist()
    require((progress >= 0) & (progress < 2**62), "its number of rounds is impossible")
    intercept, unit, noise = _take(arrays, "scale", np.float64, 3).tolist()
    require(unit > 0 and noise >= 0, "its scale is not positive")

    encoding = _read_encoding(params, n_features, arrays)
    shape, n_slots = shape_of(len(encoding.field_names), params.factors), encoding.n_slots
    require(shape.n_fields * shape.stride <= MAX_PARTNERS, "it has too many fields")
    counts = _take(arrays, "counts", np.float32, len(encoding.keys))
    require(counts >= 0, "a feature's count is negative")
    weights = _take(arrays, "weights", np.float32, n_slots)
    stored = _take(arrays, "factors", np.float32, n_slots * shape.stride)
    factors = aligned_zeros(len(stored), np.float32).reshape(n_slots, -1)
    factors.ravel()[:] = stored
    state = None
    if "state" in arrays:
        state = _take(arrays, "state", np.float64, len(STATE) * n_slots).reshape(len(STATE), -1)
        require(state[[name.endswith("squares") for name in STATE]] >= 0, "a sum of squares is negative")
    return FfmModel(
        params, n_features, n_rounds, rows_seen, intercept, unit, noise, encoding, counts, weights, factors, state
    )


def _read_encoding(params: FfmParams, n_features: int, arrays: Arrays) -> Encoding:
    columns = _read_columns(n_features, arrays) if "kinds" in arrays else None
    fields, keys = _take(arrays, "field_names", np.int64), _take(arrays, "keys", np.int64)
    require(len(fields) and (fields >= 0) & (fields <= NO_FIELD), "a field is impossible")
    require(np.diff(fields) > 0, "its fields are out of order")
    require(columns is None or np.array_equal(fields, np.arange(n_features)), "its fields are not its columns")
    require((keys >= 0) & (keys >> 32 < n_features), "a feature is in no column")
    require(np.diff(np.sort(keys)) > 0, "a feature is listed twice")
    require(np.isin(fields_of(keys, columns), fields), "a feature is in no field")
    scales = _take(arrays, "scales", np.float32, len(keys))
    require((scales >= 0) & (scales <= 1), "a feature's scale is impossible")
    return Encoding(columns, fields, keys, scales, params.hash_bits, params.normalize)


def _read_columns(n_features: int, arrays: Arrays) -> Columns:
    kinds, knots = _take(arrays, "kinds", np.uint8, n_features), _take(arrays, "knots", np.float32)
    require((kinds >= CATEGORY) & (kinds <= WHOLE_NUMBER), "a column is of no known kind")
    starts = _take(arrays, "knot_starts", np.int64, n_features + 1)
    require(starts[0] == 0 and starts[-1] == len(knots) and starts[1:] >= starts[:-1], "`knot_starts` is out of order")
    require(np.isin(np.flatnonzero(knots[1:] <= knots[:-1]) + 1, starts), "a column's knots do not rise")
    return Columns(kinds, starts, knots)


def _take(arrays: Arrays, name: str, dtype: DTypeLike, length: int | None = None) -> NDArray[Any]:
    array = arrays[name]
    check_vector(name, array, dtype, array.size if length is None else length)
    extremes = np.array([array.min(initial=0), array.max(initial=0)], np.float64)
    require(np.abs(extremes) < _LARGEST, f"`{name}` holds a number that is not finite, or too large")
    return np.require(array, requirements=["A", "W"])  # numba would compile again for a read-only one

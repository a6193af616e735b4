"""A linear model as flat arrays, and back."""

import numpy as np

from engine.data.matrix import MAX_CATEGORIES
from engine.formats.validation import Arrays, check_vector, require
from engine.linear.model import LinearModel, locate_terms
from engine.linear.params import LinearParams
from engine.objectives.registry import make_objective

_ARRAYS = "n_rounds", "category_counts", "intercepts", "biases", "weights", "means", "deviations"
_LARGEST = 1e100  # beyond anything that float32 data gives, yet safe to square and sum


def linear_arrays(model: LinearModel) -> Arrays:
    return {name: np.asarray(getattr(model, name)) for name in _ARRAYS}


def read_linear(params: LinearParams, n_features: int, arrays: Arrays) -> LinearModel:
    """The model with these arrays, or a ModelFileError."""
    require(arrays.keys() == set(_ARRAYS), "an array is missing or unknown")
    rounds, counts = arrays["n_rounds"], arrays["category_counts"]
    check_vector("n_rounds", rounds, np.int64, 1)
    require((rounds >= 0) & (rounds < 2**62), "its number of rounds is impossible")
    check_vector("category_counts", counts, np.int32, n_features)
    require((counts >= 0) & (counts <= MAX_CATEGORIES), "a feature's number of categories is impossible")
    n_terms, n_outputs = int(locate_terms(counts)[-1]), make_objective(params).n_outputs
    numbers = {}
    for name, dtype, length in [
        ("intercepts", np.float32, n_outputs),
        ("biases", np.float64, n_outputs),
        ("weights", np.float64, n_terms * n_outputs),
        ("means", np.float64, n_terms),
        ("deviations", np.float64, n_terms),
    ]:
        check_vector(name, arrays[name], dtype, length)
        require(np.abs(arrays[name]) < np.float64(_LARGEST), f"`{name}` holds an impossible number")
        numbers[name] = np.require(arrays[name], requirements="W")  # numba would compile again for a read-only one
    numbers["weights"] = numbers["weights"].reshape(n_terms, n_outputs)
    return LinearModel(params, int(rounds[0]), np.require(counts, requirements="W"), **numbers)

"""FFM by its definition, in plain numpy, and small problems to try it on."""

from itertools import combinations

import numpy as np

from engine.data.matrix import Examples, SparseMatrix, Targets
from engine.ffm.params import FfmParams
from engine.training import Schedule, train


def score(bias, weights, vectors, row):
    """`row` lists (field, feature, value); `vectors` is (features, fields, factors)."""
    linear = sum(weights[feature] * value for _, feature, value in row)
    pairs = sum(vectors[i, b] @ vectors[j, a] * x * y for (a, i, x), (b, j, y) in combinations(row, 2))
    return bias + linear + pairs


def numeric_gradient(function, array):
    gradient = np.zeros_like(array)
    for at in np.ndindex(array.shape):
        middle, array[at] = array[at], array[at] + 1e-5
        above, array[at] = function(), middle - 1e-5
        gradient[at], array[at] = (above - function()) / 2e-5, middle
    return gradient


def unpack(model):
    """The bias, and the weights and vectors by input column, for a model whose columns each have one field."""
    n_fields, width, _ = model.shape
    slots, columns = model.encoding.places[:, 0], model.encoding.keys >> 32
    weights, vectors = np.zeros(model.n_features), np.zeros((model.n_features, n_fields, model.params.factors))
    weights[columns] = model.weights[slots]
    vectors[columns] = model.factors[slots, : n_fields * width].reshape(-1, n_fields, width)[..., : vectors.shape[2]]
    return np.array(model.weights[0], float), weights, vectors


def sparse(rows, n_features):
    fields, features, values = np.array([entry for row in rows for entry in row]).reshape(-1, 3).T
    starts = np.cumsum([0, *map(len, rows)])
    return SparseMatrix(starts, features.astype("i4"), values.astype("f4"), n_features, fields.astype("i4"))


def random_rows(rng, n_rows, n_features=12, n_fields=4):
    """Unequal values; a field may be absent from a row, or hold several features."""
    return [
        [(i % n_fields, i, float(np.float32(rng.uniform(-1, 1)))) for i in range(n_features) if rng.random() < density]
        for density in rng.random(n_rows)
    ]


def parity(rng, n_rows, n_columns=4):
    """The label is whether two categories have the same parity: no column says anything alone."""
    table = rng.integers(0, 6, (n_rows, n_columns)).astype(np.float32)
    return Examples(table, Targets((table[:, 0] + table[:, 1]) % 2), np.full(n_columns, 6, np.int32))


def fit(examples, epochs=15, base_model=None, threads=1, **settings):
    return train(FfmParams(**settings), examples, Schedule(epochs), base_model=base_model, threads=threads).model

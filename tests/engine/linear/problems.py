import numpy as np
import scipy.sparse

from engine.data.matrix import Examples, SparseMatrix, Targets
from engine.linear.params import LinearParams
from engine.training import Schedule, train


def as_sparse(features):
    matrix = scipy.sparse.csr_matrix(np.nan_to_num(features).astype(np.float32))
    return SparseMatrix(matrix.indptr.astype("i8"), matrix.indices.astype("i4"), matrix.data, matrix.shape[1])


def examples_of(features, labels, weights=None, counts=None, base_margins=None, group_starts=None):
    def narrow(values):
        return values if values is None or isinstance(values, SparseMatrix) else np.asarray(values, np.float32)

    targets = Targets(narrow(labels), narrow(weights), group_starts)
    return Examples(narrow(features), targets, None if counts is None else np.int32(counts), narrow(base_margins))


def fit(examples, rounds=100, threads=1, base_model=None, **params):
    return train(LinearParams(**params), examples, Schedule(rounds), threads=threads, base_model=base_model).model


def random_features(rng, n_rows=403, n_features=6):
    """Off centre, a little correlated, and with zeros and missing values in all columns but the first."""
    features = rng.normal(0.3, 1, (n_rows, n_features)) + 0.3 * rng.normal(size=(n_rows, 1))
    features[:, 1:][rng.random((n_rows, n_features - 1)) < 0.3] = 0
    features[:, 1:][rng.random((n_rows, n_features - 1)) < 0.1] = np.nan
    return features.astype(np.float32)


def labels_for(objective, features, rng):
    signal = np.nan_to_num(features) @ np.resize([0.5, -0.4, 0.3, 0, 0.02, 0], features.shape[1])
    noisy = signal + rng.logistic(scale=0.5, size=len(signal))
    if objective.startswith(("multi:", "rank:")) and objective != "rank:map":
        return np.digitize(noisy, [-0.3, 0.5])
    if "logi" in objective or objective == "rank:map":
        return noisy > 0
    if objective in ("count:poisson", "reg:tweedie"):
        return rng.poisson(np.exp(signal))
    if objective == "survival:cox":
        return np.exp(-noisy) * rng.choice([1, -1], len(noisy), p=[0.8, 0.2])
    return np.exp(noisy / 2) + 3 if objective in ("reg:gamma", "reg:squaredlogerror") else noisy


def one_hot(features, counts):
    return np.column_stack(
        [
            column[:, None] == np.arange(count) if count else column
            for column, count in zip(features.T, counts, strict=True)
        ]
    ).astype(np.float32)

import numpy as np

from engine.data.matrix import Examples, SparseMatrix, Targets


def noisy(n_rows=400, seed=0, n_categories=30):
    """Three numeric features and a categorical one, some of whose values are rare."""
    random = np.random.default_rng(seed)
    features = random.standard_normal((n_rows, 4)).astype(np.float32)
    features[:, 3] = codes = (n_categories * random.random(n_rows) ** 3).astype(int)
    labels = features[:, 0] + features[:, 1] * features[:, 2] + codes % 2 + random.standard_normal(n_rows)
    return Examples(features, Targets(labels.astype(np.float32)), np.array([0, 0, 0, n_categories], np.int32))


def as_sparse(dense):
    rows, columns = np.nonzero(dense)
    starts = np.searchsorted(rows, np.arange(len(dense) + 1))
    return SparseMatrix(starts, columns.astype(np.int32), dense[rows, columns], dense.shape[1])

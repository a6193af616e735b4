import numpy as np
from numpy.testing import assert_array_equal

from tests.engine.tree.random_forests import random_rows, reference_margins


def exercise(model):
    """Put a model that passed validation through the kernels, which would read out of bounds if it should not have."""
    rows = random_rows(np.random.default_rng(0), 40, model.n_features)
    assert_array_equal(model.margins(rows), reference_margins(model, rows))
    assert not np.isnan(model.contributions(rows)).any()

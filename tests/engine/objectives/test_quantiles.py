import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from engine.objectives.quantiles import leaf_quantiles
from engine.threads import SOLO, Team


@given(st.integers(0, 300), st.sampled_from([0, 0.1, 0.5, 0.77, 1]), st.booleans(), st.integers(0, 2**32))
def test_leaf_quantiles_match_numpy(n_rows, quantile, weighted, seed):
    rng = np.random.default_rng(seed)
    residuals = rng.normal(size=n_rows).round(1).astype(np.float32)
    leaves = rng.integers(-1, 6, n_rows, np.int32)
    weights = (rng.random(n_rows) * (rng.random(n_rows) < 0.8)).astype(np.float32) if weighted else None
    expected = np.full(8, np.nan)
    for node in range(8):
        if weighted and (rows := (leaves == node) & (weights > 0)).any():
            expected[node] = np.quantile(residuals[rows], quantile, weights=weights[rows], method="inverted_cdf")
        elif not weighted and (rows := leaves == node).any():
            expected[node] = np.quantile(residuals[rows], quantile, method="weibull")
    assert_allclose(leaf_quantiles(residuals, weights, leaves, 8, quantile, SOLO), expected, atol=1e-6)


def test_a_share_that_is_reached_exactly_is_not_lost_to_rounding():
    values = np.arange(1, 26, dtype=np.float32)
    assert leaf_quantiles(values, np.ones(25, np.float32), np.zeros(25, np.int32), 1, 0.28, SOLO)[0] == 7


@pytest.mark.parametrize("n_leaves", [0, 1, 40])
@pytest.mark.parametrize("weighted", [False, True])
def test_quantiles_do_not_depend_on_threads(rng, n_leaves, weighted):
    residuals, weights = rng.random((2, 310_000), np.float32)
    arguments = residuals, weights if weighted else None, rng.integers(-1, n_leaves, 310_000, np.int32), 50, 0.3
    with Team(3) as team:
        assert_array_equal(leaf_quantiles(*arguments, team), leaf_quantiles(*arguments, SOLO))

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from engine.peers import ALONE
from engine.sums import steady_sum, steady_sums


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [1, 3, 50_001])
def test_sums_are_exact_to_rounding_and_the_same_in_any_order(rng, dtype, n_rows):
    values = (rng.normal(size=n_rows) * 10 ** rng.uniform(-3, 3, n_rows)).astype(dtype)
    weights, keys = rng.random(n_rows, np.float32), rng.integers(0, 4, n_rows).astype(np.float32)
    terms, order = values.astype(np.float64) * weights, rng.permutation(n_rows)
    sums = steady_sums(values, ALONE, weights, keys, 5)
    assert_allclose(sums, [math.fsum(terms[keys == key]) for key in range(5)], rtol=1e-14)
    assert_array_equal(steady_sums(values[order], ALONE, weights[order], keys[order], 5), sums)
    assert steady_sum(values, ALONE) == pytest.approx(math.fsum(values), rel=1e-14)


def test_a_huge_value_without_weight_costs_no_precision():
    assert steady_sum(np.float32([1e38, 1e-30]), ALONE, np.float32([0, 1])) == float(np.float32(1e-30))


@pytest.mark.parametrize(("values", "expected"), [([], 0), ([0, 0], 0), ([1, np.inf], np.nan), ([np.nan, 1], np.nan)])
def test_no_terms_sum_to_zero_and_one_that_is_not_finite_to_nan(values, expected):
    assert_array_equal(steady_sum(np.float64(values), ALONE), expected)

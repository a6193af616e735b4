import numpy as np
import pytest
from numba import njit

from engine.objectives.elementary import exp, log, log1p, log1p_of_fraction, sigmoid


def compiled(function):
    @njit(error_model="numpy")
    def apply(values, out):
        for position in range(len(values)):
            out[position] = function(values[position])
        return out

    return lambda values: apply(np.array(values, np.float32), np.empty(len(values), np.float32))


@pytest.mark.parametrize(
    ("function", "reference", "values", "ulps"),
    [
        (exp, np.exp, np.linspace(-87, 88, 400_001), 1.5),
        (log, np.log, np.r_[np.geomspace(1e-37, 1e38, 200_001), np.linspace(0.5, 2, 200_001)], 1.5),
        (log1p, np.log1p, np.r_[np.geomspace(1e-30, 1e30, 200_001), np.linspace(-0.999999, 2, 200_001)], 2),
        (log1p_of_fraction, np.log1p, np.r_[np.geomspace(1e-30, 1, 200_001), np.linspace(0, 1, 200_001)], 2),
        (sigmoid, lambda x: 1 / (1 + np.exp(-x)), np.linspace(-87, 88, 400_001), 3),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_accuracy(function, reference, values, ulps):
    exact = reference(values.astype(np.float32).astype(np.float64))
    apply = compiled(function)
    assert (np.abs(apply(values) - exact) / np.spacing(np.abs(exact).astype(np.float32))).max() <= ulps
    assert np.isnan(apply([np.nan])[0])


def test_exp_saturates():
    assert compiled(exp)([-np.inf, -1e30, -88, 0, 89, 1e30, np.inf]).tolist() == [0, 0, 0, 1, np.inf, np.inf, np.inf]

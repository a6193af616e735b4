import numpy as np
import pytest

from benchmarks import problems
from benchmarks.contenders import CONTENDERS


@pytest.fixture(scope="module")
def flights(real_data):
    return problems.table("flights.parquet", "delayed")


@pytest.mark.parametrize("share", [0.1, 0.2])
def test_gradient_based_sampling_beats_uniform_and_matches_xgboost(flights, share):
    def held_out_loss(library, method):
        params = {"objective": "binary:logistic", "eta": 0.2, "subsample": share, "sampling_method": method}
        [margins] = CONTENDERS[library](flights, params, 50, 1)(flights.test.features)
        return np.mean(np.logaddexp(0, margins) - flights.test.labels * margins)

    loss = held_out_loss("boostyard", "gradient_based")
    assert loss < held_out_loss("boostyard", "uniform")
    assert loss < 1.01 * held_out_loss("XGBoost", "gradient_based")

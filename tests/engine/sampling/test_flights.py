import numpy as np
import pytest

from benchmarks import problems
from benchmarks.contenders import CONTENDERS, UNWATCHED


@pytest.fixture(scope="module")
def flights(real_data):
    return problems.table("flights.parquet", "delayed")


@pytest.mark.parametrize("share", [0.1, 0.2])
def test_gradient_based_sampling_beats_uniform_and_matches_xgboost(flights, share):
    """Uniform sampling shrinks all sums by `share`, so its penalties are shrunk too, to regularise both alike."""

    def held_out_loss(library, method):
        params = {"objective": "binary:logistic", "eta": 0.2, "subsample": share, "sampling_method": method}
        params |= dict.fromkeys(["lambda", "min_child_weight"], 100 * (share if method == "uniform" else 1))
        [margins] = CONTENDERS[library](flights, params, 50, 1, UNWATCHED)(flights.test.features, 50)
        return np.mean(np.logaddexp(0, margins) - flights.test.labels * margins)

    loss = held_out_loss("boostyard", "gradient_based")
    assert loss < held_out_loss("boostyard", "uniform")
    assert loss < 1.01 * held_out_loss("XGBoost", "gradient_based")

"""Where growth differs from XGBoost's on purpose. Each test also shows what XGBoost does."""

import numpy as np
import pytest

from engine.data.matrix import Examples, Targets
from tests.engine.tree.problems import fit, fit_xgboost, xgboost_margins


def column(*values):
    return np.array(values, np.float32)[:, None]


def both(examples, features, **params):
    new = Examples(features, Targets(np.zeros(len(features), np.float32)), examples.category_counts)
    ours, theirs = fit(examples, 1, eta=1, **params), fit_xgboost(examples, 1, eta=1, **params)
    return ours.margins(features)[0], xgboost_margins(theirs, new)[0]


def test_a_large_value_is_never_taken_for_missing():
    examples = Examples(column(1, 1, np.nan, np.nan), Targets(np.array([0, 0, 9, 9], np.float32)))
    ours, theirs = both(examples, column(1, 2.1, np.finfo(np.float32).max, np.nan))
    assert ours[0] == ours[1] == ours[2] != ours[3]
    assert theirs[0] != theirs[1] == theirs[3]


def test_the_gain_counts_alpha_when_steps_are_clipped():
    """With a limit that never binds, the gain must be what it is without one."""
    examples = Examples(column(0, 0, 1, 1), Targets(np.array([-1, -1, 1, 1], np.float32)))
    assert fit(examples, 1, alpha=1, max_delta_step=100).forest.gains[0] == pytest.approx(2 / 3)
    assert fit(examples, 1, alpha=1).forest.gains[0] == pytest.approx(2 / 3)
    assert fit_xgboost(examples, 1, alpha=1, max_delta_step=100).get_score(importance_type="gain")["f0"] > 1


def test_the_few_categories_set_apart_always_go_right(rng):
    codes = np.tile(np.arange(100), 10)
    labels = np.where(codes < 3, 5, 0).astype(np.float32)
    examples = Examples(column(*codes), Targets(labels), np.array([100], np.int32))
    ours, theirs = both(examples, column(0, 50, 100), max_depth=1)
    assert ours[2] == ours[1] != ours[0], "a code that was never seen goes with the many"
    assert theirs[2] == theirs[0] != theirs[1]


def test_a_frequent_value_leaves_its_bins_to_the_others(rng):
    features = column(*np.zeros(9000), *rng.permutation(1000) + 1)
    examples = Examples(features, Targets(features[:, 0]))
    ours, _ = both(examples, features, max_bin=20, max_depth=0, reg_lambda=0)
    assert len(np.unique(ours)) == 20


def test_quantile_leaves_keep_monotone_constraints():
    labels = np.array([-9, -9, 1, 1, 1, 0.5, 0.5, 0.5, 0.5, 0.5], np.float32)
    examples = Examples(column(*[0] * 5, *[1] * 5), Targets(labels))
    settings = {"objective": "reg:absoluteerror", "base_score": 0.0, "monotone_constraints": "(1,)"}
    ours, theirs = both(examples, column(0, 1), **settings)
    assert ours[0] <= ours[1]
    assert theirs[0] > theirs[1]

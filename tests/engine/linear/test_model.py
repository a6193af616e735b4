import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher
from numpy.testing import assert_allclose, assert_array_equal

from engine.linear import coord_descent, design, kernels, predict, safeguard, shotgun
from engine.linear.warmup import warm_linear_prediction, warm_linear_training
from engine.threads import Team
from tests.engine.linear.problems import as_sparse, examples_of, fit, labels_for, one_hot, random_features

COUNTS = [0, 0, 5, 0, 0, 0]


@pytest.fixture(params=[{}, {"objective": "multi:softprob", "num_class": 3}], ids=["one output", "three"])
def trained(request, rng):
    features = random_features(rng, 5000)
    features[:, 2] = rng.choice([0, 1, 2, 3, 4, np.nan], 5000)
    labels = labels_for("multi:softprob", features, rng)
    return fit(examples_of(features, labels, counts=COUNTS), 5, **request.param), features


def test_margins_are_the_weighted_sum(trained, rng):
    model, features = trained
    features[:4, 2] = [-1, 5, 1e30, np.nan]
    sums = (np.nan_to_num(one_hot(features, COUNTS)) @ model.weights + model.biases).T
    offsets = rng.normal(size=5000).astype(np.float32)
    assert_allclose(model.margins(features), sums + model.intercepts[:, None], atol=1e-6)
    assert_allclose(model.margins(features, offsets), sums + offsets, atol=1e-6)


@pytest.mark.parametrize("classes", [{}, {"objective": "multi:softprob", "num_class": 3}])
def test_a_row_gets_the_same_bits_however_it_comes(rng, classes):
    features = random_features(rng, 5000, 250)
    model = fit(examples_of(features, labels_for("multi:softprob", features, rng)), 1, **classes)
    expected = model.margins(features)
    with Team(3) as team:
        for matrix in features, np.asfortranarray(features), as_sparse(features):
            assert_array_equal(model.margins(matrix, team=team), expected)
    assert_array_equal(model.margins(features[4321:4322]), expected[:, 4321:4322])
    assert model.margins(features[:0]).shape == (len(expected), 0)


def test_a_sparse_row_may_hold_a_category(trained):
    model, features = trained
    features = features[features[:, 2] > 0]
    assert_array_equal(model.margins(as_sparse(features)), model.margins(features))


def test_contributions_are_effects_less_their_means_and_sum_to_the_margin(trained, rng):
    model, features = trained
    offsets = rng.normal(size=5000).astype(np.float32)
    shares = model.contributions(features)
    values = np.nan_to_num(features[:, 1:2]).astype(float)
    assert_allclose(shares[:, :, 1], (values - values.mean()) * model.weights[1], atol=1e-6)
    assert_allclose(shares[:, :, :-1].mean(axis=0, dtype=float), 0, atol=1e-6)
    assert_allclose(shares.sum(axis=2).T, model.margins(features), atol=1e-5)
    assert_allclose(model.contributions(features, offsets).sum(axis=2).T, model.margins(features, offsets), atol=1e-5)


def test_importance_is_the_spread_of_contributions_and_the_size_of_weights(trained):
    model, features = trained
    importance = model.importance()
    assert_allclose(importance["effect"], model.contributions(features)[:, :, :-1].std(0, float).sum(0), rtol=1e-5)
    assert_allclose(importance["weight"][1:3], [np.abs(model.weights[1]).sum(), np.abs(model.weights[2:7]).sum()])


def test_warming_compiles_every_kernel_and_nothing_needs_a_second_signature(trained):
    warm_linear_prediction()
    warm_linear_training()
    for module in coord_descent, design, kernels, predict, safeguard, shotgun:
        for name, item in vars(module).items():
            assert not isinstance(item, Dispatcher) or len(item.signatures) == 1, name

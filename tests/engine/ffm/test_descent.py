"""Whole rows through the compiled kernels, against the definition."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from engine.data.matrix import Examples, Targets
from tests.engine.ffm.reference import fit, numeric_gradient, random_rows, score, sparse, unpack

PLAIN = {"shrinkage": 0, "normalize": False}
LOSSES = {
    "binary:logistic": lambda margin, label: np.logaddexp(0, margin) - label * margin,
    "reg:squarederror": lambda margin, label: (margin - label) ** 2 / 2,
}


def start(rng, **settings):
    rows = random_rows(rng, 60)
    return fit(Examples(sparse(rows, 12), Targets(rng.integers(0, 2, 60).astype("f4"))), 2, **PLAIN, **settings)


def gradients(model, row, label):
    parts, loss = unpack(model), LOSSES[model.params.objective]

    def row_loss():
        return loss(model.intercept + model.unit * score(*parts, row), label) / model.unit**2

    return [numeric_gradient(row_loss, part) for part in parts]


def step(model, row, label, **settings):
    examples = Examples(sparse([row], 12), Targets(np.float32([label])))
    return fit(examples, 1, model, **model.params.model_dump() | settings)


@pytest.mark.parametrize("factors", [1, 4, 6, 16, 21])
def test_scores_follow_the_definition(rng, factors):
    model, rows = start(rng, factors=factors), [*random_rows(rng, 40), []]
    expected = [model.intercept + model.unit * score(*unpack(model), row) for row in rows]
    assert_allclose(model.margins(sparse(rows, 12))[0], expected, atol=1e-5)


@pytest.mark.parametrize("objective", LOSSES)
@pytest.mark.parametrize("factors", [3, 4, 16])
def test_a_step_of_sgd_follows_finite_differences(rng, objective, factors):
    model = start(rng, objective=objective, factors=factors)
    for row in filter(None, random_rows(rng, 4)):
        after = step(model, row, 1, optimizer="sgd", eta=1.0, power_t=0)
        for old, new, gradient in zip(unpack(model), unpack(after), gradients(model, row, 1), strict=True):
            assert_allclose(old - new, gradient, atol=1e-5)


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad", "ftrl"])
def test_updates_follow_each_optimisers_formulas(rng, optimizer):
    eta, eps, penalty, power, alpha, beta, l1, l2 = 0.3, 2.0, 0.01, 0.2, 0.4, 0.5, 0.05, 0.1
    settings = {"eta": eta, "eps": eps, "lambda": penalty, "power_t": power, "lambda1": l1, "lambda2": l2}
    model = start(rng, objective="binary:logistic", optimizer=optimizer, ftrl_alpha=alpha, ftrl_beta=beta, **settings)
    for row in filter(None, random_rows(rng, 5)):
        used = np.array([feature for _, feature, _ in row])
        _, n, z, gg = model.state[:, 1 + used]
        _, w, v = (part[used] if part.ndim else part for part in unpack(model))
        _, g, h = (part[used] if part.ndim else part for part in gradients(model, row, 0))
        sgd_rate = np.full(len(used), eta / (model.rows_seen + 1) ** power)
        rate = sgd_rate if optimizer == "sgd" else eta / np.sqrt(eps + gg)
        v = v - rate[:, None, None] * (h + 2 * penalty * v)
        if optimizer == "ftrl":
            g = g + 2 * penalty * w
            z = z + g - w * (np.sqrt(n + g**2) - np.sqrt(n)) / alpha
            w = -np.sign(z) * np.maximum(abs(z) - l1, 0) / ((beta + np.sqrt(n + g**2)) / alpha + l2)
        else:
            w = w - (sgd_rate if optimizer == "sgd" else eta / np.sqrt(eps + n)) * (g + 2 * penalty * w)
        model = step(model, row, 0)
        assert_allclose(unpack(model)[1][used], w, atol=1e-5)
        assert_allclose(unpack(model)[2][used], v, atol=1e-5)
        assert_allclose(model.state[3, 1 + used], gg + (h**2).sum(axis=(1, 2)) / 4, atol=1e-5)


def test_normalised_rows_have_unit_length(rng):
    model, rows = start(rng), random_rows(rng, 20)
    unit_rows = [[(a, i, x / np.linalg.norm([y for *_, y in row])) for a, i, x in row] for row in rows]
    normalising = replace(model, encoding=replace(model.encoding, normalize=True))
    assert_allclose(normalising.margins(sparse(rows, 12)), model.margins(sparse(unit_rows, 12)), atol=1e-6)


def test_padding_never_becomes_a_factor(rng):
    model = start(rng, factors=3)
    assert model.factors[1:, 2::4].all()
    assert not model.factors[:, 3::4].any()

"""Single entries against recorded updates of Hivemall's."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from engine.ffm.entries import ENTRY
from engine.ffm.optimisers import ADAGRAD, FTRL, SGD, Rule, factor_rate, scheduled_eta, step_weight


@pytest.fixture(scope="module")
def trace(real_data):
    path = real_data.parent / "vectors" / "ffm_entry_trace.json"
    if not path.exists():
        pytest.skip("needs vectors/ffm_entry_trace.json beside the real datasets")
    return {case["name"]: case for case in json.loads(path.read_text())["cases"]}


def new_entry(**values):
    entry = np.zeros(1, ENTRY).view(np.recarray)[0]
    for name, value in values.items():
        entry[name] = value
    return entry


def new_rule(optimiser, eta=1.0, eps=1.0, power_t=0.0, alpha=1.0, beta=1.0, lambda1=0.0, lambda2=0.0):
    return Rule(optimiser, eta, eps, power_t, alpha, beta, lambda1, lambda2)


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["ftrl_w_0", "ftrl_w_1"])
def test_ftrl_weight(trace, name):
    entry, rule = new_entry(), new_rule(FTRL, **trace[name]["params"])
    for step in trace[name]["steps"]:
        step_weight(rule, rule.eta, entry, step["dloss"] * step["x"])
        assert_close([entry.z, entry.weight_squares, entry.weight], [step["z"], step["n"], step["w"]])
        if step["evicted"]:  # Hivemall forgets the entry here; we do not
            entry = new_entry()


def test_accumulators(trace):
    entry, rule = new_entry(), new_rule(FTRL, **trace["accumulators"]["params"])
    for step in trace["accumulators"]["steps"]:
        entry.weight = step["w_in"]
        step_weight(rule, rule.eta, entry, step["grad"])
        factor_rate(rule, rule.eta, entry, step["grad"] ** 2)
        assert_close([entry.z, entry.weight_squares, entry.factor_squares], [step["z"], step["n"], step["gg"]])


def test_sgd_weight_and_bias(trace):
    params = trace["sgd_w"]["params"]
    rule = new_rule(SGD, params["eta0"], power_t=params["power_t"])
    entry, bias = new_entry(weight_decay=2 * params["lambda_w"]), new_entry(weight_decay=2 * params["lambda_w0"])
    for step in trace["sgd_w"]["steps"]:
        eta = scheduled_eta(rule, step["t"], 1)
        step_weight(rule, eta, entry, step["dloss"] * step["x"])
        step_weight(rule, eta, bias, step["dloss"])
        assert_close([eta, entry.weight, bias.weight], [step["eta"], step["w"], step["w0"]])


@pytest.mark.parametrize("name", ["sgd_v_k3", "adagrad_v_k1"])
def test_factors(trace, name):
    """`adagrad_v_k3` does not apply: there each factor sees the squares of those before it in the same step."""
    case, params = trace[name], trace[name]["params"]
    is_sgd = case["kind"] == "sgd_v"
    rule = new_rule(SGD, params["eta0"], power_t=params["power_t"]) if is_sgd else new_rule(ADAGRAD, params["eta0_V"])
    entry, vector = new_entry(factor_decay=2 * params["lambda_v"]), np.array(case["v_init"])
    for step in case["steps"]:
        gradient = step["dloss"] * step["x"] * np.array(step["s"])
        rate = factor_rate(rule, scheduled_eta(rule, step["t"], 1), entry, gradient @ gradient)
        vector -= rate * (gradient + entry.factor_decay * vector)
        assert_close(vector, step["v"])
        if not is_sgd:
            assert_close(entry.factor_squares, step["gg"])


def test_ftrl_remembers_gradients_too_small_to_move_the_weight():
    entry, rule = new_entry(), new_rule(FTRL, alpha=0.1, lambda1=0.1)
    step_weight(rule, rule.eta, entry, 0.09)
    assert entry.weight == 0
    step_weight(rule, rule.eta, entry, 0.09)
    assert entry.weight < 0


def test_no_adagrad_step_is_longer_than_eta():
    entry, rule = new_entry(), new_rule(ADAGRAD, eta=0.2, eps=1e-12)
    step_weight(rule, rule.eta, entry, 1e30)
    assert_close(entry.weight, -0.2)
    assert np.isfinite(entry.weight_squares)

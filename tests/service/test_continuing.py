"""Jobs with a `base_model` lose nothing of it unasked."""

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose

from tests.service.harness import new_name, ok, refusal


def update(api, dataset, model, updater, **params):
    params |= {"process_type": "update", "updater": updater}
    return api.submit(dataset, wait=100, base_model=model, params=params)


def updated(*arguments, **params):
    job = ok(update(*arguments, **params), 202)
    assert job["status"] == "succeeded", job["error"]
    return job


@pytest.fixture(scope="module")
def predict(api, frame):
    return lambda model: np.array(api.predict(model, frame)["predictions"])


@pytest.fixture(scope="module")
def imported(api, frame):
    """A slow, deep XGBoost model, its rows, and its reference here."""
    matrix = xgboost.DMatrix(frame[["a", "b"]], frame.y)
    booster = xgboost.train({"eta": 0.05, "max_depth": 9, "nthread": 1}, matrix, 4)
    reply = ok(api.post(f"/v1/models/{new_name()}/import", content=bytes(booster.save_raw("json"))), 201)
    return booster, matrix, reply["model"]


@pytest.mark.filterwarnings("ignore:.*manually specified the `updater`")
@pytest.mark.parametrize("updater", ["prune", "refresh"])
def test_new_leaves_of_an_imported_model_need_its_eta(api, dataset, imported, predict, updater):
    booster, matrix, model = imported
    recounted = updated(api, dataset, model, "refresh", refresh_leaf=False)["model"]
    settings = {"process_type": "update", "updater": updater, "eta": 0.05, "gamma": 10, "max_depth": 0, "nthread": 1}
    expected = xgboost.train(settings, matrix, 4, xgb_model=booster).predict(matrix)
    for base in model, recounted:
        assert "`eta`" in refusal(update(api, dataset, base, updater, gamma=10))
        job = updated(api, dataset, base, updater, gamma=10, learning_rate=0.05)
        assert_allclose(predict(job["model"]), expected, atol=1e-5)


def test_an_imported_model_goes_on_at_the_default_depth(api, dataset, imported, predict):
    booster, matrix, model = imported
    expected = xgboost.train({"max_depth": 6, "eta": 0.3, "nthread": 1}, matrix, 2, xgb_model=booster).predict(matrix)
    assert_allclose(predict(api.train(dataset, base_model=model, num_boost_round=2)["model"]), expected, atol=1e-4)


def test_pruning_cuts_by_depth_only_if_asked(api, dataset, regressor, imported):
    shallow = api.train(dataset, base_model=regressor, params={"max_depth": 2})["model"]
    for model, eta in (shallow, None), (imported[2], 0.05):
        assert updated(api, dataset, model, "prune", eta=eta)["nodes_pruned"] == 0
        assert updated(api, dataset, model, "prune", eta=eta, max_depth=2)["nodes_pruned"] > 0


def test_an_update_of_fewer_rounds_is_refused(api, dataset, regressor):
    params = {"process_type": "update", "updater": "refresh"}
    assert "all 10 rounds" in refusal(api.submit(dataset, base_model=regressor, params=params, num_boost_round=3))


def test_a_new_eta_is_shared_among_the_trees_of_each_round(api, dataset, predict):
    """Without sampling, parallel trees are copies, and together they are one tree."""
    single = api.train(dataset, num_boost_round=4)["model"]
    tripled = api.train(dataset, num_boost_round=2, params={"num_parallel_tree": 3})["model"]
    mixed = api.train(dataset, num_boost_round=2, base_model=tripled, params={"num_parallel_tree": 1})["model"]
    expected, found = (predict(updated(api, dataset, model, "refresh", eta=0.1)["model"]) for model in (single, mixed))
    assert_allclose(found, expected, atol=1e-4)


def test_an_eta_is_never_ignored_by_a_refresh(api, dataset, regressor, predict):
    slowed = api.train(dataset, base_model=regressor, params={"eta": 0.01})["model"]
    assert "only some" in refusal(update(api, dataset, slowed, "refresh", eta=0.01))
    assert_allclose(predict(updated(api, dataset, slowed, "refresh")["model"]), predict(slowed), atol=1e-4)


def test_the_objective_may_change_but_not_its_link(api, frame):
    dataset = api.upload(frame.assign(y=frame.y + 10))
    tweedie = api.train(dataset, params={"objective": "reg:tweedie", "tweedie_variance_power": 1.2})["model"]
    assert "link" in refusal(api.submit(dataset, base_model=tweedie, params={"objective": "reg:squarederror"}))
    job = api.train(dataset, base_model=tweedie, params={"objective": "reg:gamma"})
    assert job["metrics"]["train"]["gamma-deviance"] < 0.01


def test_weights_are_inherited_where_the_column_is(api, dataset, frame, predict, rng):
    weighted = api.upload(frame.assign(w=rng.integers(1, 9, len(frame))))
    half, whole = (api.train(weighted, weight="w", num_boost_round=rounds)["model"] for rounds in (5, 10))
    assert (predict(api.train(weighted, base_model=half, num_boost_round=5)["model"]) == predict(whole)).all()
    assert api.train(weighted, base_model=half, weight=None)["request"]["weight"] is None
    assert api.train(dataset, base_model=half)["request"]["weight"] is None

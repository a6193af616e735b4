"""Configurations and files as XGBoost's users really have them."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose

from tests.service.harness import new_name, ok, refusal
from tests.service.test_training import libsvm


def exported(api, model):
    response = api.get(f"/v1/models/{model}/export?format=xgboost")
    assert response.status_code == 200, response.text
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(response.content))


@pytest.fixture(scope="module")
def one_based():
    values = np.random.default_rng(0).integers(0, 4, (200, 4))
    return libsvm(values, 2.5 * values[:, 0] - values[:, 3])


@pytest.mark.parametrize(
    ("pasted", "plain"),
    [
        ({"n_estimators": "3", "eta": "0.1", "missing": "nan", "silent": "1", "gpu_id": "-1"}, {"eta": 0.1}),
        ({"n_estimators": 3.0, "max_depth": 2.0}, {"max_depth": 2}),
        ({"monotone_constraints": "()", "interaction_constraints": ""}, {}),
        ({"monotone_constraints": "(1, )"}, {"monotone_constraints": [1]}),
        ({"base_score": "[5E-1]"}, {"base_score": 0.5}),
        ({"base_score": [0.5]}, {"base_score": 0.5}),
    ],
    ids=str,
)
def test_values_are_taken_as_xgboost_writes_them(api, dataset, pasted, plain):
    first, second = (api.train(dataset, params=params, num_boost_round=3) for params in (pasted, plain))
    assert first["request"]["params"] == second["request"]["params"]


@pytest.mark.parametrize(
    ("params", "named"),
    [
        ({"nthread": 10**30}, "`nthread`"),
        ({"scale_pos_weight": 1e300}, "`scale_pos_weight`"),
        ({"n_estimators": 2.5}, "2.5"),
        ({"monotone_constraints": "1,0"}, "JSON list"),
        ({"monotone_constraints": {"colour": 1}}, "'colour' is categorical"),
    ],
    ids=str,
)
def test_an_unusable_value_is_refused_before_queueing(api, dataset, params, named):
    assert named in refusal(api.submit(dataset, params=params))


def test_a_random_forest_is_not_taken_for_boosting(api, dataset):
    def submit(params):
        body = json.dumps({"dataset": dataset, "label": "y", "model": new_name(), "params": params})
        return api.post("/v1/jobs?wait=100", content=body)

    params = xgboost.XGBRFRegressor(n_estimators=7).get_params()
    assert "`num_parallel_tree`" in refusal(submit(params))
    forest = exported(api, ok(submit(params | {"num_parallel_tree": 7, "n_estimators": 1}), 202)["model"])
    assert (forest.num_boosted_rounds(), len(forest.get_dump())) == (1, 7)


@pytest.mark.filterwarnings("ignore:.*Text file input")
@pytest.mark.parametrize("fields", [{}, {"features": ["f4", "f1"]}, {"params": {"booster": "gblinear"}}], ids=str)
def test_an_export_scores_the_same_libsvm_file(api, one_based, tmp_path, fields):
    model = api.train(api.upload(one_based, format="libsvm"), label=None, **fields)["model"]
    ours = ok(api.post(f"/v1/models/{model}/predict?format=libsvm", content=one_based))["predictions"]
    (tmp_path / "rows").write_text(one_based)
    assert_allclose(exported(api, model).predict(xgboost.DMatrix(f"{tmp_path}/rows?format=libsvm")), ours, atol=1e-5)


def test_positions_that_xgboost_would_count_otherwise_are_refused(api, one_based):
    dataset = api.upload(one_based, format="libsvm")
    for params in {"monotone_constraints": "(0,1)"}, {"interaction_constraints": [[1, 2]]}:
        assert "Name the features" in refusal(api.submit(dataset, label=None, params=params))
    named = {"monotone_constraints": {"f1": 1}, "interaction_constraints": [["f1", "f4"]]}
    model = api.train(dataset, label=None, params=named)["model"]
    assert api.train(dataset, label=None, base_model=model)["request"]["params"]["monotone_constraints"] == [1, 0, 0, 0]


def test_integer_categories_are_exported_as_integers(api, rng):
    data = pd.DataFrame({"postcode": rng.choice([-5, 80, 1000, 2000, 9999], 200)})
    model = api.train(api.upload(data.assign(y=data.postcode % 7 / 2)), categorical=["postcode"])["model"]
    some = data[data.postcode > 100]
    theirs = exported(api, model).inplace_predict(some.astype("category"))
    assert_allclose(theirs, api.predict(model, some)["predictions"], atol=1e-5)


@pytest.mark.parametrize("twins", [["a", " a"], ["1", "1.0"]])
def test_an_import_with_categories_that_are_one_here_is_refused(api, twins):
    matrix = xgboost.DMatrix(pd.DataFrame({"k": pd.Categorical(twins * 5)}), [0, 1] * 5, enable_categorical=True)
    content = bytes(xgboost.train({"nthread": 1}, matrix, 1).save_raw("json"))
    assert "2 spellings" in refusal(api.post(f"/v1/models/{new_name()}/import", content=content))

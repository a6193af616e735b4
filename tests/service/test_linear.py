import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose

from tests.service.harness import new_name, ok, read_table, records, refusal

LINEAR = {"booster": "gblinear"}


@pytest.fixture(scope="module")
def linear(api, dataset):
    return api.train(dataset, params=LINEAR, num_boost_round=60)["model"]


def by_hand(description, frame):
    columns = pd.get_dummies(frame.drop(columns="y"), prefix_sep="=").fillna(0)[list(description["coefficients"])]
    return columns.to_numpy(float) @ np.array(list(description["coefficients"].values())) + description["intercept"]


def test_the_description_is_the_model(api, linear, frame):
    description = api.describe(linear)
    assert list(description["coefficients"]) == ["a", "b", "colour=blue", "colour=green", "colour=red"]
    assert description["coefficients"]["a"] == pytest.approx(1, abs=0.1)
    assert description["importance"].keys() == {"effect", "weight"}
    predictions = api.predict(linear, frame)["predictions"]
    assert_allclose(predictions, by_hand(description, frame), atol=1e-5)
    assert api.predict(linear, frame[7:8])["predictions"] == predictions[7:8]
    shares = api.predict(linear, frame, output="contributions")["predictions"]
    assert_allclose(np.sum(shares, axis=1), predictions, atol=1e-5)


def test_trees_have_no_coefficients(api, regressor):
    assert not {"coefficients", "intercept"} & api.describe(regressor).keys()


def test_classes_have_a_coefficient_each(api, frame):
    classes = frame.assign(y=pd.cut(frame.y, 3, labels=["low", "mid", "high"]).astype(str))
    job = api.train(api.upload(classes), params=LINEAR, validation={"fraction": 0.2}, early_stopping_rounds=3)
    margins = api.predict(job["model"], frame, output="margin")["predictions"]
    assert_allclose(margins, by_hand(api.describe(job["model"]), frame), atol=1e-5)
    assert np.mean(api.predict(job["model"], frame)["predictions"] == classes.y) > 0.8


def test_years_dates_and_useless_columns_get_their_true_coefficients(api, rng):
    years, days = rng.integers(1990, 2025, 500), rng.integers(0, 300, 500)
    when = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(days, "D")
    table = pd.DataFrame({"year": years, "when": when, "noise": rng.random(500), "y": 2 * years - 4000 + days / 10})
    description = api.describe(
        api.train(api.upload(table), params=LINEAR | {"alpha": 0.01}, num_boost_round=50)["model"]
    )
    assert description["coefficients"] == pytest.approx({"year": 2, "when": 0.1 / 86_400, "noise": 0}, rel=1e-3, abs=0)
    assert pd.Timestamp(description["features"][1]["origin"]) == when.min()


def test_a_category_never_hides_a_column_of_the_same_name(api, frame):
    table = frame.rename(columns={"a": "colour=red"})[["colour", "colour=red", "b", "y"]]
    coefficients = api.describe(api.train(api.upload(table), params=LINEAR)["model"])["coefficients"]
    assert coefficients["colour=red"] == pytest.approx(1, abs=0.1)
    assert coefficients["colour=red_"] - coefficients["colour=blue"] == pytest.approx(3, abs=0.3)


def test_the_intercept_leaves_out_what_a_base_margin_replaces(api, dataset, frame):
    model = api.train(dataset, params=LINEAR, base_margin="a")["model"]
    assert_allclose(api.predict(model, frame)["predictions"], by_hand(api.describe(model), frame) + frame.a, atol=1e-5)


def test_libsvm_rows_train_and_absent_is_zero(api):
    rows = "\n".join(f"{2 * (row % 5) + 1} 1:{row % 5}" if row % 5 else "1 3:0" for row in range(50))
    model = api.train(api.upload(rows, format="libsvm"), label=None, params=LINEAR, num_boost_round=40)["model"]
    assert api.describe(model)["coefficients"] == pytest.approx({"f1": 2, "f2": 0, "f3": 0}, abs=1e-5)
    assert api.predict(model, [{}], absent="missing")["predictions"] == pytest.approx([1], abs=1e-5)


def test_continuing_inherits_the_booster_and_its_updater(api, dataset):
    params = LINEAR | {"updater": "coord_descent", "feature_selector": "thrifty"}
    whole, half = (api.train(dataset, params=params, num_boost_round=rounds)["model"] for rounds in (6, 3))
    continued = api.describe(api.train(dataset, base_model=half, num_boost_round=3)["model"])
    assert (continued["rounds"], continued["coefficients"]) == (6, api.describe(whole)["coefficients"])


def test_what_only_trees_can_do_is_refused(api, dataset, frame, linear, regressor):
    leaves = api.post(f"/v1/models/{linear}/predict?output=leaf", json={"rows": records(frame[:1])})
    assert "Only trees have leaves" in refusal(leaves)
    scoring = {"kind": "predict", "dataset": dataset, "model": linear, "output": "leaf"}
    assert "Only trees have leaves" in refusal(api.post("/v1/jobs", json=scoring))
    assert "not of `gblinear`" in refusal(api.submit(dataset, base_model=linear, params={"process_type": "update"}))
    assert "cannot continue" in refusal(api.submit(dataset, base_model=linear, params={"booster": "gbtree"}))
    assert "cannot continue" in refusal(api.submit(dataset, base_model=regressor, params=LINEAR))
    assert "smooth" in refusal(api.submit(dataset, params=LINEAR | {"objective": "reg:absoluteerror"}))
    assert "'colour' is categorical" in refusal(api.get(f"/v1/models/{linear}/export?format=xgboost"))


def test_a_native_file_a_predict_job_and_an_evaluation_agree(api, dataset, frame, linear):
    data = api.get(f"/v1/models/{linear}/export").content
    copy = ok(api.post(f"/v1/models/{new_name()}/import", content=data), 201)["model"]
    job = ok(api.post("/v1/jobs?wait=100", json={"kind": "predict", "dataset": dataset, "model": copy}), 202)
    predictions = read_table(api.get(f"/v1/jobs/{job['id']}/result")).prediction
    assert_allclose(predictions, api.predict(linear, frame)["predictions"], atol=1e-6)
    metrics = ok(api.post(f"/v1/models/{copy}/evaluate", json={"dataset": dataset}))["metrics"]
    assert metrics["rmse"] == pytest.approx(np.sqrt(np.mean((predictions - frame.y) ** 2)), rel=1e-5)


def test_models_move_to_xgboost_and_back_and_train_on(api, dataset, frame):
    model = api.train(dataset, params=LINEAR, ignore=["colour"], num_boost_round=2)["model"]
    booster = xgboost.Booster(model_file=bytearray(api.get(f"/v1/models/{model}/export?format=xgboost").content))
    expected = booster.predict(xgboost.DMatrix(frame[["a", "b"]]))
    assert_allclose(api.predict(model, frame)["predictions"], expected, atol=1e-5)
    back = ok(api.post(f"/v1/models/{new_name()}/import", content=bytes(booster.save_raw("json"))), 201)["model"]
    assert_allclose(by_hand(api.describe(back), frame), expected, atol=1e-5)
    assert api.train(dataset, base_model=back)["metrics"]["train"]["rmse"] < np.std(expected - frame.y)


@pytest.mark.parametrize("label", ["amount", "side"])
def test_an_answer_that_overflows_is_refused(api, label):
    lines = [f"{x / 1000},{x},{'ab'[x > 20]}" for x in range(40)]
    dataset = api.upload("\n".join(["x,amount,side", *lines]))
    model = api.train(dataset, label=label, features=["x"], params={"booster": "gblinear"})["model"]
    assert "row 2 overflows" in refusal(api.post(f"/v1/models/{model}/predict", json={"rows": [[1], [3e38]]}))

import json

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose

from engine.formats.native import dump_model, load_model
from tests.service.harness import new_name, ok, refusal

ROW = [[1, 2, "red"]]


def import_file(api, content):
    return api.post(f"/v1/models/{new_name()}/import", content=content)


def with_categories(frame):
    return frame[["a", "b", "colour"]].astype({"colour": "category"})


def test_a_description_has_features_params_metrics_and_importance(api, dataset):
    job = api.train(dataset, params={"max_depth": 1})
    model = api.describe(job["model"])
    assert (model["dataset"], model["job"], model["label"], model["classes"]) == (dataset, job["id"], "y", None)
    assert (model["params"]["max_depth"], model["metrics"]) == (1, job["metrics"])
    assert sum(model["importance"]["count"].values()) == 10
    assert sum(model["importance"]["cover"].values()) == 10 * 600
    gains = list(model["importance"]["gain"].values())
    assert gains == sorted(gains, reverse=True)


def test_references_follow_new_versions_aliases_and_deletes_at_once(api, dataset):
    name = new_name()

    def answering(reference=name):
        return api.predict(reference, ROW)["model"].removeprefix(name)

    def point(alias, version):
        return api.put(f"/v1/models/{name}/aliases/{alias}", json={"version": version})

    for version in 1, 2, 3:
        api.train(dataset, model=name)
        assert answering() == f"@{version}"
    for version in 1, 2:
        assert ok(point("production", version))["aliases"] == ["production"]
        assert answering() == answering(f"{name}@production") == f"@{version}"
    assert [item["version"] for item in ok(api.get(f"/v1/models?name={name}"))["items"]] == [3, 2, 1]
    assert "production" in refusal(api.delete(f"/v1/models/{name}@2"), 409)
    assert api.delete(f"/v1/models/{name}/aliases/production").status_code == 204
    assert answering() == "@3"
    assert api.delete(f"/v1/models/{name}@3").status_code == 204
    assert answering() == "@2"
    refusal(api.post(f"/v1/models/{name}@3/predict", json={"rows": ROW}), 404)
    refusal(point("staging", 3), 404)
    assert "starts with a letter" in refusal(point("1st", 1))


def test_version_numbers_are_never_reused(api, dataset):
    name = new_name()
    job = api.train(dataset, model=name)
    ok(api.put(f"/v1/models/{name}/aliases/staging", json={"version": 1}))
    for reference in name, f"{name}@staging", f"{name}@1?all=true":
        assert "all=true" in refusal(api.delete(f"/v1/models/{reference}"))
    assert api.delete(f"/v1/models/{name}?all=true").status_code == 204
    assert not list(api.data_dir.rglob(f"{job['id']}*"))
    assert api.train(dataset, model=name)["model"] == f"{name}@2"
    refusal(api.get(f"/v1/models/{name}@staging"), 404)


def test_our_own_file_keeps_everything(api, three_classes, frame):
    copy = ok(import_file(api, api.get(f"/v1/models/{three_classes}/export?format=native").content), 201)["model"]
    assert api.predict(copy, frame) | {"model": three_classes} == api.predict(three_classes, frame)
    before, after = api.describe(three_classes), api.describe(copy)
    assert all(before[field] == after[field] for field in ("features", "label", "params", "metrics", "importance"))


def test_an_export_scores_the_same_in_xgboost(api, three_classes, frame):
    content = api.get(f"/v1/models/{three_classes}/export?format=xgboost").content
    expected = xgboost.Booster(model_file=bytearray(content)).inplace_predict(with_categories(frame))
    assert_allclose(api.predict(three_classes, frame)["probabilities"], expected, atol=1e-5)


def test_an_xgboost_model_scores_the_same_here_and_goes_on_learning(api, frame):
    data = frame.assign(y=(frame.y > 1).astype(int))
    matrix = xgboost.DMatrix(with_categories(data), data.y, enable_categorical=True)
    booster = xgboost.train({"objective": "binary:logistic", "nthread": 1}, matrix, 3)
    model = ok(import_file(api, bytes(booster.save_raw("json"))), 201)["model"]
    reply = api.predict(model, data)
    assert reply["classes"] == [0, 1]
    assert_allclose(np.array(reply["probabilities"])[:, 1], booster.predict(matrix), atol=1e-5)

    dataset = api.upload(data)
    assert "`label`" in refusal(api.post(f"/v1/models/{model}/evaluate", json={"dataset": dataset}))
    before = ok(api.post(f"/v1/models/{model}/evaluate", json={"dataset": dataset, "label": "y"}))["metrics"]
    assert before["logloss"] == pytest.approx(float(booster.eval(matrix).split(":")[-1]), rel=1e-5)
    assert api.train(dataset, base_model=model)["metrics"]["train"]["logloss"] < before["logloss"] / 2


def test_a_damaged_file_is_refused(api, classifier):
    native = api.get(f"/v1/models/{classifier}/export").content
    document = ok(api.get(f"/v1/models/{classifier}/export?format=xgboost"))
    document["learner"]["gradient_booster"]["model"]["trees"][0]["left_children"][0] = 10**6
    model, metadata = load_model(native)
    at_odds = [{}, metadata | {"classes": ["only"]}, metadata | {"features": {"n_indexed": 10**12}}]
    for content in b"", b"a,b\n", native[:-9], json.dumps(document), *(dump_model(model, each) for each in at_odds):
        response = import_file(api, content)
        refusal(response)
        assert response.json()["code"] == "invalid_model_file"


def test_evaluation_takes_other_metrics_and_weights(api, regressor, frame):
    request = {"dataset": api.upload(frame.assign(w=frame.a)), "weight": "w", "eval_metric": ["mae"]}
    errors = abs(api.predict(regressor, frame)["predictions"] - frame.y)
    evaluation = ok(api.post(f"/v1/models/{regressor}/evaluate", json=request))
    assert evaluation["metrics"] == pytest.approx({"mae": np.average(errors, weights=frame.a)}, rel=1e-5)


def test_evaluation_refuses_a_dataset_that_was_read_otherwise_than_the_training_file(api):
    model = api.train(api.upload("x;y\n1,5;1\n2,5;2\n"))["model"]
    request = {"dataset": api.upload("x,y\n1.234,1\n2.345,2\n")}
    assert "decimal" in refusal(api.post(f"/v1/models/{model}/evaluate", json=request))

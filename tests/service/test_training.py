import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose

from tests.service.harness import new_name, ok, refusal


def margins(api, job, rows):
    return np.array(api.predict(job["model"], rows, output="margin")["predictions"])


def libsvm(values, labels, groups=None):
    heads = labels if groups is None else [f"{label} qid:{group}" for label, group in zip(labels, groups, strict=True)]
    cells = (" ".join(f"{index}:{value}" for index, value in enumerate(row, 1) if value) for row in values)
    return "".join(f"{head} {row}\n" for head, row in zip(heads, cells, strict=True))


def test_three_fields_are_enough(api, dataset):
    name = new_name()
    job = ok(api.submit(dataset, wait=100, model=name), 202)
    assert (job["status"], job["model"], job["error"], job["warnings"]) == ("succeeded", f"{name}@1", None, [])
    assert job["progress"] == {"round": job["best_round"], "total": job["best_round"], "stage": "refit"}
    assert job["request"]["params"] == {"objective": "reg:squarederror"}
    assert job["request"]["features"] == ["a", "b", "colour"]
    assert job["seconds"].keys() == {"queued", "prepare", "train"}
    assert job["metrics"]["train"]["rmse"] < 0.6  # the noise and the missing values leave 0.55


def test_weights_and_base_margins_reach_the_engine_as_in_xgboost(api, frame, rng):
    data = frame[["a", "b"]].assign(y=rng.poisson(1 + frame.a), w=rng.integers(1, 4, 600), offset=rng.random(600))
    params = {"objective": "count:poisson", "max_depth": 3}
    job = api.train(api.upload(data), params=params, weight="w", base_margin="offset")
    matrix = xgboost.DMatrix(data[["a", "b"]], data.y, weight=data.w, base_margin=data.offset)
    expected = xgboost.train(params, matrix, 10).predict(matrix)
    assert_allclose(api.predict(job["model"], data)["predictions"], expected, rtol=1e-3)
    assert [feature["name"] for feature in api.describe(job["model"])["features"]] == ["a", "b"]
    route = f"/v1/models/{job['model']}/predict"
    assert "'offset'" in refusal(api.post(route, json={"rows": [{"a": 1, "b": 1}]}))
    assert "row 2" in refusal(api.post(route, json={"rows": [[1, 1, 0], [1, 1, None]]}))


@pytest.mark.parametrize(
    ("values", "params", "objective", "classes"),
    [
        (["no", "yes"], {}, "binary:logistic", ["no", "yes"]),
        ([False, True], {}, "binary:logistic", [False, True]),
        ([-1.0, 1.0], {}, "binary:logistic", [-1, 1]),
        ([0.2, 0.8], {}, "binary:logistic", [0.2, 0.8]),
        (["a", "b", "c"], {}, "multi:softprob", ["a", "b", "c"]),
        ([3, 4, 5], {"num_class": 3}, "multi:softprob", [3, 4, 5]),
        ([3, 4, 5], {"objective": "multi:softmax"}, "multi:softmax", [3, 4, 5]),
        ([0, 1, 3], {"num_class": 4}, "multi:softprob", [0, 1, 2, 3]),
        ([1, 2], {"objective": "binary:hinge"}, "binary:hinge", [1, 2]),
        ([0.5, 1.5, 2.5], {}, "reg:squarederror", None),
    ],
)
def test_the_label_decides_the_objective_and_the_classes(api, values, params, objective, classes):
    data = pd.DataFrame({"x": range(len(values)), "y": values})
    job = api.train(api.upload(pd.concat([data] * 20)), params=params, num_boost_round=40)
    reply = api.predict(job["model"], data)
    assert (job["request"]["params"]["objective"], reply.get("classes")) == (objective, classes)
    assert reply["predictions"] == (values if classes else pytest.approx(values, abs=0.01))


def test_labels_between_0_and_1_are_chances_under_a_binary_objective(api):
    job = api.train(api.upload("x,y\n" + "0,0.2\n1,0.8\n" * 50), params={"objective": "binary:logistic", "eta": 1})
    assert_allclose(api.predict(job["model"], [[0], [1]])["probabilities"], [[0.8, 0.2], [0.2, 0.8]], atol=0.01)


def test_a_few_whole_numbers_are_a_quantity_with_a_warning(api):
    job = api.train(api.upload("x,y\n1,1\n2,2\n3,3\n"))
    assert job["request"]["params"]["objective"] == "reg:squarederror"
    assert "multi:softprob" in job["warnings"][0]


def test_early_stopping_publishes_the_best_round(api, frame):
    held = api.upload(frame[400:])
    job = api.train(api.upload(frame[:400]), validation={"dataset": held}, early_stopping_rounds=5, num_boost_round=500)
    curve = job["history"]["validation"]["rmse"]
    assert job["best_round"] == np.argmin(curve) + 1 == len(curve) - 5 == api.describe(job["model"])["rounds"]
    errors = api.predict(job["model"], frame[400:])["predictions"] - frame.y[400:]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(min(curve), rel=1e-5)
    evaluation = ok(api.post(f"/v1/models/{job['model']}/evaluate", json={"dataset": held}))
    assert evaluation["metrics"] == pytest.approx({"rmse": min(curve)})


def test_the_holdout_follows_the_seed(api, dataset):
    first, again, other = (
        api.train(dataset, validation={"fraction": 0.3}, params={"seed": seed})["history"] for seed in (1, 1, -2)
    )
    assert first == again != other


def test_the_holdout_takes_its_share_of_each_class(api):
    dataset = api.upload("x,y\n" + "1,a\n" * 90 + "1,b\n" * 10)
    for seed in range(3):
        job = api.train(dataset, validation={"fraction": 0.2}, params={"seed": seed, "eval_metric": "error"})
        assert job["metrics"] == {part: {"error": pytest.approx(0.1)} for part in ("train", "validation")}


def test_the_holdout_takes_whole_groups(api):
    """The label can only be known from another row of the same group."""
    group = np.tile(np.arange(40), 10)
    data = pd.DataFrame({"g": group, "x": group, "y": group % 2 * 10.0})
    params = {"objective": "reg:squarederror", "max_depth": 0, "eta": 1, "lambda": 0}
    scores = api.train(api.upload(data), group="g", validation={"fraction": 0.25}, params=params)["metrics"]
    assert scores["train"]["rmse"] < 0.1
    assert scores["validation"]["rmse"] > 3


def test_a_category_only_in_the_holdout_is_unseen(api):
    data = pd.DataFrame({"c": [f"c{row}" for row in range(20)], "y": np.arange(20) / 3})
    job = api.train(api.upload(data), validation={"fraction": 0.25})
    assert "in 5 of the rows" in api.predict(job["model"], data)["warnings"][0]


def test_the_rows_of_a_group_need_not_be_adjacent(api, frame):
    data = frame.assign(query=np.arange(600) % 30, y=frame.y.rank().astype(int) // 150)
    scattered = api.train(api.upload(data), group="query")
    adjacent = api.train(api.upload(data.sort_values("query", kind="stable")), group="query")
    assert scattered["request"]["params"]["objective"] == "rank:ndcg"
    assert_allclose(margins(api, scattered, data), margins(api, adjacent, data), atol=1e-6)
    assert scattered["metrics"]["train"]["ndcg@32"] > 0.95


def test_libsvm_brings_its_own_label_and_groups(api, rng):
    values = rng.integers(0, 4, (300, 5))
    text = libsvm(values, values[:, 1], np.arange(300) % 20)
    job = api.train(api.upload(text, format="libsvm"), label=None, validation={"fraction": 0.2})
    assert job["metrics"]["validation"]["ndcg@32"] == pytest.approx(1)
    assert next(iter(api.describe(job["model"])["importance"]["gain"])) == "f2"
    from_file = ok(api.post(f"/v1/models/{job['model']}/predict?format=libsvm", content=text))["predictions"]
    assert from_file == api.predict(job["model"], [[int(v) or None for v in row] for row in values])["predictions"]


def test_features_ignore_and_categorical_choose_the_columns(api, dataset):
    def features(**fields):
        return [tuple(each.values()) for each in api.describe(api.train(dataset, **fields)["model"])["features"]]

    assert features(features=["colour", "a"]) == [("colour", "categorical"), ("a", "numeric")]
    assert features(ignore=["colour"], categorical=["a"]) == [("a", "categorical"), ("b", "numeric")]


def test_constraints_may_name_columns(api, dataset):
    named = {"monotone_constraints": {"b": 1}, "interaction_constraints": [["a", "colour"], ["b"]]}
    placed = {"monotone_constraints": "(0,1)", "interaction_constraints": [[0, 2], [1]]}
    grid = [[2, b / 10, "red"] for b in range(50)]
    first, second = (margins(api, api.train(dataset, params=params), grid) for params in (named, placed))
    assert (first == second).all()
    assert (np.diff(first) >= 0).all()  # although y falls with b


def test_a_pasted_scikit_learn_configuration_works(api, dataset):
    wrapper = xgboost.XGBRegressor(n_estimators=7, learning_rate=0.2, n_jobs=1, importance_type="gain")
    body = json.dumps({"dataset": dataset, "label": "y", "model": new_name(), "params": wrapper.get_params()})
    job = ok(api.post("/v1/jobs?wait=100", content=body), 202)
    assert (job["status"], job["best_round"], job["request"]["params"]["eta"]) == ("succeeded", 7, 0.2)


def test_a_time_limit_ends_training(api, dataset):
    job = api.train(dataset, num_boost_round=1_000_000, time_limit_seconds=0.05)
    assert job["best_round"] < 1_000_000
    assert "time limit" in job["warnings"][0]


def test_five_rounds_and_five_more_are_ten(api, dataset, frame):
    params = {"learning_rate": 0.2, "subsample": 0.8, "seed": 3}
    half = api.train(dataset, params=params, num_boost_round=5)
    whole = api.train(dataset, base_model=half["model"].split("@")[0], label=None, num_boost_round=5)
    assert whole["request"]["base_model"] == half["model"]
    assert (margins(api, whole, frame) == margins(api, api.train(dataset, params=params), frame)).all()


def test_update_reworks_every_round_and_is_not_inherited(api, dataset, regressor, frame):
    update = {"process_type": "update", "updater": "refresh,prune", "min_split_loss": 20}
    pruned = api.train(dataset, base_model=regressor, params=update, num_boost_round=None)
    before, after = (sum(api.describe(model)["importance"]["count"].values()) for model in (regressor, pruned["model"]))
    assert pruned["progress"]["total"] == 10
    assert pruned["nodes_pruned"] == 2 * (before - after) > 0
    more = api.train(dataset, base_model=pruned["model"], num_boost_round=2)
    assert (api.describe(more["model"])["rounds"], more["request"]["params"]["gamma"]) == (12, 20)
    assert "10 rounds" in refusal(api.submit(dataset, base_model=regressor, params=update, num_boost_round=11))


def test_a_base_model_keeps_its_classes_and_features(api, classifier, frame):
    only_yes = api.upload(frame.assign(y="yes"))
    assert api.describe(api.train(only_yes, base_model=classifier)["model"])["classes"] == ["no", "yes"]
    assert "'maybe'" in refusal(api.submit(api.upload(frame.assign(y="maybe")), base_model=classifier))
    assert "'a'" in refusal(api.submit(only_yes, base_model=classifier, ignore=["a"]))
    assert "binary" in refusal(api.submit(only_yes, base_model=classifier, params={"objective": "reg:squarederror"}))


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"dataset": "ds_none"}, "ds_none"),
        ({"label": "Y"}, "'Y'"),
        ({"label": None}, "`label`"),
        ({"label": "b"}, "missing"),
        ({"model": "../up"}, "`model`"),
        ({"kind": "search"}, "`kind`"),
        ({"distributed": True}, "`distributed`"),
        ({"validation": {"folds": 101}}, "`validation.folds`"),
        ({"validation": {"fraction": 1}}, "`validation.fraction`"),
        ({"validation": {}}, "one of"),
        ({"validation": {"dataset": "ds_none"}}, "ds_none"),
        ({"early_stopping_rounds": 5}, "validation"),
        ({"num_boost_round": 0}, "`num_boost_round`"),
        ({"num_boost_round": 5, "params": {"n_estimators": 6}}, "n_estimators"),
        ({"params": {"n_estimators": "many"}}, "many"),
        ({"params": {"max_dept": 3}}, "`max_depth`"),
        ({"params": {"eta": 0.1, "learning_rate": 0.2}}, "`learning_rate`"),
        ({"params": {"missing": -999}}, "`missing`"),
        ({"params": {"objective": "reg:nothing"}}, "reg:nothing"),
        ({"params": {"objective": "reg:gamma"}}, "row"),
        ({"params": {"objective": "binary:logistic"}}, "two classes"),
        ({"params": {"objective": "rank:ndcg"}}, "`group`"),
        ({"params": {"eval_metric": "mlogloss"}}, "mlogloss"),
        ({"params": {"monotone_constraints": {"y": 1}}}, "'y'"),
        ({"params": {"monotone_constraints": [1, 0, 0, 0]}}, "3 features"),
        ({"params": {"interaction_constraints": [[0, 3]]}}, "names 3"),
        ({"params": {"process_type": "update", "updater": "prune"}}, "`base_model`"),
        ({"label": "colour", "params": {"num_class": 5}}, "`num_class`"),
        ({"features": ["a", "y"]}, "'y'"),
        ({"features": []}, "No column"),
        ({"ignore": ["z"]}, "'z'"),
        ({"weight": "y"}, "both"),
        ({"weight": "colour"}, "numeric"),
        ({"base_margin": "b"}, "missing"),
        ({"group": "colour", "weight": "a", "params": {"objective": "reg:squarederror"}}, "one group"),
        ({"base_model": "nobody"}, "nobody"),
    ],
)
def test_a_bad_job_is_refused_before_it_is_queued(api, dataset, fields, named):
    assert named in refusal(api.submit(**{"dataset": dataset} | fields))


def test_a_validation_dataset_must_have_the_features(api, dataset, frame):
    detail = refusal(api.submit(dataset, validation={"dataset": api.upload(frame.drop(columns="a"))}))
    assert "validation dataset" in detail
    assert "'a'" in detail

"""No-settings jobs, folds and searches."""

import numpy as np
import pandas as pd
import pytest
import xgboost

from benchmarks import defaults
from tests.service.harness import new_name, ok, refusal, until

AUTO = {"num_boost_round": None}
FOLDS = {"num_boost_round": 20, "validation": {"folds": 3}, "early_stopping_rounds": 3}
TUNE = AUTO | {"kind": "tune", "time_limit_seconds": 0.5}
MODES = pytest.mark.parametrize("mode", [AUTO, FOLDS, TUNE], ids=["no settings", "folds", "tune"])


def exported(api, job):
    return api.get(f"/v1/models/{job['model']}/export", params={"format": "xgboost"}).json()["learner"]


def check_report(api, job):
    described = api.describe(job["model"])
    *_, (metric, curve) = job["history"]["validation"].items()
    assert curve[job["best_round"] - 1] == job["metrics"]["validation"][metric]
    assert (described["rounds"], described["metrics"]) == (job["best_round"], job["metrics"])
    if chosen := job["chosen"]:
        assert chosen["num_boost_round"] == described["rounds"]
        assert chosen["params"].items() <= described["params"].items()
    return described


def test_a_job_without_settings_chooses_them_and_refits_on_all_rows(api, dataset, frame):
    job = api.train(dataset, **AUTO)
    assert check_report(api, job)["diagnostics"]["rows"] == len(frame)
    assert (job["progress"]["stage"], job["folds"], job["trials"]) == ("refit", None, None)
    assert job["metrics"]["validation"]["rmse"] < 0.7
    repeated = api.train(dataset, params=job["chosen"]["params"], num_boost_round=job["chosen"]["num_boost_round"])
    assert exported(api, repeated) == exported(api, job)


def test_any_setting_or_a_base_model_makes_an_ordinary_job(api, dataset, regressor):
    assert api.train(dataset, **AUTO, params={"random_state": 1, "eval_metric": "mae", "n_jobs": 1})["chosen"]
    for fields in {"params": {"eta": 0.3}}, {"base_model": regressor}:
        job = api.train(dataset, **AUTO, **fields)
        assert (job["chosen"], job["best_round"], job["progress"]["stage"]) == (None, 100, None)


@pytest.mark.parametrize("mode", [AUTO, TUNE], ids=["no settings", "tune"])
@pytest.mark.parametrize("kind", ["fraction", "dataset", "folds"])
def test_the_validation_that_is_asked_for_is_used(api, dataset, frame, mode, kind):
    validation = {
        kind: {"fraction": 0.25, "dataset": api.upload(frame[:150].assign(y=frame.y + 0.1)), "folds": 3}[kind]
    }
    job = api.train(dataset, **mode, validation=validation)
    assert check_report(api, job)["diagnostics"]["rows"] == (600 if kind == "folds" else 150)
    params, rounds = job["chosen"]["params"], job["chosen"]["num_boost_round"]
    repeated = api.train(dataset, params=params, num_boost_round=rounds, validation=validation)
    assert (repeated["metrics"], repeated["folds"]) == (job["metrics"], job["folds"])
    assert exported(api, repeated) == exported(api, job)


def test_folds_report_the_mean_and_publish_a_model_of_all_rows(api, dataset):
    job = api.train(dataset, **FOLDS | {"num_boost_round": 500})
    check_report(api, job)
    assert len(job["history"]["validation"]["rmse"]) == job["best_round"] + 3
    assert np.mean([fold["rmse"] for fold in job["folds"]]) == pytest.approx(job["metrics"]["validation"]["rmse"])
    assert (len(job["folds"]), job["chosen"]) == (3, None)
    assert exported(api, job) == exported(api, api.train(dataset, num_boost_round=job["best_round"]))


def test_folds_continue_a_base_model(api, dataset, regressor):
    job = api.train(dataset, **FOLDS, base_model=regressor)
    continued = api.train(dataset, num_boost_round=job["best_round"], base_model=regressor)
    assert exported(api, job) == exported(api, continued)


@pytest.mark.parametrize("booster", ["gbtree", "gblinear", "ffm"])
def test_a_search_lists_its_trials_and_publishes_the_best(api, dataset, booster):
    job = api.train(dataset, **TUNE | {"time_limit_seconds": 2}, params={"booster": booster, "learning_rate": 0.2})
    assert check_report(api, job)["params"]["eta"] == 0.2
    best = min((trial for trial in job["trials"] if trial["state"] == "complete"), key=lambda trial: trial["score"])
    assert best["params"].items() <= job["chosen"]["params"].items()
    assert best["score"] == job["metrics"]["validation"]["rmse"]
    assert [trial["number"] for trial in job["trials"]] == list(range(len(job["trials"])))
    assert not any("eta" in trial["params"] for trial in job["trials"])


@MODES
def test_weights_and_base_margins_stay_with_their_rows(api, frame, rng, mode):
    offset, spoilt = rng.normal(0, 100, len(frame)), rng.random(len(frame)) < 0.2
    table = frame.assign(y=frame.y + offset + 1000 * spoilt, offset=offset, weight=~spoilt * 1e-3)
    job = api.train(api.upload(table), **mode, weight="weight", base_margin="offset")
    assert job["metrics"]["validation"]["rmse"] < 3


@MODES
def test_sparse_rows_in_groups(api, rng, mode):
    grades, queries = rng.integers(0, 3, 300), rng.integers(0, 20, 300)
    lines = (
        f"{grade} qid:{query} {1 + grade}:1 {4 + query % 3}:2" for grade, query in zip(grades, queries, strict=True)
    )
    job = api.train(api.upload("\n".join(lines), format="libsvm"), **mode, label=None)
    assert job["metrics"]["validation"]["ndcg@32"] == pytest.approx(1)


@pytest.mark.parametrize(
    "fields",
    [FOLDS | {"num_boost_round": 10**6, "early_stopping_rounds": None}, TUNE | {"time_limit_seconds": 3600}],
    ids=["folds", "tune"],
)
def test_a_job_tells_its_stage_and_can_be_cancelled_there(api, dataset, fields):
    job_id = ok(api.submit(dataset, **fields), 202)["id"]
    assert until(lambda: api.job(job_id)["progress"]["stage"]) == ("search" if "kind" in fields else "fold 1 of 3")
    assert ok(api.post(f"/v1/jobs/{job_id}/cancel"))["status"] == "cancelled"
    api.train(dataset)


@MODES
def test_a_time_limit_too_short_for_anything_still_gives_a_model(api, dataset, mode):
    job = api.train(dataset, **mode | {"time_limit_seconds": 1e-6})
    assert job["best_round"] == 1
    assert any("time limit" in warning for warning in job["warnings"])


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"kind": "tune"}, "time_limit_seconds"),
        ({"distributed": True}, "distributed"),
        ({"validation": {"folds": 1}}, "folds"),
        ({"validation": {"folds": 3, "fraction": 0.2}}, "one of"),
        ({"validation": {"folds": 4}, "group": "colour", "params": {"objective": "reg:squarederror"}}, "only 3 groups"),
    ],
)
def test_refusals(api, dataset, fields, named):
    assert named in refusal(api.submit(dataset, **fields))


def test_what_cannot_be_searched_or_folded_is_refused(api, dataset, regressor):
    assert "base_model" in refusal(api.submit(dataset, **TUNE, base_model=regressor))
    update = {"params": {"process_type": "update", "updater": "refresh"}, "validation": {"folds": 2}}
    assert "folds" in refusal(api.submit(dataset, **update, base_model=regressor))
    two_rows = api.upload(pd.DataFrame({"x": [1, 2], "y": ["a", "b"]}))
    assert "Too few rows" in refusal(api.submit(two_rows, **TUNE))
    job = api.train(two_rows, **AUTO)
    assert ("validation" in job["metrics"], job["warnings"][-1][:12]) == (False, "Too few rows")


def test_many_categories_are_learnt_without_overfitting_and_the_model_is_an_ordinary_one(api, rng):
    effects, shops = rng.standard_normal(600), rng.integers(0, 600, 6500)
    table = pd.DataFrame({"shop": shops, "ticket": [f"t{row}" for row in range(6500)], "x": rng.standard_normal(6500)})
    table["y"] = table.x + effects[shops] + rng.standard_normal(6500)
    seen, fresh = table[:5500], table[5500:]
    job = api.train(dataset := api.upload(seen), **AUTO, categorical=["shop"])
    assert job["chosen"]["target_statistics"] == ["shop", "ticket"]
    predictions = api.predict(job["model"], fresh)["predictions"]
    error = np.sqrt(np.mean((fresh.y - predictions) ** 2))
    assert error < 1.15  # 1 is the noise, and ignoring the shops gives 1.41
    assert job["metrics"]["validation"]["rmse"] == pytest.approx(error, rel=0.08)

    rows = seen[:200].drop(columns="y")
    margins = api.predict(job["model"], rows)["predictions"]
    shares = api.predict(job["model"], rows, output="contributions")["predictions"]
    assert np.sum(shares, axis=1) == pytest.approx(margins, abs=1e-4)
    file = api.get(f"/v1/models/{job['model']}/export", params={"format": "xgboost"}).content
    booster = xgboost.Booster(model_file=bytearray(file))
    matrix = xgboost.DMatrix(rows.astype({"shop": "category", "ticket": "category"}), enable_categorical=True)
    assert booster.predict(matrix) == pytest.approx(margins, abs=1e-4)
    assert booster.predict(matrix, pred_contribs=True) == pytest.approx(np.array(shares), abs=1e-4)
    imported = ok(api.post(f"/v1/models/{new_name()}/import", content=file), 201)["model"]
    assert api.predict(imported, rows)["predictions"] == pytest.approx(margins, abs=1e-4)
    continued = api.train(dataset, base_model=job["model"], num_boost_round=1, params={"eta": 0})
    assert api.predict(continued["model"], rows)["predictions"] == margins


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize("name", ["higgs", "criteo"])
def test_real_tables_are_learnt_better_than_by_default_in_xgboost_and_lightgbm(api, name):
    parts = defaults.TABLES[name], *defaults.split(defaults.TABLES[name])
    assert defaults.ours(api, *parts)[0] < min(defaults.theirs(peer, *parts, 1)[0] for peer in ("XGBoost", "LightGBM"))

"""Jobs with `distributed`, through a real server and a real cluster."""

import gc

import numpy as np
import pandas as pd
import pytest

from benchmarks.dask_cluster import DaskCluster
from tests.service.harness import Server, ok, read_table, refusal, until

KEY = "a-key-that-no-worker-needs"
SPREAD = {"distributed": True}
AUTO = {"num_boost_round": None, "early_stopping_rounds": 2, "validation": {"fraction": 0.2}}


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("dask")) as started:
        started.add_workers(1, 1, preload=True)
        yield started


@pytest.fixture(scope="module")
def api(dask, tmp_path_factory):
    settings = {"dask_scheduler": dask.address, "api_key": KEY, "checkpoint_seconds": 0.05}
    with Server(tmp_path_factory.mktemp("api"), **settings) as server:
        yield server


@pytest.fixture(scope="module")
def small(api, frame):
    return api.upload(frame)


@pytest.fixture(scope="module")
def rows():
    """Three row groups."""
    random, n_rows = np.random.default_rng(0), 270_000
    a, b = random.standard_normal((2, n_rows))
    colour, query = random.choice(["red", "green", "blue"], n_rows), np.arange(n_rows) // 70
    columns = {"a": a, "b": np.where(b > 1, np.nan, b), "colour": colour, "w": 1 + query % 7 / 3, "query": query}
    return pd.DataFrame(columns | {"y": np.digitize(a * b + (colour == "red"), [0, 1]), "mixed": query % 900})


@pytest.fixture(scope="module")
def large(api, rows):
    return api.upload(rows)


def trees(api, job):
    return api.get(f"/v1/models/{job['model']}/export", params={"format": "xgboost"}).json()["learner"]


def assert_as_here(api, dataset, **fields):
    here, spread = (api.train(dataset, **{"num_boost_round": 3} | fields | where) for where in ({}, SPREAD))
    assert trees(api, spread) == trees(api, here)
    assert spread["metrics"] == {part: pytest.approx(scores, rel=1e-11) for part, scores in here["metrics"].items()}
    for field in "warnings", "best_round", "chosen", "folds", "progress":
        assert spread[field] == here[field]
    return spread


def test_the_server_imports_dask_only_for_a_job_that_asks(api, small):
    def has_dask():
        return any("/tornado/" in region.path or "/msgpack/" in region.path for region in api.worker().memory_maps())

    api.train(small)
    assert not has_dask()
    assert_as_here(api, small)
    assert has_dask()


@pytest.mark.parametrize(
    "fields",
    [
        {"weight": "w", "base_margin": "a", "ignore": ["query"]},
        {"params": {"objective": "multi:softprob", "eval_metric": "auc"}, "validation": {"fraction": 0.1}},
        {"group": "query", "weight": "w"},
        {"group": "mixed", "params": {"lambdarank_pair_method": "mean"}, "validation": {"fraction": 0.2}},
        {"params": {"subsample": 0.2, "sampling_method": "gradient_based"}, "memory_limit_mb": 42},
    ],
    ids=["weights", "classes", "groups across row groups", "scattered groups", "from disk"],
)
def test_the_model_is_that_of_one_machine(api, large, fields):
    if limit := fields.get("memory_limit_mb"):
        spread = api.train(large, num_boost_round=3, **fields, **SPREAD)
        assert (spread["from_disk"], spread["request"]["memory_limit_mb"]) == (True, limit)
        assert trees(api, spread) == trees(api, api.train(large, num_boost_round=3, params=fields["params"]))
    else:
        assert_as_here(api, large, **fields)


def test_a_base_model_goes_on_with_a_validation_dataset_of_one_row(api, small, frame):
    validation = {"dataset": api.upload(frame[:1].assign(colour="mauve"))}
    job = assert_as_here(api, small, base_model=api.train(small)["model"], validation=validation)
    assert "mauve" in job["warnings"][0]
    assert api.describe(job["model"])["diagnostics"]["rows"] == 1


def test_sparse_rows(api):
    lines = (f"{row % 3 == 0:d} {row % 3}:{row % 11} {3 + row % 40}:1" for row in range(500))
    assert_as_here(
        api,
        api.upload("\n".join(lines), format="libsvm"),
        label=None,
        validation={"fraction": 0.2},
        early_stopping_rounds=1,
    )


@pytest.mark.parametrize("fields", [AUTO, {"validation": {"folds": 3}}], ids=["no settings", "folds"])
def test_what_a_job_chooses_is_the_same(api, small, fields):
    assert assert_as_here(api, small, **fields)["progress"]["stage"] in ("train", "refit")


@pytest.mark.parametrize("booster", ["gbtree", "gblinear", "ffm"])
def test_trials_and_predictions_spread_over_the_workers_for_every_learner(api, dask, small, rows, booster):
    dask.traffic()
    search = {"kind": "tune", "time_limit_seconds": 1, "num_boost_round": 5, "params": {"booster": booster}}
    job = api.train(small, **search, **SPREAD)
    assert len(job["trials"]) >= 2
    assert all(worker["call"] for worker in dask.traffic())
    assert api.describe(job["model"])["rounds"] == job["chosen"]["num_boost_round"]

    strange = api.upload(rows[["a", "b"]].assign(colour=rows.colour.where(rows.a < 4, "mauve")))
    request = {"kind": "predict", "dataset": strange, "model": job["model"]}
    here, spread = (ok(api.post("/v1/jobs?wait=100", json=request | where), 202) for where in ({}, SPREAD))
    assert all(worker["call"] for worker in dask.traffic())
    assert (spread["status"], spread["progress"], spread["warnings"]) == (
        "succeeded",
        here["progress"],
        here["warnings"],
    )
    assert "mauve" in spread["warnings"][0]
    results = (
        api.get(f"/v1/jobs/{each['id']}/result", headers={"accept": "application/vnd.apache.arrow.stream"})
        for each in (here, spread)
    )
    pd.testing.assert_frame_equal(*map(read_table, results), check_exact=True)


@pytest.mark.parametrize(
    ("params", "named"),
    [
        ({"booster": "gblinear"}, "`gblinear`"),
        ({"booster": "ffm"}, "`ffm`"),
        ({"objective": "survival:cox"}, "`survival:cox`"),
        ({"eval_metric": "ndcg@3"}, "`ndcg@3` without `group`"),
        ({"device": "cuda"}, "A cluster does not train on `device`"),
    ],
)
def test_what_cannot_be_divided_is_refused_by_name(api, small, params, named):
    assert named in refusal(api.submit(small, params=params, **SPREAD))


def test_a_workers_refusal_is_the_jobs(api, large):
    job = ok(api.submit(large, wait=100, num_boost_round=1, memory_limit_mb=1, **SPREAD), 202)
    assert job["error"]["code"] == "memory_limit"


def n_learners(dask):
    def count():
        return sum(type(thing).__name__ == "ShareLearner" for thing in gc.get_objects())

    return sum(dask.client.run(count).values())


def test_cancelling_frees_the_workers(api, dask, small):
    job_id = api.start_endless(small, **SPREAD)
    running = n_learners(dask)
    ok(api.post(f"/v1/jobs/{job_id}/cancel"))
    until(lambda: not dask.members() and not n_learners(dask), 20)
    assert running == 2


def test_a_killed_job_frees_the_workers_and_goes_on_from_its_checkpoint(api, dask, small):
    job_id = api.start_endless(small, **SPREAD)
    until(lambda: list((api.data_dir / "files" / "checkpoints").glob(f"{job_id}/*")))
    saved_by = api.job(job_id)["progress"]["round"]
    until(lambda: api.job(job_id)["progress"]["round"] > saved_by + 1)
    members = dask.members()
    api.worker().kill()
    until(lambda: members and not members & dask.members())
    until(lambda: (job := api.job(job_id))["resumed_from"] and job["progress"]["round"] > job["resumed_from"])
    ok(api.post(f"/v1/jobs/{job_id}/cancel"))


def test_a_worker_that_cannot_read_the_store_says_so(api, dask, frame):
    dataset, blocker = api.upload(frame), api.start_endless(api.upload(frame))
    job_id = ok(api.submit(dataset, num_boost_round=1, **SPREAD), 202)["id"]
    (api.data_dir / "files" / "datasets" / dataset).unlink()
    ok(api.post(f"/v1/jobs/{blocker}/cancel"))
    error = api.job(job_id, wait=100)["error"]
    assert error["code"] == "cluster_unavailable"
    assert "cannot read the job's dataset in the file store" in error["detail"]


def test_no_secret_reaches_dask(api, dask, small):
    def overhear(dask_worker):
        from distributed.protocol import pickle

        async def note(**message):
            dask_worker.heard += pickle.dumps(message)
            return await dask_worker.actor_execute(**message)

        dask_worker.heard, dask_worker.handlers["actor_execute"] = b"", note

    dask.client.run(overhear)
    api.train(small, **SPREAD)
    heard = b"".join(dask.client.run(lambda dask_worker: dask_worker.heard).values())
    assert small.encode() in heard
    assert KEY.encode() not in heard + dask.log.read_bytes()
    tasks = dask.client.run_on_scheduler(lambda dask_scheduler: [entry.key for entry in dask_scheduler.transition_log])
    assert {task.partition("-")[0] for task in tasks} == {"boostyard"}


def test_jobs_go_on_without_a_killed_worker(api, dask, small):
    fields = {"num_boost_round": 60, "params": {"eta": 0.05}, "validation": {"fraction": 0.2}}
    job_id = ok(api.submit(small, **fields, **SPREAD), 202)["id"]
    assert until(lambda: api.job(job_id)["progress"]["round"]) < 60
    dask.kill(min(dask.workers))
    assert trees(api, api.job(job_id, wait=100)) == trees(api, api.train(small, **fields))

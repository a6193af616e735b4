"""APIs and workers as separate programs."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
from obstore.store import from_url

from tests.service.backends import dead_port, new_bucket, new_postgres, outage
from tests.service.harness import Server, ok, read_table, refusal, until


def worker_command(data_dir):
    return [sys.executable, "-m", "service", "worker", "--data-dir", data_dir]


@contextmanager
def worker(data_dir, environment):
    with subprocess.Popen(worker_command(data_dir), env=os.environ | environment) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two APIs and two workers, which have nothing in common but PostgreSQL and S3."""
    with pytest.MonkeyPatch.context() as monkeypatch, ExitStack() as stack:
        stores = {"database_url": stack.enter_context(new_postgres()), "storage_url": new_bucket(monkeypatch)}
        apis = [Server(tmp_path_factory.mktemp("api"), workers=0, **stores) for _ in range(2)]
        variables = apis[0].environment | {"BOOSTYARD_WORKERS": "1"}
        workers = [stack.enter_context(worker(tmp_path_factory.mktemp("worker"), variables)) for _ in range(2)]
        apis = [stack.enter_context(api) for api in apis]
        bucket = from_url(stores["storage_url"])
        yield SimpleNamespace(apis=apis, workers=workers, database=stores["database_url"], bucket=bucket)


def test_two_workers_run_two_jobs_which_hold_their_dataset(cluster, frame):
    one, other = cluster.apis
    dataset = one.upload(frame)
    jobs = [api.start_endless(dataset) for api in cluster.apis]
    assert [one.job(job)["status"] for job in jobs] == ["running", "running"]
    assert "needs" in refusal(other.delete(f"/v1/datasets/{dataset}"), 409)
    for job in jobs:
        ok(other.post(f"/v1/jobs/{job}/cancel"))
    assert other.delete(f"/v1/datasets/{dataset}").status_code == 204
    refusal(one.submit(dataset))


def test_a_model_promoted_through_one_api_is_served_by_the_other_within_a_second(cluster, frame):
    one, other = cluster.apis
    dataset, rows = one.upload(frame), frame.drop(columns="y").head(5)
    for api, rounds in (one, 1), (other, 10):
        api.train(dataset, model="prices", num_boost_round=rounds)
    expected = {version: one.predict(f"prices@{version}", rows) for version in (1, 2)}
    assert expected[1]["predictions"] != expected[2]["predictions"]
    for version in 1, 2:
        assert other.predict("prices", rows) == expected[3 - version]
        ok(one.put("/v1/models/prices/aliases/production", json={"version": version}))
        deadline = time.monotonic() + 1
        # It goes by when a request was sent, so a slow machine cannot fail it.
        while (sent := time.monotonic()) and other.predict("prices", rows) != expected[version]:
            assert sent < deadline


def test_a_result_is_served_by_any_api_and_a_lost_file_is_named(cluster, frame):
    one, other = cluster.apis
    dataset = one.upload(frame)
    request = {"kind": "predict", "dataset": dataset, "model": one.train(dataset)["model"]}
    job = ok(one.post("/v1/jobs?wait=100", json=request), 202)["id"]
    assert len(read_table(other.get(f"/v1/jobs/{job}/result"))) == len(frame)
    cluster.bucket.delete([f"results/{job}-1", f"datasets/{dataset}"])
    assert "has been deleted" in refusal(one.get(f"/v1/jobs/{job}/result"), 404)
    assert "has been deleted" in refusal(other.get(f"/v1/datasets/{dataset}/preview"), 404)
    assert "Upload it again" in refusal(other.submit(dataset))


def test_a_job_outlasts_an_outage_of_the_database(cluster, frame):
    api = cluster.apis[0]
    job = api.start_endless(api.upload(frame))
    with outage(cluster.database):
        assert "BOOSTYARD_DATABASE_URL" in refusal(api.get(f"/v1/jobs/{job}"), 503)
    before = api.job(job)["progress"]["round"]
    until(lambda: api.job(job)["progress"]["round"] > before)
    ok(api.post(f"/v1/jobs/{job}/cancel"))


def test_a_stopped_worker_hands_its_job_to_the_other_through_the_bucket(cluster, frame):
    api = cluster.apis[0]
    dataset = api.upload(frame)
    jobs = [api.start_endless(dataset) for _ in cluster.workers]
    cluster.workers[0].terminate()
    assert cluster.workers[0].wait(60) == 0
    handed, kept = sorted(jobs, key=lambda job: api.job(job)["status"])
    assert api.job(handed)["status"] == "queued"
    assert cluster.bucket.list("checkpoints").collect()
    ok(api.post(f"/v1/jobs/{kept}/cancel"))
    until(lambda: api.job(handed)["resumed_from"])
    ok(api.post(f"/v1/jobs/{handed}/cancel"))
    until(lambda: not cluster.bucket.list("checkpoints").collect())


def test_a_worker_shares_a_data_folder_and_gives_its_job_back_when_stopped(tmp_path, frame):
    with worker(tmp_path, {}) as process, Server(tmp_path, workers=0) as api:
        dataset = api.upload(frame)
        api.train(dataset)
        job = api.start_endless(dataset)
        process.terminate()
        until(lambda: process.poll() is not None)
        assert (process.returncode, api.job(job)["status"]) == (0, "queued")


def complaint(data_dir, **variables):
    ended = subprocess.run(
        worker_command(data_dir), env=os.environ | variables, capture_output=True, text=True, timeout=60
    )
    assert ended.returncode
    assert "Traceback" not in ended.stderr
    return ended.stderr


def test_a_database_out_of_reach_stops_the_start_without_showing_its_password(tmp_path):
    with dead_port() as port:
        said = complaint(tmp_path, BOOSTYARD_DATABASE_URL=f"postgresql://me:hunter2@127.0.0.1:{port}/records")
    assert "BOOSTYARD_DATABASE_URL" in said
    assert "refused" in said
    assert "hunter2" not in said


def test_a_missing_bucket_stops_the_start(tmp_path, monkeypatch):
    new_bucket(monkeypatch)
    assert "bucket" in complaint(tmp_path, BOOSTYARD_STORAGE_URL="s3://absent")

"""Servers and workers that are stopped, killed or run side by side."""

import signal

import psutil
import pytest

from tests.service.harness import Server, has_ended, new_name, ok, refusal, until

ROW = [[1, 2, "red"]]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("recovery"), lease_seconds=1, max_job_crashes=2) as server:
        yield server


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=lambda ending: ending.name)
def test_everything_survives_a_restart(server, frame, ending):
    dataset, name = server.upload(frame), new_name()
    server.train(dataset, model=name)
    ok(server.put(f"/v1/models/{name}/aliases/production", json={"version": 1}))
    before = server.predict(name, ROW)
    interrupted = server.start_endless(dataset, model=name, time_limit_seconds=1.5)
    waiting = ok(server.submit(dataset), 202)["id"]
    children = psutil.Process(server.process.pid).children()

    server.process.send_signal(ending)
    server.process.wait(30)
    until(lambda: all(map(has_ended, children)))
    server.start()

    assert server.predict(name, ROW) == before
    assert server.job(interrupted, wait=100)["model"] == f"{name}@2"
    assert server.job(waiting, wait=100)["status"] == "succeeded"
    assert len(list(server.data_dir.glob("scratch/*"))) == 1


def test_a_job_that_keeps_losing_its_worker_fails_and_the_next_runs(server, frame):
    dataset = server.upload(frame)
    job_id = server.start_endless(dataset)
    server.worker().kill()
    until(lambda: server.job(job_id)["status"] == "queued")
    until(lambda: server.job(job_id)["status"] == "running")
    server.worker().kill()
    job = server.job(job_id, wait=100)
    assert (job["status"], job["error"]["code"]) == ("failed", "worker_died")
    assert "signal 9" in job["error"]["detail"]
    server.train(dataset)


def test_cancel_ends_a_worker_that_does_not_listen(server, frame):
    job_id, worker = server.start_endless(server.upload(frame)), server.worker()
    worker.suspend()
    ok(server.post(f"/v1/jobs/{job_id}/cancel"))
    until(lambda: has_ended(worker))


def test_two_servers_share_a_store(server, frame):
    with Server(server.data_dir, workers=0) as other:
        dataset, name = other.upload(frame), new_name()
        for _ in range(2):
            other.train(dataset, model=name)
        until(lambda: other.predict(name, ROW)["model"] == f"{name}@2")
        ok(server.put(f"/v1/models/{name}/aliases/production", json={"version": 1}))
        until(lambda: other.predict(name, ROW)["model"] == f"{name}@1")
        server.delete(f"/v1/models/{name}?all=true")
        refusal(other.get(f"/v1/models/{name}"), 404)

"""Jobs that are stopped on purpose. test_crashes.py stops them at random."""

import pytest

from tests.service.harness import Server, ok, stored_files, until

LONG = {
    "params": {"eta": 0.01, "subsample": 0.7, "nthread": 1},
    "validation": {"fraction": 0.2},
    "num_boost_round": 9000,
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It saves checkpoints only when it is told to stop."""
    with Server(tmp_path_factory.mktemp("resuming"), checkpoint_seconds=3600, max_job_crashes=1) as server:
        yield server


@pytest.fixture(scope="module")
def whole(server, frame):
    return server.train(server.upload(frame), **LONG)


def stop_halfway(server, whole):
    job_id = ok(server.submit(whole["request"]["dataset"], **LONG), 202)["id"]
    reached = until(lambda: server.job(job_id)["progress"]["round"])
    server.process.terminate()
    server.process.wait(30)
    return job_id, reached


def finish(server, job_id, whole):
    server.start()
    job = server.job(job_id, wait=100)
    assert job["history"] == whole["history"]
    assert len({server.get(f"/v1/models/{each['model']}/export").content for each in (job, whole)}) == 1
    until(lambda: not stored_files(server.data_dir)["checkpoints"])
    return job


def test_sigterm_saves_the_last_round_and_is_no_crash(server, whole):
    job_id, reached = stop_halfway(server, whole)
    job = finish(server, job_id, whole)
    assert job["resumed_from"] >= reached
    assert whole["resumed_from"] is None


def test_with_a_damaged_checkpoint_the_job_starts_over(server, whole):
    job_id, _ = stop_halfway(server, whole)
    [checkpoint] = server.data_dir.glob("files/checkpoints/*/*")
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    assert finish(server, job_id, whole)["warnings"] == ["The job's checkpoint could not be read, so it started over."]


def test_a_job_of_several_runs_resumes_its_last_and_restarts_the_others(server, whole):
    params = LONG["params"] | {"num_parallel_tree": 12, "min_child_weight": 2}
    fields = {"params": params, "validation": {"folds": 2}, "num_boost_round": 1200}
    whole = server.train(whole["request"]["dataset"], **fields)
    job_id = ok(server.submit(whole["request"]["dataset"], **fields), 202)["id"]

    def stop_in(stage):
        until(lambda: server.job(job_id)["progress"]["stage"] == stage)
        server.process.terminate()
        server.process.wait(30)

    stop_in("fold 1 of 2")
    assert not stored_files(server.data_dir)["checkpoints"]
    server.start()
    stop_in("refit")
    job = finish(server, job_id, whole)
    assert (job["folds"], job["metrics"]) == (whole["folds"], whole["metrics"])
    assert job["resumed_from"]

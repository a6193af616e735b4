"""A server on a small disk of its own, which another program fills."""

import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.service.harness import Server, ok, refusal, stored_files, until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("disk")
    mounting = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=16m none "$0" && exec "$@"', str(folder)]
    if subprocess.run(["env", *mounting, "true"], check=False).returncode:
        pytest.skip("this system does not let a user mount a tmpfs")
    server = Server(folder, checkpoint_seconds=1e-9)
    server.wrapper = mounting
    with server:
        server.disk = Path(f"/proc/{server.process.pid}/root{folder}")
        yield server


@contextmanager
def filled(server, free=0):
    with (filler := server.disk / "filler").open("wb", buffering=0) as file:
        with suppress(OSError):
            while True:
                file.write(bytes(1 << 20))
        os.truncate(filler, file.tell() - free)
    try:
        yield
    finally:
        filler.unlink()


def assert_disk_full(response):
    assert "disk is full" in refusal(response, 507)
    assert response.headers["connection"] == "close"


@pytest.mark.parametrize("free", [300_000, 1_500_000], ids=["as it arrives", "as it is stored"])
def test_an_upload_is_refused_and_leaves_nothing(server, rng, free):
    text, before = (
        "a\n" + "".join(f"{each}\n" for each in rng.integers(1 << 60, size=60_000)),
        stored_files(server.disk),
    )
    with filled(server, free):
        assert_disk_full(server.post("/v1/datasets", content=text))
    assert stored_files(server.disk) == before
    server.upload(text)


def test_a_job_goes_on_without_checkpoints_but_fails_without_room_for_its_model(server, frame):
    dataset = server.upload(frame)
    with filled(server, free=1_000_000):
        large = {"num_parallel_tree": 100, "max_depth": 20, "lambda": 0}
        job = ok(server.submit(dataset, wait=100, num_boost_round=2, params=large), 202)
    assert (job["status"], job["error"]["code"]) == ("failed", "disk_full")
    assert "checkpoint could not be saved" in job["warnings"][0]
    until(lambda: stored_files(server.disk).keys() <= {"datasets"})


def test_a_full_database_says_so_and_still_lets_a_dataset_be_deleted(server, frame):
    dataset = server.upload(frame)
    name = server.train(dataset)["model"].partition("@")[0]
    with filled(server):
        promotions = (server.put(f"/v1/models/{name}/aliases/a{at}", json={"version": 1}) for at in range(2000))
        assert_disk_full(next(reply for reply in promotions if reply.status_code != 200))
        assert server.predict(name, frame[:1])["predictions"]
        assert server.delete(f"/v1/datasets/{dataset}").status_code == 204

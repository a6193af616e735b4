"""Clients work on while the API, the worker or both are killed. TEST_KILLS and TEST_SEED choose how often and when."""

import os
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from itertools import cycle, islice
from random import Random
from threading import Event

import httpx
import psutil

from tests.service.harness import Server, has_ended, new_name, ok, stored_files, until

KILLS, SEED = int(os.environ.get("TEST_KILLS", 4)), int(os.environ.get("TEST_SEED", 1))
TRAINING = {
    "label": "y",
    "params": {"eta": 0.01, "subsample": 0.7, "max_depth": 4, "nthread": 1},
    "num_boost_round": 3000,
    "validation": {"fraction": 0.2},
    "time_limit_seconds": 3600,  # so that an early round is the best, and must outlast the kills
}


class Victim(Server):
    waits_until_ready = True

    def _is_ready(self):
        return not self.waits_until_ready or super()._is_ready()

    def insist(self, method, path, **request):
        """Send a request, with one key, until it gets a reply."""

        def send():
            with suppress(httpx.TransportError):
                return self.request(method, path, headers=key, **request)

        key = {"Idempotency-Key": new_name()}
        return until(send, seconds=300)

    def everything(self, path):
        page = {"next": None}
        while True:
            page = ok(self.get(path, params={"cursor": page["next"]} if page["next"] else {}))
            yield from page["items"]
            if not page["next"]:
                return

    def kill(self, target):
        if target != "api":
            self.worker().kill()
        if target != "worker":
            children = psutil.Process(self.process.pid).children()
            self.process.kill()
            self.process.wait()
            until(lambda: all(map(has_ended, children)))
            self.start()

    def has_checkpoint(self):
        with closing(sqlite3.connect(self.data_dir / "boostyard.db")) as database:
            return database.execute("SELECT 1 FROM jobs WHERE status = 'running' AND checkpoint_round > 0").fetchall()

    def wait_for(self, moment, delay):
        if moment == "checkpointed":
            return until(self.has_checkpoint, seconds=300)
        if moment != "any":
            self.insist("GET", "/v2/health/live")
        if moment == "training":
            self.wait_for_progress()
        return time.sleep(delay)

    def wait_for_progress(self):
        def rounds():
            running = ok(self.insist("GET", "/v1/jobs?status=running"))["items"]
            return [job["progress"]["round"] for job in running if job["progress"]["round"]]

        before = until(rounds, seconds=300)
        until(lambda: rounds() not in ([], before), seconds=300)


class Clients:
    """They remember what was acknowledged."""

    def __init__(self, server, table, model_file):
        self.server, self.table, self.model_file, self.stopping = server, table, model_file, Event()
        self.datasets, self.trainings, self.scorings, self.imports, self.promoted = set(), [], [], set(), None

    def upload(self):
        dataset = ok(self.server.insist("POST", "/v1/datasets", content=self.table), 201)["id"]
        self.datasets.add(dataset)
        return dataset

    def delete(self, path):
        assert self.server.insist("DELETE", path).status_code in (204, 404)  # 404 if the first reply was lost

    def submit(self, **request):
        return ok(self.server.insist("POST", "/v1/jobs", json=request), 202)["id"]

    def run_jobs(self):
        while not self.stopping.is_set():
            dataset = self.upload()
            self.scorings.append(self.submit(kind="predict", dataset=dataset, model="reference"))
            self.trainings.append(job := self.submit(dataset=dataset, model="trained", **TRAINING))
            until(partial(self.has_ended, job), seconds=1800)

    def has_ended(self, job):
        return ok(self.server.insist("GET", f"/v1/jobs/{job}?wait=1"))["status"] not in ("queued", "running")

    def change_things(self):
        while not self.stopping.wait(0.02):
            self.datasets.remove(dataset := self.upload())
            self.delete(f"/v1/datasets/{dataset}")
            new = ok(self.server.insist("POST", "/v1/models/imported/import", content=self.model_file), 201)["version"]
            assert new == (self.promoted or 0) + 1
            ok(self.server.insist("PUT", "/v1/models/imported/aliases/production", json={"version": new}))
            if self.promoted and self.promoted % 10:
                self.imports.remove(self.promoted)
                self.delete(f"/v1/models/imported@{self.promoted}")
            self.imports.add(new)
            self.promoted = new


def test_nothing_acknowledged_is_lost_stuck_or_doubled(tmp_path, frame):
    random, table = Random(SEED), frame.to_csv(index=False)
    # The lease is so long that only knowing its holder to be dead gets a job going again.
    settings = {"checkpoint_seconds": 0.05, "lease_seconds": 3600, "max_job_crashes": 1000}
    with (tmp_path / "log").open("w") as log, Victim(tmp_path / "data", log, **settings) as server:
        reference = server.train(first := server.upload(table), model="reference", **TRAINING)
        small = server.train(first, model="small")["model"]
        clients = Clients(server, table, server.get(f"/v1/models/{small}/export").content)
        targets = list(islice(cycle(["worker", "api", "worker", "both"]), KILLS))
        random.shuffle(targets)
        moments = ["checkpointed", *random.choices(["training", "serving", "any"], [4, 4, 2], k=KILLS - 1)]
        server.waits_until_ready = False
        with ThreadPoolExecutor() as pool:
            users = [pool.submit(clients.run_jobs), pool.submit(clients.change_things)]
            try:
                for target, moment in zip(targets, moments, strict=True):
                    server.wait_for(moment, random.uniform(0, 1.2))
                    server.kill(target)
                    assert not any(user.done() and user.result() for user in users)
            finally:
                clients.stopping.set()
        for user in users:
            user.result()

        jobs = {job["id"]: job for job in server.everything("/v1/jobs")}
        assert len(jobs) == 2 + len(clients.trainings) + len(clients.scorings)
        assert {job["status"] for job in jobs.values()} == {"succeeded"}
        versions = list(server.everything("/v1/models"))
        published = [
            (version["job"], version["model"]) for version in reversed(versions) if version["name"] == "trained"
        ]
        assert published == [(job, f"trained@{at}") for at, job in enumerate(clients.trainings, 1)]
        expected = server.get("/v1/models/reference/export").content
        for job, model in published:
            assert server.get(f"/v1/models/{model}/export").content == expected
            assert all(jobs[job][field] == reference[field] for field in ("history", "best_round", "warnings"))
        [result] = {server.get(f"/v1/jobs/{job}/result").text for job in clients.scorings}
        assert len(result.splitlines()) == 1 + len(frame)

        datasets = {dataset["id"] for dataset in server.everything("/v1/datasets")}
        assert datasets == {first, *clients.datasets}
        assert len({server.get(f"/v1/datasets/{each}/preview?rows=1000").text for each in datasets}) == 1
        assert {version["version"] for version in versions if version["name"] == "imported"} == clients.imports
        for version in clients.imports:
            assert server.get(f"/v1/models/imported@{version}/export").content == clients.model_file
        assert server.describe("imported@production")["version"] == clients.promoted

        needed = Counter(datasets=len(datasets), models=len(versions), results=len(clients.scorings))
        until(lambda: stored_files(server.data_dir) == needed)
    assert '"level":"error"' not in (tmp_path / "log").read_text()
    resumed = sum(job["resumed_from"] is not None for job in jobs.values())
    assert resumed
    print(f"Killed {dict(Counter(targets))} while {dict(Counter(moments))}.")
    print(f"{len(jobs)} jobs, {resumed} resumed; {clients.promoted} promotions.")

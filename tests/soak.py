"""Mixed use of one server at a steady, modest rate: python -m tests.soak [SECONDS]

It fails on any unexpected reply, 5xx included, on a process that is replaced, and on growth in memory or open files.
"""

import sys
import time
from collections import Counter, deque
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Event

import numpy as np
import pandas as pd
import psutil

from tests.service.harness import Server, ok, records

BOOSTERS = "gbtree", "gblinear", "gbtree", "ffm"
NOISE = {"MB": 10, "open files": 4}


def new_frame(seed, n_rows=3000):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(n_rows, 6)).round(3), columns=list("abcdef"))
    frame["colour"] = random.choice(["red", "green", "blue"], n_rows)
    return frame.assign(y=np.where(frame.a * frame.b + frame.c + (frame.colour == "red") > 0, "yes", "no"))


class Soak:
    def __init__(self, server):
        self.server, self.done, self.stopping = server, Counter(), Event()
        self.rows, self.versions = records(new_frame(0, 200).drop(columns="y")), deque()
        self.processes, self.samples = {"API": psutil.Process(server.process.pid), "worker": server.worker()}, []
        self.train_and_promote(0)

    def repeat(self, action, seconds):
        for turn in count(1):
            if self.stopping.wait(seconds):
                return
            action(turn)
            self.done[action.__name__] += 1

    def delete(self, path):
        response = self.server.delete(path)
        assert response.status_code == 204, response.text

    def upload(self, turn):
        frame = new_frame(turn)
        content = frame.to_csv(index=False) if turn % 2 else frame.to_parquet(index=False)
        dataset = ok(self.server.post("/v1/datasets", content=content, headers={"Idempotency-Key": str(turn)}), 201)
        self.delete(f"/v1/datasets/{dataset['id']}")

    def train_and_promote(self, turn):
        server, dataset = self.server, self.server.upload(new_frame(turn))
        fields = {"params": {"booster": BOOSTERS[turn % 4]}, "validation": {"fraction": 0.2}, "num_boost_round": 20}
        model = server.train(dataset, model="m", **fields)["model"]
        ok(server.post(f"/v1/models/{model}/evaluate", json={"dataset": dataset}))
        ok(server.put("/v1/models/m/aliases/production", json={"version": int(model.partition("@")[2])}))
        job = ok(server.post("/v1/jobs?wait=100", json={"kind": "predict", "dataset": dataset, "model": "m"}), 202)
        assert server.get(f"/v1/jobs/{job['id']}/result").status_code == 200, job
        self.delete(f"/v1/datasets/{dataset}")
        self.versions.append(model)
        if len(self.versions) > 5:
            self.delete(f"/v1/models/{self.versions.popleft()}")

    def predict_one(self, turn):
        assert len(self.server.predict("m", [self.rows[turn % 200]])["predictions"]) == 1

    def predict_many(self, _turn):
        assert len(self.server.predict("m", self.rows)["predictions"]) == 200

    def measure(self, _turn):
        assert self.server.get("/metrics").status_code == 200
        sample = {}
        for name, process in self.processes.items():
            sample[name, "MB"], sample[name, "open files"] = process.memory_info().rss / 2**20, process.num_fds()
        self.samples.append(sample)

    def run(self, seconds):
        pauses = {self.predict_one: 0.02, self.predict_many: 0.2, self.upload: 1, self.train_and_promote: 1.5}
        with ThreadPoolExecutor(len(pauses) + 1) as pool:
            users = [pool.submit(self.repeat, *each) for each in [*pauses.items(), (self.measure, seconds / 200)]]
            try:
                wait(users, seconds, FIRST_EXCEPTION)
            finally:
                self.stopping.set()
        for user in users:
            user.result()

    def growth(self):
        """Prints each quarter's medians. The first quarter fills the caches, so growth counts from the second."""
        quarters = np.array_split(self.samples, 4)
        for name, unit in self.samples[0]:
            levels = [median(sample[name, unit] for sample in quarter) for quarter in quarters]
            print(f"{name}, {unit}:", *(f"{level:.1f}" for level in levels))
            if levels[3] - levels[1] > NOISE[unit]:
                yield f"{name} grew by {levels[3] - levels[1]:.1f} {unit}."


def main(seconds=600):
    # A small model cache, so that it is full before growth counts.
    with (
        TemporaryDirectory() as folder,
        (log := Path(folder) / "log").open("w") as lines,
        Server(Path(folder) / "data", lines, model_cache_mb=1, api_key="soak") as server,
    ):
        soak, began = Soak(server), time.monotonic()
        try:
            soak.run(float(seconds))
        finally:
            faults = [line for line in log.read_text().splitlines() if '"level":"info"' not in line]
            print(*faults, f"In {time.monotonic() - began:.0f} s: {dict(soak.done)}", sep="\n")
    sys.exit(" ".join([*soak.growth(), *(["The log has faults."] if faults else [])]) or None)


if __name__ == "__main__":
    main(*sys.argv[1:])

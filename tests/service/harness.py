"""A real server process, and a client with a few conveniences."""

import io
import os
import socket
import subprocess
import sys
import time
import uuid
from collections import Counter
from contextlib import suppress

import httpx
import pandas as pd
import psutil
import pyarrow as pa

# Learns nothing and never ends, until it is cancelled.
ENDLESS = {"num_boost_round": 1_000_000, "params": {"eta": 0, "max_depth": 12, "min_child_weight": 0, "nthread": 1}}


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def stored_files(data_dir):
    """How many there are of each kind, counting those in scratch space."""
    paths = [*data_dir.glob("files/*"), data_dir / "scratch"]
    return Counter(path.name for path in paths for _, _, names in os.walk(path) for _ in names)


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refusal(response, status=422):
    """The detail of a problem document."""
    problem = ok(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert problem.keys() == {"title", "status", "code", "detail"}
    assert problem["status"] == status
    return problem["detail"]


def new_name():
    return f"m{uuid.uuid4().hex[:10]}"


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


class Server(httpx.Client):
    wrapper = ()  # a command that runs the server

    def __init__(self, data_dir, log=None, **settings):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        super().__init__(base_url=f"http://127.0.0.1:{self.port}", timeout=120, trust_env=False)
        self.data_dir, self.log = data_dir, log
        if "api_key" in settings:
            self.headers["authorization"] = f"Bearer {settings['api_key']}"
        self.environment = {f"BOOSTYARD_{name.upper()}": str(value) for name, value in settings.items()}

    def start(self):
        command = [sys.executable, "-m", "service", "serve", "--port", str(self.port), "--data-dir", str(self.data_dir)]
        self.process = subprocess.Popen([*self.wrapper, *command], env=os.environ | self.environment, stderr=self.log)
        until(self._is_ready, seconds=600)

    def _is_ready(self):
        assert self.process.poll() is None, "the server exited"
        try:
            return self.get("/v2/health/ready").status_code == 200
        except httpx.TransportError:
            return False

    def __enter__(self):
        super().__enter__()
        try:
            self.start()
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *failure):
        self.process.terminate()
        self.process.wait(30)
        super().__exit__(*failure)

    def worker(self):
        def is_worker(child):
            with suppress(psutil.NoSuchProcess):  # one that has just been killed
                return "--multiprocessing-fork" in child.cmdline()

        return until(lambda: next(filter(is_worker, psutil.Process(self.process.pid).children()), None))

    def upload(self, data, **options):
        """The id of a new dataset, from a data frame or from text."""
        if isinstance(data, pd.DataFrame):
            data = data.to_parquet(index=False)
        return ok(self.post("/v1/datasets", content=data, params=options), 201)["id"]

    def submit(self, dataset, wait=0, **fields):
        request = {"dataset": dataset, "label": "y", "model": new_name()} | fields
        return self.post("/v1/jobs", json=request, params={"wait": wait})

    def train(self, dataset, **fields):
        job = ok(self.submit(dataset, wait=100, **{"num_boost_round": 10} | fields), 202)
        assert job["status"] == "succeeded", job["error"]
        return job

    def job(self, job_id, wait=0):
        return ok(self.get(f"/v1/jobs/{job_id}", params={"wait": wait}))

    def start_endless(self, dataset, **fields):
        job_id = ok(self.submit(dataset, **ENDLESS | fields), 202)["id"]
        until(lambda: self.job(job_id)["progress"]["round"])
        return job_id

    def predict(self, model, rows, **options):
        rows = records(rows) if isinstance(rows, pd.DataFrame) else rows
        return ok(self.post(f"/v1/models/{model}/predict", json={"rows": rows}, params=options))

    def describe(self, model):
        return ok(self.get(f"/v1/models/{model}"))


def read_table(response):
    assert response.status_code == 200, response.text
    media_type, content = response.headers["content-type"], io.BytesIO(response.content)
    if "arrow" in media_type:
        return pa.ipc.open_stream(content).read_pandas()
    return pd.read_parquet(content) if "parquet" in media_type else pd.read_csv(content)

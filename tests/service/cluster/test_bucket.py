"""Workers that read from an object store, each with credentials of its own."""

import os

import numpy as np
import pandas as pd

from benchmarks.dask_cluster import DaskCluster
from tests.service.backends import new_bucket
from tests.service.cluster.test_jobs import SPREAD, assert_as_here
from tests.service.harness import Server, ok


def test_workers_fetch_their_own_row_groups_and_one_without_the_key_is_named(tmp_path, monkeypatch):
    url, random = new_bucket(monkeypatch), np.random.default_rng(0)
    with (
        DaskCluster(tmp_path) as dask,
        Server(tmp_path / "data", storage_url=url, dask_scheduler=dask.address) as api,
    ):
        dask.add_workers(1, 1)
        dataset = api.upload(pd.DataFrame(random.standard_normal((300_000, 3)), columns=["a", "b", "y"]))
        model = assert_as_here(api, dataset, validation={"fraction": 0.1})["model"]
        assert len(list(tmp_path.glob("*/*/copies/files/datasets*"))) == 1  # of the one that picked the shares
        scoring = {"kind": "predict", "dataset": dataset, "model": model} | SPREAD
        assert ok(api.post("/v1/jobs?wait=100", json=scoring), 202)["progress"]["round"] == 300_000

        dask.add_workers(1, AWS_SECRET_ACCESS_KEY="another")
        error = ok(api.submit(dataset, wait=100, num_boost_round=1, **SPREAD), 202)["error"]
        assert "cannot read the job's dataset in the file store" in error["detail"]
        assert os.environ["AWS_SECRET_ACCESS_KEY"] not in error["detail"] + dask.log.read_text()

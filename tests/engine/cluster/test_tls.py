"""TLS, turned on as the manual says."""

import re
import subprocess
from pathlib import Path

import dask.config
import pytest

from benchmarks.dask_cluster import DaskCluster
from engine.cluster.connection import Cluster
from engine.cluster.errors import ClusterError
from engine.training import Schedule
from tests.engine.cluster.test_training import assert_as_on_one_machine
from tests.engine.tree.problems import make_examples


def follow_the_manual(folder):
    """The variables that its commands set."""
    page = (Path(__file__).parents[3] / "docs" / "cluster.md").read_text()
    [commands] = re.findall(r"```sh\n(openssl .*?)```", page, re.DOTALL)
    folder.mkdir()
    printed = subprocess.run(["bash", "-ec", f"{commands} env"], cwd=folder, capture_output=True, text=True, check=True)
    return dict(re.findall(r"^(DASK_\w+)=(.*)", printed.stdout, re.MULTILINE))


def configured(variables):
    return dask.config.set(dask.config.merge(dask.config.config, dask.config.collect_env(variables)))


def test_workers_train_over_tls_and_a_stranger_is_kept_out(tmp_path):
    ours, strangers = follow_the_manual(tmp_path / "ours"), follow_the_manual(tmp_path / "strangers")
    with configured(ours), DaskCluster(tmp_path, "tls", **ours) as started:
        started.add_workers(1, 1)
        with Cluster(started.address, 60) as cluster:
            assert [worker[:6] for worker in cluster.workers()] == ["tls://"] * 2
            assert_as_on_one_machine(cluster, 2, {}, [make_examples()], Schedule(2))
        trusting = strangers | {name: ours[name] for name in ours if name.endswith("CA_FILE")}
        with configured(trusting), pytest.raises(ClusterError, match="TLS"):
            Cluster(started.address, 0.5)

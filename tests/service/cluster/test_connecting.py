"""A cluster that cannot be used fails a job quickly, and says why."""

import sys
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from benchmarks.dask_cluster import DaskCluster
from service.cluster.access import ClusterUnavailableError, connected
from service.cluster.refusals import require_scheduler
from service.errors import InvalidInputError
from service.settings import Settings
from tests.service.backends import dead_port


def connect(address, seconds=30):
    return connected(address, Settings(dask_timeout_seconds=seconds), SimpleNamespace(pulse=lambda: None))


def test_a_scheduler_must_be_named_and_dask_installed(monkeypatch):
    with pytest.raises(InvalidInputError, match="Set BOOSTYARD_DASK_SCHEDULER"):
        require_scheduler(Settings())
    with pytest.raises(ValidationError, match="must be like tcp://"):
        Settings(dask_scheduler="tcp://user:password@127.0.0.1:1")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InvalidInputError, match=r"Install boostyard\[cluster\]"):
        require_scheduler(Settings(dask_scheduler="tcp://127.0.0.1:1"))


@pytest.mark.parametrize("protocol", ["tcp", "tls"])
def test_an_unreachable_scheduler(protocol):
    with (
        dead_port() as port,
        pytest.raises(ClusterUnavailableError, match=f"{port} cannot be reached"),
        connect(f"{protocol}://127.0.0.1:{port}", 0.2),
    ):
        pass


def test_no_workers_then_one_of_another_version_then_no_scheduler(tmp_path):
    (metadata := tmp_path / "boostyard-0.0.1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: boostyard\nVersion: 0.0.1\n")
    with DaskCluster(tmp_path, PYTHONPATH=str(tmp_path)) as dask:
        with pytest.raises(ClusterUnavailableError, match="has no workers"), connect(dask.address, 1) as cluster:
            cluster.recruit()
        dask.add_workers(1)
        with pytest.raises(ClusterUnavailableError, match=r"has boostyard 0\.0\.1"), connect(dask.address) as cluster:
            cluster.recruit()
        with pytest.raises(ClusterUnavailableError, match="send the job again"), connect(dask.address, 1) as cluster:
            dask.scheduler.kill()
            dask.scheduler.wait()
            cluster.recruit()

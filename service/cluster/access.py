"""How a job reaches the cluster, and how its workers reach the file store."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

from engine.budget import MEGABYTE
from engine.cluster.connection import Cluster
from engine.cluster.errors import ClusterError
from engine.cluster.member import Member
from service.errors import ServiceError, StoreUnavailableError
from service.files import FileStore, dataset_file
from service.jobs.attempt import Attempt, Reporter
from service.memory import usable_memory
from service.settings import Settings


class ClusterUnavailableError(ServiceError):
    status = 503
    code = "cluster_unavailable"
    title = "Cluster unavailable"


@contextmanager
def connected(address: str, settings: Settings, reporter: Reporter) -> Iterator[Cluster]:
    try:
        with Cluster(address, settings.dask_timeout_seconds, reporter.pulse) as cluster:
            yield cluster
    except ClusterError as failure:
        raise ClusterUnavailableError(str(failure)) from failure


class Errand(NamedTuple):
    """All that a worker is told of a job. It gets none of the server's secrets, and uses its own AWS_* variables."""

    attempt: Attempt
    storage_url: str

    @classmethod
    def of(cls, attempt: Attempt, settings: Settings) -> Self:
        return cls(attempt, settings.storage_url or (settings.data_dir.absolute() / "files").as_uri())

    def files(self, member: Member) -> FileStore:
        own = Settings.model_construct(storage_url=self.storage_url, data_dir=member.folder)
        try:
            files = FileStore(own, member.folder)
            files.check(dataset_file(self.attempt.request.dataset))
        except (OSError, StoreUnavailableError) as failure:
            raise ClusterError(
                f"The Dask worker {member.address.worker} cannot read the job's dataset in the file store. Give every "
                "worker the store's folder at the same path, or the AWS_* variables for its bucket."
            ) from failure
        return files

    def megabytes(self, member: Member) -> int:
        """As on one machine, a job that names no limit gets half of what there is."""
        return self.attempt.request.memory_limit_mb or int(min(member.memory_bytes, usable_memory())) // MEGABYTE // 2

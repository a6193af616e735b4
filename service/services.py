"""The long-lived parts of an API process, started and stopped together."""

import signal
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from typing import TypeVar

import pyarrow as pa
from anyio import CapacityLimiter, to_thread
from sqlalchemy import Engine

from engine.warmup import warm_serving
from service.database import open_database
from service.datasets.store import DatasetStore
from service.errors import NotReadyError, OverloadedError
from service.files import FileStore, scratch_folder
from service.idempotency import Replies
from service.jobs.queue import JobQueue, outlive
from service.jobs.supervisor import Supervisor
from service.jobs.watch import JobWatcher
from service.loose_files import sweep
from service.memory import finish_loading
from service.models.catalog import Catalog
from service.models.store import ModelStore
from service.monitoring.logs import log
from service.processes import Commons
from service.settings import Settings
from service.tables.scoring import warm_readers

Result = TypeVar("Result")


class Services:
    def __init__(self, settings: Settings, database: Engine, files: FileStore, commons: Commons) -> None:
        self.settings, self.files, self.commons = settings, files, commons
        self.datasets = DatasetStore(database, files)
        self.models = ModelStore(database, files, commons.revision)
        self.catalog = Catalog(self.models, files, settings.model_cache_mb << 20)
        self.jobs = JobQueue(database, self.datasets, self.models, settings)
        self.watcher = JobWatcher(self.jobs)
        self.replies = Replies(database, settings.idempotency_seconds)
        tidy = partial(sweep, database, files)
        self.supervisors = [Supervisor(self.jobs, files, settings, tidy) for _ in range(settings.workers)]
        self.is_warm = self.is_ready = False
        self._heavy_threads = CapacityLimiter(2 * settings.threads)

    def warm_up(self) -> None:
        """Compile, while the workers do the same. A server that can never become ready stops."""
        try:
            warm_readers()
            warm_serving()
            finish_loading()
            self.is_warm = True
            for supervisor in self.supervisors:
                supervisor.first_start.result()
        except Exception as failure:
            log.exception("The server cannot become ready: %s", failure)  # no user's data has a part in this
            signal.raise_signal(signal.SIGTERM)
        else:
            self.is_ready = True
            log.info("Ready")

    def check_warm(self) -> None:
        if not self.is_warm:
            raise NotReadyError("The server is still starting. Try again in a moment.")

    async def offload(self, work: Callable[[], Result]) -> Result:
        """Do heavy work off the event loop, oldest first, on threads that quick requests do not depend on."""
        if self._heavy_threads.statistics().tasks_waiting >= self.settings.max_waiting_requests:
            raise OverloadedError("Too many large requests are waiting. Try again in a moment.")
        return await to_thread.run_sync(work, limiter=self._heavy_threads)


@asynccontextmanager
async def start_services(settings: Settings, commons: Commons) -> AsyncIterator[Services]:
    pa.set_cpu_count(settings.threads)
    with ExitStack() as stack:
        database = open_database(settings.database)
        stack.callback(database.dispose)
        files = FileStore(settings, stack.enter_context(scratch_folder(settings.data_dir, partial(outlive, database))))
        services = Services(settings, database, files, commons)
        for supervisor in services.supervisors:
            supervisor.start()
            stack.callback(supervisor.stop)
        if commons.rank:
            services.warm_up()  # before it takes a connection, as the server is ready already
        else:
            threading.Thread(target=services.warm_up, name="warm-up", daemon=True).start()
        yield services

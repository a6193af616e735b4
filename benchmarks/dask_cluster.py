"""A real Dask scheduler and workers, each a process of its own, on loopback. Tests use it too."""

import os
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any, Self

from distributed import Client
from distributed.protocol import pickle

_PATIENCE_SECONDS = 600


class DaskCluster:
    def __init__(self, folder: Path, protocol: str = "tcp", **environment: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"{protocol}://127.0.0.1:{free.getsockname()[1]}"
        self.folder, self.log = folder, folder / "dask.log"
        self.workers: dict[str, subprocess.Popen[bytes]] = {}
        self._environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])} | environment
        self._processes: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        self.scheduler = self._start("scheduler", ["--host", self.address], {})
        try:
            self.client: Any = Client(self.address, timeout=60, set_as_default=False)
        except BaseException:
            self.scheduler.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        for process in reversed(self._processes):
            process.kill()
            process.wait()

    def _start(self, role: str, options: list[str], environment: dict[str, str]) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *options]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with self.log.open("a") as log:
            process = subprocess.Popen(command, env=self._environment | environment, stderr=log, cwd=self.folder)
        self._processes.append(process)
        return process

    def add_workers(self, *threads: int, preload: bool = False, **environment: str) -> list[str]:
        """One for each count of threads. Returns their names, once all have joined."""
        names = [f"w{len(self._processes) + number}" for number in range(len(threads))]
        for name, count in zip(names, threads, strict=True):
            options = [self.address, "--host", "127.0.0.1", "--no-nanny", "--name", name, "--nthreads", str(count)]
            options += ["--memory-limit", "0", "--local-directory", str(self.folder)]
            options += ["--preload", "service.cluster.preload"] * preload
            self.workers[name] = self._start("worker", options, environment)
        self.client.wait_for_workers(len(self.workers), timeout=_PATIENCE_SECONDS)
        return names

    def kill(self, name: str) -> None:
        process = self.workers.pop(name)
        process.kill()
        process.wait()

    def members(self) -> set[str]:
        """The footholds that jobs have on the workers."""
        return set().union(*self.client.run(lambda dask_worker: set(dask_worker.state.actors)).values())

    def traffic(self) -> list[Counter[str]]:
        """What each worker's members have received since the last look, which starts the count.

        `receive` counts messages from other workers, `call` those from the job, and `bytes` what both kinds held.
        """
        return list(self.client.run(_read_meter).values())


def _read_meter(dask_worker: Any) -> Counter[str]:
    counted = Counter[str](getattr(dask_worker, "meter", ()))
    meter: Counter[str] = Counter()
    dask_worker.meter = meter

    async def count(**message: Any) -> Any:
        meter.update({message["function"]: 1, "bytes": len(pickle.dumps(message["args"]))})
        return await dask_worker.actor_execute(**message)

    dask_worker.handlers["actor_execute"] = count
    return counted

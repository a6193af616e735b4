"""A real Dask scheduler and workers, each a process of its own, on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

from distributed import Client

ROOT = Path(__file__).parents[1]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class DaskCluster:
    def __init__(self, folder, protocol="tcp", environment=None, **client_options):
        self.folder, self.address, self.workers = folder, f"{protocol}://127.0.0.1:{free_port()}", {}
        self._environment = os.environ | {"PYTHONPATH": str(ROOT)} | (environment or {})
        self._client_options, self._processes = client_options, []
        self.log = folder / "dask.log"

    def __enter__(self):
        self.scheduler = self._start("scheduler", "--host", self.address)
        try:
            self.client = Client(self.address, timeout=120, set_as_default=False, **self._client_options)
        except BaseException:
            self.scheduler.kill()
            raise
        return self

    def __exit__(self, *_):
        self.client.close()
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self, role, *options, environment=None):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *options]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with self.log.open("a") as log:
            process = subprocess.Popen(
                command, env=self._environment | (environment or {}), stderr=log, cwd=self.folder
            )
        self._processes.append(process)
        return process

    def add_workers(self, count=1, *options, threads=1, environment=None):
        """Returns their names, once all have joined."""
        names = [f"w{len(self._processes) + number}" for number in range(count)]
        for name in names:
            own = "--name", name, "--nthreads", str(threads), "--local-directory", str(self.folder), *options
            self.workers[name] = self._start(
                "worker", self.address, "--host", "127.0.0.1", "--no-nanny", *own, environment=environment
            )
        self.client.wait_for_workers(len(self.workers), timeout=600)
        return names

    def kill(self, name):
        process = self.workers.pop(name)
        process.kill()
        process.wait()

    def n_members(self):
        """How many footholds jobs have on the workers."""
        return sum(self.client.run(lambda dask_worker: len(dask_worker.state.actors)).values())

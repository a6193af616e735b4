"""A real server on loopback, for timing through HTTP."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import httpx

_PATIENCE_SECONDS = 600


class Running(NamedTuple):
    url: str
    process: subprocess.Popen[bytes]
    seconds_to_ready: float


@contextmanager
def serving(arguments: Sequence[str], ready_path: str, environment: dict[str, str]) -> Iterator[Running]:
    """Run `python ARGUMENTS --port PORT` until the block ends."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, start = f"http://127.0.0.1:{port}", time.perf_counter()
    command = [sys.executable, *arguments, "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.DEVNULL) as process:
        try:
            with httpx.Client(base_url=url) as client:
                while not _answers(client, ready_path):
                    if process.poll() is not None or time.perf_counter() - start > _PATIENCE_SECONDS:
                        raise RuntimeError(f"{' '.join(command)} did not become ready")
                    time.sleep(0.05)
            yield Running(url, process, time.perf_counter() - start)
        finally:
            process.terminate()


@contextmanager
def running_server(data_dir: Path | None = None, **settings: object) -> Iterator[Running]:
    """boostyard, on a new data folder unless one is given."""
    environment = {f"BOOSTYARD_{name.upper()}": str(value) for name, value in settings.items()}
    with TemporaryDirectory() as folder:
        arguments = ["-m", "service", "serve", "--data-dir", str(data_dir or folder)]
        with serving(arguments, "/v2/health/ready", environment) as running:
            yield running


def _answers(client: httpx.Client, path: str) -> bool:
    with suppress(httpx.TransportError):
        return client.get(path).is_success
    return False

"""The HTTP server: one API process, and any further ones that share its socket."""

import asyncio
import multiprocessing
import socket
import sys
from multiprocessing.process import BaseProcess

import uvicorn
from starlette.types import ASGIApp

from service.admission import Admission
from service.app import create_app
from service.connection import Connection
from service.gate import Gate
from service.inference.shortcut import PredictShortcut
from service.monitoring.logs import configure_logs, log
from service.monitoring.monitor import Monitor
from service.monitoring.tally import Tally
from service.processes import Commons, become_child
from service.settings import Settings

_DRAIN_SECONDS = 10
_TICKS_PER_SECOND = 10  # uvicorn's
_SWITCH_SECONDS = 0.0005  # the loop waits this long for a busy thread several times in each request


def build_stack(settings: Settings, commons: Commons) -> ASGIApp:
    """From the inside out. Each layer is plain ASGI, as it is on the path of every small prediction."""
    app: ASGIApp = PredictShortcut(create_app(settings, commons))
    app = Admission(app, settings.max_open_requests)
    app = Gate(app, settings)
    return Monitor(app, Tally(commons.tallies[commons.rank]), settings.access_log)


class _Server(uvicorn.Server):
    def __init__(self, settings: Settings, commons: Commons) -> None:
        sys.setswitchinterval(_SWITCH_SECONDS)
        config = uvicorn.Config(
            build_stack(settings, commons),
            host=settings.host,
            port=settings.port,
            lifespan="on",
            http=Connection,
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.lifespan.state["services"].watcher.close()  # or those who wait for a job would hold up the drain
        await super().shutdown(sockets)


class _FirstServer(_Server):
    """Has the workers. Once it is ready, so that nothing is compiled twice, it keeps the other processes running."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._commons = settings, Commons.among(settings.api_processes)
        super().__init__(settings, self._commons)
        self.listener = self.config.bind_socket()
        self._others: dict[int, BaseProcess] = {}

    async def on_tick(self, counter: int) -> bool:
        if not self.should_exit and counter % _TICKS_PER_SECOND == 0 and self.lifespan.state["services"].is_ready:
            for rank in range(1, self._settings.api_processes):
                self._keep_running(rank)
        return await super().on_tick(counter)

    def _keep_running(self, rank: int) -> None:
        if process := self._others.get(rank):
            if process.is_alive():
                return
            log.warning("Replacing an API process, which ended with status %s", process.exitcode)
        arguments = self._settings.model_copy(update={"workers": 0}), self._commons._replace(rank=rank), self.listener
        self._others[rank] = multiprocessing.get_context("spawn").Process(target=_join_in, args=arguments, daemon=True)
        self._others[rank].start()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for process in self._others.values():
            process.terminate()
        drains = (asyncio.to_thread(process.join, _DRAIN_SECONDS + 1) for process in self._others.values())
        await asyncio.gather(super().shutdown(sockets), *drains)


def _join_in(settings: Settings, commons: Commons, listener: socket.socket) -> None:
    become_child()
    _Server(settings, commons).run([listener])


def run_server(settings: Settings) -> None:
    configure_logs()
    server = _FirstServer(settings)
    server.run([server.listener])

"""The HTTP server."""

import logging
import socket

import uvicorn

from service.app import create_app
from service.inference.shortcut import PredictShortcut
from service.settings import Settings

_DRAIN_SECONDS = 10


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.lifespan.state["services"].watcher.close()  # or those who wait for a job would hold up the drain
        await super().shutdown(sockets)


def run_server(settings: Settings) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    logging.getLogger("alembic").setLevel(logging.WARNING)
    config = uvicorn.Config(
        PredictShortcut(create_app(settings)),
        host=settings.host,
        port=settings.port,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=settings.access_log,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    _Server(config).run()

"""A bound on the requests that one process holds at a time."""

import asyncio

from starlette.types import ASGIApp, Receive, Scope, Send

from service.errors import OverloadedError
from service.routing import refuse

_NEVER_REFUSED = "/v2/health/", "/metrics"  # overload is when they matter most


class Admission:
    def __init__(self, app: ASGIApp, places: int) -> None:
        self._app, self._free = app, places

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].startswith(_NEVER_REFUSED):
            return await self._app(scope, receive, send)
        if not self._free:
            full = OverloadedError("The server has as many requests as it can hold. Try again in a moment.")
            return await refuse(full, scope, receive, send)
        self._free -= 1
        try:
            return await self._app(scope, receive, send)
        finally:
            # Small predictions never overlap: they queue in the event loop. Keeping a place until the loop's next
            # turn bounds that queue too.
            asyncio.get_running_loop().call_soon(self._release)

    def _release(self) -> None:
        self._free += 1

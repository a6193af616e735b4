"""Gives each request an id, and counts and logs it when it ends."""

import re
from collections.abc import Awaitable
from contextvars import ContextVar
from dataclasses import dataclass
from random import getrandbits
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.monitoring.logs import log, request_id
from service.monitoring.tally import OTHER, Labels, Tally

_ID_HEADER = b"x-request-id"
_FIT_ID = re.compile(rb"[\w.:-]{1,128}")


@dataclass(slots=True)
class _Outcome:
    status: int = 500  # which the server sends if the application fails to reply
    model: str | None = None
    rows: int = 0


_outcome: ContextVar[_Outcome | None] = ContextVar("outcome", default=None)


def note_prediction(reference: str, n_rows: int) -> None:
    """Say what the present request has scored."""
    if outcome := _outcome.get():
        outcome.model, outcome.rows = reference, n_rows


class Monitor:
    def __init__(self, app: ASGIApp, tally: Tally, logs_all: bool) -> None:
        self._app, self._tally, self._logs_all = app, tally, logs_all

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, outcome = perf_counter(), _Outcome()
        given = dict(scope["headers"]).get(_ID_HEADER)
        identity = given if given and _FIT_ID.fullmatch(given) else b"%016x" % getrandbits(64)
        request_id.set(identity.decode())
        _outcome.set(outcome)

        def send_with_id(message: Message) -> Awaitable[None]:
            if "status" in message:
                outcome.status = message["status"]
                message["headers"] = [*message.get("headers", ()), (_ID_HEADER, identity)]
            return send(message)

        try:
            return await self._app(scope, receive, send_with_id)
        finally:
            self._record(scope, outcome, perf_counter() - start)

    def _record(self, scope: Scope, outcome: _Outcome, seconds: float) -> None:
        """Nothing that a client made up becomes a label. A path is logged only if it named something."""
        method, status, route = scope["method"], outcome.status, scope.get("route")
        if route is None or status == 405:
            labels = Labels(OTHER, OTHER, status, None)
        else:
            labels = Labels(method, route.path, status, outcome.model)
        self._tally.add(labels, seconds, outcome.rows)
        is_routine = status < 400 and (outcome.model or method in ("GET", "HEAD"))
        if self._logs_all or not (is_routine or labels.route == "/v2/health/ready"):
            fields = labels._asdict() | {
                "method": method,
                "path": scope["path"] if status < 300 else None,
                "rows": outcome.rows if outcome.model else None,
                "seconds": round(seconds, 6),
                "client": scope["client"][0] if scope.get("client") else None,
            }
            log.info("Request", extra={"fields": fields})

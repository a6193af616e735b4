"""Small predictions, answered ahead of FastAPI, whose routing alone costs more than the model does.

Anything else, and under /v1 any body that is not plainly {"rows": [...]}, goes on to the ordinary route.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, Protocol
from urllib.parse import parse_qsl

import orjson
from pydantic import ValidationError
from starlette.routing import compile_path
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.bodies import CURL_DEFAULT_TYPE
from service.inference.protocol import InferRequest
from service.inference.replies import JSON, Reply, Wanted, negotiate
from service.inference.schemas import Output, Scoring
from service.models.bundle import Bundle
from service.routing import refuse
from service.services import Services
from service.tables.rows import encode_rows

_JSON_TYPES = {None, JSON.encode(), f"{JSON}; charset=utf-8".encode(), CURL_DEFAULT_TYPE.encode()}
_MAX_BODY_BYTES = 64 << 10
_MAX_INLINE_STEPS = 50_000  # rows times the model's `row_cost`: about a millisecond


class _Question(Protocol):
    @property
    def n_rows(self) -> int: ...

    @property
    def output(self) -> Output: ...

    def reply(self, reference: str, bundle: Bundle, max_values: int) -> Reply: ...


class _RowsRequest(NamedTuple):
    rows: list[Any]
    n_rows: int
    output: Output
    absent_is_missing: bool
    media_type: str

    def reply(self, reference: str, bundle: Bundle, max_values: int) -> Reply:
        wanted = Wanted(reference, bundle, self.output, self.media_type, max_values)
        return wanted.reply(encode_rows(bundle.layout.inputs, self.rows, self.absent_is_missing))


def _read_rows(body: bytes, headers: dict[bytes, bytes], query: bytes) -> _RowsRequest | None:
    if not (scoring := _scoring(query)) or headers.get(b"content-type") not in _JSON_TYPES:
        return None
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError:
        return None
    if type(document) is not dict or len(document) != 1 or type(rows := document.get("rows")) is not list:
        return None
    media_type = negotiate(headers.get(b"accept", b"").decode("latin-1"))
    return _RowsRequest(rows, len(rows), scoring.output, scoring.absent == "missing", media_type)


class _Route:
    def __init__(self, path: str, read: Callable[[bytes, dict[bytes, bytes], bytes], _Question | None]) -> None:
        self.path, self.read, self.pattern = path, read, compile_path(path)[0]


_ROUTES = (
    _Route("/v1/models/{ref}/predict", _read_rows),
    _Route("/v2/models/{name}/infer", InferRequest),
    _Route("/v2/models/{name}/versions/{version}/infer", InferRequest),
)


class PredictShortcut:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or not (found := _find(scope["path"])):
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        if not 0 < int(headers.get(b"content-length", 0)) <= _MAX_BODY_BYTES:
            return await self._app(scope, receive, send)
        route, reference = found
        scope["route"] = route  # as FastAPI would, for metrics

        message = await receive()
        while message.get("more_body"):
            body = message["body"]
            message = await receive()
            message["body"] = body + message.get("body", b"")
        try:
            question = route.read(message.get("body", b""), headers, scope["query_string"])
            reply = question and await _reply(question, reference, scope["state"]["services"])
        except Exception as failure:
            return await refuse(failure, scope, receive, send)
        if not reply:
            return await self._app(scope, _replay(message, receive), send)
        await send({"type": "http.response.start", "status": 200, "headers": reply[1]})
        return await send({"type": "http.response.body", "body": reply[0]})


@lru_cache(maxsize=256)
def _find(path: str) -> tuple[_Route, str] | None:
    """The route, and the reference that the path holds: a name, and perhaps a version."""
    for route in _ROUTES:
        if found := route.pattern.fullmatch(path):
            return route, "@".join(found.groups())
    return None


async def _reply(question: _Question, reference: str, services: Services) -> Reply:
    version, bundle = await services.catalog.get(reference)
    steps, max_values = question.n_rows * bundle.model.row_cost, services.settings.max_reply_values
    if steps <= _MAX_INLINE_STEPS and question.output != "contributions" and services.is_warm:
        return question.reply(version.model, bundle, max_values)
    return await services.offload(lambda: question.reply(version.model, bundle, max_values))


@lru_cache(maxsize=64)
def _scoring(query: bytes) -> Scoring | None:
    try:
        return Scoring.model_validate(dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True)))
    except ValidationError:
        return None


def _replay(message: Message, receive: Receive) -> Receive:
    """`receive`, as if `message` had not been taken from it."""
    unread = [message]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again

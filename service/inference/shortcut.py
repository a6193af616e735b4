"""Predictions with small bodies, answered from memory and ahead of FastAPI, whose routing costs more than a model does.

Anything else, such as a form or options for reading, goes on to the ordinary route.
"""

from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import orjson
from pydantic import ValidationError
from starlette.routing import compile_path
from starlette.types import ASGIApp, Receive, Scope, Send

from engine.threads import Team
from service.bodies import CURL_DEFAULT_TYPE, FORM_TYPE
from service.errors import InvalidInputError
from service.inference.protocol import InferRequest
from service.inference.replies import JSON, Reply, Wanted, negotiate
from service.inference.schemas import Output, PredictOptions, Scoring
from service.models.bundle import Bundle
from service.routing import refuse
from service.services import Services
from service.tables.options import FIRST_BYTES
from service.tables.rows import encode_rows
from service.tables.source import GZIP_MAGIC

_JSON_TYPES = {None, JSON.encode(), f"{JSON}; charset=utf-8".encode(), CURL_DEFAULT_TYPE.encode()}
_FORM_TYPE = FORM_TYPE.encode()
_MAX_BODY_BYTES = 1 << 20
_MAX_INLINE_BYTES = 64 << 10  # of JSON that the event loop reads itself
_MAX_INLINE_STEPS = 50_000  # rows times the model's `row_cost`: about a millisecond


class _Request(NamedTuple):
    reference: str
    headers: dict[bytes, bytes]
    query: bytes
    body: bytes
    services: Services


async def _predict(request: _Request) -> Reply:
    reference, headers, query, body, services = request
    options, content_type, settings = _options(query), headers.get(b"content-type"), services.settings
    assert options
    version, bundle = await services.catalog.get(reference)
    media_type = negotiate(headers.get(b"accept", b"").decode("latin-1"))
    wanted = Wanted(version.model, bundle, options.output, media_type, settings.max_reply_values)
    rows = _plain_rows(body) if len(body) <= _MAX_INLINE_BYTES and content_type in _JSON_TYPES else None
    if rows is None:
        resolved = options.resolved(content_type.decode("latin-1") if content_type else None, None, body[:FIRST_BYTES])

        def read_and_reply() -> Reply:
            if not body.startswith(GZIP_MAGIC):
                return wanted.reply_to_file(body, resolved, settings)
            with services.files.scratch_file() as path:  # so that it is unpacked beside that, and not in /tmp
                path.write_bytes(body)
                return wanted.reply_to_file(path, resolved, settings)

        return await services.offload(read_and_reply)

    def reply() -> Reply:
        return wanted.reply(encode_rows(bundle.layout.inputs, rows, options.absent == "missing"))

    return reply() if _is_quick(len(rows), options.output, bundle, services) else await services.offload(reply)


def _plain_rows(body: bytes) -> list[Any] | None:
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError:
        return None
    return (
        rows if type(document) is dict and len(document) == 1 and type(rows := document.get("rows")) is list else None
    )


async def _infer(request: _Request) -> Reply:
    reference, headers, query, body, services = request
    asked = InferRequest(body, headers, query) if len(body) <= _MAX_INLINE_BYTES else None
    version, bundle = await services.catalog.get(reference)
    max_values = services.settings.max_reply_values
    if asked and _is_quick(asked.n_rows, asked.output, bundle, services):
        return asked.reply(version.model, bundle, max_values)

    def reply() -> Reply:
        with Team(services.settings.threads) as team:
            return (asked or InferRequest(body, headers, query)).reply(version.model, bundle, max_values, team)

    return await services.offload(reply)


def _is_quick(n_rows: int, output: Output, bundle: Bundle, services: Services) -> bool:
    return n_rows * bundle.model.row_cost <= _MAX_INLINE_STEPS and output != "contributions" and services.is_warm


class _Route:
    def __init__(self, path: str, answer: Callable[[_Request], Awaitable[Reply]]) -> None:
        self.path, self.answer, self.pattern = path, answer, compile_path(path)[0]


_ROUTES = (
    _Route("/v1/models/{ref}/predict", _predict),
    _Route("/v2/models/{name}/infer", _infer),
    _Route("/v2/models/{name}/versions/{version}/infer", _infer),
)


class PredictShortcut:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or not (found := _find(scope["path"])):
            return await self._app(scope, receive, send)
        headers, query, services = dict(scope["headers"]), scope["query_string"], scope["state"]["services"]
        size, settings = int(headers.get(b"content-length", 0)), services.settings
        is_small = 0 < size <= min(_MAX_BODY_BYTES, settings.max_upload_bytes, settings.max_document_bytes)
        if not (is_small and _options(query)) or headers.get(b"content-type", b"").lower().startswith(_FORM_TYPE):
            return await self._app(scope, receive, send)
        route, reference = found
        scope["route"] = route  # as FastAPI would, for metrics

        message = await receive()
        body = message.get("body", b"")
        if message.get("more_body"):
            body = await _with_the_rest(body, receive)
        try:
            if len(body) < size:
                raise InvalidInputError("The connection closed before the body was complete.")
            content, reply_headers = await route.answer(_Request(reference, headers, query, body, services))
        except Exception as failure:
            return await refuse(failure, scope, receive, send)
        await send({"type": "http.response.start", "status": 200, "headers": reply_headers})
        return await send({"type": "http.response.body", "body": content})


async def _with_the_rest(start: bytes, receive: Receive) -> bytes:
    body, goes_on = bytearray(start), True
    while goes_on:
        message = await receive()
        body += message.get("body", b"")
        goes_on = message.get("more_body", False)
    return bytes(body)


@lru_cache(maxsize=256)
def _find(path: str) -> tuple[_Route, str] | None:
    """The route, and the reference that the path holds: a name, and perhaps a version."""
    for route in _ROUTES:
        if found := route.pattern.fullmatch(path):
            return route, "@".join(found.groups())
    return None


@lru_cache(maxsize=64)
def _options(query: bytes) -> PredictOptions | None:
    """None if the query says anything but how to score."""
    try:
        scoring = Scoring.model_validate(dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True)))
    except ValidationError:
        return None
    return PredictOptions(output=scoring.output, absent=scoring.absent)

"""Small JSON predictions, answered ahead of FastAPI, whose routing alone costs more than the model does.

Anything else, and any body that is not plainly {"rows": [...]}, goes on to the ordinary route.
"""

import re
from functools import lru_cache
from urllib.parse import parse_qsl

import orjson
from pydantic import ValidationError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.bodies import CURL_DEFAULT_TYPE
from service.inference.replies import JSON, Wanted, negotiate
from service.inference.schemas import Scoring
from service.problems import Problem
from service.routing import problem_response
from service.services import Services
from service.tables.rows import encode_rows

_PATH = re.compile(r"/v1/models/([^/]+)/predict")
_JSON_TYPES = {None, JSON.encode(), f"{JSON}; charset=utf-8".encode(), CURL_DEFAULT_TYPE.encode()}
_MAX_BODY_BYTES = 64 << 10
_MAX_INLINE_STEPS = 50_000  # rows times the model's `row_cost`: about a millisecond


class PredictShortcut:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or not (path := _PATH.fullmatch(scope["path"])):
            return await self._app(scope, receive, send)
        headers, scoring = dict(scope["headers"]), _scoring(scope["query_string"])
        size = int(headers.get(b"content-length", 0))
        if not (scoring and 0 < size <= _MAX_BODY_BYTES and headers.get(b"content-type") in _JSON_TYPES):
            return await self._app(scope, receive, send)

        message = await receive()
        while message.get("more_body"):
            body = message["body"]
            message = await receive()
            message["body"] = body + message.get("body", b"")
        try:
            document = orjson.loads(message.get("body", b""))
        except orjson.JSONDecodeError:
            document = None
        if type(document) is not dict or len(document) != 1 or type(rows := document.get("rows")) is not list:
            return await self._app(scope, _replay(message, receive), send)

        services: Services = scope["state"]["services"]
        try:
            version, bundle = await services.catalog.get(path[1])
            media_type = negotiate(headers.get(b"accept", b"").decode("latin-1"))
            wanted = Wanted(version.model, bundle, scoring.output, media_type, services.settings.max_reply_values)
            schema, absent_is_missing = bundle.layout.inputs, scoring.absent == "missing"
            steps = len(rows) * bundle.model.row_cost
            if steps <= _MAX_INLINE_STEPS and scoring.output != "contributions" and services.is_warm:
                body, reply_headers = wanted.reply(encode_rows(schema, rows, absent_is_missing))
            else:
                body, reply_headers = await services.offload(
                    lambda: wanted.reply(encode_rows(schema, rows, absent_is_missing))
                )
        except Exception as failure:
            return await problem_response(Problem.of(failure))(scope, receive, send)
        await send({"type": "http.response.start", "status": 200, "headers": reply_headers})
        return await send({"type": "http.response.body", "body": body})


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
